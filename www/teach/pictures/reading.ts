// Pictures from files and from the camera, cut down to the size that is kept.
import { element } from "../../shared/dom.js";
import type { Picked } from "../../shared/files.js";
import { showError } from "../../shared/notices.js";
import { count } from "../../shared/numbers.js";
import { unlessStopped } from "../../shared/stop.js";

/** The shorter side. The model sees 224 pixels, and a phone's originals would fill the browser's storage. */
const KEPT_SIDE = 320;

export async function shrink(source: ImageBitmapSource): Promise<Blob> {
  const bitmap = await createImageBitmap(source, { imageOrientation: "from-image" });
  const scale = Math.min(1, KEPT_SIDE / Math.min(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.round(bitmap.width * scale), Math.round(bitmap.height * scale));
  const context = Object.assign(canvas.getContext("2d")!, { fillStyle: "#fff", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 });
}

/** Yields the pictures that can be read, and then reports the rest. */
export async function* readPictures(picked: Picked[]): AsyncGenerator<Picked & { blob: Blob }> {
  const skipped = [];
  for (const item of picked) {
    const blob = await unlessStopped(() => shrink(item.file).catch(() => undefined));
    if (blob) yield { ...item, blob };
    else skipped.push(item.file.name);
  }
  if (skipped.length) {
    showError(
      `Skipped ${count(skipped.length, "file")} that this browser cannot read as a picture: ${skipped.join(", ")}`,
    );
  }
}

export function thumbnail(blob: Blob, alt: string): HTMLImageElement {
  const src = URL.createObjectURL(blob);
  const release = () => URL.revokeObjectURL(src);
  return element("img", { src, alt, onload: release, onerror: release });
}
