// What the Teach page's tests share.
import { readFileSync } from "node:fs";
import { pictures } from "./pictures.mjs";
import { choose, idle } from "./site.mjs";

/** What a version of the page stored in the browser, and the metadata of the weights that it handed out. */
export const storedBy = (version, name = "teach") =>
  JSON.parse(readFileSync(new URL(`fixtures/${name}-v${version}.json`, import.meta.url), "utf8"));

/** `open`'s options for the real weights on pictures of 96 pixels, which is a fifth of the work. */
export const SMALL_PICTURES = {
  beforeLoad: (page) =>
    page.context().route("**/config.json", async (route) => {
      const config = await (await route.fetch()).json();
      config.pretrained_cfg.input_size = [3, 96, 96];
      await route.fulfill({ json: config });
    }),
};

export const card = (page, i) => page.locator(".class").nth(i);
/** Each class's name and number of pictures. */
export const classes = (page) =>
  page
    .locator(".class")
    .evaluateAll((cards) =>
      cards.map((view) => [view.querySelector("input").value, view.querySelectorAll("img").length]),
    );

export async function reload(page) {
  await page.reload();
  await idle(page);
}

export async function addTwoClasses(page, each) {
  for (const [i, kind] of ["discs", "stripes"].entries()) {
    await card(page, i).getByLabel("Class name").fill(kind);
    await choose(card(page, i), "Pictures", await pictures(page, kind, each));
  }
}

/** Accepts or declines the next question, and gives its text. */
export async function answer(page, accept) {
  const dialog = await page.waitForEvent("dialog");
  await (accept ? dialog.accept() : dialog.dismiss());
  return dialog.message();
}

/** Replaces the stored records, behind the page's back. */
export function store(page, records, database = "rlx-teach") {
  return page.evaluate(
    async ([records, database]) => {
      const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const table = (await done(indexedDB.open(database))).transaction("records", "readwrite").objectStore("records");
      const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
      table.clear();
      for (const [key, value] of Object.entries(records)) {
        for (const field of ["blob", "file"]) if (value[field]) value[field] = blobOf(value[field]);
        table.put(value, key);
      }
      await new Promise((resolve) => (table.transaction.oncomplete = resolve));
    },
    [records, database],
  );
}

/** The stored records, in a fixture's form. It waits for the writes that have begun. */
export function stored(page, database = "rlx-teach") {
  return page.evaluate(async (database) => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const table = (await done(indexedDB.open(database))).transaction("records").objectStore("records");
    const [keys, values] = await Promise.all([done(table.getAllKeys()), done(table.getAll())]);
    const base64Of = async (blob) => btoa(String.fromCharCode(...new Uint8Array(await blob.arrayBuffer())));
    for (const value of values) {
      for (const field of ["blob", "file"]) if (value[field]) value[field] = await base64Of(value[field]);
    }
    return Object.fromEntries(keys.map((key, i) => [key, values[i]]));
  }, database);
}
