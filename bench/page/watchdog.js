// Reports a call that takes too long. The timer runs in a worker, because the call may block the page.

const WORKER = `
  onmessage = ({ data: { url, body, ms } }) => {
    setTimeout(() => fetch(url, { method: "POST", body }), ms);
    postMessage("started");
  };`;

/** POSTs `result` to /result after `ms`, unless the function that this resolves to is called first. */
export async function postAfter(ms, result) {
  const worker = new Worker(URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" })));
  await new Promise((resolve, reject) => {
    worker.onmessage = resolve;
    worker.onerror = () => reject(new Error("the watchdog did not start"));
    worker.postMessage({ url: new URL("/result", location.href).href, body: JSON.stringify(result), ms });
  });
  return () => worker.terminate();
}
