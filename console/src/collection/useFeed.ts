import { useEffect, useState } from "preact/hooks";
import { follow } from "../api/feed";
import type { FeedCommit } from "../api/types";
import { useCollection, useRights } from "../state/contexts";

const KEPT_ENTRIES = 50;
/** The feed begins with about so many recent changes, if the token may see the log. */
const RECENT_COMMITS = 15;
const RECENT_CHANGES = 300;

/** Without a commit, it stands for some that were passed over. */
export interface Entry {
  id: string;
  commit?: FeedCommit;
}

/** Newest first. An erasure takes the earlier ones off the page, since they may show its keys. */
function add(entries: Entry[], commits: FeedCommit[]): Entry[] {
  const erasure = commits.findLastIndex((it) => it.ops.some((op) => "erase_range" in op));
  const fresh = commits
    .slice(Math.max(0, erasure))
    .map((commit) => ({ id: commit.commit_ts, commit }));
  return [...fresh.toReversed(), ...(erasure < 0 ? entries : [])].slice(0, KEPT_ENTRIES);
}

export function useFeed(): { entries: Entry[]; isLive: boolean; error?: Error } {
  const { name, api, prefix } = useCollection();
  const hasLog = useRights().onWhole("read", name);
  const [entries, setEntries] = useState<Entry[]>([]);
  const [state, setState] = useState<{ isLive: boolean; error?: Error }>({ isLive: false });

  useEffect(() => {
    const stop = new AbortController();
    async function recentStart(): Promise<string | undefined> {
      const { commits } = await api.log({ limit: RECENT_COMMITS }, stop.signal);
      let after: string | undefined;
      let changes = 0;
      for (const { commit_ts, puts, deletes } of commits) {
        changes += puts + deletes;
        if (changes > RECENT_CHANGES) break;
        after = String(BigInt(commit_ts) - 1n);
      }
      return after;
    }
    const follower = {
      onCommits: (commits: FeedCommit[]) => setEntries((old) => add(old, commits)),
      onGap: () =>
        setEntries((old) =>
          old[0] && !old[0].commit ? old : [{ id: `after ${old[0]?.id}` }, ...old],
        ),
      onState: (error?: Error) => setState({ isLive: !error, error }),
    };
    // Whatever is wrong with the log shows when the feed is asked for.
    const start = hasLog ? recentStart().catch(() => undefined) : Promise.resolve(undefined);
    void start.then((after) => follow(api, { after, prefix }, follower, stop.signal));
    return () => stop.abort();
  }, [api, prefix, hasLog]);

  return { entries, ...state };
}
