import { common } from "../shared/engine.js";
import { expose } from "../shared/remote.js";

export type Api = typeof common;
expose(common);
