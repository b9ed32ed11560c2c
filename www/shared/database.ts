// A page's records: in memory at once, then in IndexedDB, and from there in every other tab of this page.
// A change that cannot be stored stays in memory, under a warning, until it is stored or a later change replaces it.
import { type UseStore, createStore, entries, getMany, promisifyRequest } from "idb-keyval";
import { showNotice, withdraw } from "./notices.js";
import { messageOf } from "./remote.js";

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

/** They share the browser's room, and so one warning. */
const databases: Database[] = [];

function assign(records: Map<string, unknown>, changed: Iterable<Entry>): void {
  for (const [key, value] of changed) {
    if (value === undefined) records.delete(key);
    else records.set(key, value);
  }
}

export class Database {
  readonly #table: UseStore;
  readonly #tabs: BroadcastChannel;
  readonly #version: number;
  readonly #stored = new Map<string, unknown>();
  /** No key is in two of them. */
  readonly #unstored = new Set<Change>();
  /** Why the stored records could not be read. They are then left as they are. */
  #unreadable: Error | undefined;
  readonly #listeners: (() => void)[] = [];

  /** It writes `version`, and reads the records of every version from 1 to that one as they are. */
  constructor(name: string, version: number) {
    this.#table = createStore(name, "records");
    this.#tabs = new BroadcastChannel(name);
    this.#version = version;
    databases.push(this);
  }

  /** Reads what is stored, and follows other tabs from then on. */
  async open(): Promise<void> {
    this.#tabs.onmessage = ({ data }: MessageEvent<string[]>) =>
      this.#reread(data).catch((error: unknown) => Database.#warn(messageOf(error)));
    try {
      const records = new Map(await entries<string, unknown>(this.#table));
      this.#checkVersion(records.get("version"));
      assign(this.#stored, records);
    } catch (error) {
      this.#unreadable = error as Error;
      Database.#warn(messageOf(error));
    }
    this.#announce();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** The records whose keys begin with `prefix`, in the order of their keys. */
  read<T>(prefix: string): T[] {
    return this.entries(prefix).map(([, value]) => value as T);
  }

  /** The same, with their keys. */
  entries(prefix: string): Entry[] {
    const found = new Map<string, unknown>();
    for (const records of [this.#stored, ...[...this.#unstored].map((change) => change.records)]) {
      records.forEach((value, key) => key.startsWith(prefix) && found.set(key, value));
    }
    const sorted = [...found.keys()].sort().map((key): Entry => [key, found.get(key)]);
    return sorted.filter(([, value]) => value !== undefined);
  }

  /** Never fails: see `failedToStore`. */
  async write(changed: Entry[], consequences?: Consequences): Promise<void> {
    for (const earlier of this.#unstored) {
      for (const [key] of changed) earlier.records.delete(key);
      if (!earlier.records.size) this.#unstored.delete(earlier);
    }
    const change = { records: new Map(changed), consequences };
    this.#unstored.add(change);
    this.#announce();
    await this.#store(change);
    const madeRoom = changed.some(([, value]) => value === undefined);
    if (madeRoom) await Database.#retry();
  }

  failedToStore(key: string): boolean {
    return this.#failedChanges().some(({ records }) => records.has(key));
  }

  #failedChanges(): Change[] {
    return [...this.#unstored].filter(({ problem }) => problem !== undefined);
  }

  #announce(): void {
    for (const listener of this.#listeners) listener();
  }

  #checkVersion(version: unknown = this.#version): void {
    if (Number.isInteger(version) && Number(version) >= 1 && Number(version) <= this.#version) return;
    throw new Error(`what is stored has version ${String(version)}, and this page reads up to ${this.#version}.`);
  }

  /** Gives all the entries that it wrote. */
  #transact({ records, consequences }: Change): Promise<Entry[]> {
    return this.#table("readwrite", async (table) => {
      const version: unknown = await promisifyRequest(table.get("version"));
      this.#checkVersion(version);
      const written = [...records, ...((await consequences?.(table)) ?? [])];
      for (const [key, value] of written) {
        if (value === undefined) table.delete(key);
        else table.put(value, key);
      }
      // Deleting must work when the storage is full.
      const onlyDeletes = written.every(([, value]) => value === undefined);
      if (version !== this.#version && !onlyDeletes) table.put(this.#version, "version");
      await promisifyRequest(table.transaction);
      return written;
    });
  }

  async #store(change: Change): Promise<void> {
    try {
      if (this.#unreadable) throw this.#unreadable;
      const written = await this.#transact(change);
      assign(this.#stored, written);
      this.#unstored.delete(change);
      this.#tabs.postMessage(written.map(([key]) => key));
      if (databases.every((database) => !database.#failedChanges().length)) withdraw("storage");
    } catch (error) {
      const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
      change.problem = isFull ? "the browser's storage is full." : messageOf(error);
      if (this.#unstored.has(change)) Database.#warn(change.problem);
    }
    this.#announce();
  }

  async #reread(keys: string[]): Promise<void> {
    const [version, ...values] = await getMany<unknown>(["version", ...keys], this.#table);
    this.#checkVersion(version);
    assign(
      this.#stored,
      keys.map((key, i): Entry => [key, values[i]]),
    );
    this.#announce();
  }

  static #warn(problem: string): void {
    const text = `Your work is not being saved, so a reload will lose it: ${problem}`;
    withdraw("storage");
    showNotice("storage", text, { label: "Save again", run: Database.#retry });
  }

  static async #retry(): Promise<void> {
    for (const database of databases) {
      for (const change of database.#failedChanges()) if (database.#unstored.has(change)) await database.#store(change);
    }
  }
}
