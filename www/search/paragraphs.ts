// Tells a paragraph that was wrapped into lines from a list that has an item on each.

/** Columns. Nobody wraps text narrower. */
const NARROWEST_WRAP = 30;
/** Text that was wrapped by hand, or edited since, leaves some lines short of the full width. */
const RAGGED = 0.8;

const BULLET = /^([-*+•]|\d{1,3}[.)]|[a-z]\)) /;
const NUMBER = /^\d+/;
const SENTENCE_END = /[.!?…:。！？]["'”’»)\]*_]*$/;
const DANGLING_END = /(,| (a|an|the|of|to|by|from|with|and|or|that))$/;

/** The place between two lines. */
interface LineBreak {
  before: string;
  after: string;
  /** Whether the next word would not have fitted on the line. */
  forced: boolean;
}

function breaksOf(lines: string[]): LineBreak[] {
  // One long word, such as an address, overruns any width.
  const width = lines.reduce((widest, line) => (line.includes(" ") ? Math.max(widest, line.length) : widest), 0);
  return lines.slice(1).map((after, i) => {
    const before = lines[i];
    const withNextWord = `${before} ${after.split(" ", 1)[0]}`;
    return { before, after, forced: withNextWord.length > Math.max(NARROWEST_WRAP, RAGGED * width) };
  });
}

/** Wrapping breaks full lines in mid-sentence. So does a list of equally long items, so there must be another sign. */
function isWrapped(lines: string[], breaks: LineBreak[]): boolean {
  const open = breaks.filter(({ before, forced }) => forced && !SENTENCE_END.test(before));
  const endsAsSentence = SENTENCE_END.test(lines.at(-1)!);
  if (endsAsSentence && open.length >= breaks.length / 2) return true;
  // A lower-case start means nothing in a list that has no capitals, whose lines are seldom all full.
  const caseTells = /^\P{L}*\p{Lu}/u.test(lines[0]) || (open.length === breaks.length && open.length >= 4);
  const runsOn = ({ before, after }: LineBreak) => DANGLING_END.test(before) || (caseTells && /^\p{Ll}/u.test(after));
  return open.filter(runsOn).length >= breaks.length / 3;
}

/** Lines with no bullet among them. In wrapped text, a sentence that ends on a short line ends its paragraph. */
function unwrap(lines: string[]): string[] {
  const breaks = breaksOf(lines);
  if (!isWrapped(lines, breaks)) return lines;
  const paragraphs = [lines[0]];
  for (const { before, after, forced } of breaks) {
    if (!forced && SENTENCE_END.test(before)) paragraphs.push(after);
    else paragraphs[paragraphs.length - 1] += ` ${after}`;
  }
  return paragraphs;
}

/** As in Markdown, a number other than 1 only goes on with a list: wrapping may put any at the start of a line. */
function startsItem(line: string, group: string[]): boolean {
  const number = NUMBER.exec(line)?.[0];
  return BULLET.test(line) && (number === undefined || number === "1" || NUMBER.test(group[0]));
}

/** The paragraphs and list items in some consecutive lines, which are trimmed and not empty. */
export function paragraphsOf(lines: string[]): string[] {
  const groups: string[][] = [];
  for (const line of lines) {
    if (groups.length === 0 || startsItem(line, groups.at(-1)!)) groups.push([]);
    groups.at(-1)!.push(line);
  }
  return groups.flatMap((group) => (BULLET.test(group[0]) ? [group.join(" ")] : unwrap(group)));
}
