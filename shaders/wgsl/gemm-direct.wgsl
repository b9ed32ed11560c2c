// A thread computes one 4 x 4 block of the result straight from the buffers, with no workgroup memory or barrier.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let number = i32((id.y * grid.x + id.x) * {{threads}} + local);
  if (number >= {{groups}}) { return; }
  let strip = quotient(number, {{tiles_across}});
  let product = quotient(strip, {{tiles_down}});
  let left = (number - strip * {{tiles_across}}) * 4;
  let top = (strip - product * {{tiles_down}}) * 4;
  let split = quotient(product, {{batch}});
  let batch = product - split * {{batch}};
  let start = split * {{chunk}};
  let end = min(start + {{chunk}}, {{k}});

#for i 4
  let row{{i}} = a_outer(batch, top + {{i}});
  let column{{i}} = b_outer(batch, left + {{i}});
  var sum{{i}} = vec4f();
#end
  for (var k = start; k < end; k += 4) {
    let a = a_block(row0, row1, row2, row3, a_depth(k), k, end);
    let b = b_block(column0, column1, column2, column3, b_depth(k), k, end);
#for j 4
#for i 4
    sum{{i}} = fma(vec4f(a[{{j}}][{{i}}]), b[{{j}}], sum{{i}});
#end
#end
  }

  let origin = split * {{split_pitch}} + batch * {{batch_pitch}};
  for (var i = 0; i < {{block_rows}}; i++) {
    emit(origin, top + i, left, sum0);
    sum0 = sum1; sum1 = sum2; sum2 = sum3;
  }
}
