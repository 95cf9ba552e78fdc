import { chartsFor, type Measure, type Sample } from "./series";

const SPAN_SECONDS = 120;
/** Samples that are further apart, as when the tab was hidden, are not joined. */
const MAX_STEP_SECONDS = 5;

export interface Point {
  seconds: number;
  values: Map<Measure, number | undefined>;
}

/** What the charts show. It keeps only the last report, since one grows with the open collections. */
export class Recording {
  points: Point[] = [];
  #last?: Sample;

  add(now: Sample): void {
    const before = this.#last;
    const values: Point["values"] = new Map();
    if (before && follows(now, before)) {
      for (const measure of chartsFor(now.report).flatMap((it) => Object.values(it.lines))) {
        values.set(measure, measure(now, before));
      }
    }
    const recent = this.points.filter((it) => now.seconds - it.seconds <= SPAN_SECONDS);
    this.points = [...recent, { seconds: now.seconds, values }];
    this.#last = now;
  }
}

/** The totals start again with the daemon. */
function follows(now: Sample, before: Sample): boolean {
  const [daemon, old] = [now.report.daemon, before.report.daemon];
  const isSameRun = daemon.pid === old.pid && daemon.uptime_seconds >= old.uptime_seconds;
  return isSameRun && now.seconds - before.seconds < MAX_STEP_SECONDS;
}
