// Sources, downloads and the cache, against a scripted server.
import { assert, assertDiffers, assertEqual, assertFails, failureOf } from "../support/assert.js";
import { assertMatches, loadExpected } from "../support/expected.js";
import { using } from "../support/graphs.js";
import { publish, takeRequests } from "../support/mock-hub.js";
import { buildFile, utf8 } from "../support/safetensors.js";
import { json, tinyBert } from "../support/tiny-bert.js";

const WEIGHTS = "model.safetensors";
const PAGE = "<!DOCTYPE html><html><title>Sign in to the network</title></html>";
const POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:53aa\nsize 90868376\n";

export default async function (test, { rlx, backend, query }) {
  const { tiny } = await loadExpected("bert");
  const { config, tensors, files, inputIds } = tinyBert(tiny.info);
  const { [WEIGHTS]: weights, ...rest } = files;

  const load = (source, options) => rlx.loadBert(source, { backend, hubUrl: `${location.origin}/mock`, ...options });
  const output = async (source, options) => using(await load(source, options), (bert) => bert.forward({ inputIds }));
  const loads = async (source, options) => assertMatches(await output(source, options), tiny.tensors.plain, "output");
  const weightRequests = async () => (await takeRequests()).filter(({ path }) => path.endsWith(WEIGHTS));
  const isCached = async (url) => Boolean(await caches.match(url));

  test("a hub id, a URL, files and a record all load", async () => {
    const { id, url } = await publish(files);
    const mapped = (f) => Object.entries(files).map(([name, bytes]) => f(name, bytes));
    const list = mapped((name, bytes) => new File([bytes], name));
    const records = [(b) => b, (b) => b.slice().buffer, (b) => new Blob([b])].map((convert) =>
      Object.fromEntries(mapped((name, bytes) => [name, convert(bytes)])),
    );
    const urls = [url, url.slice(0, -1), `../..${url}`, location.origin + url, new URL(url, location.href)];
    for (const source of [id, ...urls, list, new Set(list), ...records]) await loads(source);
  });

  test("a picked folder keeps its sub-folders", async () => {
    const folder = { "1_Pooling/config.json": json({ pooling_mode: "cls" }), ...files };
    const picked = Object.entries(folder).map(([path, bytes]) =>
      Object.defineProperty(new File([bytes], path.split("/").at(-1)), "webkitRelativePath", { value: `mine/${path}` }),
    );
    await using(await load(picked), async (bert) => {
      assertEqual(await bert.embed("the cat"), await bert.embed("the cat", { pooling: "cls" }));
    });
  });

  test("what is not a source is refused", async () => {
    for (const source of ["model.onnx", "a/b/c", "a/..", "", "data:,x", 7, null, [1], { "config.json": "{}" }]) {
      await assertFails(() => load(source), "argument");
    }
    await assertFails(() => load(rest), "argument", WEIGHTS);
    await assertFails(() => load("file:///models/bert"), "unsupported");
    await assertFails(() => load(files, { onProgress: true }), "argument", "onProgress");
  });

  test("progress rises to each file's size", async () => {
    const reports = [];
    await loads((await publish(files)).id, { onProgress: (report) => reports.push(report) });
    for (const [file, { length }] of Object.entries(files)) {
      const own = reports.filter((report) => report.file === file);
      assertEqual(own.at(-1), { file, loaded: length, total: length });
      assert(
        own.every(({ loaded }, i) => loaded > (own[i - 1]?.loaded ?? 0)),
        `${file} went backwards`,
      );
    }
  });

  test("an abort stops a stalled download, and leaves nothing behind", async () => {
    const [{ id, url, put }, before, controller] = [await publish(files), rlx.memory(), new AbortController()];
    await put(WEIGHTS, weights, { cut: weights.length >> 1, stall: true, times: 1 });
    const onProgress = ({ file }) => file === WEIGHTS && setTimeout(() => controller.abort("enough"), 50);
    assertEqual(await failureOf(() => load(id, { signal: controller.signal, onProgress })), "enough");
    assertEqual(await failureOf(() => load(files, { signal: controller.signal })), "enough");
    assertEqual([rlx.memory(), await isCached(url + WEIGHTS)], [before, false]);
    await loads(id);
  });

  test("the token goes to the hub only", async () => {
    const [hub, cdn] = [await publish(files, "refs/pr/1"), await publish(files)];
    const headers = { Location: new URL(cdn.url + WEIGHTS, query.get("cdn")).href };
    await hub.put(WEIGHTS, "", { status: 302, headers });
    await loads(hub.id, { token: "hf_secret", revision: "refs/pr/1" });
    await loads(cdn.url, { token: "hf_secret" });
    const requests = await takeRequests();
    assertEqual(requests.filter(({ path }) => path === cdn.url + WEIGHTS).length, 2, "downloads from elsewhere");
    for (const { path, authorization } of requests) {
      assertEqual(authorization, path.startsWith(hub.url) ? "Bearer hf_secret" : undefined, path);
    }
  });

  test("a hub id needs no owner", async () => {
    const [owner, name] = (await publish(files)).id.split("/");
    await loads(name, { hubUrl: `${location.origin}/mock/${owner}` });
    await assertFails(() => load("folder"), "network", "./folder");
  });

  test("a folder's query goes with each request", async () => {
    await loads(`${(await publish(files)).url}?signature=abc`);
    for (const { search } of await takeRequests()) assertEqual(search, "?signature=abc");
  });

  test("429 and 5xx are retried, a bounded number of times", async () => {
    const { id, url, put } = await publish(files);
    // The hub sends this header with every reply.
    await put(WEIGHTS, "", { status: 503, times: 1, headers: { RateLimit: '"resolvers";r=2999;t=280' } });
    await put(WEIGHTS, "", { status: 429, times: 1, headers: { "Retry-After": "0" } });
    await loads(id, { cache: false });
    assertEqual((await weightRequests()).length, 3);
    for (const [status, headers, requests] of [
      [500, { "Retry-After": "0" }, 4],
      [429, { RateLimit: '"resolvers";r=0;t=280' }, 1],
      [400, {}, 1],
    ]) {
      await put(WEIGHTS, "", { status, headers });
      await assertFails(() => load(id, { cache: false }), "network", url + WEIGHTS, String(status));
      assertEqual((await weightRequests()).length, requests, `requests after ${status}`);
    }
  });

  test("shards", async () => {
    const entries = Object.entries(tensors);
    const shards = { "model-1.safetensors": entries.slice(0, 9), "model-2.safetensors": entries.slice(9) };
    const index = (map) => ({ ...rest, "model.safetensors.index.json": json({ weight_map: map }) });
    const map = Object.entries(shards).flatMap(([file, part]) => part.map(([name]) => [name, file]));
    const { id, put } = await publish(index(Object.fromEntries(map)));
    await assertFails(() => load(id), "network", "model-1.safetensors");
    for (const [file, part] of Object.entries(shards)) await put(file, buildFile(Object.fromEntries(part)));
    await loads(id);
    for (const outside of ["../other.safetensors", "/other.safetensors"]) {
      await assertFails(async () => load((await publish(index({ a: outside }))).id), "format", outside);
    }
  });

  test("what is missing or unsupported is named, and nothing stays allocated", async () => {
    const before = rlx.memory();
    const { id, put } = await publish(rest);
    await assertFails(() => load(id), "network", WEIGHTS, "not found");
    await put("config.json", "", { status: 404, headers: { "X-Error-Code": "RevisionNotFound" } });
    await assertFails(() => load(id), "network", 'no revision "main"');
    await put("config.json", "", { status: 401 });
    await assertFails(() => load(id), "network", id, "does not exist", "token");
    const t5 = json({ ...config, model_type: "t5" });
    await assertFails(() => load({ ...files, "config.json": t5 }), "unsupported", "t5");
    await assertFails(() => rlx.loadResNet(files, { backend }), "unsupported");
    const name = "encoder.layer.1.output.dense.bias";
    const { [name]: _, ...others } = tensors;
    await assertFails(() => load({ ...files, [WEIGHTS]: buildFile(others) }), "format", name);
    const misshapen = buildFile({ ...others, [name]: { data: new Float32Array(5), shape: [5] } });
    await assertFails(() => load({ ...files, [WEIGHTS]: misshapen }), ["format", "shape"], name, "[24]");
    assertEqual(rlx.memory(), before);
  });

  const BAD_DOWNLOADS = {
    "an HTML page": [WEIGHTS, PAGE, {}, "HTML"],
    "a Git LFS pointer": [WEIGHTS, POINTER, {}, "LFS"],
    "a short body": [WEIGHTS, weights.subarray(0, -9), {}, "cut off"],
    "a dropped connection": [WEIGHTS, weights, { cut: weights.length >> 1 }, /cut off|could not be fetched/],
    "an empty body": [WEIGHTS, "", {}, "empty"],
    "plain text": [WEIGHTS, "Access denied by policy", {}, "Access denied"],
    "trailing bytes": [WEIGHTS, Uint8Array.of(...weights, 0), {}, "past its stated end"],
    "a page for the config": ["config.json", PAGE, {}, "HTML"],
    "a cut-off config": ["config.json", files["config.json"].subarray(0, 30), {}, "cut off"],
    "an error for the vocabulary": ["vocab.txt", "Bad gateway", {}, "[UNK]"],
  };
  for (const [kind, [name, body, answer, words]] of Object.entries(BAD_DOWNLOADS)) {
    test(`a bad download is named and not cached: ${kind}`, async () => {
      for (const by of ["id", "url"]) {
        const repository = await publish(files);
        await repository.put(name, body, answer);
        await assertFails(() => load(repository[by]), ["format", "network"], repository.url + name, words);
        assert((await caches.match(repository.url + name))?.status !== 200, "it was cached");
        await repository.put(name, files[name]);
        await loads(repository[by]);
      }
    });
  }

  test("a second visit works offline, absent files included", async () => {
    const [hub, own] = [await publish(files), await publish(files)];
    // A single-page app's server answers for a missing file with its page.
    await own.put("modules.json", PAGE);
    for (const source of [hub.id, own.url]) await loads(source);
    await takeRequests({ offline: true });
    await loads(hub.id);
    assertEqual(await takeRequests({ offline: true }), [], "requests for a cached hub model");
    await loads(own.url);
    await assertFails(() => load(hub.id, { cache: false }), "network", hub.url);
    await takeRequests();
  });

  test("a model that the first release cached opens offline", async () => {
    const { id, url } = await publish({ ...files, "modules.json": json([{ type: "Pooling", path: "1_Pooling" }]) });
    await loads(id);
    const cache = await caches.open("rlx-models-v1");
    for (const name of ["special_tokens_map", "added_tokens", "config_sentence_transformers"]) {
      assertEqual(await cache.delete(`${url}${name}.json`), true, name);
    }
    await takeRequests({ offline: true });
    await loads(id).finally(takeRequests);
  });

  test("a file replaced on the user's own server is seen", async () => {
    const { url, put } = await publish(files);
    const other = weights.with(-1, 0x40);
    await put(WEIGHTS, weights, { headers: { ETag: '"1"' } });
    const first = await output(url);
    await put(WEIGHTS, other, { headers: { ETag: '"1"' } });
    assertEqual(await output(url), first, "under the same ETag");
    await put(WEIGHTS, other, { headers: { ETag: '"2"' } });
    assertDiffers(await output(url), first, "under a new ETag");
  });

  test("the cache's first format is read, and a damaged entry is replaced", async () => {
    const { id, url } = await publish({ ...files, "modules.json": utf8("not asked for") });
    const cache = await caches.open("rlx-models-v1");
    await cache.put(url + WEIGHTS, new Response(weights));
    await cache.put(`${url}modules.json`, new Response(null, { status: 204 }));
    await loads(id);
    assertEqual(await weightRequests(), []);
    const second = await publish(files);
    await cache.put(second.url + WEIGHTS, new Response(weights.subarray(0, 5000)));
    await loads(second.id);
    assertEqual((await (await cache.match(second.url + WEIGHTS)).arrayBuffer()).byteLength, weights.length);
  });

  test("a cache that is full, forbidden or turned off is no error", async () => {
    const { id, url } = await publish(files);
    await loads(id, { cache: false });
    for (const [owner, method] of [
      [Cache.prototype, "put"],
      [CacheStorage.prototype, "open"],
    ]) {
      const original = owner[method];
      owner[method] = () => Promise.reject(new DOMException("refused", "QuotaExceededError"));
      await loads(id).finally(() => (owner[method] = original));
    }
    assertEqual(await isCached(url + WEIGHTS), false);
  });
}
