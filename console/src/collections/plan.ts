// The collection that a file is to become: what the daemon proposes, with the user's edits.

import type { Members } from "../api/http";
import { spellType } from "../api/schema";
import type { Proposal } from "../api/types";

export interface Edits {
  /** By field. The empty type leaves one out. */
  types: Map<string, string>;
  keys?: string[];
}

export interface Plan {
  /** Every member that was seen, in the file's order. */
  members: { name: string; type: string; example: string }[];
  keys: string[];
  /** Whether the sample shows that no two records share a key. */
  areKeysDistinct: boolean;
  vector?: { dimensions: number; member: string | null };
}

export function plan(proposal: Proposal, edits: Edits): Plan {
  const { fields, examples, vector, vector_field: vectorMember } = proposal;
  const proposed = new Map(fields.map((field) => [field.name, spellType(field)]));
  const names = [...new Set([...proposed.keys(), ...Object.keys(examples)])];
  const likelyKey = proposal.keys.find((it) => /^(_?id|key)$/i.test(it)) ?? proposal.keys[0];
  const keys = edits.keys ?? (likelyKey === undefined ? [] : [likelyKey]);
  return {
    members: names
      .filter((name) => name !== vectorMember)
      .map((name) => ({
        name,
        type: edits.types.get(name) ?? proposed.get(name) ?? "",
        example: examples[name] ?? "",
      })),
    keys,
    areKeysDistinct: keys.some((it) => proposal.keys.includes(it)),
    vector: vector === null ? undefined : { dimensions: vector, member: vectorMember },
  };
}

export function createRequest({ members, vector }: Plan): object {
  const fields = members
    .filter((it) => it.type)
    .map(({ name, type }) => {
      const [kind, stemming] = type.split(":");
      return { name, type: kind, stemming };
    });
  return { fields, vector: vector?.dimensions };
}

export function importQuery({ keys, vector }: Plan, file: File): Members {
  const member = vector?.member ?? undefined;
  // One commit, so that the timeline shows one import, and one that is stopped stores nothing.
  return {
    lane: "batch",
    key: keys,
    vector_field: member,
    omit: member,
    skip_bad: true,
    until_visible: true,
    message: `Import ${file.name}`,
  };
}
