// Draws the README's chart.
import { PEERS, fastest, ratioText, resultsOf, timeOf, timeText } from "./results.mjs";
import { ROWS } from "./rows.mjs";
import { HEADLINES } from "./titles.mjs";

const LEFT = 200;
const FULL_WIDTH = 310;
const STEP = 44;

function bars({ title, ours, peer }, at) {
  const top = 44 + at * STEP;
  const bar = (result, y, fill, label) => {
    const width = Math.max((FULL_WIDTH * timeOf(result)) / Math.max(timeOf(peer), ours.ms), 1);
    return `<rect x="${LEFT}" y="${y}" width="${width.toFixed(1)}" height="14" rx="2" fill="${fill}"/>
  <text x="${(LEFT + width + 6).toFixed(1)}" y="${y + 11.5}" font-size="12">${label}</text>`;
  };
  const peerName = peer.peer === "torch" ? "PyTorch on CUDA" : PEERS[peer.peer];
  return `  <text x="16" y="${top + 19}">${title}</text>
  ${bar(ours, top, "#2563eb", `<tspan font-weight="bold">Rlx, ${timeText(ours)} ms: ${ratioText(ours, peer)} as fast</tspan>`)}
  ${bar(peer, top + 16, "#b4bcc8", `${peerName}, ${timeText(peer)} ms`)}`;
}

/** A headline with no results is left out. */
export function chart(results) {
  const pairs = Object.entries(HEADLINES).flatMap(([id, title]) => {
    const row = ROWS.find((each) => each.id === id);
    const [ours, ...rivals] = resultsOf(row, results);
    const peer = fastest(rivals);
    return timeOf(ours) && timeOf(peer) ? [{ title, ours, peer }] : [];
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 ${48 + pairs.length * STEP}" width="720"
  font-family="system-ui, sans-serif" font-size="13" fill="#1f2937">
  <rect width="100%" height="100%" rx="8" fill="#fff"/>
  <text x="16" y="26" font-size="15" font-weight="bold">Time beside the fastest peer (shorter is better)</text>
${pairs.map(bars).join("\n")}
</svg>
`;
}
