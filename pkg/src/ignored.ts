// Says so when a caller passes something that has no effect. It is a warning and not an error, because programs that
// pass it may be running well enough.

const said = new Set<string>();
/** Past this many, a program is making up its keys. */
const MOST_WARNINGS = 100;

export function warnOnce(message: string): void {
  if (said.has(message) || said.size >= MOST_WARNINGS) return;
  said.add(message);
  console.warn(`Rlx: ${message}`);
}

type Method = (...given: unknown[]) => unknown;
/** Rewrites another library's form of a call as ours. */
export type Form = (given: unknown[]) => unknown[];

type ParametersOf<F> = F extends (...parameters: infer P) => unknown ? P : [];
type Most<F> = Required<ParametersOf<F>>["length"];
/** A function's `length` leaves out optional parameters, so each method that has any must state how many it takes. */
type Counts<T, Own extends keyof T> = {
  [Name in Own as ParametersOf<T[Name]>["length"] extends Most<T[Name]> ? never : Name]: Most<T[Name]>;
} & { [Name in keyof T]?: number };

/** Makes each of an object's own methods warn of arguments beyond those that it takes. `Base` is what it inherits. */
export function watchArguments<T extends object, Base = object>(
  methods: T,
  counts: NoInfer<Counts<T, Exclude<keyof T, keyof Base>>>,
  forms: { [Name in keyof T]?: Form } = {},
): T {
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
    if (typeof value !== "function" || name === "constructor") continue;
    const method = value as Method;
    const most: number = (Object.hasOwn(counts, name) && counts[name as keyof T]) || method.length;
    const form = Object.hasOwn(forms, name) ? forms[name as keyof T] : undefined;
    function watched(this: unknown, ...given: unknown[]): unknown {
      if (form) given = form(given);
      if (given.length > most && given.slice(most).some((extra) => extra !== undefined)) {
        warnOnce(`${name} takes ${most} argument${most === 1 ? "" : "s"}, and ignores the rest`);
      }
      return method.apply(this, given);
    }
    Object.defineProperty(watched, "name", { value: name });
    Object.defineProperty(methods, name, { value: watched });
  }
  return methods;
}
