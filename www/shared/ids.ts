// Names for stored records, which no two tabs share.

let lastTime = 0;

/** Ids sort by age, which keeps things in the order they were added. */
export function newId(): string {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${Math.random().toString(36).slice(2, 8)}`;
}
