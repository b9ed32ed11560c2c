// `preprocess` against Pillow and timm, and on the pictures that people really bring.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { fetchFile, loadExpected } from "../support/expected.js";
import { using } from "../support/graphs.js";
import { RESNET18, resnet18With } from "../support/resnet18.js";

const [MEAN, STD] = [
  [0.485, 0.456, 0.406],
  [0.229, 0.224, 0.225],
];
/** One step of a byte, after normalising. */
const LEVEL = 1 / 255 / 0.224;

const photo = async (name) => (await fetchFile(`photos/${name}`)).blob();

function everyThirteenth({ data, shape: [, , height, width] }) {
  return data.filter((_, i) => (i % width) % 13 === 0 && (Math.floor(i / width) % height) % 13 === 0);
}

function painted(width, height, paint) {
  const canvas = new OffscreenCanvas(width, height);
  paint(canvas.getContext("2d"));
  return canvas;
}

export default async function (test, { rlx, backend }) {
  const photos = Object.entries(await loadExpected("resnet")).filter(([name]) => name.endsWith(".jpg"));
  const model = await rlx.loadResNet(RESNET18, { backend, cache: false });
  const assertColour = async (image, colour, levels = 1) => {
    const { data } = await model.preprocess([image]);
    const wanted = data.map((_, i) => Math.floor(i / 224 ** 2)).map((c) => (colour[c] / 255 - MEAN[c]) / STD[c]);
    assertNear(data, wanted, 1.01 * levels * LEVEL);
  };

  for (const [name, { info, tensors }] of photos) {
    test(`${name} has Pillow's pixels and timm's top class`, async () => {
      const x = await model.preprocess([await photo(name)]);
      assertEqual(x.shape, [1, 3, 224, 224]);
      assertNear(everyThirteenth(x), tensors.pixels.data, 1.01 * LEVEL, "pixels");
      const { data } = await model.predict(x);
      assertEqual(data.indexOf(Math.max(...data)), info.top, "top class");
    });
  }

  test("a colour profile is not applied, as in Pillow", async () =>
    assertColour(await (await fetchFile("linear-gamma.png")).blob(), [40, 90, 160], 0.01));

  test("another size, filter and crop", async () =>
    using(await rlx.loadResNet(await resnet18With(photos[0][1].info.other), { backend }), async (other) => {
      for (const [name, { tensors }] of photos) {
        const x = await other.preprocess([await photo(name)]);
        assertNear(everyThirteenth(x), tensors.squashed.data, 1.01 * LEVEL, name);
      }
    }));

  test("a bitmap, a canvas, pixels, an element and a video frame give what the file gives", async () => {
    const file = await photo("chelsea.jpg");
    const bitmap = await createImageBitmap(file);
    const canvas = painted(bitmap.width, bitmap.height, (context) => context.drawImage(bitmap, 0, 0));
    const pixels = canvas.getContext("2d").getImageData(0, 0, bitmap.width, bitmap.height);
    const unloaded = Object.assign(new Image(), { src: URL.createObjectURL(file) });
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    const { data, shape } = await model.preprocess([unloaded, file, bitmap, canvas, pixels, frame]);
    frame.close();
    assertEqual([shape, bitmap.width], [[6, 3, 224, 224], 451]);
    const at = (i) => data.subarray((i * data.length) / 6, ((i + 1) * data.length) / 6);
    for (let i = 0; i < 6; i++) assertNear(at(i), at(1), 1.01 * LEVEL, `image ${i}`);
    assertEqual((await model.preprocess([])).shape, [0, 3, 224, 224]);
  });

  test("what is transparent becomes white", async () => {
    const pixels = new ImageData(Uint8ClampedArray.of(255, 0, 0, 51), 1, 1);
    const canvas = painted(1, 1, (context) => context.putImageData(pixels, 0, 0));
    for (const image of [pixels, await canvas.convertToBlob()]) await assertColour(image, [255, 204, 204]);
  });

  test("a very large picture is averaged, not sampled", async () => {
    const stripes = painted(7000, 5000, (context) => {
      for (let x = 0; x < 7000; x += 5) context.fillRect(x, 0, 1, 5000);
    });
    await assertColour(stripes, [204, 204, 204], 4);
  });

  test("a very large picture is cropped where a small one is", async () => {
    const bitmap = await createImageBitmap(await photo("chelsea.jpg"));
    const large = painted(451 * 12, 300 * 12, (context) => context.drawImage(bitmap, 0, 0, 451 * 12, 300 * 12));
    const [a, b] = [await model.preprocess([bitmap]), await model.preprocess([large])];
    const levels = a.data.reduce((sum, x, i) => sum + Math.abs(x - b.data[i]), 0) / a.data.length / LEVEL;
    assert(levels < 1.5, `they differ by ${levels} levels on average`);
  });

  test("a sliver", () =>
    assertColour(
      painted(3, 16000, (context) => context.fillRect(0, 7000, 3, 2000)),
      [0, 0, 0],
    ));

  test("an unreadable picture is named", async () => {
    const files = [await photo("rocket.jpg"), new File(["not a picture"], "notes.jpg")];
    await assertFails(() => model.preprocess(files), "format", "image 1", "notes.jpg");
    for (const images of [files[0], [null], ["cat.jpg"], [{}]]) {
      await assertFails(() => model.preprocess(images), "argument");
    }
  });
}
