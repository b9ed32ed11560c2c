// Finds a model's files, and puts its weights on a device.
import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { RlxError } from "../errors.js";
import { Store, withDeclarations } from "../graph/store.js";
import type { Contents } from "../hub/local.js";
import { locate } from "../hub/locate.js";
import { type Repository, either, withRepository } from "../hub/repository.js";
import { LOAD_OPTIONS, loadedStorage } from "../model/loading.js";
import { sizeOf } from "../tensor.js";
import type { LoadOptions, Source } from "../types.js";
import { ELEMENTS, byteLength, bytesOfTensor } from "./elements.js";
import { OnnxModel } from "./model.js";
import { flatten } from "./nesting.js";
import { type Prepared, prepare } from "./program.js";
import { type FileTensor, readModel } from "./proto.js";
import { storeQuantised } from "./storage.js";
import { checkSupport, tensorsOf } from "./support.js";
import { declare } from "./survey.js";
import { upgradeOf } from "./upgrade.js";

/** Fills in the tensors whose data is in other files, which are named relative to the model's. */
async function readExternal(repository: Repository, file: string, tensors: FileTensor[]): Promise<void> {
  const folder = file.slice(0, file.lastIndexOf("/") + 1);
  for (const location of new Set(tensors.flatMap(({ external }) => external?.location ?? []))) {
    const own = tensors.filter(({ external }) => external?.location === location);
    const fill = (bytes: Uint8Array) => {
      for (const tensor of own) {
        const { offset, length = byteLength(tensor) } = tensor.external!;
        if (![offset, length].every((number) => Number.isInteger(number) && number >= 0)) {
          throw new RlxError("format", `the offset or the length of the tensor "${tensor.name}" is damaged`);
        }
        if (offset + length > bytes.length) {
          throw new RlxError("format", `cut off after ${bytes.length} bytes, in the tensor "${tensor.name}"`);
        }
        tensor.bytes = bytes.subarray(offset, offset + length);
      }
    };
    // A file whose tensors are all empty is empty too, which would pass for a failed download.
    if (own.every((tensor) => byteLength(tensor) === 0)) continue;
    await repository.bytes(folder + location.replace(/^(\.\/)+/, ""), fill).catch((cause) => {
      if (!(cause instanceof RlxError)) throw cause;
      // The same kind of error, since a missing file makes the repository drop what it has cached.
      cause.message = `the external data of ${file} cannot be read: ${cause.message}`;
      throw cause;
    });
  }
}

function upload(prepared: Prepared, options: LoadOptions): OnnxModel {
  const { program, tensors, blocked } = prepared;
  const weights = [...tensors.values()].filter(({ name }) => program.weights.has(name));
  // Checked first, so that no memory goes to a size that the file only claims.
  const contents = weights.map(bytesOfTensor);
  return withDeclarations((declarations) => {
    const work = declare(program, declarations);
    // The survey may have stopped early. Most weights are used at least once.
    const leastWork = [...program.weights.values()].reduce((sum, { shape }) => sum + sizeOf(shape), 0);
    const backend = chooseBackend(options, Math.max(work, leastWork));
    const store = new Store("model", { backend, seed: options.seed }, declarations, loadedStorage(options));
    return store.life.setUp(() => {
      weights.forEach(({ name, type, shape }, at) => {
        if (!program.weights.get(name)!.form) store.loadTensor(name, ELEMENTS[type]!.name, shape, contents[at]);
      });
      program.quantised = storeQuantised(program, store, tensors, blocked);
      return new OnnxModel(store, program, work, upgradeOf(prepared));
    });
  });
}

/** @internal Without a name, the file is the usual one. */
export async function loadFrom(
  repository: Repository,
  named: string | undefined,
  options: LoadOptions,
): Promise<OnnxModel> {
  const read = (file: string) =>
    repository.bytes(file, (bytes) => {
      const graph = flatten(readModel(bytes));
      const tensors = tensorsOf(graph);
      checkSupport(graph, tensors);
      return { file, graph, tensors };
    });
  const usual = () =>
    either(
      () => read("onnx/model.onnx"),
      () => read("model.onnx"),
    );
  const { file, graph, tensors } = await (named === undefined ? usual() : read(named));
  await readExternal(repository, file, tensors);
  return upload(prepare(graph, tensors), options);
}

/** @internal */
export async function loadOnnx(
  source: Source | Contents,
  options: LoadOptions & { file?: string } = {},
): Promise<OnnxModel> {
  const { file: asked } = check.fields(options, "loadOnnx", `${LOAD_OPTIONS} file`);
  // A wrong backend is refused before anything is downloaded.
  chooseBackend(options, 0);
  const { folder, candidates } = await locate(source, "onnx", { file: asked, signal: options.signal });
  const named = candidates.length === 1 ? candidates[0] : undefined;
  return withRepository(folder, options, (repository) => loadFrom(repository, named, options));
}
