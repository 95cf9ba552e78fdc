// When a commit was made, by whom, and why.

import type { Attribution, Timestamp } from "../api/types";
import { time } from "../lib/format";
import { useCollection } from "../state/contexts";

/** A source clock counts in units of its own, so its timestamps are shown as they are. */
export function When({ at }: { at: Timestamp }) {
  const isTime = useCollection().status.clock === "server";
  return (
    <span class="when" title={`Snapshot ${at}`}>
      {isTime ? time(at) : at}
    </span>
  );
}

export function WhoAndWhy({ who, message }: Attribution) {
  return (
    <span class="who-and-why">
      {who && <span class="tag">{who}</span>}
      {message ? <strong>{message}</strong> : <span class="quiet">No message</span>}
    </span>
  );
}
