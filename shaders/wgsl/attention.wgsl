// One pass of a fused attention, as src/program/attention.rs describes it. A workgroup owns some rows and a span of
// the result's columns, and meets the other side's rows a tile at a time. Every product goes through workgroup memory
// in steps, as in gemm.wgsl, so a head may be of any width.
// A thread has one 4 x 4 block of each matrix, whose vectors run along four own rows.
const DOWN = {{down}};
// The threads across a tile, each with four other rows or four columns. It is also the depth of a step.
const ACROSS = {{across}};
const THREADS = DOWN * ACROSS;
const LEVELS = ACROSS / 4;
// Odd, so that stores down a column fall in different banks.
const PITCH = DOWN + ACROSS + 1;
// A GPU may assume that there are no infinities. So a hidden score is the lowest float, and no other is below the next.
const HIDDEN = -0x1.fffffep127f;
const LEAST = -0x1.fffffcp127f;

// For each depth, the own rows and then the right operand's columns.
var<workgroup> tile: array<array<vec4f, PITCH>, ACROSS>;
var<private> thread: i32;
var<private> down: i32;
var<private> across: i32;
var<private> batch: i32;

#for t tensors
// Four columns of a row. Past the last row or column, it repeats one. A cache's later rows may hold anything.
fn read{{t}}(head: i32, row: i32, column: i32) -> vec4f {
  let rows = select({{len{{t}}}}, first_position() + {{len0}}, {{cached}} && {{t}} > 0);
  let start = {{offset{{t}}}} + batch * {{batch_stride{{t}}}} + head * {{head_stride{{t}}}};
  return floats({{buffer{{t}}}}_4(start + min(row, rows - 1) * {{row_stride{{t}}}} + min(column, {{width{{t}}}} - 4)));
}
#end

// The first query's position among the keys.
fn first_position() -> i32 {
#if cached
  return clamp(i32({{seed}}(0).x), 0, {{len1}} - {{len0}});
#else
  return 0;
#end
}

fn multiply(earlier: mat4x4f) -> mat4x4f {
  var sums = earlier;
  for (var j = 0; j < ACROSS; j++) {
    let b = tile[j][DOWN + across];
    let a = tile[j][down];
#for c 4
    sums[{{c}}] = fma(a, vec4f(b[{{c}}]), sums[{{c}}]);
#end
  }
  return sums;
}

#for p products
// The own rows from `top` dotted with the others from `first`. A thread's four others are ACROSS apart.
fn product{{p}}(own_head: i32, other_head: i32, top: i32, first: i32) -> mat4x4f {
  let level = thread % LEVELS;
  let slot = thread / LEVELS;
  var sums = mat4x4f();
  for (var k = 0; k < {{width{{own{{p}}}}}} + ACROSS; k += ACROSS) {
    let column = k + level * 4;
    var fetched = mat4x4f();
    if (column < {{width{{own{{p}}}}}}) {
      if (slot < DOWN) {
#for i 4
        fetched[{{i}}] = read{{own{{p}}}}(own_head, top + slot * 4 + {{i}}, column);
#end
      } else if (slot < DOWN + ACROSS) {
#for i 4
        fetched[{{i}}] = read{{other{{p}}}}(other_head, first + {{i}} * ACROSS + slot - DOWN, column);
#end
      }
    }
    if (k > 0) { sums = multiply(sums); }
    if (k >= {{width{{own{{p}}}}}}) { break; }
    workgroupBarrier();
    if (slot < DOWN + ACROSS) {
      let turned = transpose(fetched);
#for j 4
      tile[level * 4 + {{j}}][slot] = turned[{{j}}];
#end
    }
    workgroupBarrier();
  }
  return sums;
}
#end

#for s parts
// Adds the other rows from `first`, each times its weights, to the columns from `left`.
fn weigh{{s}}(earlier: mat4x4f, given: mat4x4f, other_head: i32, first: i32, left: i32) -> mat4x4f {
  var sums = earlier;
  var weights = given;
  for (var step = 0; step < 5; step++) {
#for f fetches
    var fetched{{f}} = vec4f();
    let row{{f}} = {{f}} * DOWN + thread / ACROSS;
    if (step < 4) { fetched{{f}} = read{{summed{{s}}}}(other_head, first + step * ACROSS + row{{f}}, left + thread % ACROSS * 4); }
#end
    if (step > 0) { sums = multiply(sums); }
    if (step == 4) { break; }
    workgroupBarrier();
#for f fetches
    if (row{{f}} < ACROSS) { tile[row{{f}}][DOWN + thread % ACROSS] = fetched{{f}}; }
#end
    tile[across][down] = weights[0];
    weights = mat4x4f(weights[1], weights[2], weights[3], vec4f());
    workgroupBarrier();
  }
  return sums;
}
#end

// A score after its scale and its masks.
fn masked(product: vec4f, head: i32, queries: vec4i, keys: vec4i) -> vec4f {
  var score = product * as_f32(u32({{scale}}));
  var hidden = (queries >= vec4i({{len0}})) | (keys >= vec4i({{len1}}));
#if causal
  hidden |= keys > queries + first_position();
#end
#if has_mask
  let at = {{offsetm}} + batch * {{batch_stridem}} + head * {{head_stridem}} + min(queries, vec4i({{len0}} - 1)) * {{row_stridem}} + min(keys, vec4i({{len1}} - 1)) * {{key_stride}};
  let mask = vec4u({{mask}}(at.x).x, {{mask}}(at.y).x, {{mask}}(at.z).x, {{mask}}(at.w).x);
#if mask_keeps
  hidden |= mask == vec4u();
#else
  hidden |= mask == vec4u(0xff800000u);
  score += floats(mask - vec4u(mask == vec4u(0xff7fffffu)));
#end
#end
  return select(score, vec4f(HIDDEN), hidden);
}

// A query's place in a plane of statistics.
fn query_index(head: i32, queries: vec4i) -> vec4i {
  return (batch * {{heads0}} + head) * {{len0}} + min(queries, vec4i({{len0}} - 1));
}

// The dropout's factors.
fn drawn(head: i32, queries: vec4i, keys: vec4i) -> vec4f {
#if drops
  let at = query_index(head, queries) * {{len1}} + keys;
  let seed = i32({{seed}}(0).x);
  let hash = vec4i(hash_i(at.x, seed), hash_i(at.y, seed), hash_i(at.z, seed), hash_i(at.w, seed));
  return select(vec4f(as_f32(u32({{boost}}))), vec4f(), (hash >> vec4u(7u)) < vec4i({{threshold}}));
#else
  return vec4f(1.0);
#end
}

#if forward
// The sums, or else the maxima, over the threads that share own rows.
fn together(lines: vec4f, adds: bool) -> vec4f {
  workgroupBarrier();
  tile[across][down] = lines;
  var all = vec4f(select(LEAST, 0.0, adds));
  workgroupBarrier();
  for (var j = 0; j < ACROSS; j++) {
    let line = tile[j][down];
    all = select(max(all, line), all + line, adds);
  }
  return all;
}
#else
fn statistic(plane: i32, head: i32, queries: vec4i) -> vec4f {
  let at = plane * {{query_rows}} + query_index(head, queries);
  return floats(vec4u({{statistics}}(at.x).x, {{statistics}}(at.y).x, {{statistics}}(at.z).x, {{statistics}}(at.w).x));
}
#end

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let number = i32(id.y * grid.x + id.x);
  if (number >= {{groups}}) { return; }
  thread = i32(local);
  down = thread_down(thread, ACROSS);
  across = thread_across(thread, ACROSS);
  let left = modulo(number, {{spans}}) * ACROSS * 4;
  let matrix = modulo(quotient(number, {{spans}}), {{matrices}});
  let band = quotient(number, {{spans}} * {{matrices}});
  let own_head = modulo(matrix, {{own_heads}});
  batch = quotient(matrix, {{own_heads}});

  // Under a causal mask the bands with the most work go first.
#if owns_keys
  let top = band * DOWN * 4;
  let start = select(0, top, {{causal}});
  let end = {{len0}};
  let first_head = own_head * {{group}};
  let end_head = first_head + {{group}};
#else
  let top = ({{bands}} - 1 - band) * DOWN * 4;
  let start = 0;
  let end = select({{len1}}, min({{len1}}, first_position() + top + DOWN * 4), {{causal}});
  let first_head = own_head;
  let end_head = own_head + 1;
#end
  let own = top + down * 4 + vec4i(0, 1, 2, 3);
#for s parts
  var sums{{s}} = mat4x4f();
#end
  var tops = vec4f(LEAST);
  var totals = vec4f();

  for (var head = first_head; head < end_head; head++) {
    let other_head = select(quotient(head, {{group}}), head, {{owns_keys}});
    for (var first = start; first < end; first += ACROSS * 4) {
      var scores = product0(own_head, other_head, top, first);
#for c 4
      let queries{{c}} = select(own, vec4i(first + {{c}} * ACROSS + across), {{owns_keys}});
      let keys{{c}} = select(vec4i(first + {{c}} * ACROSS + across), own, {{owns_keys}});
      scores[{{c}}] = masked(scores[{{c}}], head, queries{{c}}, keys{{c}});
#end
#if forward
      // An online softmax: what was summed below an earlier maximum is rescaled to the new one.
      var higher = max(tops, max(max(scores[0], scores[1]), max(scores[2], scores[3])));
      higher = together(higher, false);
      let shrink = exp(tops - higher);
      totals *= shrink;
#for c 4
      let weight{{c}} = exp(scores[{{c}}] - higher);
      totals += weight{{c}};
      scores[{{c}}] = weight{{c}} * drawn(head, queries{{c}}, keys{{c}});
      sums0[{{c}}] *= shrink;
#end
      tops = higher;
      sums0 = weigh0(sums0, scores, other_head, first, left);
#else
      var gradients = product1(own_head, other_head, top, first);
#for c 4
      {
        let queries = queries{{c}};
        let factor = drawn(head, queries, keys{{c}});
        let probability = exp(scores[{{c}}] - statistic(0, head, queries)) * statistic(1, head, queries);
        gradients[{{c}}] = probability * (gradients[{{c}}] * factor - statistic(2, head, queries)) * as_f32(u32({{scale}}));
        scores[{{c}}] = probability * factor;
      }
#end
      sums0 = weigh0(sums0, gradients, other_head, first, left);
#if owns_keys
      sums1 = weigh1(sums1, scores, other_head, first, left);
#end
#end
    }
  }

#if forward
  totals = together(totals, true);
#end
  let column = left + across * 4;
#if forward
  let factor = select(1.0 / totals, vec4f(), words(totals) == vec4u());
#else
  let factor = vec4f(1.0);
#end
#for i 4
  if (own[{{i}}] < {{own_len}}) {
    let row = (batch * {{own_len}} + own[{{i}}]) * {{own_heads}} + own_head;
#for s parts
    if (column < {{width{{summed{{s}}}}}}) {
#for c 4
      {{output}}({{start{{s}}}} + row * {{width{{summed{{s}}}}}} + column + {{c}}, words(vec4f(sums{{s}}[{{c}}][{{i}}] * factor[{{i}}])));
#end
    }
#end
#if forward
    if (column == 0) {
      let at = {{start1}} + query_index(own_head, own)[{{i}}];
      {{output}}(at, words(vec4f(tops[{{i}}])));
      {{output}}(at + {{query_rows}}, words(vec4f(factor[{{i}}])));
    }
#end
  }
#end
}
