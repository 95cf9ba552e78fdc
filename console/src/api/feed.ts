// Follows a collection's commits, at a pace that a page can bear.

import type { Collection } from "./collection";
import { hasCode, lines, parseLine, send } from "./http";
import type { FeedCommit } from "./types";

/** A feed that brings more than this in a second is left, and joined again at the present. */
const MAX_CHARACTERS_A_SECOND = 1 << 20;
const PAUSE_MS = 1000;

export interface Follower {
  onCommits(commits: FeedCommit[]): void;
  /** Some commits were passed over. */
  onGap(): void;
  /** With no error, it is connected. */
  onState(error?: Error): void;
}

/** Goes on until it is aborted. `EventSource` cannot be used, since it cannot send a token. */
export async function follow(
  collection: Collection,
  start: { after?: string; prefix?: string },
  follower: Follower,
  signal: AbortSignal,
): Promise<void> {
  let { after } = start;

  /** Gives true if the feed is too fast. */
  async function listen(): Promise<boolean> {
    after ??= (await collection.status(signal)).safe_ts;
    const response = await send("GET", `${collection.path}/changes`, {
      query: { after, prefix: start.prefix },
      headers: { Accept: "text/event-stream" },
      signal,
    });
    follower.onState();
    let [began, taken] = [performance.now(), 0];
    for await (const [batch, length] of lines(response)) {
      const valuesOf = (field: string) =>
        batch.filter((line) => line.startsWith(field)).map((line) => line.slice(field.length));
      const commits = valuesOf("data: ").map(parseLine<FeedCommit>);
      after = valuesOf("id: ").at(-1) ?? commits.at(-1)?.commit_ts ?? after;
      if (commits.length > 0) follower.onCommits(commits);
      if (performance.now() - began > 1000 && batch.length > 0)
        [began, taken] = [performance.now(), 0];
      taken += length;
      if (taken > MAX_CHARACTERS_A_SECOND) return true;
    }
    return false;
  }

  while (!signal.aborted) {
    const mustSkip = await listen().catch((error) => {
      if (!signal.aborted) follower.onState(error);
      return hasCode(error, "snapshot-too-old");
    });
    if (mustSkip) follower.onGap();
    after = mustSkip ? undefined : after;
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}
