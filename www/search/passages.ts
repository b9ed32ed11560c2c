// From a text to the passages that are searched.
import { paragraphsOf } from "./paragraphs.js";

export interface Passage {
  text: string;
  /** The Markdown heading that it stands under, or "". */
  heading: string;
}

/** Characters. Together they are inside the 256 tokens that the model reads, for English. */
const LONGEST_PASSAGE = 600;
const LONGEST_HEADING = 200;

/** What the model reads for a passage. */
export const withHeading = ({ heading, text }: Passage): string => (heading ? `${heading}\n${text}` : text);

const hasWords = (text: string) => /[\p{L}\p{N}]/u.test(text);

/** Cuts at the last end of a sentence that fits, failing that at a space, failing that anywhere. */
function* pieces(paragraph: string): Generator<string> {
  for (let start = 0; start < paragraph.length;) {
    const window = paragraph.slice(start, start + LONGEST_PASSAGE);
    const fits = start + window.length === paragraph.length;
    const cut = /^.{100,}(?:[.!?…]["'”’)]* |[。！？])/s.exec(window) ?? /^.{100,} /s.exec(window);
    const piece = fits ? window : (cut?.[0] ?? window.replace(/[\uD800-\uDBFF]$/, ""));
    yield piece.trim();
    start += piece.length;
  }
}

/** Trimmed, with single spaces and no control characters. */
function linesOf(text: string): string[] {
  return (
    text
      .normalize("NFC")
      // eslint-disable-next-line no-control-regex -- a terminal's colour codes, in a saved log
      .replace(/\x1b\[[\d;]*[A-Za-z]/g, "")
      // \r\r\n is what writing CRLF text through a Windows text stream leaves.
      .replace(/\r{0,2}\n|[\r\v\u0085\u2028]/g, "\n")
      .replace(/[\f\u2029]/g, "\n\n")
      .replace(/(?![\t\n])[\p{Cc}\uFEFF\u200B\u00AD]/gu, "")
      .replace(/[^\S\n]+/g, " ")
      .split("\n")
      .map((line) => line.trim())
  );
}

/** Headings that follow one another, and the blocks of lines after them. */
interface Section {
  headings: string[];
  blocks: string[][];
}

/** Markdown marks a heading with # before it, or with a line of = or - under it. */
function headingAt(lines: string[], at: number): string | undefined {
  const marked = /^#{1,6} (.+?)(?: #+)?$/.exec(lines[at]);
  if (marked) return marked[1];
  const isUnderlined = !lines[at - 1] && /^(={3,}|-{3,})$/.test(lines[at + 1] ?? "");
  return isUnderlined ? lines[at] : undefined;
}

function sectionsOf(lines: string[]): Section[] {
  let section: Section = { headings: [], blocks: [] };
  const sections = [section];
  let block: string[] | undefined;
  let inCode = false;
  for (const [at, line] of lines.entries()) {
    const isFence = /^(`{3,}[^`]*|~{3,}\w*)$/.test(line);
    if (isFence) inCode = !inCode;
    if (isFence || !hasWords(line)) {
      block = undefined;
      continue;
    }
    const heading = inCode ? undefined : headingAt(lines, at);
    if (heading) {
      if (section.blocks.length > 0) sections.push((section = { headings: [], blocks: [] }));
      section.headings.push(heading);
      block = undefined;
    } else {
      if (!block) section.blocks.push((block = []));
      block.push(line);
    }
  }
  return sections;
}

function passagesOf(blocks: string[][], heading: string): Passage[] {
  const texts = blocks.flatMap(paragraphsOf).flatMap((paragraph) => [...pieces(paragraph)]);
  return texts.filter(hasWords).map((text) => ({ text, heading }));
}

export function splitPassages(text: string): Passage[] {
  const sections = sectionsOf(linesOf(text));
  return sections.flatMap(({ headings, blocks }) => {
    const heading = headings.join(" › ");
    // Such lines head nothing: they are a script's comments, or all that the text has.
    const areText = heading.length > LONGEST_HEADING || (sections.length === 1 && blocks.length === 0);
    return areText ? passagesOf([headings, ...blocks], "") : passagesOf(blocks, heading);
  });
}
