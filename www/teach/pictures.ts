// Pictures from files and from the camera, cut down to the size that is kept.
import { byId, element } from "../shared/dom.js";
import type { Picked } from "../shared/files.js";
import { showError } from "../shared/notices.js";
import { count } from "../shared/numbers.js";
import { messageOf } from "../shared/remote.js";
import { unlessStopped } from "../shared/stop.js";

/** The shorter side. The model sees 224 pixels, and a phone's originals would fill the browser's storage. */
const KEPT_SIDE = 320;

async function shrink(source: ImageBitmapSource): Promise<Blob> {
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

/** Shows the camera until the user closes it, or with `once`, until the first picture. */
export async function openCamera(title: string, receive: (blob: Blob) => unknown, once = false): Promise<void> {
  let stream: MediaStream;
  try {
    if (!navigator.mediaDevices) throw new Error("it needs a page served over HTTPS or from localhost");
    stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  } catch (error) {
    return showError(`The camera could not be opened: ${messageOf(error)}.`);
  }
  const [dialog, video] = [byId<HTMLDialogElement>("camera"), byId<HTMLVideoElement>("video")];
  let shots = 0;
  byId("camera-title").textContent = title;
  byId("shots").textContent = "";
  byId("shoot").onclick = async () => {
    if (video.readyState < video.HAVE_CURRENT_DATA) return;
    const blob = await shrink(video);
    if (once) dialog.close();
    await receive(blob);
    byId("shots").textContent = `${count(++shots, "picture")} taken`;
  };
  dialog.onclose = () => {
    for (const track of stream.getTracks()) track.stop();
    video.srcObject = null;
  };
  video.srcObject = stream;
  dialog.showModal();
}
