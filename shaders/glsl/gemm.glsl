// One fragment computes four columns of several rows, each row to its own render target, so that every fetch serves
// several products. tiles.glsl then reads those targets back in order. Rows are read in aligned blocks of four, so with
// fewer targets than that a fragment computes a whole block, and keeps its own part.
layout(location = 0) out uvec4 result[{{targets}}];

void main() {
  int number = square_number(fragment({{shift}}), {{shift}});
  if (number >= {{fragments}}) discard;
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
#if slides
  // A block's rows are neighbouring pixels, so the taps of one line of the window share most of their reads.
  for (int line = start; line < end; line += {{taps}} * {{channels}}) {
    ivec3 a_at = a_depth(line);
#for t taps
    ivec3 b_at{{t}} = b_depth(line + {{t}} * {{channels}});
#end
    for (int k = line; k < line + {{channels}}; k += 4) {
#for t taps
      mat4 b{{t}} = b_block(column0, column1, column2, column3, b_at{{t}}, k + {{t}} * {{channels}}, end);
      b_at{{t}} += 4 * {{b_step}};
#end
#for r row_blocks
      vec4 pixels{{r}}[{{pixels}}];
#for p pixels
      pixels{{r}}[{{p}}] = a_read(row{{r}}0 + {{p}} * ivec3({{pixel_step}}, 0, 1), a_at);
#end
#for t taps
#for i 4
#for j 4
      sum{{r}}{{i}} += pixels{{r}}[{{i}} + {{t}}][{{j}}] * b{{t}}[{{j}}];
#end
#end
#end
#end
      a_at.x += 4;
    }
  }
#else
  for (int k = start; k < end;) {
    // Within a run, such as a tap's channels, the positions move by steady steps and the padding does not change.
    ivec3 a_at = a_depth(k);
    ivec3 b_at = b_depth(k);
    for (int stop = min(end, k - modulo(k, {{run}}) + {{run}}); k < stop; k += 4) {
      mat4 b = b_block(column0, column1, column2, column3, b_at, k, end);
#for r row_blocks
      mat4 a{{r}} = a_block(row{{r}}0, row{{r}}1, row{{r}}2, row{{r}}3, a_at, k, end);
#for i 4
#for j 4
      sum{{r}}{{i}} += a{{r}}[{{j}}][{{i}}] * b[{{j}}];
#end
#end
#end
      a_at += 4 * {{a_step}};
      b_at += 4 * {{b_step}};
    }
  }
#end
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
