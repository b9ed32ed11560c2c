import { inBrowser } from "./train.js";

function inWorker() {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(message));
  });
}

(location.search === "?worker" ? inWorker() : inBrowser({ relaxedSimd: location.search !== "?simd" }))
  .catch((error) => ({ error: String(error) }))
  .then((result) => (document.getElementById("result").textContent = JSON.stringify(result)));
