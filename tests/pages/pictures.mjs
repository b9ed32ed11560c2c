import { readFileSync } from "node:fs";
import { file } from "./site.mjs";

/** PNG files of "discs" or "stripes", each in its own colours and sizes, drawn by the page's browser. */
export async function pictures(page, kind, count, first = 0) {
  const seeds = Array.from({ length: count }, (_, i) => first + i);
  const encoded = await page.evaluate(
    ([kind, seeds]) =>
      seeds.map((seed) => {
        const canvas = Object.assign(document.createElement("canvas"), { width: 260, height: 200 });
        const context = canvas.getContext("2d");
        context.fillStyle = `hsl(${seed * 67} 50% 85%)`;
        context.fillRect(0, 0, 260, 200);
        context.fillStyle = `hsl(${seed * 131} 70% 35%)`;
        const size = 10 + ((seed * 5) % 12);
        for (let i = 0; i < 14; i++) {
          context.beginPath();
          if (kind === "stripes") context.rect(2 * size * i, 0, size, 200);
          else context.arc((seed * 53 + i * 97) % 260, (seed * 29 + i * 61) % 200, size + 4, 0, 7);
          context.fill();
        }
        return canvas.toDataURL().split(",")[1];
      }),
    [kind, seeds],
  );
  return encoded.map((base64, i) => file(`${kind}-${seeds[i]}.png`, Buffer.from(base64, "base64")));
}

/** PNG files cut from one of the photographs among the fixtures. Each has its own place and size. */
export async function crops(page, name, count, first = 0) {
  const photo = readFileSync(new URL(`../fixtures/photos/${name}.jpg`, import.meta.url), "base64");
  const seeds = Array.from({ length: count }, (_, i) => first + i);
  const encoded = await page.evaluate(
    async ([photo, seeds]) => {
      const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${photo}` });
      await image.decode();
      return seeds.map((seed) => {
        const canvas = Object.assign(document.createElement("canvas"), { width: 128, height: 128 });
        const side = Math.min(image.width, image.height) * (0.6 + ((seed * 0.13) % 0.3));
        const x = (image.width - side) * ((seed * 0.37) % 1);
        const y = (image.height - side) * ((seed * 0.61) % 1);
        canvas.getContext("2d").drawImage(image, x, y, side, side, 0, 0, 128, 128);
        return canvas.toDataURL().split(",")[1];
      });
    },
    [photo, seeds],
  );
  return encoded.map((base64, i) => file(`${name}-${seeds[i]}.png`, Buffer.from(base64, "base64")));
}
