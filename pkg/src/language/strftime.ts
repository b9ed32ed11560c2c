// The date for a chat template, as Python writes it by default: in English, whatever the user's language is.
import type { Named } from "../types.js";

export function strftime(date: Date, format: string): string {
  const named = (options: Intl.DateTimeFormatOptions) => date.toLocaleDateString("en-US", options);
  const fields: Named<string | number> = {
    a: named({ weekday: "short" }),
    A: named({ weekday: "long" }),
    b: named({ month: "short" }),
    B: named({ month: "long" }),
    d: date.getDate(),
    m: date.getMonth() + 1,
    y: date.getFullYear() % 100,
    Y: date.getFullYear(),
    H: date.getHours(),
    M: date.getMinutes(),
    S: date.getSeconds(),
    "%": "%",
  };
  return format.replace(/%(-?)(.)/g, (directive, unpadded: string, letter: string) => {
    const field = fields[letter] ?? directive;
    return typeof field === "number" ? String(field).padStart(unpadded ? 1 : 2, "0") : field;
  });
}
