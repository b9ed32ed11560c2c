// Files that the caller already has: in memory, picked in a dialog, or in a folder on disk under Node.
import { RlxError } from "../errors.js";
import { type Found, MissingFile, type Store, messageOf } from "./body.js";

export type Contents = Uint8Array | ArrayBuffer | Blob;

const CHUNK_BYTES = 4 << 20;

function streamOf(read: (offset: number) => Promise<Uint8Array>, close?: () => Promise<void>): Found["stream"] {
  let offset = 0;
  return new ReadableStream({
    async pull(controller) {
      try {
        const chunk = await read(offset);
        offset += chunk.length;
        if (chunk.length > 0) return controller.enqueue(chunk);
        controller.close();
      } catch (cause) {
        const advice = "if it has changed or moved since it was chosen, choose it again";
        controller.error(new RlxError("argument", `cannot be read: ${advice} (${messageOf(cause)})`, { cause }));
      }
      await close?.();
    },
    cancel: close,
  });
}

export function memoryStore(files: Map<string, Contents>): Store {
  return {
    locate: (name) => name,
    async open(name) {
      const contents = files.get(name);
      if (!contents) {
        const given = [...files.keys()].slice(0, 12).join(", ") || "none";
        throw new MissingFile("argument", `${name} is not among the files given (${given})`);
      }
      if (contents instanceof Blob) {
        // Blob.stream() would hide the cause of a failure: Chromium calls each one a network error.
        const read = async (offset: number) =>
          new Uint8Array(await contents.slice(offset, offset + CHUNK_BYTES).arrayBuffer());
        return { stream: streamOf(read), size: contents.size, isSizeExact: true };
      }
      const bytes = ArrayBuffer.isView(contents) ? contents : new Uint8Array(contents);
      const stream = streamOf(async (offset) => bytes.subarray(offset, offset + CHUNK_BYTES));
      return { stream, size: bytes.length, isSizeExact: true };
    },
  };
}

export function fromRecord(record: object): Map<string, Contents> {
  const entries = record instanceof Map ? [...record] : Object.entries(record);
  for (const [name, contents] of entries) {
    if (!(contents instanceof Uint8Array || contents instanceof ArrayBuffer || contents instanceof Blob)) {
      throw new RlxError("argument", `the source's "${String(name)}" must be a Uint8Array, an ArrayBuffer or a Blob`);
    }
  }
  return new Map(entries);
}

/** Names files by their path below the folder that holds them all, so a picked folder keeps its sub-folders. */
export function fromFiles(files: Iterable<unknown>): Map<string, Contents> {
  const entries: [string[], File][] = [];
  for (const file of files as Iterable<File>) {
    if (!(file instanceof Blob) || typeof file.name !== "string") {
      throw new RlxError("argument", "a source that is a list must hold File objects");
    }
    entries.push([(file.webkitRelativePath || file.name).split("/"), file]);
  }
  while (entries.length > 0 && entries.every(([path]) => path.length > 1 && path[0] === entries[0][0][0])) {
    for (const [path] of entries) path.shift();
  }
  const named = new Map<string, Contents>();
  for (const [path, file] of entries) {
    const name = path.join("/");
    if (named.has(name)) throw new RlxError("argument", `two of the files are named ${name}: pick the whole folder`);
    named.set(name, file);
  }
  return named;
}

interface FileHandle {
  stat(): Promise<{ size: number }>;
  read(buffer: Uint8Array, offset: number, length: number, position: number): Promise<{ bytesRead: number }>;
  close(): Promise<void>;
}
interface NodeModules {
  "node:fs/promises": { open(path: string): Promise<FileHandle> };
  "node:path": { resolve(...parts: string[]): string };
  "node:url": { fileURLToPath(url: URL): string };
}
/** Unlike an import, this is invisible to bundlers. */
const node = (globalThis as { process?: { getBuiltinModule?<K extends keyof NodeModules>(id: K): NodeModules[K] } })
  .process;

export const hasFileSystem = typeof node?.getBuiltinModule === "function";

export function folderStore(where: string | URL): Store {
  if (!node?.getBuiltinModule) {
    throw new RlxError("unsupported", `${where} is on disk, which only Node 20.16 or later can read: pass its files`);
  }
  const [fs, path] = [node.getBuiltinModule("node:fs/promises"), node.getBuiltinModule("node:path")];
  const folder = typeof where === "string" ? where : node.getBuiltinModule("node:url").fileURLToPath(where);
  const locate = (name: string) => path.resolve(folder, name);
  return {
    locate,
    async open(name) {
      const file = await fs.open(locate(name)).catch((cause) => {
        if (cause.code === "ENOENT") throw new MissingFile("argument", `${locate(name)} does not exist`, { cause });
        throw new RlxError("argument", `${locate(name)} could not be opened (${messageOf(cause)})`, { cause });
      });
      const { size } = await file.stat();
      const read = async (position: number) => {
        const buffer = new Uint8Array(Math.min(CHUNK_BYTES, size - position));
        return buffer.subarray(0, (await file.read(buffer, 0, buffer.length, position)).bytesRead);
      };
      return { stream: streamOf(read, () => file.close()), size, isSizeExact: true };
    },
  };
}
