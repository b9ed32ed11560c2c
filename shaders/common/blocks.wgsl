// Reads a quantised buffer. src/ir/encoding.rs has the layout. A row and a depth are multiples of four here, and each
// lane is one of four rows.
fn {{b}}_line(row: i32, k: i32, line: i32) -> vec4u {
  return {{b}}_vector((((row >> 3u) * {{per_row}} + (k >> 5u)) * {{lines}} + line) * 2 + ((row >> 2u) & 1));
}

// Four unsigned codes to a lane, a byte each.
fn {{b}}_codes(row: i32, k: i32) -> vec4u {
  let four: i32 = (k >> 2u) & 7;
#if bytes
  return {{b}}_line(row, k, four) ^ vec4u(0x80808080u);
#else
  var codes: vec4u = ({{b}}_line(row, k, four >> 1u) >> vec4u(u32(k & 4))) & vec4u(0x0f0f0f0fu);
#if has_high_bits
  let bit: i32 = four * ({{bits}} - 4);
  codes |= (({{b}}_line(row, k, 4 + (bit >> 3u)) >> vec4u(u32(bit & 7))) & vec4u({{high_bits}}u)) << vec4u(4u);
#end
  return codes;
#end
}

fn {{b}}_scales(row: i32, k: i32) -> vec4f {
#if halves
  return floats({{b}}_line(row, k, {{bits}} + ((k >> 4u) & 1)));
#else
  return floats({{b}}_line(row, k, {{bits}}) & vec4u({{scale_bits}}u));
#end
}

// The lowest byte of each lane, less the code of 0.
fn {{b}}_signed(codes: vec4u) -> vec4f {
  return vec4f(vec4i(codes & vec4u(255u)) - {{zero}});
}

// Four rows by four depths. Column j is depth k + j.
fn {{b}}_block(row: i32, k: i32) -> mat4x4f {
  let codes: vec4u = {{b}}_codes(row, k);
  let scales: vec4f = {{b}}_scales(row, k);
#for j 4
  var column{{j}}: vec4f = {{b}}_signed(codes >> vec4u({{j}}u * 8u)) * scales;
#if shifted
  column{{j}} -= floats({{b}}_line(row, k, {{bits}} + 1));
#end
#end
  return mat4x4f(column0, column1, column2, column3);
}

// The four elements of any row around an address.
fn {{b}}_around(i: i32) -> vec4u {
  let row: i32 = i32(u32(i) / u32({{depth}}));
  let k: i32 = i - row * {{depth}};
  let codes: vec4u = one_lane({{b}}_codes(row, k), row) >> vec4u(0u, 8u, 16u, 24u);
  var values: vec4f = {{b}}_signed(codes) * floats(one_lane(words({{b}}_scales(row, k)), row));
#if shifted
  values -= floats(one_lane({{b}}_line(row, k, {{bits}} + 1), row));
#end
  return words(values);
}

fn {{b}}_1(i: i32) -> vec4u { return one_lane({{b}}_around(i), i32(u32(i) % u32({{depth}}))); }

#if whole_vectors
fn {{b}}_4(i: i32) -> vec4u { return {{b}}_around(i); }
#else
fn {{b}}_4(i: i32) -> vec4u { return vec4u({{b}}_1(i).x, {{b}}_1(i + 1).x, {{b}}_1(i + 2).x, {{b}}_1(i + 3).x); }
#end
