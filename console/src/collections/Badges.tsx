import type { Status } from "../api/types";
import { duration } from "../lib/format";
import { shortName } from "../lib/names";

/** What sets a collection apart, and what is wrong with it. */
export function Badges({ status }: { status: Status }) {
  const { view, sync, branch_of: origin } = status;
  const lag = sync && sync.lag_seconds !== null ? `, ${duration(sync.lag_seconds)} behind` : "";
  return (
    <>
      {view && <span class="tag">view of {shortName(view.source)}</span>}
      {origin && <span class="tag">branch of {shortName(origin)}</span>}
      {sync && <span class="tag">follows {sync.table + lag}</span>}
      {status.schema_change && <span class="tag past">schema changing</span>}
      {status.erasing && <span class="tag past">erasing</span>}
      {(status.maintenance_error || view?.error) && <span class="tag bad">failing</span>}
    </>
  );
}
