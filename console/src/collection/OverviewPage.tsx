import { daemon } from "../api/daemon";
import { storedBytes, unflushedBytes } from "../api/schema";
import type { View } from "../api/types";
import { count, duration, size } from "../lib/format";
import { shortName } from "../lib/names";
import { useCollection, useRights } from "../state/contexts";
import { collectionLink } from "../state/location";
import { useQuery } from "../state/useQuery";
import { When } from "../ui/commits";
import { dialogLink } from "../ui/Dialog";
import { Card, Fact, Table } from "../ui/layout";
import { Failure, Loaded } from "../ui/states";
import { Schema } from "./Schema";

export function OverviewPage() {
  const { status } = useCollection();
  return (
    <>
      <Failure error={status.maintenance_error ?? status.view?.error} />
      <Figures />
      <div class="columns">
        <Schema />
        <div class="stack">
          <Pins />
          {!status.view && <Views />}
          <Actions />
        </div>
      </div>
    </>
  );
}

function Figures() {
  const { name, api, status, version, prefix } = useCollection();
  const rights = useRights();
  const mayRead = rights.onPart("read", name);
  const documents = useQuery(prefix, async (signal) => mayRead && api.count({ prefix }, signal), {
    version,
  });
  const { sync, view, replication } = status;
  return (
    <dl class="card facts figures">
      {mayRead && (
        <Fact name="Documents">
          {documents.data ? count(documents.data.count) : (documents.error?.message ?? "…")}
        </Fact>
      )}
      {rights.onWhole("monitor", name) && (
        <>
          <Fact name="In files">{size(storedBytes(status))}</Fact>
          <Fact name="Unflushed">{size(unflushedBytes(status))}</Fact>
        </>
      )}
      <Fact name="Retention">{status.retention}</Fact>
      <Fact name="The past reaches to">
        {status.horizon === "0" ? "the start" : <When at={status.horizon} />}
      </Fact>
      <Fact name="Durability">{status.durability}</Fact>
      {sync && (
        <Fact name={`Behind the table ${sync.table}`}>
          {sync.lag_seconds === null ? "not known yet" : duration(sync.lag_seconds)}
        </Fact>
      )}
      {view && <Fact name={`Behind ${shortName(view.source)}`}>{duration(view.lag_seconds)}</Fact>}
      {replication && (
        <Fact name="Lag of the shared store">{duration(replication.lag_seconds)}</Fact>
      )}
    </dl>
  );
}

function Pins() {
  const { name, pins, status } = useCollection();
  const rights = useRights();
  const add = rights.onWhole("write", name) && !status.view && (
    <a class="button" href={dialogLink("pin")}>
      Pin the present
    </a>
  );
  return (
    <Card title="Pins" actions={add}>
      {pins.length === 0 ? (
        <p class="quiet">There are none. A pin names a moment, and keeps it readable.</p>
      ) : (
        <Table columns={["Name", "Moment", ""]}>
          {pins.map((pin) => (
            <tr key={pin.name}>
              <td>
                <a href={collectionLink(name, "search", { at: `pin:${pin.name}` })}>{pin.name}</a>
              </td>
              <td>
                <When at={pin.at} />
              </td>
              <td>
                {rights.onWhole("admin", name) && (
                  <a
                    href={dialogLink("drop-pin", pin.name)}
                    aria-label={`Drop the pin ${pin.name}`}
                  >
                    Drop
                  </a>
                )}
              </td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

function describeView({ history, where, key }: View): string {
  if (history) return "Every revision";
  return [where ?? "All documents", key && `keyed by ${key}`].filter(Boolean).join(", ");
}

function Views() {
  const { name } = useCollection();
  const query = useQuery(name, async (signal) =>
    (await daemon.views(signal)).filter((it) => it.source === name),
  );
  return (
    <Card title="Views">
      <Loaded query={query}>
        {(views) =>
          views.length === 0 ? (
            <p class="quiet">
              There are none. <code>esker view create</code> makes a filtered copy, or a lasting
              history.
            </p>
          ) : (
            <Table columns={["Name", "Holds"]}>
              {views.map((view) => (
                <tr key={view.name}>
                  <td>
                    <a href={collectionLink(view.name, "overview")}>{shortName(view.name)}</a>
                  </td>
                  <td>
                    <code>{describeView(view)}</code>{" "}
                    {view.rebuilding && <span class="tag past">rebuilding</span>}
                  </td>
                </tr>
              ))}
            </Table>
          )
        }
      </Loaded>
    </Card>
  );
}

function Actions() {
  const { name, status } = useCollection();
  const rights = useRights();
  const mayCopy = !status.view && rights.mayCreate(name) && rights.onWhole("read", name);
  const offered = [
    {
      dialog: "branch",
      label: "Branch",
      hint: "A writable copy, made at once",
      isOffered: mayCopy,
    },
    {
      dialog: "erase",
      label: "Erase",
      hint: "Remove some keys from the past as well",
      isOffered: !status.view && rights.onWhole("erase", name),
    },
    {
      dialog: "drop",
      label: "Drop",
      hint: "Delete it with all its history",
      isOffered: rights.onWhole("admin", name),
    },
  ].filter((it) => it.isOffered);
  if (offered.length === 0) return null;
  return (
    <Card title="Manage">
      {offered.map(({ dialog, label, hint }) => (
        <div key={dialog} class="row">
          <span class="grow quiet">{hint}</span>
          <a class="button" href={dialogLink(dialog)}>
            {label}
          </a>
        </div>
      ))}
    </Card>
  );
}
