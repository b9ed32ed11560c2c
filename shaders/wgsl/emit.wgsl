// Takes four sums of a product through the kernel's expression, and stores them.
fn finish(i: i32, given: vec4u) {
{{body}}
}

fn emit(origin: i32, row: i32, column: i32, sums: vec4f) {
  if (row >= {{m}} || column >= {{n}}) { return; }
  let i = origin + row * {{row_pitch}} + column;
#if wide
  finish(i, words(sums));
#else
  for (var lane = 0; lane < min(4, {{n}} - column); lane++) { finish(i + lane, words(vec4f(sums[lane]))); }
#end
}
