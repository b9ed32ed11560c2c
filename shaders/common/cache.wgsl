// The stages of an attention to a cache, which src/ir/attention.rs describes.
#for t tensors
fn read{{t}}(a: i32, b: i32, c: i32, column: i32) -> vec4f {
  return floats({{buffer{{t}}}}_4({{offset{{t}}}} + a * {{first{{t}}}} + b * {{second{{t}}}} + c * {{third{{t}}}} + column));
}
#end

// A GPU may assume that there are no infinities, so this stands for the score of a key that is not seen.
fn unseen() -> f32 { return -1e38; }

#if merges
fn head_at(i: i32) -> vec4u {
  let row: i32 = quotient(i, {{len}});
  let query: i32 = quotient(row, {{heads}});
  let own_head: i32 = row - query * {{heads}};
  var top: f32 = unseen();
#for s slices
  let softmax{{s}}: vec4f = read0(query, own_head, {{s}}, {{len}});
  top = max(top, softmax{{s}}.x);
#end
  var sums: vec4f = vec4f(0.0);
  var total: f32 = 0.0;
#for s slices
  let factor{{s}}: f32 = exp(max(softmax{{s}}.x - top, -100.0));
  sums += factor{{s}} * read0(query, own_head, {{s}}, i - row * {{len}});
  total += factor{{s}} * softmax{{s}}.y;
#end
  return words(sums / total);
}
#else
// How many keys a query sees.
fn seen_by(query: i32) -> i32 {
  return clamp(i32({{position}}_1(0).x), 0, {{capacity}} - {{queries}}) + query + 1;
}

// The keys in each slice of them, as a multiple of `unit`.
fn slice_len(seen: i32, unit: i32) -> i32 { return quotient(seen + {{slices}} * unit - 1, {{slices}} * unit) * unit; }
#end

#if scores
fn head_at(i: i32) -> vec4u {
  let row: i32 = quotient(i, {{len}});
  let key: i32 = i - row * {{len}};
  let query: i32 = quotient(row, {{heads}});
  let own_head: i32 = row - query * {{heads}};
  let last: i32 = seen_by(query) - 1;
  if (key > last) { return vec4u(0u); }
  var sums: vec4f = vec4f(0.0);
  for (var column: i32 = 0; column < {{width}}; column += 4) {
#for j 4
    let key{{j}}: vec4f = read1(0, quotient(own_head, {{group}}), min(key + {{j}}, last), column);
#end
    sums += read0(0, own_head, query, column) * mat4x4f(key0, key1, key2, key3);
  }
  sums *= as_f32(u32({{scale}}));
#for j 4
  if (key + {{j}} > last) { sums[{{j}}] = unseen(); }
#end
  return words(sums);
}
#end

#if sums
fn head_at(i: i32) -> vec4u {
  let task: i32 = quotient(i, {{len}});
  let column: i32 = i - task * {{len}};
  let row: i32 = quotient(task, {{slices}});
  let query: i32 = quotient(row, {{heads}});
  let own_head: i32 = row - query * {{heads}};
  let seen: i32 = seen_by(query);
  let start: i32 = (task - row * {{slices}}) * slice_len(seen, 4);
  let end: i32 = min(start + slice_len(seen, 4), seen);
  var top: f32 = unseen();
  var total: f32 = 0.0;
  var sums: vec4f = vec4f(0.0);
  for (var key: i32 = start; key < end; key += 4) {
    let scores: vec4f = read0(query, own_head, 0, key);
#for j 4
    let value{{j}}: vec4f = read1(0, quotient(own_head, {{group}}), min(key + {{j}}, end - 1), min(column, {{width}} - 4));
#end
    let higher: f32 = max(top, max(max(scores.x, scores.y), max(scores.z, scores.w)));
    let shrink: f32 = exp(max(top - higher, -100.0));
    let weights: vec4f = exp(max(scores - higher, vec4f(-100.0)));
    sums = sums * shrink + mat4x4f(value0, value1, value2, value3) * weights;
    total = total * shrink + dot(weights, vec4f(1.0));
    top = higher;
  }
  if (column == {{width}}) { sums = vec4f(top, total, 0.0, 0.0); }
  return words(sums);
}
#end
