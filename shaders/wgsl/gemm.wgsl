// A workgroup computes one tile of the result, and each thread a few 4 x 4 blocks of it. At each step a thread
// fetches one 4 x 4 block of an operand, while the last step's blocks are multiplied out of workgroup memory.
const DEPTH = {{depth}};
// A tile's rows and columns in fours, and the threads along each.
const ROWS = {{row_blocks}};
const COLUMNS = {{column_blocks}};
const DOWN = ROWS / {{thread_rows}};
const ACROSS = COLUMNS / {{thread_columns}};
const LEVELS = DEPTH / 4;
const PITCH = ROWS + COLUMNS;
// Each level's columns are shuffled by this, so that one block's levels are stored to different banks.
const TWIST = {{twist}};

// For each depth, the left operand's rows and then the right operand's columns. A browser clamps every index, and with
// nested arrays that leaves the depths as constant offsets.
var<workgroup> tile: array<array<vec4f, PITCH>, DEPTH>;

@compute @workgroup_size(DOWN * ACROSS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let number = i32(id.y * grid.x + id.x);
  if (number >= {{groups}}) { return; }
  let strip = quotient(number, {{tiles_across}});
  let product = quotient(strip, {{tiles_down}});
  let left = (number - strip * {{tiles_across}}) * COLUMNS * 4;
  let top = (strip - product * {{tiles_down}}) * ROWS * 4;
  let split = quotient(product, {{batch}});
  let batch = product - split * {{batch}};
  let start = split * {{chunk}};
  let end = min(start + {{chunk}}, {{k}});

  // Neighbouring threads fetch neighbouring addresses.
  let thread = i32(local);
  let fetches_a = thread < ROWS * LEVELS;
  let fetches = thread < PITCH * LEVELS;
  var level: i32;
  var slot: i32;
  var p: array<vec3i, 4>;
  if (fetches_a) {
    level = select(thread % LEVELS, thread / ROWS, {{a_along_outer}});
    slot = select(thread / LEVELS, thread % ROWS, {{a_along_outer}});
#for i 4
    p[{{i}}] = a_outer(batch, top + slot * 4 + {{i}});
#end
  } else {
    let nth = thread - ROWS * LEVELS;
    let block = select(nth / LEVELS, nth % COLUMNS, {{b_along_outer}});
    level = select(nth % LEVELS, nth / COLUMNS, {{b_along_outer}});
    slot = ROWS + block;
#for i 4
    p[{{i}}] = b_outer(batch, left + block * 4 + {{i}});
#end
  }

  let down = thread_down(thread, ACROSS);
  let across = thread_across(thread, ACROSS);
#for r thread_rows
#for c thread_columns
#for i 4
  var sum{{r}}{{c}}{{i}} = vec4f();
#end
#end
#end
  for (var k = start; k < end + DEPTH; k += DEPTH) {
    var fetched = mat4x4f();
    let own = k + level * 4;
    if (own < end) {
      if (fetches_a) { fetched = a_block(p[0], p[1], p[2], p[3], a_depth(own), own, end); }
      else if (fetches) { fetched = b_block(p[0], p[1], p[2], p[3], b_depth(own), own, end); }
    }
    if (k > start) {
#for l levels
      for (var j = {{l}} * 4; j < {{l}} * 4 + 4; j++) {
#for c thread_columns
        let b{{c}} = tile[j][ROWS + {{c}} * ACROSS + (across ^ ({{l}} * TWIST))];
#end
#for r thread_rows
        let a{{r}} = tile[j][{{r}} * DOWN + (down ^ ({{l}} * TWIST))];
#for c thread_columns
#for i 4
        sum{{r}}{{c}}{{i}} = fma(vec4f(a{{r}}[{{i}}]), b{{c}}, sum{{r}}{{c}}{{i}});
#end
#end
#end
      }
#end
    }
    workgroupBarrier();
    if (fetches) {
#for j 4
      tile[level * 4 + {{j}}][slot ^ (level * TWIST)] = fetched[{{j}}];
#end
    }
    workgroupBarrier();
  }

  let origin = split * {{split_pitch}} + batch * {{batch_pitch}};
  // The sums rotate through a loop, so that the expression is compiled once for each block and not for each row.
  for (var i = 0; i < {{block_rows}}; i++) {
#for r thread_rows
#for c thread_columns
    emit(origin, top + ({{r}} * DOWN + down) * 4 + i, left + ({{c}} * ACROSS + across) * 4, sum{{r}}{{c}}0);
    sum{{r}}{{c}}0 = sum{{r}}{{c}}1; sum{{r}}{{c}}1 = sum{{r}}{{c}}2; sum{{r}}{{c}}2 = sum{{r}}{{c}}3;
#end
#end
  }
}
