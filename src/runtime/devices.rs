//! The open device of each kind. Sessions share it, and with it its compiled shaders.

use std::cell::RefCell;
use std::rc::Rc;

use crate::backend::{Backend, Device, cpu::Cpu};
use crate::error::{Result, error};

type Opened = Result<Rc<dyn Backend>>;

thread_local! {
    static OPEN: RefCell<[Option<Opened>; 3]> = const { RefCell::new([None, None, None]) };
}

/// The device, opened on first use. One that was lost or missing stays so until `reopen`.
pub(crate) fn get(device: Device) -> Opened {
    let known = OPEN.with_borrow(|open| open[device as usize].clone());
    let backend = known.unwrap_or_else(|| remember(device, open(device)))?;
    backend.status()?;
    Ok(backend)
}

fn remember(device: Device, opened: Opened) -> Opened {
    OPEN.with_borrow_mut(|open| open[device as usize].insert(opened).clone())
}

fn open(device: Device) -> Opened {
    match device {
        Device::Cpu => Ok(Rc::new(Cpu::default())),
        #[cfg(all(gpu, target_arch = "wasm32"))]
        Device::WebGpu => Err(error!(Unavailable, "no adapter was requested")),
        #[cfg(all(gpu, not(target_arch = "wasm32")))]
        Device::WebGpu => Ok(Rc::new(pollster::block_on(crate::backend::webgpu::WebGpu::open())?)),
        #[cfg(gl)]
        Device::WebGl => Ok(Rc::new(crate::backend::webgl::WebGl::open()?)),
        #[allow(unreachable_patterns)]
        _ => Err(error!(Unavailable, "not built")),
    }
}

/// Forgets a device that is lost or missing, so that its next use tries again.
pub(crate) fn reopen(device: Device) {
    let unusable = |opened: &mut Opened| opened.as_ref().map_or(true, |backend| backend.status().is_err());
    OPEN.with_borrow_mut(|open| open[device as usize].take_if(unusable));
}

/// A browser hands out a WebGPU device only asynchronously.
#[cfg(all(gpu, target_arch = "wasm32"))]
pub(crate) async fn acquire_webgpu() -> bool {
    // A loss may not have been reported yet, so the present device has to prove itself.
    if let Ok(present) = get(Device::WebGpu)
        && present.finish().await.is_ok()
    {
        return true;
    }
    let opened = crate::backend::webgpu::WebGpu::open().await.map(|backend| Rc::new(backend) as Rc<dyn Backend>);
    get(Device::WebGpu).or_else(|_| remember(Device::WebGpu, opened)).is_ok()
}
