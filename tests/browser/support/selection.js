/**
 * A software GPU takes seconds to compile each shader, so there it gives a `test` that runs only the cases whose
 * names match one of `patterns`. The CPU and real GPUs run every case, as does any backend with `&all` in the URL.
 */
export function fewerOnSoftware(test, { rlx, backend, query }, patterns) {
  if (backend === "cpu" || !rlx.backendInfo(backend).software || query.has("all")) return test;
  return (name, body) => patterns.some((pattern) => pattern.test(name)) && test(name, body);
}
