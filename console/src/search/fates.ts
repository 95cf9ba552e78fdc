// What has become of each row between two answers to one search.

import type { Row } from "../api/types";
import { keyId } from "../lib/keys";

export interface Fate {
  /** In its own answer, from 0. */
  place: number;
  /** Whether the other answer has it too. */
  hasTwin: boolean;
  /** How many places further up it is in its own answer. */
  rise: number;
  /** It has been written between the two moments. */
  isEdited: boolean;
}

/** Rows in the order of their rank, from the place `start` on. They need no bodies. */
export interface Ranks {
  start: number;
  rows: Row[];
}

/** By the id of the key. */
export function fates(own: Ranks, other: Ranks): Map<string, Fate> {
  const indexes = new Map(other.rows.map((row, index) => [keyId(row.key), index]));
  return new Map(
    own.rows.map((row, index): [string, Fate] => {
      const [id, place] = [keyId(row.key), own.start + index];
      const twin = indexes.get(id);
      if (twin === undefined) return [id, { place, hasTwin: false, rise: 0, isEdited: false }];
      const isEdited = other.rows[twin]?.commit_ts !== row.commit_ts;
      return [id, { place, hasTwin: true, rise: other.start + twin - place, isEdited }];
    }),
  );
}
