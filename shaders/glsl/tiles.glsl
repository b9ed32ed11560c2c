// The head that follows gemm.glsl: finds a flat index of the product among the layers that were drawn.
uniform usampler2DArray tiles;

uvec4 head_at(int i) {
#if several
  int column = modulo(i, {{n}});
  int row = modulo(quotient(i, {{row_pitch}}), {{m}});
  int product = quotient(i, {{split_pitch}}) * {{batch}} + modulo(quotient(i, {{batch_pitch}}), {{batch}});
#else
  int row = quotient(i, {{n}});
  int column = i - row * {{n}};
  int product = 0;
#end
  int number = (product * {{tiles_down}} + quotient(row, {{targets}})) * {{tiles_across}} + (column >> 2);
  uvec4 lanes = texelFetch(tiles, ivec3(square_texel(number, {{shift}}), modulo(row, {{targets}})), 0);
#if wide
  return lanes;
#else
  return one_lane(lanes, column);
#end
}
