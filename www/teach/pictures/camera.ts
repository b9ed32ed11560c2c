// The camera's dialog. The camera is on only while the dialog is open.
import { byId } from "../../shared/dom.js";
import { showError, withdraw } from "../../shared/notices.js";
import { count } from "../../shared/numbers.js";
import { messageOf } from "../../shared/remote.js";
import { shrink } from "./reading.js";

const dialog = byId<HTMLDialogElement>("camera");
const video = byId<HTMLVideoElement>("video");

function turnOff(): void {
  for (const track of (video.srcObject as MediaStream | null)?.getTracks() ?? []) track.stop();
  video.srcObject = null;
}

async function turnOn(): Promise<void> {
  if (!navigator.mediaDevices) throw new Error("it needs a page served over HTTPS or from localhost");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  // While the browser was asking, the dialog may have been closed, or opened again with a stream of its own.
  turnOff();
  video.srcObject = stream;
  if (!dialog.open) turnOff();
}

/** Shows the camera until the user closes it, or with `once`, until the first picture. */
export async function openCamera(title: string, receive: (blob: Blob) => unknown, once = false): Promise<void> {
  if (dialog.open) return;
  withdraw("error");
  let shots = 0;
  byId("camera-title").textContent = title;
  byId("shots").textContent = "";
  byId("shoot").onclick = async () => {
    if (video.readyState < video.HAVE_CURRENT_DATA) return;
    const blob = await shrink(video);
    if (once && !dialog.open) return;
    if (once) dialog.close();
    await receive(blob);
    byId("shots").textContent = `${count(++shots, "picture")} taken`;
  };
  dialog.onclose = () => dialog.open || turnOff();
  dialog.showModal();
  try {
    await turnOn();
  } catch (error) {
    dialog.close();
    showError(`The camera could not be opened: ${messageOf(error)}.`);
  }
}
