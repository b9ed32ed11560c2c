// The page's worker, which pictures and texts share.
import { connect } from "../shared/connection.js";
import type { Api } from "./worker.js";

export const worker = connect<Api>("teach");
