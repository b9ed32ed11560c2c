//! Lets a benchmark page override a kernel parameter through a global, `tune_NAME`.

#[cfg(target_arch = "wasm32")]
pub(crate) fn tune(name: &str, default: usize) -> usize {
    let found = js_sys::Reflect::get(&js_sys::global(), &format!("tune_{name}").into());
    found.ok().and_then(|value| value.as_f64()).map_or(default, |value| value as usize)
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) fn tune(_: &str, default: usize) -> usize {
    default
}
