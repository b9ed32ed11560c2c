// The head of a product with one row. A fragment sums its own four columns, so no second pass is needed.
uvec4 head_at(int i) {
  int product = quotient(i, {{n}});
  int split = quotient(product, {{batch}});
  int batch = product - split * {{batch}};
  int start = split * {{chunk}};
  int end = min(start + {{chunk}}, {{k}});

  ivec3 row = a_outer(batch, 0);
#for c 4
  ivec3 column{{c}} = b_outer(batch, i - product * {{n}} + {{c}});
#end
  vec4 sum = vec4(0.0);
  for (int k = start; k < end; k += 4) {
    sum += b_block(column0, column1, column2, column3, b_depth(k), k, end) * transpose(a_block(row, row, row, row, a_depth(k), k, end))[0];
  }
  return words(sum);
}
