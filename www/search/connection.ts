// The page's worker.
import { connect } from "../shared/connection.js";
import type { Api } from "./worker.js";

export const worker = connect<Api>("search");
