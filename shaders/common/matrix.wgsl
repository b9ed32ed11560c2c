// One operand of a gemm. A position is an address, and y and x in the image if the operand is its patches.
// An index past the end repeats an earlier one, whose results are never stored.
fn {{name}}_outer(batch: i32, index: i32) -> vec3i {
  let i: i32 = min(index, {{last}});
  return vec3i({{batch}}, {{origin_y}}, {{origin_x}}) + {{outer}};
}

fn {{name}}_depth(i: i32) -> vec3i {
  return {{depth}};
}

// With no branch, a block's reads are all in flight at once. Dozens of inlined branches also stall shader compilers.
fn {{name}}_read(outer: vec3i, depth: vec3i) -> vec4f {
#if plain_vectors
  // Shifted apart, so that the outer part is done once before the loop.
  let address: i32 = (outer.x >> 2u) + (depth.x >> 2u);
#else
  let address: i32 = outer.x + depth.x;
#end
#if bounded
  let at: vec3i = outer + depth;
  let inside: u32 = 0u - (u32(u32(at.y) < u32({{height}})) & u32(u32(at.z) < u32({{width}})));
  return floats({{read}}(address & i32(inside)) & vec4u(inside));
#else
  return floats({{read}}(address));
#end
}

// Four outer indices, at positions p0 to p3, by four depths from k, whose position is `first`. Column j is depth k + j,
// and 0 from `end` on.
fn {{name}}_block(p0: vec3i, p1: vec3i, p2: vec3i, p3: vec3i, first: vec3i, k: i32, end: i32) -> mat4x4f {
#if tiles
  return {{buffer}}_block(quotient(p0.x, {{row_len}}), k);
#else
#if transposed_tiles
  return transpose({{buffer}}_block(k, p0.x));
#else
#if along_depth
  return transpose(mat4x4f({{name}}_read(p0, first), {{name}}_read(p1, first), {{name}}_read(p2, first), {{name}}_read(p3, first)));
#else
#for j 4
#if steady
  let d{{j}}: vec3i = first + {{j}} * {{depth_step}};
#else
  let d{{j}}: vec3i = {{name}}_depth(min(k + {{j}}, end - 1));
#end
#if along_outer
  var column{{j}}: vec4f = {{name}}_read(p0, d{{j}});
#else
  var column{{j}}: vec4f = vec4f({{name}}_read(p0, d{{j}}).x, {{name}}_read(p1, d{{j}}).x, {{name}}_read(p2, d{{j}}).x, {{name}}_read(p3, d{{j}}).x);
#end
#if steady
#else
  column{{j}} = floats(words(column{{j}}) & vec4u(0u - u32(k + {{j}} < end)));
#end
#end
  return mat4x4f(column0, column1, column2, column3);
#end
#end
#end
}
