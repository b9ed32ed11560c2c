// The head's results at flat indices i to i + 3.
fn head(i: i32) -> vec4u {
#if wide
  return head_at(i);
#else
  var lanes: vec4u = vec4u(0u);
  for (var lane: i32 = 0; lane < 4; lane++) {
    let one: u32 = head_at(min(i + lane, {{count}} - 1)).x;
    lanes = vec4u(lanes.y, lanes.z, lanes.w, one);
  }
  return lanes;
#end
}
