// One fragment computes four columns of several rows, each row to its own render target, so that every fetch serves
// several products. tiles.glsl then reads those targets back in order. Rows are read in aligned blocks of four, so with
// fewer targets than that a fragment computes a whole block, and keeps its own part.
layout(location = 0) out uvec4 result[{{targets}}];

void main() {
  int number = fragment({{shift}});
  int strip = quotient(number, {{tiles_across}});
  int product = quotient(strip, {{tiles_down}});
  int left = (number - strip * {{tiles_across}}) * 4;
  int first_row = (strip - product * {{tiles_down}}) * {{targets}};
  int top = first_row & ~3;
  int split = quotient(product, {{batch}});
  int batch = product - split * {{batch}};
  int start = split * {{chunk}};
  int end = min(start + {{chunk}}, {{k}});

#for i 4
  ivec3 column{{i}} = b_outer(batch, left + {{i}});
#for r row_blocks
  ivec3 row{{r}}{{i}} = a_outer(batch, top + {{r}} * 4 + {{i}});
  vec4 sum{{r}}{{i}} = vec4(0.0);
#end
#end
  for (int k = start; k < end; k += 4) {
    mat4 b = b_block(column0, column1, column2, column3, k, end);
#for r row_blocks
    mat4 a{{r}} = a_block(row{{r}}0, row{{r}}1, row{{r}}2, row{{r}}3, k, end);
#for i 4
#for j 4
    sum{{r}}{{i}} += a{{r}}[{{j}}][{{i}}] * b[{{j}}];
#end
#end
#end
  }
#if whole_blocks
#for r row_blocks
#for i 4
  result[{{r}} * 4 + {{i}}] = words(sum{{r}}{{i}});
#end
#end
#else
  mat4 block = mat4(sum00, sum01, sum02, sum03);
#for t targets
  result[{{t}}] = words(block[first_row - top + {{t}}]);
#end
#end
}
