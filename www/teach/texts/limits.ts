// How much the Texts side takes.

export const MOST_TEXTS = 20_000;
export const MOST_CLASSES = 200;
export const LARGEST_TABLE = 10e6;
export const MOST_COLUMNS = 1000;
/** The characters in a class's name. */
export const LONGEST_LABEL = 80;
