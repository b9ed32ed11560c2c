// A flat index of a channels-last tensor as (image, y, x, channel).
fn coordinates(i: i32, height: i32, width: i32) -> vec4i {
  let pixel: i32 = quotient(i, {{channels}});
  let line: i32 = quotient(pixel, width);
  let picture: i32 = quotient(line, height);
  return vec4i(picture, line - picture * height, pixel - line * width, i - pixel * {{channels}});
}

// The address of one tap of the window at a position, or -1 in the padding.
fn tap(at: vec4i, down: i32, across: i32) -> i32 {
  let y: i32 = at.y * {{stride_y}} - {{pad_y}} + down * {{dilation_y}};
  let x: i32 = at.z * {{stride_x}} - {{pad_x}} + across * {{dilation_x}};
  let inside: bool = u32(y) < u32({{height}}) && u32(x) < u32({{width}});
  return select(-1, ((at.x * {{height}} + y) * {{width}} + x) * {{channels}} + at.w, inside);
}

#if depthwise
fn head_at(i: i32) -> vec4u {
  let at: vec4i = coordinates(i, {{rows}}, {{columns}});
  var sum: vec4f = vec4f(0.0);
  for (var down: i32 = 0; down < {{kernel_y}}; down++) {
    for (var across: i32 = 0; across < {{kernel_x}}; across++) {
      let address: i32 = tap(at, down, across);
      if (address >= 0) {
        sum += floats({{image}}(address)) * floats({{other}}((down * {{kernel_x}} + across) * {{channels}} + at.w));
      }
    }
  }
  return words(sum);
}
#else
#if has_winners
#else
struct Maximum {
#if glsl
  vec4f value; vec4i address;
#else
  value: vec4f, address: vec4i,
#end
};

// Each lane's first maximum in a window, where NaN wins, and the address of its tap.
fn maximum(at: vec4i) -> Maximum {
  var best: Maximum = Maximum(vec4f(-infinity()), vec4i(-1));
  for (var down: i32 = 0; down < {{kernel_y}}; down++) {
    for (var across: i32 = 0; across < {{kernel_x}}; across++) {
      let address: i32 = tap(at, down, across);
      if (address >= 0) {
        let value: vec4f = floats({{image}}(address));
#for l 4
        if (best.address[{{l}}] < 0 || value[{{l}}] > best.value[{{l}}] || is_nan(value[{{l}}])) {
          best.value[{{l}}] = value[{{l}}];
          best.address[{{l}}] = address;
        }
#end
      }
    }
  }
  return best;
}
#end

#if unpool
// An element collects from every window whose maximum it is.
fn head_at(i: i32) -> vec4u {
  let at: vec4i = coordinates(i, {{height}}, {{width}});
  let y: i32 = at.y + {{pad_y}};
  let x: i32 = at.z + {{pad_x}};
  let top: i32 = quotient(max(y - ({{kernel_y}} - 1) * {{dilation_y}} + {{stride_y}} - 1, 0), {{stride_y}});
  let left: i32 = quotient(max(x - ({{kernel_x}} - 1) * {{dilation_x}} + {{stride_x}} - 1, 0), {{stride_x}});
  let bottom: i32 = min(quotient(y, {{stride_y}}), {{rows}} - 1);
  let right: i32 = min(quotient(x, {{stride_x}}), {{columns}} - 1);
  var sum: vec4f = vec4f(0.0);
  for (var row: i32 = top; row <= bottom; row++) {
    for (var column: i32 = left; column <= right; column++) {
      let window: i32 = ((at.x * {{rows}} + row) * {{columns}} + column) * {{channels}} + at.w;
#if has_winners
      // These count from 1, and each lane has its own. Only the first lane's address is wanted.
      let winner: vec4i = vec4i({{winners}}(window)) - vec4i(1, 2, 3, 4);
#else
      let winner: vec4i = maximum(vec4i(at.x, row, column, at.w)).address;
#end
      let value: vec4f = floats({{other}}(window));
#for l 4
      sum[{{l}}] += select(0.0, value[{{l}}], winner[{{l}}] == i);
#end
    }
  }
  return words(sum);
}
#else
fn head_at(i: i32) -> vec4u {
  let best: Maximum = maximum(coordinates(i, {{rows}}, {{columns}}));
#if picks_itself
  return words(best.value);
#else
  var picked: vec4u = vec4u(0u);
#for l 4
  if (best.address[{{l}}] >= 0) { picked[{{l}}] = {{other}}(best.address[{{l}}])[{{l}}]; }
#end
  return picked;
#end
}
#end
#end
