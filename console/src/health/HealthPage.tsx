import { daemon } from "../api/daemon";
import type { Gauges, Report } from "../api/types";
import { count, duration, plural, size, sum } from "../lib/format";
import { shortName } from "../lib/names";
import { collectionLink } from "../state/location";
import { useQuery } from "../state/useQuery";
import { useTitle } from "../state/useTitle";
import { Card, Fact, Table } from "../ui/layout";
import { Failure, Loading } from "../ui/states";
import { Chart } from "./Chart";
import { Recording } from "./Recording";
import { chartsFor } from "./series";

const SHOWN_COLLECTIONS = 20;
const PRESSURES = ["", "flushing sooner", "spilling", "holding writers back"];

/** It outlasts a visit to another page. */
const recording = new Recording();

async function takeSample(signal: AbortSignal): Promise<Report> {
  const report = await daemon.report(signal);
  recording.add({ report, seconds: performance.now() / 1000 });
  return report;
}

export function HealthPage() {
  const { data: report, error } = useQuery(null, takeSample, { everyMs: 1000 });
  useTitle("Health");
  if (!report) return error ? <Failure error={error} /> : <Loading />;
  const { store } = report.daemon;
  const troubles = findTroubles(report);
  return (
    <>
      <header class="row heading">
        <h1>Health</h1>
        {!error && troubles.length === 0 && <span class="tag good">all is well</span>}
      </header>
      <Failure error={error} />
      {troubles.map((it) => (
        <Failure key={it} error={it} />
      ))}
      <Figures report={report} />
      <div class="tiles">
        {chartsFor(report).map((kind) => (
          <Chart key={kind.title} kind={kind} points={recording.points} />
        ))}
        {!store && (
          <Card title="Followers">
            <p class="quiet">
              This daemon has no shared store, so none can follow it.{" "}
              <code>esker serve --store URL</code> gives it one.
            </p>
          </Card>
        )}
      </div>
      <OpenCollections collections={Object.entries(report.collections)} />
    </>
  );
}

function findTroubles({
  daemon: { store },
  stalled_cores,
  reload_failed,
  collections,
}: Report): string[] {
  const failing = Object.values(collections).filter((it) => it.is_failing).length;
  return [
    stalled_cores > 0 && `No progress is being made on ${plural(stalled_cores, "core")}.`,
    reload_failed && "The settings, tokens or certificates on disk were refused. The log says why.",
    store?.error && `The shared store cannot be read: ${store.error}`,
    store?.role === "superseded" && "Another daemon has taken over as the writer.",
    failing > 0 && `Flushes or merges are failing in ${plural(failing, "collection")}.`,
  ].filter((it): it is string => Boolean(it));
}

function Figures({ report: { daemon, disk_bytes, disk_free_bytes } }: { report: Report }) {
  return (
    <dl class="card facts figures">
      <Fact name="Version">{daemon.version}</Fact>
      {daemon.store && <Fact name="Role">{daemon.store.role}</Fact>}
      <Fact name="Up for">{duration(daemon.uptime_seconds)}</Fact>
      <Fact name="Cores">{daemon.cores}</Fact>
      <Fact name="Connections">{count(daemon.connections)}</Fact>
      <Fact name="Open collections">
        {count(daemon.open_collections)} of {count(daemon.collections)}
      </Fact>
      <Fact name="Memory for writes">
        {size(daemon.memory_used)} of {size(daemon.memory_budget)}
      </Fact>
      <Fact name="Free disk">
        {size(disk_free_bytes)} of {size(disk_bytes)}
      </Fact>
    </dl>
  );
}

/** Those in trouble first, and then the largest. */
function OpenCollections({ collections }: { collections: [string, Gauges][] }) {
  if (collections.length === 0) return null;
  const trouble = (it: Gauges) => (it.is_failing ? PRESSURES.length : it.memory_pressure);
  const sorted = collections.toSorted(
    ([, a], [, b]) => trouble(b) - trouble(a) || b.stored_bytes - a.stored_bytes,
  );
  return (
    <Card title="Open collections">
      <Table columns={["Name", "Stored", "Unflushed", "Sets", "Read lag", "State"]}>
        {sorted.slice(0, SHOWN_COLLECTIONS).map(([name, it]) => (
          <tr key={name}>
            <td>
              {name.includes("/") ? (
                <a href={collectionLink(name, "overview")}>{shortName(name)}</a>
              ) : (
                name
              )}
            </td>
            <td>{size(it.stored_bytes)}</td>
            <td>{size(sum(Object.values(it.unflushed_bytes)))}</td>
            <td>{it.chain_length}</td>
            <td>{duration(Math.max(it.safe_ts_lag_seconds, it.view_lag_seconds))}</td>
            <td>
              {it.is_failing ? (
                <span class="tag bad">failing</span>
              ) : (
                PRESSURES[it.memory_pressure] || "well"
              )}
            </td>
          </tr>
        ))}
      </Table>
      {sorted.length > SHOWN_COLLECTIONS && (
        <p class="quiet">And {count(sorted.length - SHOWN_COLLECTIONS)} more.</p>
      )}
    </Card>
  );
}
