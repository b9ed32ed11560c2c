// From [outer, picks, inner] to [outer, size, inner]. Each result searches the indices for its terms, so the sums
// need no atomics or blending, and always have the same order.
fn head_at(i: i32) -> vec4u {
  let slice: i32 = quotient(i, {{inner}});
  let outer: i32 = quotient(slice, {{size}});
  var sum: vec4f = vec4f(0.0);
  for (var pick: i32 = 0; pick < {{picks}}; pick++) {
    if (wrap_index(i32({{indices}}(pick).x), {{size}}) == slice - outer * {{size}}) {
      sum += floats({{source}}((outer * {{picks}} + pick - slice) * {{inner}} + i));
    }
  }
  return words(sum);
}
