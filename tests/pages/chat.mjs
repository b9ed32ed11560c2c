// What the Chat page's tests share.
import { idle, workerOf } from "./site.mjs";

/** `open`'s options for a hub that has these models, each as its files by name. */
export const serving = (models) => ({
  beforeLoad: (page) =>
    page.context().route("**/hub/**", (route) => {
      const [, id, name] = /\/hub\/(.*)\/resolve\/main\/(.*)/.exec(route.request().url());
      const bytes = models[id]?.[name];
      return route.fulfill(bytes ? { body: Buffer.from(bytes) } : { status: 404 });
    }),
});

export const texts = (page, part) => page.locator(`.exchange .${part}`).allTextContents();
export const lastNote = async (page) => (await texts(page, "note")).at(-1);

export async function useModel(page, id) {
  await page.selectOption("#source", "hub");
  await page.fill("#hub-id", id);
}

export async function begin(page, text) {
  await page.fill("#message", text);
  await page.press("#message", "Enter");
}

export async function say(page, text) {
  await begin(page, text);
  await idle(page);
}

/** Makes each token of the loaded model take some milliseconds, so that there is time to interrupt. */
export const slowDown = (page) =>
  workerOf(page).evaluate(() => {
    const { postMessage } = MessagePort.prototype;
    MessagePort.prototype.postMessage = function (...message) {
      for (const until = performance.now() + 5; performance.now() < until;);
      postMessage.apply(this, message);
    };
  });
