// A moment is whatever the API takes for a snapshot: a timestamp, `pin:NAME`, a time or `10m ago`.

import type { Commit } from "../api/types";
import { useCollection } from "../state/contexts";
import { settled, useQuery } from "../state/useQuery";

export const NOW = "now";

/** `other` is the moment that `at` is compared with. */
export function readMoments(params: URLSearchParams): { at: string; other?: string } {
  return { at: params.get("at") ?? NOW, other: params.get("vs") ?? undefined };
}

/** As the `as_of` of a read. */
export const asOf = (moment: string) => (moment === NOW ? undefined : moment);

/** The last commit at or before a moment. `known` saves a request while the timeline is dragged. */
export function useCommitAt(moment: string | undefined, known: Commit[] = []): Commit | undefined {
  const { api, version } = useCollection();
  const found = known.find((it) => it.commit_ts === moment);
  const wanted = found ? undefined : moment;
  const query = useQuery(
    wanted,
    async (signal) => wanted && (await api.log({ to: asOf(wanted), limit: 1 }, signal)).commits[0],
    { version },
  );
  return found ?? (settled(query) || undefined);
}
