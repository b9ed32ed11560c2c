//! Counts the bytes held on each device.

use std::cell::Cell;

use super::Device;

thread_local! {
    static BYTES: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] };
}

/// Bytes that count against a device until this is dropped.
pub(crate) struct Charge(Device, u64);

impl Charge {
    pub fn new(device: Device, bytes: u64) -> Self {
        BYTES.with(|all| all[device as usize].update(|held| held + bytes));
        Self(device, bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        BYTES.with(|all| all[self.0 as usize].update(|held| held - self.1));
    }
}

pub(crate) fn bytes_in_use(device: Device) -> u64 {
    BYTES.with(|all| all[device as usize].get())
}
