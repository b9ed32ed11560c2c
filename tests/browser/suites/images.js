// `fromImages` against Pillow, and `toImage`.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { fetchFile, loadExpected } from "../support/expected.js";
import { f32, filled, rows } from "../support/graphs.js";
import { integers } from "../support/seeded.js";

/** One step of a byte. */
const LEVEL = 1.01 / 255;

/** The opaque picture that tests/fixtures/make/images.py draws from the same key. */
function noise(key, [height, width]) {
  const { data } = integers(key, [height, width, 3], 0, 256);
  const image = new ImageData(width, height);
  image.data.set(image.data.map((_, i) => (i % 4 === 3 ? 255 : data[i - Math.floor(i / 4)])));
  return image;
}

const pixel = (...rgba) => ({ data: Uint8ClampedArray.from(rgba), width: 1, height: 1 });

export default async function (test, { rlx }) {
  for (const [name, { info, tensors }] of Object.entries(await loadExpected("images"))) {
    test(`${name} has Pillow's pixels`, async () => {
      const { file, key, source, size, fit } = info;
      const image = file ? await (await fetchFile(`photos/${file}`)).blob() : noise(key, source);
      const batch = await rlx.fromImages([image, await createImageBitmap(image)], { size, fit });
      assertEqual(batch.shape, [2, 3, ...size]);
      for (const at of [0, 1]) assertNear(rows(batch, at, at + 1).data, tensors.pixels.data, LEVEL, `image ${at}`);
    });
  }

  test("the default is to cover, and pictures may differ in size", async () => {
    const images = [noise("wide", [9, 30]), noise("tall", [21, 5])];
    const size = [4, 6];
    const batch = await rlx.fromImages(images, { size });
    for (const [at, image] of images.entries()) {
      assertEqual(rows(batch, at, at + 1), await rlx.fromImages([image], { size, fit: "cover" }));
    }
    assertEqual((await rlx.fromImages([], { size })).shape, [0, 3, 4, 6]);
  });

  test("transparency is over white, and margins are black before they are normalised", async () => {
    const options = { size: [1, 3], fit: "contain", mean: [0.5, 0.25, 0], std: [0.5, 0.25, 2] };
    const { data } = await rlx.fromImages([pixel(255, 0, 0, 51)], options);
    assertNear(data, [-1, 1, -1, -1, (0.8 - 0.25) / 0.25, -1, 0, 0.4, 0], 1e-6);
  });

  test("a sliver is contained as at least one line", async () => {
    const sliver = { data: new Uint8ClampedArray(400 * 4).fill(255), width: 400, height: 1 };
    const { data } = await rlx.fromImages([sliver], { size: [3, 2], fit: "contain" });
    assertEqual(data.slice(0, 6), [0, 0, 1, 1, 0, 0]);
  });

  test("toImage undoes fromImages, in the form that ImageData takes", async () => {
    const image = noise("noise", [5, 7]);
    const { data } = await rlx.fromImages([image], { size: [5, 7] });
    const result = rlx.toImage({ data, shape: [3, 5, 7] });
    assert(result.data instanceof Uint8ClampedArray, `the data is a ${result.data.constructor.name}`);
    assertEqual(result, { data: image.data, width: 7, height: 5 });
  });

  test("toImage takes grey and alpha, and clamps and rounds", () => {
    assertEqual(rlx.toImage(f32([0.5], [1, 1, 1])), pixel(128, 128, 128, 255));
    assertEqual(rlx.toImage({ data: [-3, 7, 10.6 / 255, 10.4 / 255], shape: [4, 1, 1] }), pixel(0, 255, 11, 10));
  });

  test("bad pictures, options and tensors are refused", async () => {
    const [image, size] = [pixel(0, 0, 0, 255), [2, 2]];
    const refuses = (options, ...words) => assertFails(() => rlx.fromImages([image], options), "argument", ...words);
    await refuses(undefined);
    for (const size of [undefined, [2], [0, 2], [2, 1.5]]) await refuses({ size }, "size");
    await refuses({ size, fit: "crop" }, "crop", "cover");
    await refuses({ size, mean: [0.5, 0.5] }, "mean");
    await refuses({ size, std: [1, 0, 1] }, "std");
    await assertFails(() => rlx.fromImages([image], { size: [1e5, 1e5] }), "limit");
    await assertFails(() => rlx.fromImages(image, { size }), "argument", "fromImages");
    const files = [image, new File(["not a picture"], "notes.jpg")];
    await assertFails(() => rlx.fromImages(files, { size }), "format", "fromImages", "image 1", "notes.jpg");
    await assertFails(() => rlx.toImage(filled([2, 4, 4], 0)), "shape", "[2, 4, 4]");
    await assertFails(() => rlx.toImage(filled([4, 4], 0)), "shape", "[4, 4]");
  });
}
