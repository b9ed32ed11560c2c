// Scripts the server of ../mock-hub.mjs.

let repositories = 0;

/** Gives the requests since the last call, and sets whether the server drops every connection from now on. */
export async function takeRequests({ offline = false } = {}) {
  return (await fetch(`/mock-control${offline ? "?offline" : ""}`)).json();
}

/** Publishes files under a fresh hub id. They are also a plain folder at `url`. */
export async function publish(files, revision = "main") {
  const id = `tests/model-${++repositories}`;
  const url = `/mock/${id}/resolve/${encodeURIComponent(revision)}/`;
  /** `answer` may have a `status` and `headers`, `cut` the body or `stall` there, and last for only some `times`. */
  const put = (name, body, answer = {}) =>
    fetch(`${url}${name}?${new URLSearchParams({ answer: JSON.stringify(answer) })}`, { method: "PUT", body });
  for (const [name, body] of Object.entries(files)) await put(name, body);
  await takeRequests();
  return { id, url, put };
}
