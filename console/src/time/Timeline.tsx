// The commits of a collection, under the results. Dragging along them moves the search in time.

import { useRef, useState } from "preact/hooks";
import type { Commit } from "../api/types";
import { useCollection, useRights } from "../state/contexts";
import { go, here, useLocation } from "../state/location";
import { useQuery } from "../state/useQuery";
import { Form } from "../ui/inputs";
import { Failure } from "../ui/states";
import { Caption } from "./Caption";
import { MomentActions } from "./MomentActions";
import { asOf, NOW, readMoments, useCommitAt } from "./moments";
import { Track } from "./Track";

const SHOWN_COMMITS = 100;

export function Timeline() {
  const { name } = useCollection();
  return (
    <section class="timeline" aria-label="Timeline">
      {useRights().onWhole("read", name) ? <WithLog /> : <WithoutLog />}
    </section>
  );
}

/** For the keyboard, since all the results come before the timeline. */
export function SkipToTimeline() {
  const skip = () => document.querySelector<HTMLElement>(".timeline input")?.focus();
  return (
    <button type="button" class="skip" onClick={skip}>
      Skip to the timeline
    </button>
  );
}

function WithLog() {
  const { api, version } = useCollection();
  const { params } = useLocation();
  const { at, other } = readMoments(params);
  const until = params.get("until") ?? undefined;
  // In the past the track stands still, or new commits would push the chosen one off it.
  const shownVersion = useRef(version);
  if (at === NOW) shownVersion.current = version;
  const log = useQuery(until, (signal) => api.log({ to: until, limit: SHOWN_COMMITS }, signal), {
    version: shownVersion.current,
  });
  const commits = log.data?.commits.toReversed() ?? [];
  const commit = useCommitAt(at === NOW && !until ? commits.at(-1)?.commit_ts : at, commits);
  const otherCommit = useCommitAt(other, commits);

  const oldest = commits[0]?.commit_ts;
  const isOffTrack = (it?: Commit) =>
    it && log.data && !commits.some((shown) => shown.commit_ts === it.commit_ts);
  // At first, the comparison shows what the chosen commit did, or all that the track has.
  const place = commits.findIndex((it) => it.commit_ts === at);
  const compared = commits[place - 1]?.commit_ts ?? (at === NOW ? oldest : undefined) ?? NOW;

  return (
    <>
      <div class="row top">
        <div class="captions grow">
          {other && <Caption letter="A" moment={other} commit={otherCommit} />}
          <Caption letter={other && "B"} moment={at} commit={commit} />
        </div>
        <div class="row">
          <CompareLink other={other} suggestion={compared} />
          <MomentActions moment={at} commit={commit} />
        </div>
      </div>
      <Failure error={log.error} retry={log.reload} />
      {commits.length > 0 && (
        <Track
          commits={commits}
          at={[at, commit]}
          other={other ? [other, otherCommit] : undefined}
        />
      )}
      <div class="row small">
        {log.data?.continuation && (
          <a href={here({ until: oldest, at: oldest })}>← Earlier commits</a>
        )}
        {until && <a href={here({ until: undefined })}>Latest commits →</a>}
        {at !== NOW && isOffTrack(commit) && (
          <a href={here({ until: commit?.commit_ts })}>Show this commit on the track</a>
        )}
        <span class="quiet grow hint">
          {commits.length > 0 ? "Drag to search the past." : log.data && "No commits are kept yet."}
        </span>
        <Jump at={at} />
      </div>
    </>
  );
}

/** The log tells of all keys, so a token for some of them has none. It can still read the past. */
function WithoutLog() {
  const { at, other } = readMoments(useLocation().params);
  return (
    <div class="row small">
      <span class="quiet grow">This token cannot list commits, but it can search the past.</span>
      <Jump at={at} />
      {at !== NOW && <CompareLink other={other} suggestion={NOW} />}
    </div>
  );
}

function CompareLink({ other, suggestion }: { other?: string; suggestion: string }) {
  return (
    <a class="button" href={here({ vs: other ? undefined : suggestion })}>
      {other ? "Stop comparing" : "Compare"}
    </a>
  );
}

function Jump({ at }: { at: string }) {
  const { pins } = useCollection();
  const [text, setText] = useState("");
  return (
    <Form class="row" onSubmit={() => go(here({ at: asOf(text.trim()) }))}>
      {at !== NOW && <a href={here({ at: undefined, until: undefined })}>Back to now</a>}
      <input
        type="text"
        list="moments"
        aria-label="Go to a moment"
        placeholder="Go to: 10m ago, pin:NAME…"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <datalist id="moments">
        {[...pins.map((pin) => `pin:${pin.name}`), "1m ago", "10m ago", "1h ago"].map((it) => (
          <option key={it} value={it} />
        ))}
      </datalist>
    </Form>
  );
}
