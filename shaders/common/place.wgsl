// To [outer, size, inner], from pieces laid along the middle axis.
fn head_at(i: i32) -> vec4u {
  let slice: i32 = quotient(i, {{inner}});
  let outer: i32 = quotient(slice, {{size}});
#for p pieces
  {
    let offset: i32 = slice - outer * {{size}} - {{start{{p}}}};
    let at: i32 = quotient(offset, {{step{{p}}}});
    if (offset >= 0 && at < {{length{{p}}}} && at * {{step{{p}}}} == offset) {
      return {{source{{p}}}}((outer * {{length{{p}}}} + at - slice) * {{inner}} + i);
    }
  }
#end
  return vec4u(u32({{fill}}));
}
