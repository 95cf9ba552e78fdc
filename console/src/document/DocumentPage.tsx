import { takesEdits } from "../api/schema";
import type { Row } from "../api/types";
import { bodyText } from "../lib/body";
import { plural } from "../lib/format";
import { type Key, keyText } from "../lib/keys";
import { useCollection, useRights } from "../state/contexts";
import { collectionLink, here, useLocation } from "../state/location";
import { useQuery } from "../state/useQuery";
import { CopyButton } from "../ui/CopyButton";
import { When } from "../ui/commits";
import { dialogLink } from "../ui/Dialog";
import { Card, Fact } from "../ui/layout";
import { Empty, Failure, Loading } from "../ui/states";
import { BodyView } from "./BodyView";
import { DeleteDialog, RestoreDialog } from "./dialogs";
import { Editor } from "./Editor";
import { EraseDialog } from "./EraseDialog";
import { Revisions } from "./Revisions";

export function DocumentPage({ documentKey: key }: { documentKey: Key }) {
  const { name, api, status, version } = useCollection();
  const rights = useRights();
  const { params } = useLocation();
  const at = params.get("at") ?? undefined;
  const query = useQuery(at, (signal) => api.get(key, at, signal), { version });
  const row = query.isLoading ? undefined : query.data;

  const mayWrite = takesEdits(status) && rights.onKey("write", name, key);
  const mayErase = !status.view && rights.onWhole("erase", name);
  // A counter or a set changes by its own operations.
  const mayEdit = mayWrite && !at && row !== undefined && !row?.state;
  const isEditing = mayEdit && params.has("edit");
  const [dialog, subject] = [params.get("do"), params.get("of")];

  const actions = !isEditing && (
    <>
      {row && <CopyButton text={bodyText(row)} />}
      {mayErase && (
        <a class="button" href={dialogLink("erase-key")}>
          Erase
        </a>
      )}
      {mayWrite && !at && row && (
        <a class="button" href={dialogLink("delete")}>
          Delete
        </a>
      )}
      {mayEdit && (
        <a class="button primary" href={here({ edit: "on" })}>
          {row ? "Edit" : "Create"}
        </a>
      )}
    </>
  );

  return (
    <div class="columns">
      <Card title={keyText(key)} actions={actions}>
        {at && (
          <p class="notice past">
            This is the document as of {/^\d+$/.test(at) ? <When at={at} /> : at}.{" "}
            <a href={here({ at: undefined })}>Show the present</a> or{" "}
            <a href={collectionLink(name, "search", { at })}>search that moment</a>.
          </p>
        )}
        <Failure error={query.error} retry={query.reload} />
        {row === undefined && !query.error && <Loading />}
        {isEditing && <Editor documentKey={key} present={row} onWritten={query.reload} />}
        {!isEditing && !query.error && row === null && (
          <Empty title={at ? "It did not exist then" : "No document has this key"} />
        )}
        {!isEditing && !query.error && row && (
          <>
            <BodyView body={row} />
            <RowFacts row={row} />
          </>
        )}
      </Card>
      <Revisions documentKey={key} mayRestore={mayWrite && !isEditing} />
      {dialog === "delete" && mayWrite && row && <DeleteDialog row={row} />}
      {dialog === "restore" && mayWrite && subject && (
        <RestoreDialog documentKey={key} at={subject} />
      )}
      {dialog === "erase-key" && mayErase && <EraseDialog only={key} />}
    </div>
  );
}

function RowFacts({ row }: { row: Row }) {
  const vectors = Object.keys(row.vectors ?? {});
  return (
    <dl class="facts">
      <Fact name="Written">
        <When at={row.commit_ts} />
      </Fact>
      <Fact name="Version">{row.commit_ts}</Fact>
      {row.expires_at && (
        <Fact name="Expires">
          <When at={row.expires_at} />
        </Fact>
      )}
      {row.vector && <Fact name="Vector">{plural(row.vector.length, "dimension")}</Fact>}
      {vectors.length > 0 && <Fact name="Named vectors">{vectors.join(", ")}</Fact>}
    </dl>
  );
}
