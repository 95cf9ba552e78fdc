// Questions about a collection's status.

import { sum } from "../lib/format";
import type { Field, Status, VectorKind } from "./types";

/** What the API calls the vector that has no name. */
export const UNNAMED_VECTOR = "vector";

export function vectorsOf(status: Status): [string, VectorKind][] {
  const named = Object.entries(status.vectors);
  return status.vector ? [[UNNAMED_VECTOR, status.vector], ...named] : named;
}

/** The names of those that writers give, and no embedder computes. */
export function givenVectors(status: Status): string[] {
  return vectorsOf(status)
    .map(([name]) => name)
    .filter((name) => !status.embed?.[name]);
}

/** The one that an import fills: the unnamed vector, or else the only dense one. */
export function importedVector(status: Status): string | undefined {
  const dense = vectorsOf(status).filter(([, kind]) => kind !== "sparse");
  const name = status.vector || dense.length === 1 ? dense[0]?.[0] : undefined;
  return givenVectors(status).find((it) => it === name);
}

export function fieldNames(status: Status, ...types: Field["type"][]): string[] {
  return status.fields.filter((it) => types.includes(it.type)).map((it) => it.name);
}

/** As it is declared. */
export function spellType({ type, stemming, exact, symbols }: Field): string {
  return [type, stemming, exact && "exact", symbols && "symbols"].filter(Boolean).join(":");
}

export const storedBytes = (status: Status) => sum(status.sets.map((it) => it.bytes));
export const unflushedBytes = (status: Status) => status.delta_bytes + status.spill_bytes;

/** Whether its documents can be written by hand. */
export const takesEdits = (status: Status) => !status.view && status.clock === "server";
