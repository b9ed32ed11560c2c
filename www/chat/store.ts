// The conversation and the choice of model, kept in the browser and shared by its tabs.
//
//   exchange/TIME-RANDOM   an Exchange. Each is a record of its own, so two tabs never overwrite each other's.
//   choice                 the fields of the model's form
import { Database, type Entry } from "../shared/database.js";
import { type Exchange, isExchange } from "./exchange.js";

const PREFIX = "exchange/";
const TIME_DIGITS = 15;

export const database = new Database("rlx-chat", 1);

/** Oldest first. A damaged record has no exchange. */
export const stored = (): [key: string, exchange: Exchange | undefined][] =>
  database.entries(PREFIX).map(([key, value]) => [key, isExchange(value) ? value : undefined]);

/** It sorts last, even if the clock has been put back. */
export function nextKey(): string {
  const latest = parseInt(stored().at(-1)?.[0].slice(PREFIX.length) ?? "") || 0;
  const time = String(Math.max(Date.now(), latest + 1)).padStart(TIME_DIGITS, "0");
  return `${PREFIX}${time}-${Math.random().toString(36).slice(2, 8)}`;
}

export const save = (key: string, exchange: Exchange | undefined) => database.write([[key, exchange]]);

/** Gives what it deleted, which `database.write` puts back. */
export async function clear(): Promise<Entry[]> {
  const entries = database.entries(PREFIX);
  await database.write(entries.map(([key]) => [key, undefined]));
  return entries;
}
