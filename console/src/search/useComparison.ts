// Asks a search's question at a second moment, and compares many more rows than a page shows.

import type { Collection } from "../api/collection";
import { keyId } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { useQuery } from "../state/useQuery";
import { asOf } from "../time/moments";
import { type Fate, fates, type Ranks } from "./fates";
import { MAX_ROWS, PAGE_ROWS } from "./question";
import { type Answer, fetchAnswer } from "./useAnswer";

/** So many rows are compared, or the next multiple that includes the page. */
const COMPARED_ROWS = 1000;

export interface Side {
  answer: Answer;
  total: number;
  /** Of all the rows that were compared. */
  fates: Map<string, Fate>;
}

export interface Compared {
  before: Side;
  after: Side;
  /** The places that were compared, from 0, unless all were. */
  within?: [number, number];
}

interface Survey extends Ranks {
  total: number;
  isWhole: boolean;
}

async function survey(
  api: Collection,
  { request, rows, snapshot, continuation }: Answer,
  signal: AbortSignal,
): Promise<Survey> {
  const start = request.offset ?? 0;
  if (start === 0 && !continuation) return { start, rows, total: rows.length, isWhole: true };
  // A search by a vector sorts each page by itself, so a longer page would have another order.
  const isPaged = request.sort && (request.similar || request.like || request.vector);
  const depth = Math.ceil((start + PAGE_ROWS) / COMPARED_ROWS) * COMPARED_ROWS;
  const page = await api.read(
    {
      ...request,
      as_of: snapshot,
      highlight: undefined,
      offset: undefined,
      limit: isPaged ? 0 : Math.min(depth, MAX_ROWS),
      total: true,
    },
    signal,
  );
  const total = page.total ?? 0;
  // Large bodies end a reply early, and an approximate search may find other rows when asked for more.
  const hasPage = rows.every((row, index) => {
    const key = page.rows[start + index]?.key;
    return key !== undefined && keyId(key) === keyId(row.key);
  });
  return hasPage && !isPaged
    ? { start: 0, rows: page.rows, total, isWhole: !page.continuation }
    : { start, rows, total, isWhole: !continuation };
}

/** Cuts both to the places that both cover. Otherwise the rest of one would seem to have left. */
function align(a: Survey, b: Survey): [Survey, Survey, Compared["within"]] {
  const start = Math.max(a.start, b.start);
  const end = Math.min(
    ...[a, b].filter((it) => !it.isWhole).map((it) => it.start + it.rows.length),
  );
  const cut = (it: Survey) => ({
    ...it,
    start,
    rows: it.rows.slice(start - it.start, end - it.start),
  });
  const longest = Math.max(cut(a).rows.length, cut(b).rows.length);
  return [
    cut(a),
    cut(b),
    start > 0 || end < Infinity ? [start, Math.min(end, start + longest)] : undefined,
  ];
}

/** Both sides arrive together, so that they never answer different questions. */
export function useComparison(later: Answer | undefined, moment: string | undefined) {
  const { api } = useCollection();

  async function compare(signal: AbortSignal): Promise<Compared | undefined> {
    if (!later || !moment) return undefined;
    const earlier = await fetchAnswer(api, { ...later.request, as_of: asOf(moment) }, signal);
    const surveys = await Promise.all([survey(api, earlier, signal), survey(api, later, signal)]);
    const [a, b, within] = align(...surveys);
    const before = { answer: earlier, total: a.total, fates: fates(a, b) };
    return { before, after: { answer: later, total: b.total, fates: fates(b, a) }, within };
  }
  return useQuery(moment && [later?.request, moment], compare, { version: moment && later });
}
