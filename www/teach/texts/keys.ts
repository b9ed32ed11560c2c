// When two texts, or two labels, count as the same.

/** Without letter case, invisible marks and extra spaces. */
export const textKey = (text: string) =>
  text
    .normalize("NFKC")
    .replace(/[\u00AD\u200B\uFEFF]/g, "")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();

/** A spreadsheet or a script may write the label 1 as 1.0, 1,00 or 1.000e+00. */
export const withPlainNumber = (label: string) =>
  /^-?\d+([.,]00?|(\.\d+)?e[-+]\d+)$/i.test(label) ? String(Number(label.replace(",", "."))) : label;

/** Also without a full stop after a word. */
export const labelKey = (label: string) => withPlainNumber(textKey(label)).replace(/(?<=\p{L})\.$/u, "");
