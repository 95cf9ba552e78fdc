// A bar for each commit, evenly spaced, and then a place for the present. Native sliders lie over
// them, so that keys, touch and screen readers all work.

import type { Commit } from "../api/types";
import { useCollection } from "../state/contexts";
import { go, here } from "../state/location";
import { describeWrites } from "./Caption";
import { asOf, NOW } from "./moments";

/** A moment, and its commit if that is known. */
type Position = [string, Commit | undefined];

/** `commits` are oldest first. */
export function Track({
  commits,
  at,
  other,
}: {
  commits: Commit[];
  at: Position;
  other?: Position;
}) {
  const { pins } = useCollection();
  const weight = (it: Commit) => Math.log2(2 + it.puts + it.deletes + (it.erased ?? 0));
  const tallest = Math.max(...commits.map(weight));
  const placeOf = (timestamp: string) =>
    commits.findLastIndex((it) => BigInt(it.commit_ts) <= BigInt(timestamp));
  const place = ([moment, commit]: Position) =>
    moment === NOW ? commits.length : commit ? Math.max(0, placeOf(commit.commit_ts)) : 0;
  const pinned = new Map(pins.map((pin) => [placeOf(pin.at), pin.name]));
  const [from, to] = [other ? place(other) : -1, place(at)].sort((a, b) => a - b) as [
    number,
    number,
  ];

  const slider = (label: string, position: Position, move: (moment: string) => string) => (
    <input
      type="range"
      class={position === other ? "other" : undefined}
      aria-label={label}
      aria-valuetext={position[0] === NOW || !position[1] ? position[0] : describe(position[1])}
      min={0}
      max={commits.length}
      value={place(position)}
      onInput={(event) =>
        go(move(commits[event.currentTarget.valueAsNumber]?.commit_ts ?? NOW), label)
      }
    />
  );

  return (
    <div class="track" style={{ "--places": commits.length + 1 }}>
      <div class="bars" aria-hidden="true">
        {commits.map((commit, index) => (
          <span key={commit.commit_ts} data-included={from < index && index <= to}>
            {pinned.has(index) && <span class="pin">{pinned.get(index)}</span>}
            <i
              class={commit.deletes || commit.erased ? "removes" : undefined}
              style={{ height: `${(100 * weight(commit)) / tallest}%` }}
            />
          </span>
        ))}
        <span class="present">now</span>
      </div>
      {slider("Moment", at, (moment) => here({ at: asOf(moment) }))}
      {other && slider("Moment to compare with", other, (vs) => here({ vs }))}
    </div>
  );
}

function describe(commit: Commit): string {
  return [commit.who, commit.message, describeWrites(commit)].filter(Boolean).join(", ");
}
