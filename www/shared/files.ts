// Getting files from the user, by dialog or by drop, folders included, and handing one back.
import { element } from "./dom.js";
import { showError } from "./notices.js";
import { messageOf } from "./remote.js";

export interface Picked {
  file: File;
  /** The folders above the file, outermost first, when it came in one. */
  folders: string[];
}
type Receiver = (picked: Picked[]) => unknown;

/** What file managers leave in folders. */
const isClutter = ({ file, folders }: Picked) =>
  folders.length > 0 &&
  [...folders.slice(1), file.name].some((name) => /^(\.|__MACOSX$|thumbs\.db$|desktop\.ini$)/i.test(name));

function deliver(picked: Picked[], receive: Receiver): void {
  const path = ({ file, folders }: Picked) => [...folders, file.name].join("/");
  const wanted = picked.filter((item) => !isClutter(item));
  if (wanted.length) receive(wanted.sort((a, b) => path(a).localeCompare(path(b), "en", { numeric: true })));
  else showError("There were no files in that.");
}

export function pickFiles(options: { accept?: string; folder?: boolean; single?: boolean }, receive: Receiver): void {
  const { accept, folder, single } = options;
  const input = element("input", { type: "file", accept, multiple: !single, webkitdirectory: folder });
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    deliver(
      files.map((file) => ({ file, folders: file.webkitRelativePath.split("/").slice(0, -1) })),
      receive,
    );
  };
  input.click();
}

async function walk(entry: FileSystemEntry, folders: string[]): Promise<Picked[]> {
  if (entry.isFile) {
    return [
      { file: await new Promise((found, failed) => (entry as FileSystemFileEntry).file(found, failed)), folders },
    ];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const children: FileSystemEntry[] = [];
  // A reader gives a hundred entries at a time.
  for (let before = -1; before < children.length;) {
    before = children.length;
    children.push(...(await new Promise<FileSystemEntry[]>((found, failed) => reader.readEntries(found, failed))));
  }
  return (await Promise.all(children.map((child) => walk(child, [...folders, entry.name])))).flat();
}

const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");

export function acceptDrops(target: HTMLElement, receive: Receiver): void {
  target.ondragover = (event) => void (hasFiles(event) && target.classList.add("dragging"));
  target.ondragleave = () => target.classList.remove("dragging");
  target.ondrop = (event) => {
    target.classList.remove("dragging");
    if (!hasFiles(event)) return;
    // The items are only readable until this handler returns.
    const reads = [...event.dataTransfer!.items]
      .filter(({ kind }) => kind === "file")
      .map((item) => {
        const entry = item.webkitGetAsEntry();
        return entry?.isDirectory ? walk(entry, []) : [{ file: item.getAsFile()!, folders: [] }];
      });
    Promise.all(reads).then(
      (found) => deliver(found.flat(), receive),
      (error) => showError(`The dropped folder could not be read: ${messageOf(error)}`),
    );
  };
}

// A drop that misses its target would otherwise replace the page with the file.
for (const type of ["dragover", "drop"] as const) {
  addEventListener(type, (event) => hasFiles(event) && event.preventDefault());
}

export function download(blob: Blob, name: string): void {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
