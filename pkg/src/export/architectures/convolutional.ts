// The hub's ResNets, and the four benchmark models. They follow src/models/resnet.rs and vision.rs.
import type { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import type { Layers } from "../../model/layers.js";
import type { VisionSlug } from "../../vision.js";
import { weightIn } from "../compositions/layers.js";
import { type NormedConv, type ResNet, activate } from "./description.js";

export function resNet(nn: Layers, { stem, blocks, activation }: ResNet, pictures: Value): Value {
  const normed = (x: Value, { conv, norm, channels, kernel, stride, dilation }: NormedConv) => {
    const padding = Math.floor(kernel / 2) * dilation;
    return nn.batchNorm(norm, nn.conv2d(conv, x, channels, kernel, { stride, padding, dilation, bias: false }));
  };
  let x = activate(activation, normed(pictures, stem)).maxPool2d(3, { stride: 2, padding: 1 });
  for (const { branch, shortcut } of blocks) {
    const y = branch.slice(1).reduce((own, layer) => normed(activate(activation, own), layer), normed(x, branch[0]));
    x = activate(activation, y.add(shortcut ? normed(x, shortcut) : x));
  }
  return x;
}

export function visionModel(trace: Trace, slug: VisionSlug, input: Value): Value {
  const dense = (x: Value, weight = "fc_w", bias = "fc_b") =>
    x.matmul(weightIn(trace, weight)).add(weightIn(trace, bias));
  const conv = (name: string, x: Value, stride = 1, padding = 1) =>
    x.conv2d(weightIn(trace, `${name}_w`), { bias: weightIn(trace, `${name}_b`), stride, padding });
  const cnn = (layers: string[], padding: number) =>
    dense(layers.reduce((x, name) => conv(name, x, 1, padding).relu().maxPool2d(2), input).flatten(1));

  switch (slug) {
    case "mnist-mlp":
      return dense(dense(input, "w1", "b1").relu(), "w2", "b2");
    case "mnist-cnn":
      return cnn(["conv1", "conv2"], 0);
    case "cifar-cnn":
      return cnn(["conv1", "conv2", "conv3"], 1);
    case "resnet": {
      const stem = conv("stem", input).relu();
      const first = conv("b1b", conv("b1a", stem).relu()).add(stem).relu();
      const second = conv("b2b", conv("b2a", first, 2).relu()).add(conv("skip", first, 2, 0));
      return dense(second.relu().mean([2, 3]));
    }
  }
}
