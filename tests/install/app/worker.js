import { inBrowser } from "./train.js";

inBrowser().then(postMessage, (error) => postMessage({ error: String(error) }));
