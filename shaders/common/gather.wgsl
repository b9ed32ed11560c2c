// From [outer, size, inner] to [outer, picks, inner].
fn head_at(i: i32) -> vec4u {
  let slice: i32 = quotient(i, {{inner}});
  let outer: i32 = quotient(slice, {{picks}});
  let index: i32 = wrap_index(i32({{indices}}(slice - outer * {{picks}}).x), {{size}});
  return {{source}}((outer * {{size}} + index - slice) * {{inner}} + i);
}
