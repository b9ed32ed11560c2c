interface Host {
  process?: { versions?: { node?: string }; getBuiltinModule?(name: string): unknown };
}

/** One of Node's own modules, or undefined elsewhere. Bundlers do not see this as an import. */
export function nodeModule<T>(name: string): T | undefined {
  return (globalThis as Host).process?.getBuiltinModule?.(`node:${name}`) as T | undefined;
}
