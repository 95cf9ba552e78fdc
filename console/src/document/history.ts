// The latest revisions of a key. The API lists them oldest first, so the end has to be looked for.

import type { Collection } from "../api/collection";
import type { Members } from "../api/http";
import type { Revision, Timestamp } from "../api/types";
import type { Key } from "../lib/keys";

const PAGE_REVISIONS = 25;
/** How many revisions, without their bodies, are listed in one step of the search. */
const PROBE_REVISIONS = 500;

export interface RevisionPage {
  /** Oldest first. */
  revisions: Revision[];
  /** The last revision of the page before. */
  earlier?: Revision;
  /** Some before the first may have been discarded. */
  truncated: boolean;
}

/** Those up to `until`, or else up to the present. */
export async function latestRevisions(
  api: Collection,
  key: Key,
  until: Timestamp | undefined,
  signal: AbortSignal,
): Promise<RevisionPage> {
  const list = (query: Members) => api.history(key, { to: until, ...query }, signal);
  const first = await list({ limit: PROBE_REVISIONS, preview: 0 });
  if (first.revisions.length === 0) return { revisions: [], truncated: first.truncated };

  // Bisects time. More than a page follows `low`, and no more than a page follows `high`.
  let [low, high] = [0n, BigInt(until ?? first.snapshot) + 1n];
  let probe = first;
  while (probe.continuation && high - low > 1n) {
    low = BigInt(probe.revisions.at(-PAGE_REVISIONS - 1)?.commit_ts ?? low);
    const middle = (low + high) / 2n;
    const next = await list({ from: String(middle), limit: PROBE_REVISIONS, preview: 0 });
    if (next.revisions.length > PAGE_REVISIONS) probe = next;
    else high = middle;
  }

  const wanted = probe.revisions.slice(-PAGE_REVISIONS - 1);
  const period = { from: wanted[0]?.commit_ts, to: wanted.at(-1)?.commit_ts, preview: "256KiB" };
  const revisions: Revision[] = [];
  // A page of large bodies ends early.
  let token: string | undefined;
  do {
    const page = await list({ ...period, continue: token });
    revisions.push(...page.revisions);
    token = page.continuation ?? undefined;
  } while (token);
  const earlier = revisions.length > PAGE_REVISIONS ? revisions.shift() : undefined;
  return { revisions, earlier, truncated: first.truncated };
}
