uniform usampler2D {{b}};
uvec4 {{b}}_vector(int i) { return texelFetch({{b}}, texel(i, {{shift}}), 0); }
#if f16
uvec4 {{b}}_4(int i) {
  uvec4 eight = {{b}}_vector(i >> 3);
  uvec2 pair = eight.xy ^ ((eight.xy ^ eight.zw) & uint(-((i >> 2) & 1)));
  return words(vec4(unpackHalf2x16(pair.x), unpackHalf2x16(pair.y)));
}
uvec4 {{b}}_1(int i) { return one_lane({{b}}_4(i), i); }
#end
#if plain
uvec4 {{b}}_4(int i) { return {{b}}_vector(i >> 2); }
uvec4 {{b}}_1(int i) { return one_lane({{b}}_4(i), i); }
#end
