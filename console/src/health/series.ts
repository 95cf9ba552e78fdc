// From the daemon's running totals to the lines of the charts.

import type { Gauges, Latencies, Report } from "../api/types";
import { approximate, duration, size, sum } from "../lib/format";

export interface Sample {
  report: Report;
  /** By the page's own clock. */
  seconds: number;
}

/** A value at `now`. `undefined` leaves a gap. */
export type Measure = (now: Sample, before: Sample) => number | undefined;

export interface ChartKind {
  title: string;
  format(value: number): string;
  /** The axis reaches at least this far, so that next to nothing does not fill it. */
  least: number;
  isBinary?: boolean;
  lines: Record<string, Measure>;
}

const level =
  (read: (report: Report) => number): Measure =>
  (now) =>
    read(now.report);

const rate =
  (total: (report: Report) => number): Measure =>
  (now, before) =>
    Math.max(0, total(now.report) - total(before.report)) / (now.seconds - before.seconds);

const gauges = (report: Report, read: (it: Gauges) => number) =>
  Object.values(report.collections).map(read);
const total = (read: (it: Gauges) => number) => level((it) => sum(gauges(it, read)));
const worst = (read: (it: Gauges) => number) =>
  level((it) => gauges(it, read).reduce((a, b) => Math.max(a, b), 0));

/** The bound of the bucket that holds it, in seconds. */
function percentile(counts: number[], boundsMicros: number[], share: number): number | undefined {
  let left = Math.ceil(sum(counts) * share);
  if (left === 0) return undefined;
  for (const [bucket, bound] of boundsMicros.entries()) {
    left -= counts[bucket] ?? 0;
    if (left <= 0) return bound / 1e6;
  }
  return Math.max(...boundsMicros) / 1e6;
}

function latencies(share: number): Record<string, Measure> {
  const of =
    (read: (it: Report["activity"]) => Latencies | undefined): Measure =>
    (now, before) => {
      const earlier = read(before.report.activity)?.counts ?? [];
      const counts = read(now.report.activity)?.counts.map(
        (it, bucket) => it - (earlier[bucket] ?? 0),
      );
      return percentile(counts ?? [], now.report.latency_bounds_micros, share);
    };
  return {
    queries: of((it) => it.latencies.query),
    gets: of((it) => it.latencies.get),
    writes: of((it) => it.latencies.write),
    "disk syncs": of((it) => it.syncs),
  };
}

const requests = (kind: string) => rate((it) => it.activity.requests[kind] ?? 0);
const BYTES = { format: size, least: 1 << 20, isBinary: true };
const LATENCY = { format: duration, least: 1e-3 };
const LAG = { format: duration, least: 1 };

const CHARTS: ChartKind[] = [
  {
    title: "Requests a second",
    format: approximate,
    least: 10,
    lines: {
      queries: requests("query"),
      gets: requests("get"),
      writes: requests("write"),
      errors: rate((it) => sum(Object.values(it.activity.errors))),
    },
  },
  { title: "Median latency", ...LATENCY, lines: latencies(0.5) },
  { title: "99th percentile of latency", ...LATENCY, lines: latencies(0.99) },
  {
    title: "Memory for writes and upkeep",
    ...BYTES,
    lines: {
      used: level((it) => it.daemon.memory_used),
      "spilled to disk": level((it) => it.daemon.spill_bytes),
    },
  },
  {
    title: "Disk of open collections",
    ...BYTES,
    lines: {
      stored: total((it) => it.stored_bytes),
      "log to replay": total((it) => it.backlog_bytes),
      "kept for readers": total((it) => it.retained_bytes),
    },
  },
  {
    title: "Upkeep: written a second",
    ...BYTES,
    lines: {
      log: rate((it) => it.activity.written.wal_bytes),
      flushes: rate((it) => it.activity.written.flush_bytes),
      merges: rate((it) => it.activity.written.merge_bytes),
      "spills and loads": rate(
        ({ activity: { written } }) => written.spill_bytes + written.load_bytes,
      ),
    },
  },
  {
    title: "Upkeep: worst lag",
    ...LAG,
    lines: {
      indexes: worst((it) => it.safe_ts_lag_seconds),
      views: worst((it) => it.view_lag_seconds),
      "PostgreSQL sync": worst((it) => it.sync_lag_seconds),
    },
  },
];

// Followers read the shared store. So a writer knows how far that is behind, and a follower its own lag.
const storeLag = worst((it) => it.store_lag_seconds);

const FOLLOWER_CHARTS: ChartKind[] = [
  { title: "Followers: lag", ...LAG, lines: { "this follower": storeLag } },
];

const WRITER_CHARTS: ChartKind[] = [
  { title: "Followers: lag", ...LAG, lines: { "oldest commit not in the store": storeLag } },
  {
    title: "Followers: bytes",
    ...BYTES,
    lines: {
      "not in the store": total((it) => it.unshipped_bytes),
      "kept for them": level((it) => it.daemon.store?.retained_bytes ?? 0),
    },
  },
];

export function chartsFor({ daemon: { store } }: Report): ChartKind[] {
  if (!store) return CHARTS;
  return [...CHARTS, ...(store.role === "follower" ? FOLLOWER_CHARTS : WRITER_CHARTS)];
}
