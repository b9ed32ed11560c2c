// Weights in q8 and q4: their values, the products that read them, their memory, and training around them.
//
// A GPU computes in f32 with the decoded weights. The CPU also rounds a product's other operand, in blocks of 32, to
// 128 even levels from the block's least value to its greatest, or finer ones without relaxed SIMD.
// Inputs on those levels lose nothing by that.
import { fewerOnSoftware } from "../support/selection.js";
import { testMemory } from "./quantised/memory.js";
import { testModels } from "./quantised/models.js";
import { testProducts } from "./quantised/products.js";
import { testTraining } from "./quantised/training.js";
import { testValues } from "./quantised/values.js";
import { helpers } from "./quantised/shared.js";

/** These need few shaders between them. */
const ON_SOFTWARE = [
  /^loading|^a matrix stays small|rounded in blocks|very small|save gives|refused|^precision|^a policy/,
  /from 77 to 37|the largest codes|blocks of zeros|spoils its own row/,
  /^q8: (a convolution, 3×2|a BERT|MatMul from 128)/,
  /^q4: (a convolution, depthwise|a table|gradients flow through frozen products of 40)/,
];

export default function (test, context) {
  const selected = fewerOnSoftware(test, context, ON_SOFTWARE);
  for (const define of [testMemory, testValues, testProducts, testTraining, testModels]) {
    define(selected, helpers(context));
  }
}
