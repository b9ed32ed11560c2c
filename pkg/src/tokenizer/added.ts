// Finds a tokenizer's added tokens in a text.
import type { AddedToken } from "./definition.js";
import { WORD } from "./split.js";

/** An added token, or the text between two. */
export interface Section {
  text: string;
  start: number;
  token?: AddedToken;
}

/** Unicode's white space is not quite what `trim` takes. */
const LEADING_SPACE = /^\p{White_Space}+/u;
const TRAILING_SPACE = /(?<!\p{White_Space})\p{White_Space}+$/u;

export type Find = (text: string) => Section[];

/** `spell` gives a token's content as it will be found. Where two start together, the longer wins. */
export function finderOf(tokens: AddedToken[], spell = (content: string) => content): Find {
  const bySpelling = new Map(tokens.map((token) => [spell(token.content), token]));
  const patterns = [...bySpelling]
    .filter(([spelling]) => spelling)
    .sort(([a], [b]) => b.length - a.length)
    .map(([spelling, { single_word }]) => {
      const escaped = spelling.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
      return single_word ? `(?<![${WORD}])${escaped}(?![${WORD}])` : escaped;
    });
  const expression = new RegExp(patterns.join("|") || "(?!)", "gu");

  return (text) => {
    const sections: Section[] = [];
    let start = 0;
    const addTextBefore = (end: number, next?: AddedToken) => {
      let between = text.slice(start, end);
      if (sections.at(-1)?.token?.rstrip) between = between.replace(LEADING_SPACE, "");
      start = end - between.length;
      if (next?.lstrip) between = between.replace(TRAILING_SPACE, "");
      if (between) sections.push({ text: between, start });
    };
    for (const { 0: found, index } of text.matchAll(expression)) {
      const token = bySpelling.get(found);
      addTextBefore(index, token);
      sections.push({ text: found, start: index, token });
      start = index + found.length;
    }
    addTextBefore(text.length);
    return sections;
  };
}
