// What has become of each row between two answers to one search.

import type { Row } from "../api/types";
import { differences } from "../lib/body";
import { keyId } from "../lib/keys";

export interface Fate {
  row: Row;
  /** The same document in the other answer. */
  twin?: Row;
  /** How many places further up it is in this answer. */
  rise: number;
  isEdited: boolean;
}

export function fates(rows: Row[], others: Row[]): Fate[] {
  const places = new Map(others.map((row, index) => [keyId(row.key), index]));
  return rows.map((row, index) => {
    const place = places.get(keyId(row.key));
    const twin = place === undefined ? undefined : others[place];
    const isEdited = twin !== undefined && differences(twin, row).length > 0;
    return { row, twin, rise: (place ?? index) - index, isEdited };
  });
}
