// A product of up to four rows, where reading the right operand is all the work. A workgroup has a few columns, and
// its threads share out the depth.
const THREADS = {{threads}};
// The columns, in fours.
const ACROSS = {{column_blocks}};

var<workgroup> partial: array<vec4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let number = i32(id.y * grid.x + id.x);
  if (number >= {{groups}}) { return; }
  let product = quotient(number, {{tiles_across}});
  let left = ((number - product * {{tiles_across}}) * ACROSS + i32(local % ACROSS)) * 4;
  let split = quotient(product, {{batch}});
  let batch = product - split * {{batch}};
  let start = split * {{chunk}};
  let end = min(start + {{chunk}}, {{k}});

#for i 4
  let row{{i}} = a_outer(batch, {{i}});
  let column{{i}} = b_outer(batch, left + {{i}});
#end
  var sums = mat4x4f();
  // A step is four depths, or as many as share their words of quantised codes.
  const STEP = {{fours}} * 4;
  for (var step = start / STEP + i32(local / ACROSS); step * STEP < end; step += THREADS / ACROSS) {
#for f fours
    {
      let k = step * STEP + {{f}} * 4;
      let a = transpose(a_block(row0, row1, row2, row3, a_depth(k), k, end));
      let b = b_block(column0, column1, column2, column3, b_depth(k), k, end);
#for i rows
      sums[{{i}}] += b * a[{{i}}];
#end
    }
#end
  }

  for (var row = 0; row < {{m}}; row++) {
    var sum = sums[0];
    sums = mat4x4f(sums[1], sums[2], sums[3], sum);
    // Each round adds up eight threads' sums, or as many as are left.
    for (var left_over = u32(THREADS); left_over > ACROSS; left_over = max(left_over / 8, ACROSS)) {
      let kept = max(left_over / 8, ACROSS);
      workgroupBarrier();
      partial[local] = sum;
      workgroupBarrier();
      for (var other = local + kept; other < left_over && local < kept; other += kept) { sum += partial[other]; }
    }
    if (local < ACROSS) { emit(split * {{split_pitch}} + batch * {{batch_pitch}}, row, left, sum); }
  }
}
