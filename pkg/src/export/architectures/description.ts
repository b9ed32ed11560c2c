// What the core says of a hub model, so that its layers can be written again here. See src/models/description.rs.
import type { Value } from "../../graph/value.js";

const ACTIVATIONS = {
  gelu: (x: Value) => x.gelu(),
  geluTanh: (x: Value) => x.gelu("tanh"),
  relu: (x: Value) => x.relu(),
  silu: (x: Value) => x.silu(),
  tanh: (x: Value) => x.tanh(),
  sigmoid: (x: Value) => x.sigmoid(),
  identity: (x: Value) => x,
};

export type Activation = keyof typeof ACTIVATIONS;
export const activate = (activation: Activation, x: Value): Value => ACTIVATIONS[activation](x);

type Part = "query" | "key" | "value" | "attentionOutput" | "attentionNorm" | "mlpInput" | "mlpOutput" | "mlpNorm";

export interface Transformer {
  prefix: string;
  names: Record<"layer" | Part, string>;
  layers: number;
  width: number;
  heads: number;
  mlpWidth: number;
  activation: Activation;
  /** Of an f32. */
  epsBits: number;
  normFirst: boolean;
  queryKeyValueBias: boolean;
  layerScale: boolean;
}

export interface TextEncoder {
  kind: "text";
  transformer: Transformer;
  vocabulary: number;
  positions: number;
  tokenTypes: number;
  padding: number | null;
  distanceBuckets: number;
  widerBucketsStart: number[];
}

export interface Vit {
  kind: "vit";
  transformer: Transformer;
  picture: [number, number];
  patch: [number, number];
  givesMeanPatch: boolean;
}

export interface NormedConv {
  conv: string;
  norm: string;
  channels: number;
  kernel: number;
  stride: number;
  dilation: number;
}

export interface ResNet {
  kind: "resnet";
  stem: NormedConv;
  blocks: { branch: NormedConv[]; shortcut: NormedConv | null }[];
  activation: Activation;
}

export interface Head {
  dense: { name: string; activation: Activation } | null;
  output: string;
  labels: number;
}

export type PoolingMode = "cls" | "max" | "mean" | "mean_sqrt_len_tokens" | "weightedmean" | "lasttoken";

export interface Sentence {
  poolings: PoolingMode[];
  steps: ("normalize" | { name: string; width: number; bias: boolean; activation: Activation })[];
}

export interface Description {
  model: { body: TextEncoder | Vit | ResNet; head: Head };
  sentence: Sentence;
}
