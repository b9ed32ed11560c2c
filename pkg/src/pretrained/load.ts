// Puts an architecture on a device, and fills it from a repository's weights.
import type { Attached } from "../adapters/base.js";
import { RlxError } from "../errors.js";
import { dropPlansOf } from "../graph/plan.js";
import { withDeclarations } from "../graph/store.js";
import type { Repository } from "../hub/repository.js";
import { streamWeights } from "../hub/weights.js";
import { type Design, survey } from "../model/design.js";
import { ORIGINS, loadedStorage } from "../model/loading.js";
import { placed } from "../model/make.js";
import type { Network } from "../model/network.js";
import type { Signature } from "../model/signature.js";
import { decodeTensor } from "../safetensors.js";
import type { LoadOptions, Named, Tensor } from "../types.js";
import type { Architecture } from "./architecture.js";

/** A model as it was loaded, with all that an export needs besides its weights. */
export interface Loaded {
  architecture: Architecture;
  network: Network;
  labels: string[];
  /** The settings and the vocabulary, as they came. */
  files: Map<string, Uint8Array>;
  /** The tensors that `Outline.unused` names. */
  unused: Named<Tensor>;
  /** The folders of the sentence-transformers modules that have weights. */
  folders: string[];
  /** Whether the files had BERT's pooler. */
  hasPooler: boolean;
  hubId?: string;
}

export interface Plan {
  signature: Signature;
  exportedInputs?: Design["exportedInputs"];
  /** The sentence-transformers modules that have weights, and a function that uses those. */
  modules?: { folders: string[]; forward: Design["forward"] };
}

/** What is traced from now on has this adapter. */
export function useAdapter({ architecture, network }: Loaded, adapter: Attached | undefined): void {
  if (adapter === architecture.adapter) return;
  architecture.adapter = adapter;
  dropPlansOf(network.store.session);
}

function networkOf(architecture: Architecture, plan: Plan, options: LoadOptions): Network {
  const { signature, exportedInputs, modules } = plan;
  const { handle, outline } = architecture;
  const storage = loadedStorage(options, (name) => ORIGINS[handle.origin(name)]);
  const design: Design = {
    signature,
    exportedInputs,
    forward(trace, inputs, training) {
      if (!training || !architecture.adapter) return architecture.output(trace, inputs);
      const advice = "use adapter.trainer, or set model.adapter to null";
      throw new RlxError("argument", `the model's own weights cannot train while an adapter is in use: ${advice}`);
    },
  };
  const trial = { examples: signature.ports.map(() => outline.example), batch: 1 };
  return withDeclarations((declarations) => {
    const found = survey(design, trial, declarations);
    if (modules?.folders.length) survey({ signature, forward: modules.forward }, trial, declarations);
    return placed(design, options, found, declarations, storage);
  });
}

/** The network takes over the architecture's handle, and its place in `onFailure`. */
export async function loadWeights(
  repository: Repository,
  architecture: Architecture,
  plan: Plan,
  options: LoadOptions,
  onFailure: Set<{ dispose(): void }>,
): Promise<Loaded> {
  const { handle, outline } = architecture;
  const folders = plan.modules?.folders ?? [];
  const labels = architecture.labels();
  const files = new Map(repository.texts);
  const network = networkOf(architecture, plan, options);
  const { store } = network;
  network.life.own(handle);
  onFailure.clear();
  onFailure.add(network);

  for (const folder of folders) {
    await streamWeights(
      repository,
      (name, ...tensor) => store.loadTensor(`${folder}.${name}`, ...tensor),
      `${folder}/`,
    );
  }
  const unused: Named<Tensor> = {};
  let hasPooler = false;
  await streamWeights(repository, (stored, ...tensor) => {
    network.life.check();
    const name = handle.weight_name(stored);
    if (outline.unused && `.${name}`.includes(`.${outline.unused}`)) unused[name] = decodeTensor(name, ...tensor);
    hasPooler ||= name.includes(".pooler.");
    store.loadTensor(name, ...tensor);
  });
  try {
    store.finishLoading();
  } catch (cause) {
    const isOfHead = architecture.hasHead && outline.head.some((layer) => String(cause).includes(`"${layer}.`));
    if (!isOfHead) throw cause;
    const advice = "config.json states a head that the weights lack; the option labels gives a fresh one to train";
    throw new RlxError("format", `${(cause as Error).message}: ${advice}`, { cause });
  }
  return { architecture, network, labels, files, unused, folders, hasPooler, hubId: repository.hubId };
}
