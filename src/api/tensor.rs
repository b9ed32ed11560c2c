//! Shapes, and the data that goes in and out of a run.

use std::task::{Context, Poll, Waker};

use crate::backend::{Host, Pending};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, check_shape, count};
use crate::runtime::{Plan, Port};

/// A tensor's sizes and element type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    dims: Vec<usize>,
    dtype: DType,
}

impl Shape {
    /// No sizes at all make a scalar.
    pub fn new(dims: &[usize], dtype: DType) -> Self {
        Self { dims: dims.to_vec(), dtype }
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        count(&self.dims)
    }

    /// `data` as words, if it fills this shape.
    pub(super) fn check<'a>(&self, name: &str, data: &'a dyn Elements) -> Result<&'a [u32]> {
        let (dtype, words) = data.words();
        ensure!(dtype == self.dtype, Argument, "\"{name}\" needs {} values, not {dtype}", self.dtype);
        ensure!(
            words.len() == self.count(),
            Shape,
            "\"{name}\" has shape {:?} and needs {} values, not {}",
            self.dims,
            self.count(),
            words.len()
        );
        Ok(words)
    }
}

mod sealed {
    pub trait Words {
        fn words(&self) -> (crate::DType, &[u32]);
    }
}

/// Row-major f32 or i32 values: an array, a `Vec`, a reference to a slice, or a [`Tensor`].
pub trait Elements: sealed::Words {}
impl<T: sealed::Words + ?Sized> Elements for T {}

macro_rules! elements {
    ($($type:ty = $dtype:ident),*) => {$(
        elements!(@impl [] &[$type], $dtype);
        elements!(@impl [] Vec<$type>, $dtype);
        elements!(@impl [const N: usize] [$type; N], $dtype);
    )*};
    (@impl [$($generics:tt)*] $container:ty, $dtype:ident) => {
        impl<$($generics)*> sealed::Words for $container {
            fn words(&self) -> (DType, &[u32]) {
                (DType::$dtype, bytemuck::cast_slice(&self[..]))
            }
        }
    };
}
elements!(f32 = F32, i32 = I32);

/// Values in row-major order, with their shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub(super) shape: Shape,
    pub(super) words: Vec<u32>,
}

impl sealed::Words for Tensor {
    fn words(&self) -> (DType, &[u32]) {
        (self.shape.dtype, &self.words)
    }
}

impl Tensor {
    /// A copy of `data`, which must fill `dims`.
    pub fn new(dims: &[usize], data: &dyn Elements) -> Result<Self> {
        check_shape(dims)?;
        let shape = Shape::new(dims, data.words().0);
        Ok(Self { words: shape.check("the tensor", data)?.to_vec(), shape })
    }

    /// The outputs of a plan that has just run.
    pub(super) fn outputs(plan: &Plan) -> Result<Vec<Self>> {
        plan.outputs.iter().enumerate().map(|(at, port)| Self::read(port, plan.read(at, true))).collect()
    }

    /// Finishes a read that was asked to block.
    pub(super) fn read(port: &Port, mut pending: Pending<Host>) -> Result<Self> {
        let Poll::Ready(host) = pending.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            bail!(Unsupported, "a browser cannot wait for WebGPU: use the JavaScript interface, or another device");
        };
        #[cfg(target_arch = "wasm32")]
        let host = host.map(|host| host.to_vec());
        Ok(Self { shape: Shape::new(&port.shape, port.dtype), words: host? })
    }

    /// Its sizes and type.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Its values, if they are f32.
    pub fn as_f32(&self) -> Result<&[f32]> {
        ensure!(self.shape.dtype == DType::F32, Argument, "the tensor is i32, not f32");
        Ok(bytemuck::cast_slice(&self.words))
    }

    /// Its values, if they are i32.
    pub fn as_i32(&self) -> Result<&[i32]> {
        ensure!(self.shape.dtype == DType::I32, Argument, "the tensor is f32, not i32");
        Ok(bytemuck::cast_slice(&self.words))
    }
}
