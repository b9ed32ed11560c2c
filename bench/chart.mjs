// Draws the README's chart from posted results: node bench/chart.mjs results.jsonl... > docs/images/speed.svg
import { PEERS, fastest, figure, readResults, resultsOf } from "./report.mjs";
import { ROWS } from "./rows.mjs";

const HEADLINES = {
  "cpu/train/mnist-cnn/64": "CPU: train a CNN on MNIST",
  "cpu/train/mnist-mlp/64": "CPU: train an MLP",
  "cpu/infer/resnet18/1": "CPU: ResNet-18",
  "cpu/infer/minilm/1x128": "CPU: MiniLM",
  "webgpu/train/resnet/64": "WebGPU: train a ResNet",
  "webgpu/infer/resnet18/1": "WebGPU: ResNet-18",
  "webgpu/infer/minilm/1x128": "WebGPU: MiniLM",
  "webgl/train/resnet/64": "WebGL2: train a ResNet",
};
const [LEFT, FULL, STEP] = [200, 330, 44];

const results = readResults(process.argv.slice(2));
const rows = Object.entries(HEADLINES).map(([id, title], at) => {
  const [ours, ...rivals] = resultsOf(
    ROWS.find((row) => row.id === id),
    results,
  );
  const [peer, top] = [fastest(rivals.filter(Boolean)), 44 + at * STEP];
  const bar = ({ ms }, y, fill, label) => {
    const width = Math.max((FULL * ms) / Math.max(peer.ms, ours.ms), 1).toFixed(1);
    return `<rect x="${LEFT}" y="${y}" width="${width}" height="14" rx="2" fill="${fill}"/>
  <text x="${LEFT + Number(width) + 6}" y="${y + 11.5}" font-size="12">${label}</text>`;
  };
  return `  <text x="16" y="${top + 19}">${title}</text>
  ${bar(ours, top, "#2563eb", `<tspan font-weight="bold">Rlx, ${figure(ours.ms)} ms: ${figure(peer.ms / ours.ms)}× as fast</tspan>`)}
  ${bar(peer, top + 16, "#b4bcc8", `${PEERS[peer.peer]}, ${figure(peer.ms)} ms`)}`;
});
console.log(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 ${48 + rows.length * STEP}" width="720"
  font-family="system-ui, sans-serif" font-size="13" fill="#1f2937">
  <rect width="100%" height="100%" rx="8" fill="#fff"/>
  <text x="16" y="26" font-size="15" font-weight="bold">Time beside the fastest peer (shorter is better)</text>
${rows.join("\n")}
</svg>`);
