// The page's one connection to its worker.
import { connect } from "../shared/connection.js";
import type { Api } from "./worker.js";

export const worker = connect<Api>("chat", undefined, "halt");
