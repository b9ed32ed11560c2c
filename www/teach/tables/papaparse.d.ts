// The part of Papa Parse that is used. Its published types would bring all of Node's into the pages.
declare module "papaparse" {
  interface Options {
    delimiter: string;
    newline: "\n";
    /** True takes quotes as ordinary characters. */
    fastMode?: boolean;
  }
  interface Result {
    data: string[][];
    errors: { code: string }[];
  }
  const Papa: { parse(text: string, options: Options): Result };
  export default Papa;
}
