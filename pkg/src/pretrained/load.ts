import type { Repository } from "../hub/repository.js";
import type { Network } from "../training/network.js";

/**
 * Builds a network from config.json, and hands it to `fill`. The network is freed if anything fails, since the
 * caller never gets hold of it.
 */
export async function withNetwork<Built extends Network, Config, T>(
  repository: Repository,
  build: (json: string) => Built,
  fill: (network: Built, config: Config) => Promise<T>,
): Promise<T> {
  let network: Built | undefined;
  try {
    // Built while the file is being checked, so that a config which cannot be used is not cached.
    const config = await repository.json("config.json", (config: Config, json) => ((network = build(json)), config));
    return await fill(network!, config);
  } catch (error) {
    network?.dispose();
    throw error;
  }
}
