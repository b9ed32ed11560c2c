//! Element types, and the scalar functions that every backend implements.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// 32-bit float.
    F32,
    /// 32-bit signed integer. Comparisons give 0 or 1 of this type.
    I32,
}

impl DType {
    /// The bit pattern of `value` in this type.
    pub(crate) fn bits(self, value: f64) -> u32 {
        match self {
            Self::F32 => (value as f32).to_bits(),
            Self::I32 => value as i32 as u32,
        }
    }

    pub(crate) fn number(self, bits: u32) -> f64 {
        match self {
            Self::F32 => f64::from(f32::from_bits(bits)),
            Self::I32 => f64::from(bits as i32),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::F32 { "f32" } else { "i32" })
    }
}

/// `Neg`, `Abs` and `Sign` take either type, `Cast` changes it, and the rest take f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Sign,
    Floor,
    Ceil,
    Round,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sqrt,
    Sin,
    Cos,
    Atan,
    Erf,
    Tanh,
    Sigmoid,
    Relu,
    IsNan,
    /// An i32 that sorts as the float does: the two zeros are equal, and NaN is the largest.
    SortKey,
    /// From f32 it truncates and saturates, and NaN gives 0.
    Cast,
}

/// Both operands have the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// On i32 it truncates, and a zero divisor gives 0.
    Div,
    /// C's `fmod`, which is exact. It takes f32 only.
    Rem,
    Pow,
    Max,
    Min,
    Eq,
    Ne,
    Lt,
    Le,
    /// Mixes two i32 into 31 random bits: the source of all random numbers.
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reducer {
    Sum,
    Max,
    Min,
}

impl Unary {
    pub fn result(self, operand: DType) -> DType {
        match (self, operand) {
            (Self::IsNan | Self::SortKey, _) | (Self::Cast, DType::F32) => DType::I32,
            (Self::Cast, DType::I32) => DType::F32,
            _ => operand,
        }
    }
}

impl Binary {
    pub fn result(self, operands: DType) -> DType {
        if matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le) { DType::I32 } else { operands }
    }
}

impl Reducer {
    pub fn binary(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }

    /// The bits of the result over no elements.
    pub fn identity(self, dtype: DType) -> u32 {
        dtype.bits(match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        })
    }
}
