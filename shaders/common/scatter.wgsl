// From [outer, picks, inner] to [outer, size, inner]. Each result searches the indices for its terms, so the sums
// need no atomics or blending, and always have the same order.
fn head_at(i: i32) -> vec4u {
  let slice: i32 = quotient(i, {{inner}});
  let outer: i32 = quotient(slice, {{size}});
  var sum: vec4f = vec4f(0.0);
  let own: i32 = slice - outer * {{size}};
  let last: i32 = -i32({{bounds}}({{size}} + own).x);
  for (var pick: i32 = i32({{bounds}}(own).x); pick <= last; pick++) {
    if (wrap_index(i32({{indices}}(pick).x), {{size}}) == own) {
      sum += floats({{source}}((outer * {{picks}} + pick - slice) * {{inner}} + i));
    }
  }
  return words(sum);
}
