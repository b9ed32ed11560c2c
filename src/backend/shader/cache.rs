//! Compiled shaders by their text, shared by every program on a device.

use std::collections::HashMap;
use std::rc::Rc;

/// Past this many, shaders that no program uses are dropped.
const KEPT: usize = 1024;

pub(in crate::backend) struct ShaderCache<T>(HashMap<String, Rc<T>>);

impl<T> Default for ShaderCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ShaderCache<T> {
    #[cfg(all(gpu, target_arch = "wasm32"))]
    pub fn contains(&self, text: &str) -> bool {
        self.0.contains_key(text)
    }

    pub fn get(&mut self, text: &str, compile: &dyn Fn(&str) -> T) -> Rc<T> {
        if let Some(found) = self.0.get(text) {
            return found.clone();
        }
        if self.0.len() >= KEPT {
            self.0.retain(|_, shader| Rc::strong_count(shader) > 1);
        }
        let shader = Rc::new(compile(text));
        self.0.insert(text.into(), shader.clone());
        shader
    }
}
