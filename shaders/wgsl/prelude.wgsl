@group(0) @binding(0) var<uniform> u: array<vec4i, {{uniforms}}>;

fn as_f32(word: u32) -> f32 { return bitcast<f32>(word); }
fn as_u32(x: f32) -> u32 { return bitcast<u32>(x); }
fn floats(lanes: vec4u) -> vec4f { return bitcast<vec4f>(lanes); }
fn words(lanes: vec4f) -> vec4u { return bitcast<vec4u>(lanes); }
fn round_even(x: f32) -> f32 { return round(x); }
