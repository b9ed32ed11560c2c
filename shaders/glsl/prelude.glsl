#version 300 es
// The defaults may be 16 bits wide on a phone.
precision highp float;
precision highp int;
precision highp usampler2D;
precision highp usampler2DArray;

// WGSL's names, so that shaders/common serves here too.
#define f32 float
#define i32 int
#define u32 uint
#define vec4f vec4
#define vec4i ivec4
#define vec4u uvec4
#define vec3i ivec3
#define mat4x4f mat4
#define as_f32 uintBitsToFloat
#define as_u32 floatBitsToUint
#define floats uintBitsToFloat
#define words floatBitsToUint
#define round_even roundEven
float select(float no, float yes, bool condition) { return condition ? yes : no; }
int select(int no, int yes, bool condition) { return condition ? yes : no; }

uniform ivec4 u[{{uniforms}}];

// A buffer is a texture whose width is 1 << shift, holding four words to a texel in row-major order.
ivec2 texel(int number, int shift) { return ivec2(number & ((1 << shift) - 1), number >> shift); }
// The last term is 0. On Metal, ANGLE assumes that NaN and infinity never occur, unless a shader calls isnan or isinf.
int fragment(int shift) { return (int(gl_FragCoord.y) << shift) + int(gl_FragCoord.x) + int(isnan(gl_FragCoord.x)); }
// A product's layers are filled in squares of 16 by 16, each made of quads of 2 by 2, which is how a GPU runs fragments.
// Those that read the same rows then share a cache, and a quad reads neighbouring texels.
ivec2 square_texel(int number, int shift) {
  return texel(number >> 8, shift - 4) * 16 + ivec2((number & 1) | ((number >> 1) & 14), ((number >> 1) & 1) | ((number >> 4) & 14));
}
int square_number(int in_rows, int shift) {
  ivec2 at = texel(in_rows, shift);
  int square = ((at.y >> 4) << (shift - 4)) + (at.x >> 4);
  return (square << 8) | ((at.y & 14) << 4) | ((at.x & 14) << 1) | ((at.y & 1) << 1) | (at.x & 1);
}
// Masks, because a conditional on vectors becomes a branch, and indexing one a function.
uvec4 one_lane(uvec4 lanes, int i) {
  uvec2 pair = lanes.xy ^ ((lanes.xy ^ lanes.zw) & uint(-((i >> 1) & 1)));
  return uvec4(pair.x ^ ((pair.x ^ pair.y) & uint(-(i & 1))));
}
