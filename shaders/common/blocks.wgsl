// Reads a quantised buffer. src/ir/encoding.rs has the layout. The results are four rows by four depths, from a row and
// a depth that are multiples of four. Column j is depth k + j.
fn {{b}}_block(row: i32, k: i32) -> mat4x4f {
  let tile: i32 = ((row >> 3u) * {{per_row}} + (k >> 5u)) * ({{bits}} + 1) * 2 + ((row >> 2u) & 1);
  let scales: vec4f = floats({{b}}_vector(tile + {{bits}} * 2) & vec4u(0xffffe000u));
#if four_bits
  let codes: vec4u = {{b}}_vector(tile + ((k >> 3u) & 3) * 2) >> vec4u(u32(k & 4));
#for j 4
  let column{{j}}: vec4f = vec4f(vec4i((codes >> vec4u({{j}}u * 8u)) & vec4u(15u)) - 8) * scales;
#end
#else
  let codes: vec4u = {{b}}_vector(tile + ((k >> 2u) & 7) * 2);
#for j 4
  let column{{j}}: vec4f = vec4f(vec4i(codes << vec4u(24u - {{j}}u * 8u)) >> vec4u(24u)) * scales;
#end
#end
  return mat4x4f(column0, column1, column2, column3);
}

// The four elements of a row around an address.
fn {{b}}_around(i: i32) -> vec4u {
  let row: i32 = i32(u32(i) / u32({{depth}}));
  let k: i32 = i - row * {{depth}};
  let tile: i32 = ((row >> 3u) * {{per_row}} + (k >> 5u)) * ({{bits}} + 1) * 2 + ((row >> 2u) & 1);
  let scale: f32 = as_f32(one_lane({{b}}_vector(tile + {{bits}} * 2), row).x & 0xffffe000u);
#if four_bits
  let codes: vec4u = one_lane({{b}}_vector(tile + ((k >> 3u) & 3) * 2), row) >> (vec4u(0u, 8u, 16u, 24u) + u32(k & 4));
  return words(vec4f(vec4i(codes & vec4u(15u)) - 8) * scale);
#else
  let codes: vec4u = one_lane({{b}}_vector(tile + ((k >> 2u) & 7) * 2), row) << vec4u(24u, 16u, 8u, 0u);
  return words(vec4f(vec4i(codes) >> vec4u(24u)) * scale);
#end
}

fn {{b}}_1(i: i32) -> vec4u { return one_lane({{b}}_around(i), i32(u32(i) % u32({{depth}}))); }

#if whole_vectors
fn {{b}}_4(i: i32) -> vec4u { return {{b}}_around(i); }
#else
fn {{b}}_4(i: i32) -> vec4u { return vec4u({{b}}_1(i).x, {{b}}_1(i + 1).x, {{b}}_1(i + 2).x, {{b}}_1(i + 3).x); }
#end
