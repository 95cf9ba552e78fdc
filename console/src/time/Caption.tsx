import type { Commit } from "../api/types";
import { count, plural } from "../lib/format";
import { When, WhoAndWhy } from "../ui/commits";
import { NOW } from "./moments";

export function describeWrites({ puts, deletes, erased }: Commit): string {
  if (erased) return `${plural(erased, "key")} erased`;
  return [puts && `${count(puts)} written`, deletes && `${count(deletes)} deleted`]
    .filter(Boolean)
    .join(", ");
}

/** Names a moment by the last commit before it. */
export function Caption(props: { moment: string; commit?: Commit; letter?: string }) {
  const { moment, commit, letter } = props;
  return (
    <p class="caption">
      {letter && (
        <span class="letter" data-letter={letter}>
          {letter}
        </span>
      )}
      {moment !== commit?.commit_ts && (
        <span class={moment === NOW ? "tag good" : "tag past"}>
          {moment === NOW ? "Now" : moment}
        </span>
      )}
      {commit && (
        <>
          <WhoAndWhy {...commit} />
          <span class="quiet small">
            {describeWrites(commit)} · <When at={commit.commit_ts} />
          </span>
        </>
      )}
    </p>
  );
}
