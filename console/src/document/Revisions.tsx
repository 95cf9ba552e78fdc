import type { Revision } from "../api/types";
import { type Body, hasBody } from "../lib/body";
import type { Key } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { here, useLocation } from "../state/location";
import { useQuery } from "../state/useQuery";
import { When, WhoAndWhy } from "../ui/commits";
import { dialogLink } from "../ui/Dialog";
import { Differences } from "../ui/Differences";
import { Card } from "../ui/layout";
import { Loaded } from "../ui/states";
import { latestRevisions } from "./history";

const isRemoval = ({ kind }: Revision) => kind === "delete" || kind === "range_tombstone";
const isWhole = (it: Revision) => it.kind === "set" && hasBody(it) && !it.cut;

/** Newest first. */
export function Revisions({
  documentKey: key,
  mayRestore,
}: {
  documentKey: Key;
  mayRestore: boolean;
}) {
  const { api, version } = useCollection();
  const until = useLocation().params.get("until")?.match(/^\d+$/)?.[0];
  const query = useQuery(until, (signal) => latestRevisions(api, key, until, signal), { version });
  return (
    <Card title="Revisions">
      <Loaded query={query}>
        {({ revisions, earlier, truncated }) => {
          const latest = until ? undefined : revisions.findLast((it) => !it.lost);
          const entries = revisions.map((revision, index) => (
            <Entry
              key={`${revision.commit_ts} ${revision.kind} ${revision.lost}`}
              revision={revision}
              previous={[earlier, ...revisions.slice(0, index)].findLast((it) => !it?.lost)}
              isLatest={revision === latest}
              mayRestore={mayRestore}
            />
          ));
          return (
            <>
              {until && <a href={here({ until: undefined })}>Latest revisions</a>}
              {revisions.length === 0 && <p class="quiet">This key has no revisions.</p>}
              <ol class="log">{entries.toReversed()}</ol>
              {earlier ? (
                <a href={here({ until: earlier.commit_ts })}>Earlier revisions</a>
              ) : (
                truncated && <p class="quiet">Older revisions may have been discarded.</p>
              )}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Entry(props: {
  revision: Revision;
  previous?: Revision;
  isLatest: boolean;
  mayRestore: boolean;
}) {
  const { revision, previous, isLatest, mayRestore } = props;
  const isUsable = revision.kind === "set" && !revision.lost && !isLatest;
  return (
    <li>
      <div class="row">
        <WhoAndWhy {...revision} />
        {isLatest && <span class="tag good">latest</span>}
        {revision.lost && <span class="tag">lost to a later write</span>}
      </div>
      <div class="row small">
        <span class="quiet grow">
          <When at={revision.commit_ts} />
        </span>
        {isUsable && <a href={here({ at: revision.commit_ts, edit: undefined })}>View</a>}
        {isUsable && mayRestore && <a href={dialogLink("restore", revision.commit_ts)}>Restore</a>}
      </div>
      <Effect revision={revision} previous={previous} />
    </li>
  );
}

function Effect({ revision, previous }: { revision: Revision; previous?: Revision }) {
  if (isRemoval(revision)) return <p class="mistake">Deleted</p>;
  if (revision.kind === "crdt_delta") return <p class="quiet">A change to a counter or a set</p>;
  if (!isWhole(revision)) {
    return (
      <p class="quiet">
        {revision.cut ? "The body is too large to compare." : "The body was not kept."}
      </p>
    );
  }
  const before: Body | undefined = previous && isWhole(previous) ? previous : undefined;
  return <Differences before={before} after={revision} />;
}
