// Builds safetensors files by hand, sound or not, so that the reader is not tested against its own writer.

export const utf8 = (text) => new TextEncoder().encode(text);

/** `header` is an object, or JSON text. */
export function rawFile(header, data = new Uint8Array()) {
  const json = utf8(typeof header === "string" ? header : JSON.stringify(header));
  const file = new Uint8Array(8 + json.length + data.length);
  new DataView(file.buffer).setBigUint64(0, BigInt(json.length), true);
  file.set(json, 8);
  file.set(data, 8 + json.length);
  return file;
}

/** From `{ name: { dtype, shape, data } }`. The data section starts at `misalign` modulo 8. */
export function buildFile(tensors, { misalign = 0, metadata } = {}) {
  const header = metadata ? { __metadata__: metadata } : {};
  const body = new Uint8Array(Object.values(tensors).reduce((sum, { data }) => sum + data.byteLength, 0));
  let offset = 0;
  for (const [name, { dtype = "F32", shape, data }] of Object.entries(tensors)) {
    body.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offset);
    header[name] = { dtype, shape, data_offsets: [offset, (offset += data.byteLength)] };
  }
  let json = JSON.stringify(header);
  while (utf8(json).length % 8 !== misalign) json += " ";
  return rawFile(json, body);
}
