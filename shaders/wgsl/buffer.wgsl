#if scalar_stores
// Writing one component of a vector may write the whole vector, so this buffer is an array of single words.
@group(0) @binding({{binding}}) var<storage, read_write> {{b}}: array<u32>;
fn {{b}}_4(i: i32) -> vec4u { return vec4u({{b}}[i], {{b}}[i + 1], {{b}}[i + 2], {{b}}[i + 3]); }
fn {{b}}_1(i: i32) -> vec4u { return vec4u({{b}}[i]); }
fn {{b}}_store(i: i32, lanes: vec4u) { {{b}}[i] = lanes.x; }
#else
#if f16
@group(0) @binding({{binding}}) var<storage, read> {{b}}: array<vec2u>;
fn {{b}}_4(i: i32) -> vec4u {
  let pair = {{b}}[i >> 2u];
  return words(vec4f(unpack2x16float(pair.x), unpack2x16float(pair.y)));
}
fn {{b}}_1(i: i32) -> vec4u { return one_lane({{b}}_4(i), i); }
#else
@group(0) @binding({{binding}}) var<storage, {{access}}> {{b}}: array<vec4u>;
fn {{b}}_vector(i: i32) -> vec4u { return {{b}}[i]; }
#if plain
fn {{b}}_4(i: i32) -> vec4u { return {{b}}[i >> 2u]; }
fn {{b}}_1(i: i32) -> vec4u { return vec4u({{b}}[i >> 2u][i & 3]); }
#end
#if stores
fn {{b}}_store(i: i32, lanes: vec4u) { {{b}}[i >> 2u] = lanes; }
#end
#end
#end
