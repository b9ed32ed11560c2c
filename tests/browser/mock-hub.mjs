// A web server whose answers the page scripts, to stand in for the hub. support/mock-hub.js is the page's half.
import { buffer } from "node:stream/consumers";
import { serve } from "../../scripts/serve.mjs";

function send(response, { status = 200, headers, body, cut, stall }) {
  response.writeHead(status, { "Content-Length": body.length, ...headers });
  if (cut === undefined) return response.end(body);
  response.write(body.subarray(0, cut), () => stall || response.destroy());
}

/** Gives `runSuite`'s options. The second server is another origin, as the hub's CDN is. */
export async function mockHub(t) {
  const answers = new Map();
  let [log, offline] = [[], false];

  async function handle(request, response) {
    const { pathname, search, searchParams } = new URL(request.url, "http://mock");
    if (!pathname.startsWith("/mock")) return false;
    for (const name of ["Allow-Origin", "Expose-Headers"]) response.setHeader(`Access-Control-${name}`, "*");
    response.setHeader("Access-Control-Allow-Headers", "Authorization");
    if (request.method === "OPTIONS") {
      response.end();
    } else if (pathname === "/mock-control") {
      offline = searchParams.has("offline");
      response.end(JSON.stringify(log));
      log = [];
    } else if (request.method === "PUT") {
      const answer = { ...JSON.parse(searchParams.get("answer")), body: await buffer(request) };
      answers.set(pathname, answer.times ? { ...answer, next: answers.get(pathname) } : answer);
      response.end();
    } else {
      log.push({ path: pathname, search, authorization: request.headers.authorization });
      const answer = answers.get(pathname);
      if (offline) response.destroy();
      else if (answer) send(response, answer);
      else response.writeHead(404, { "X-Error-Code": "EntryNotFound" }).end();
      if (answer?.times && --answer.times === 0) answers.set(pathname, answer.next);
    }
    return true;
  }

  const cdn = await serve({ mounts: {}, handle });
  t.after(cdn.close);
  return { handle, query: { cdn: cdn.url } };
}
