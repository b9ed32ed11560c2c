// One pass of a merge sort. Each result finds its own place in the two runs, so no thread waits for another.
fn key_at(row: i32, at: i32) -> i32 {
  return i32({{keys}}(row * {{key_count}} + i32({{order}}(row * {{length}} + at).x)).x);
}

fn head_at(i: i32) -> vec4u {
  let row: i32 = quotient(i, {{merged_length}});
  let column: i32 = i - row * {{merged_length}};
  let pair: i32 = quotient(column, {{kept}});
  let earlier: i32 = column - pair * {{kept}};
  let start: i32 = pair * 2 * {{run}};
  let middle: i32 = min(start + {{run}}, {{length}});
  let end: i32 = min(middle + {{run}}, {{length}});

  // How many of the earlier results came from the left run?
  var low: i32 = max(earlier - (end - middle), 0);
  var high: i32 = min(earlier, middle - start);
  while (low < high) {
    let guess: i32 = (low + high) >> 1u;
    if (key_at(row, start + guess) <= key_at(row, middle + earlier - guess - 1)) { low = guess + 1; } else { high = guess; }
  }

  let left: i32 = start + low;
  let right: i32 = middle + earlier - low;
  let from_left: bool = right == end || (left < middle && key_at(row, left) <= key_at(row, right));
  return {{order}}(row * {{length}} + select(right, left, from_left));
}
