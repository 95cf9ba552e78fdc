// What has become of each row between two answers to one search.

import type { Row } from "../api/types";
import { differences } from "../lib/body";
import { keyId } from "../lib/keys";

export interface Fate {
  /** In its own answer, from 0. */
  place: number;
  /** The same document in the other answer. */
  twin?: Row;
  /** How many places further up it is in its own answer. */
  rise: number;
  isEdited: boolean;
}

/** Rows in the order of their rank, from the place `start` on. */
export interface Ranks {
  start: number;
  rows: Row[];
}

/** By the id of the key. */
export function fates(own: Ranks, other: Ranks): Map<string, Fate> {
  const twins = new Map(other.rows.map((row, index) => [keyId(row.key), { row, index }]));
  return new Map(
    own.rows.map((row, index) => {
      const [id, place] = [keyId(row.key), own.start + index];
      const found = twins.get(id);
      const [twin, rise] = [found?.row, found ? other.start + found.index - place : 0];
      const isEdited =
        twin !== undefined && twin.commit_ts !== row.commit_ts && differences(twin, row).length > 0;
      return [id, { place, twin, rise, isEdited }];
    }),
  );
}
