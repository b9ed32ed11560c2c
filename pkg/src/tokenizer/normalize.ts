// A tokenizer's normalizers. Those here are the ones whose results in @huggingface/tokenizers differ from the results
// that models were trained on.
import { SequenceNormalizer } from "@huggingface/tokenizers";
import { type Step, stepsOf } from "./definition.js";

export type Normalize = (text: string) => string;

/** Letter by letter, so that a word's last Σ does not become ς. */
const lowercase: Normalize = (text) => text.replaceAll("Σ", "σ").toLowerCase();

const CONTROLS = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\p{Cs}\ufffd]/gu;
const IDEOGRAPHS =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2A6DF}\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}]/gu;

function bert(step: Step): Normalize {
  return (text) => {
    if (step.clean_text) text = text.replace(CONTROLS, "").replace(/\p{White_Space}/gu, " ");
    if (step.handle_chinese_chars) text = text.replace(IDEOGRAPHS, " $& ");
    if (step.strip_accents ?? step.lowercase) text = text.normalize("NFD").replace(/\p{Mn}/gu, "");
    return step.lowercase ? lowercase(text) : text;
  };
}

/** A character and the marks on it, as far as that matters in under six bytes. */
const CLUSTERS =
  /\r\n|[\p{Cc}\u00ad\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff]|[^][\p{Gr_Ext}\p{Mc}\p{EMod}\u200d\u0e33\u0eb3]*/gu;

/**
 * SentencePiece's table of replacements: a length, a double-array trie of UTF-8 bytes that has that length, and then the
 * replacements, each ended by a zero.
 */
function precompiled(step: Step): Normalize {
  const bytes = Uint8Array.from(atob(String(step.precompiled_charsmap ?? "")), (byte) => byte.charCodeAt(0));
  if (bytes.length === 0) return (text) => text;
  const trieBytes = new DataView(bytes.buffer).getUint32(0, true);
  const units = new Uint32Array(bytes.buffer, 4, trieBytes / 4);
  const replacements = bytes.subarray(4 + trieBytes);
  const offsetOf = (unit: number) => (unit >>> 10) << ((unit & 512) >> 6);
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];

  /** For the shortest start of `key` that has one. */
  function replacementOf(key: Uint8Array): string | undefined {
    let node = offsetOf(units[0]);
    for (const byte of key) {
      const unit = units[(node ^= byte)];
      if (byte === 0 || (unit & 0x800000ff) !== byte) return;
      node ^= offsetOf(unit);
      if (!(unit & 256)) continue;
      const start = units[node] & 0x7fffffff;
      return decoder.decode(replacements.subarray(start, replacements.indexOf(0, start)));
    }
  }
  const known = new Map<string, string>();
  function ofCharacter(character: string): string {
    if (!known.has(character)) known.set(character, replacementOf(encoder.encode(character)) ?? character);
    return known.get(character)!;
  }
  function ofCluster(cluster: string): string {
    if (cluster.length === 1) return ofCharacter(cluster);
    const key = encoder.encode(cluster);
    return (key.length < 6 ? replacementOf(key) : undefined) ?? Array.from(cluster, ofCharacter).join("");
  }
  return (text) => text.replace(CLUSTERS, ofCluster);
}

function ofStep(step: Step): Normalize {
  if (step.type === "BertNormalizer") return bert(step);
  if (step.type === "Precompiled") return precompiled(step);
  if (step.type === "Lowercase") return lowercase;
  const library = new SequenceNormalizer({ type: "Sequence", normalizers: [step as never] });
  return (text) => library.normalize(text);
}

export function normalizerOf(stated: Step | null | undefined): Normalize {
  const steps = stepsOf(stated, "normalizers").map(ofStep);
  return (text) => steps.reduce((result, step) => step(result), text);
}
