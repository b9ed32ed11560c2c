// The encoders' stack of blocks, and what comes before it in a text model and in a ViT. They follow src/models.
import type { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import type { Layers } from "../../model/layers.js";
import { attend, joinHeads, splitHeads } from "../compositions/attention.js";
import { type TextEncoder, type Transformer, type Vit, activate } from "./description.js";

/** Half the lowest f32, which is what hides a padding token. */
const HIDDEN = -3.4028234663852886e38 / 2;

function layerNorm(nn: Layers, { prefix, epsBits }: Transformer, name: string, x: Value): Value {
  const [eps] = new Float32Array(Uint32Array.of(epsBits).buffer);
  return nn.layerNorm(prefix + name, x, { eps });
}

/** With `firstOnly`, the last block computes only the first token. */
function blocks(nn: Layers, settings: Transformer, input: Value, bias: Value | undefined, firstOnly: boolean): Value {
  const { prefix, names, layers, width, heads, mlpWidth, activation, normFirst, layerScale } = settings;
  let x = input;
  for (let layer = 0; layer < layers; layer++) {
    const own = `${names.layer}${layer}.`;
    const linear = (part: string, from: Value, features = width, hasBias = true) =>
      nn.linear(prefix + own + part, from, features, { bias: hasBias });
    const normIf = (isHere: boolean, part: string, of: Value) =>
      isHere ? layerNorm(nn, settings, own + part, of) : of;
    const scaled = (branch: Value, part: string) =>
      layerScale ? branch.mul(nn.param(`${prefix}${own}${part}.lambda1`, [width])) : branch;
    const asking = (all: Value, axis: number) => (firstOnly && layer === layers - 1 ? all.slice(axis, 0, 1) : all);
    const byHead = (part: string, from: Value) =>
      splitHeads(linear(part, from, width, settings.queryKeyValueBias), heads);

    const normed = normIf(normFirst, names.attentionNorm, x);
    const operands = [byHead(names.query, asking(normed, 1)), byHead(names.key, normed), byHead(names.value, normed)];
    const { result } = attend(nn.g, operands, { mask: bias && asking(bias, 2) });
    const attended = scaled(linear(names.attentionOutput, joinHeads(result)), "layer_scale1");
    x = normIf(!normFirst, names.attentionNorm, attended.add(asking(x, 1)));

    const wide = activate(activation, linear(names.mlpInput, normIf(normFirst, names.mlpNorm, x), mlpWidth));
    x = normIf(!normFirst, names.mlpNorm, scaled(linear(names.mlpOutput, wide), "layer_scale2").add(x));
  }
  return x;
}

/** MPNet's bucket for each pair of a query and a key. */
function distanceBuckets(g: Graph, { widerBucketsStart }: TextEncoder, length: number): Value {
  const positions = g.arange(length);
  const ahead = positions.sub(positions.unsqueeze(1));
  const distance = ahead.abs();
  const near = distance.minimum(8).add(ahead.gt(0).mul(16));
  return widerBucketsStart.reduce((bucket, start) => bucket.add(distance.ge(start)), near);
}

function positionsOf(g: Graph, { padding }: TextEncoder, ids: Value): Value {
  if (padding === null) return g.arange(ids.shape[1]);
  const isToken = ids.ne(padding);
  return isToken.cumsum(1).mul(isToken).add(padding);
}

export function encodeText(nn: Layers, encoder: TextEncoder, inputs: Value[], firstOnly: boolean): Value {
  const { transformer } = encoder;
  const { prefix, width, heads } = transformer;
  const [ids, mask, types, positions = positionsOf(nn.g, encoder, ids)] = inputs;
  const embed = (table: string, indices: Value, rows: number) =>
    nn.embedding(`${prefix}embeddings.${table}_embeddings`, indices, rows, width);
  let sum = embed("word", ids, encoder.vocabulary);
  if (types) sum = sum.add(embed("token_type", types, encoder.tokenTypes));
  sum = sum.add(embed("position", positions, encoder.positions));

  let bias = nn.g.where(mask, nn.g.constant(0), HIDDEN).unsqueeze(1).unsqueeze(1);
  if (encoder.distanceBuckets > 0) {
    const buckets = distanceBuckets(nn.g, encoder, ids.shape[1]);
    const name = `${prefix}encoder.relative_attention_bias`;
    bias = bias.add(nn.embedding(name, buckets, encoder.distanceBuckets, heads).permute([2, 0, 1]));
  }
  return blocks(nn, transformer, layerNorm(nn, transformer, "embeddings.LayerNorm", sum), bias, firstOnly);
}

/** [batch, width, rows, columns] as [batch, rows × columns, width]. */
const asTokens = (grid: Value) => grid.flatten(2).transpose(1, 2);

/** The position embeddings, for a grid of patches of this size. */
function placesOf(nn: Layers, { transformer, picture, patch }: Vit, grid: [number, number]): Value {
  const { prefix, width } = transformer;
  const [rows, columns] = picture.map((side, axis) => Math.floor(side / patch[axis]));
  const table = nn.param(`${prefix}embeddings.position_embeddings`, [1, 1 + rows * columns, width]);
  if (grid[0] === rows && grid[1] === columns) return table;
  const learnt = table.slice(1, 1).reshape([1, rows, columns, width]).permute([0, 3, 1, 2]);
  return nn.g.concat([table.slice(1, 0, 1), asTokens(learnt.interpolate(grid, { mode: "bicubic" }))], 1);
}

export function encodePictures(nn: Layers, vit: Vit, pictures: Value, firstOnly: boolean): Value {
  const { transformer, patch } = vit;
  const { prefix, width } = transformer;
  const patches = nn.conv2d(`${prefix}embeddings.patch_embeddings.projection`, pictures, width, patch, {
    stride: patch,
  });
  const classToken = nn.param(`${prefix}embeddings.cls_token`, [1, 1, width]).expand([pictures.shape[0], 1, width]);
  const places = placesOf(nn, vit, [patches.shape[2], patches.shape[3]]);
  const tokens = nn.g.concat([classToken, asTokens(patches)], 1).add(places);
  return layerNorm(nn, transformer, "layernorm", blocks(nn, transformer, tokens, undefined, firstOnly));
}
