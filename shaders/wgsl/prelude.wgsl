@group(0) @binding(0) var<uniform> u: array<vec4i, {{uniforms}}>;

fn as_f32(word: u32) -> f32 { return bitcast<f32>(word); }
fn as_u32(x: f32) -> u32 { return bitcast<u32>(x); }
fn floats(lanes: vec4u) -> vec4f { return bitcast<vec4f>(lanes); }
fn words(lanes: vec4f) -> vec4u { return bitcast<vec4u>(lanes); }
fn round_even(x: f32) -> f32 { return round(x); }
fn one_lane(lanes: vec4u, i: i32) -> vec4u { return vec4u(lanes[i & 3]); }

// A thread's place in a grid that is `width` across. Each four threads make a square, so that every one shares its read
// of either operand with a neighbour, which some GPUs serve twice as fast.
fn thread_down(thread: i32, width: i32) -> i32 { return thread / (2 * width) * 2 + ((thread >> 1u) & 1); }
fn thread_across(thread: i32, width: i32) -> i32 { return (thread >> 2u) % (width / 2) * 2 + (thread & 1); }
