// The page's records: in memory at once, then in IndexedDB, and from there in every other tab of this page.
// A change that cannot be stored stays in memory, under a warning, until it is stored or a later change replaces it.
import { createStore, entries, getMany, promisifyRequest } from "idb-keyval";
import { showNotice, withdraw } from "../shared/notices.js";
import { messageOf } from "../shared/remote.js";

const VERSION = 2;
/** Version 1 lacks only a classifier's `pictureIds`, which is optional, so its records are read as they are. */
const READABLE_VERSIONS: unknown[] = [1, VERSION];

/** A value of undefined stands for a deleted record. */
export type Entry = [key: string, value: unknown];
/** Entries that follow from what is stored, which another tab may just have changed. It runs in the transaction. */
type Consequences = (table: IDBObjectStore) => Promise<Entry[]>;

interface Change {
  records: Map<string, unknown>;
  consequences?: Consequences;
  /** Why it could not be stored. */
  problem?: string;
}

const database = createStore("rlx-teach", "records");
const tabs = new BroadcastChannel("rlx-teach");
const stored = new Map<string, unknown>();
/** No key is in two of them. */
const unstored = new Set<Change>();
/** Why the stored records could not be read. They are then left as they are. */
let unreadable: Error | undefined;
const listeners: (() => void)[] = [];

export const onChange = (listener: () => void) => void listeners.push(listener);

function announce(): void {
  for (const listener of listeners) listener();
}

function assign(records: Map<string, unknown>, changed: Iterable<Entry>): void {
  for (const [key, value] of changed) {
    if (value === undefined) records.delete(key);
    else records.set(key, value);
  }
}

/** The records whose keys begin with `prefix`, in the order of their keys. */
export function read<T>(prefix: string): T[] {
  const records = new Map(stored);
  for (const change of unstored) assign(records, change.records);
  const keys = [...records.keys()].filter((key) => key.startsWith(prefix));
  return keys.sort().map((key) => records.get(key) as T);
}

const failedChanges = () => [...unstored].filter(({ problem }) => problem !== undefined);

export const failedToStore = (key: string) => failedChanges().some(({ records }) => records.has(key));

function checkVersion(version: unknown): void {
  if (version === undefined || READABLE_VERSIONS.includes(version)) return;
  throw new Error(`what is stored has version ${String(version)}, and this page reads up to ${VERSION}.`);
}

function warn(problem: string): void {
  const text = `Your work is not being saved, so a reload will lose it: ${problem}`;
  withdraw("storage");
  showNotice("storage", text, { label: "Save again", run: retry });
}

/** Gives all the entries that it wrote. */
function transact({ records, consequences }: Change): Promise<Entry[]> {
  return database("readwrite", async (table) => {
    const version: unknown = await promisifyRequest(table.get("version"));
    checkVersion(version);
    const written = [...records, ...((await consequences?.(table)) ?? [])];
    for (const [key, value] of written) {
      if (value === undefined) table.delete(key);
      else table.put(value, key);
    }
    // Deleting must work when the storage is full.
    if (version !== VERSION && written.some(([, value]) => value !== undefined)) table.put(VERSION, "version");
    await promisifyRequest(table.transaction);
    return written;
  });
}

async function store(change: Change): Promise<void> {
  try {
    if (unreadable) throw unreadable;
    const written = await transact(change);
    assign(stored, written);
    unstored.delete(change);
    tabs.postMessage(written.map(([key]) => key));
    if (!failedChanges().length) withdraw("storage");
  } catch (error) {
    const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
    change.problem = isFull ? "the browser's storage is full." : messageOf(error);
    if (unstored.has(change)) warn(change.problem);
  }
  announce();
}

async function retry(): Promise<void> {
  for (const change of failedChanges()) if (unstored.has(change)) await store(change);
}

/** Never fails: see `failedToStore`. */
export async function write(changed: Entry[], consequences?: Consequences): Promise<void> {
  for (const earlier of unstored) {
    for (const [key] of changed) earlier.records.delete(key);
    if (!earlier.records.size) unstored.delete(earlier);
  }
  const change = { records: new Map(changed), consequences };
  unstored.add(change);
  announce();
  await store(change);
  const madeRoom = changed.some(([, value]) => value === undefined);
  if (madeRoom) await retry();
}

async function reread(keys: string[]): Promise<void> {
  const [version, ...values] = await getMany<unknown>(["version", ...keys], database);
  checkVersion(version);
  assign(
    stored,
    keys.map((key, i): Entry => [key, values[i]]),
  );
  announce();
}

/** Reads what is stored, and follows other tabs from then on. */
export async function openDatabase(): Promise<void> {
  tabs.onmessage = ({ data }: MessageEvent<string[]>) => reread(data).catch((error: unknown) => warn(messageOf(error)));
  try {
    const records = new Map(await entries<string, unknown>(database));
    checkVersion(records.get("version"));
    assign(stored, records);
  } catch (error) {
    unreadable = error as Error;
    warn(messageOf(error));
  }
  announce();
}
