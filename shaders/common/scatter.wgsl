// From [outer, picks, inner] to [outer, size, inner]. Each result searches the indices for its terms, so the sums
// need no atomics or blending, and always have the same order.
fn combine(total: vec4u, term: vec4u) -> vec4u {
#if replaces
  return term;
#else
#if integers
  return total + term;
#else
  return words(floats(total) + floats(term));
#end
#end
}

fn head_at(i: i32) -> vec4u {
  let slice: i32 = quotient(i, {{inner}});
  let outer: i32 = quotient(slice, {{size}});
  let own: i32 = slice - outer * {{size}};
  // Pick number p of this result is the source's element `origin + p * inner`.
  let origin: i32 = (outer * {{picks}} - slice) * {{inner}} + i;
  var total: vec4u = vec4u(0u);
#if sorted
  var low: i32 = 0;
  var high: i32 = {{picks}};
  while (low < high) {
    let guess: i32 = (low + high) >> 1u;
    if (i32({{indices}}(guess).x) < own) { low = guess + 1; } else { high = guess; }
  }
  for (var at: i32 = low; at < {{picks}} && i32({{indices}}(at).x) == own; at++) {
    total = combine(total, {{source}}(origin + i32({{order}}(at).x) * {{inner}}));
  }
#else
  for (var pick: i32 = 0; pick < {{picks}}; pick++) {
    if (wrap_index(i32({{indices}}(pick).x), {{size}}) == own) {
      total = combine(total, {{source}}(origin + pick * {{inner}}));
    }
  }
#end
  return total;
}
