import type { ArchitectureHandle } from "../generated/relaxed.js";
import type { Repository } from "../hub/repository.js";
import { streamWeights } from "../hub/weights.js";
import { networkOfArchitecture } from "../model/make.js";
import type { Network } from "../model/network.js";
import type { Signature } from "../model/signature.js";
import type { LoadOptions } from "../types.js";

export interface Family {
  /** From the text of config.json. */
  architecture(config: string): ArchitectureHandle;
  signature: Signature;
}

export interface Loading<Config> {
  network: Network;
  architecture: ArchitectureHandle;
  config: Config;
  /** Fills the network from the repository's files. */
  loadWeights(): Promise<void>;
}

/**
 * Builds a network from config.json, and hands it to `finish`. The network is freed if anything fails, since the
 * caller never gets hold of it.
 */
export async function withNetwork<Config, T>(
  repository: Repository,
  family: Family,
  options: LoadOptions,
  finish: (loading: Loading<Config>) => Promise<T>,
): Promise<T> {
  let built: Network | undefined;
  const build = (config: Config, json: string): Loading<Config> => {
    const architecture = family.architecture(json);
    const network = (built = networkOfArchitecture(architecture, family.signature, options, true));
    const loadTensor = (name: string, dtype: string, shape: number[], bytes: Uint8Array) => {
      network.life.check();
      network.store.loadTensor(architecture.weight_name(name), dtype, shape, bytes);
    };
    return { network, architecture, config, loadWeights: () => streamWeights(repository, { loadTensor }) };
  };
  try {
    // Built while the file is being checked, so that a config which cannot be used is not cached.
    const loading = await repository.json("config.json", build);
    const model = await finish(loading);
    loading.network.store.finishLoading();
    return model;
  } catch (error) {
    built?.dispose();
    throw error;
  }
}
