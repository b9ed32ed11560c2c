uniform usampler2D {{b}};
uvec4 {{b}}_4(int i) {
#if f16
  uvec4 eight = texelFetch({{b}}, texel(i >> 3, {{shift}}), 0);
  uvec2 pair = eight.xy ^ ((eight.xy ^ eight.zw) & uint(-((i >> 2) & 1)));
  return words(vec4(unpackHalf2x16(pair.x), unpackHalf2x16(pair.y)));
#else
  return texelFetch({{b}}, texel(i >> 2, {{shift}}), 0);
#end
}
uvec4 {{b}}_1(int i) { return one_lane({{b}}_4(i), i); }
