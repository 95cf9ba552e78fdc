import { useState } from "preact/hooks";
import type { Change, FeedCommit, KeyRange } from "../api/types";
import { bodyText } from "../lib/body";
import { plural, shorten } from "../lib/format";
import { compact } from "../lib/json";
import { type Key, keyText } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { collectionLink, documentLink } from "../state/location";
import { When, WhoAndWhy } from "../ui/commits";
import { Card } from "../ui/layout";
import { Empty, Failure, Loading } from "../ui/states";
import { type Entry, useFeed } from "./useFeed";

const SHOWN_CHANGES = 5;

export function ChangesPage() {
  const { entries, isLive, error } = useFeed();
  const [frozen, setFrozen] = useState<Entry[]>();
  const shown = frozen ?? entries;
  const actions = (
    <>
      <span class={isLive && !frozen ? "tag good" : "tag"} role="status">
        {frozen ? "paused" : isLive ? "live" : "connecting"}
      </span>
      <button type="button" onClick={() => setFrozen(frozen ? undefined : entries)}>
        {frozen ? "Resume" : "Pause"}
      </button>
    </>
  );
  return (
    <Card title="Changes" actions={actions}>
      <Failure error={error} />
      {shown.length === 0 &&
        !error &&
        (isLive ? <Empty title="Waiting for a commit" /> : <Loading />)}
      <ol class="log">
        {shown.map(({ id, commit }) => (
          <li key={id}>
            {commit ? (
              <CommitView commit={commit} />
            ) : (
              <p class="quiet">More was written here than a page can show.</p>
            )}
          </li>
        ))}
      </ol>
    </Card>
  );
}

function CommitView({ commit }: { commit: FeedCommit }) {
  const { name } = useCollection();
  const { ops, commit_ts: at } = commit;
  return (
    <>
      <div class="row">
        <WhoAndWhy {...commit} />
        <a
          class="small"
          title="Search as of this commit"
          href={collectionLink(name, "search", { at })}
        >
          <When at={at} />
        </a>
      </div>
      <ul class="small changes">
        {ops.slice(0, SHOWN_CHANGES).map((change) => (
          <ChangeView change={change} />
        ))}
        {ops.length > SHOWN_CHANGES && (
          <li class="quiet">and {plural(ops.length - SHOWN_CHANGES, "more change")}</li>
        )}
      </ul>
    </>
  );
}

function ChangeView({ change }: { change: Change }) {
  const { name } = useCollection();
  const line = (verb: string, look: string, key?: Key, detail?: string) => (
    <li>
      <span class={`tag ${look}`}>{verb}</span>
      {key !== undefined && <a href={documentLink(name, key)}>{shorten(keyText(key), 60)}</a>}
      <code class="quiet">{detail}</code>
    </li>
  );
  const span = ([start, end]: KeyRange) =>
    `from “${keyText(start)}” ${end ? `up to “${keyText(end)}”` : "on"}`;
  if ("put" in change) {
    return line(
      "put",
      "good",
      change.put,
      shorten(change.value ? compact(change.value) : bodyText(change), 200),
    );
  }
  if ("delete" in change) return line("delete", "bad", change.delete);
  if ("join" in change) return line("change", "", change.join, "a counter or a set");
  if ("delete_range" in change) return line("delete", "bad", undefined, span(change.delete_range));
  return line("erase", "bad");
}
