// Asks the daemon a search's question, at one moment.

import { type Collection, type ReadRequest, readKind } from "../api/collection";
import { fieldNames } from "../api/schema";
import type { FacetCount, Page, Status } from "../api/types";
import { useCollection } from "../state/contexts";
import { type Query, useQuery } from "../state/useQuery";
import { filterError } from "./filter";
import type { Question } from "./question";

export const FACET_VALUES = 12;
const MAX_FACETS = 6;
/** Counting reads every match, so it waits until the rows have stopped changing. */
const COUNT_AFTER_MS = 200;
/** So many rows show as well as the whole collection that a field is too varied. */
const TELLING_ROWS = 10_000;

/** Fields that are too varied. They are dear to count and are never shown, so they are counted once. */
const ruledOut = new Set<string>();

export interface Answer extends Page {
  request: ReadRequest;
  /** From sending the request to having read its reply. */
  seconds: number;
}

export async function fetchAnswer(
  api: Collection,
  request: ReadRequest,
  signal: AbortSignal,
): Promise<Answer> {
  const [began, explain] = [performance.now(), readKind(request) === "search" || undefined];
  const page = await api.read({ ...request, explain }, signal);
  return { ...page, request, seconds: (performance.now() - began) / 1000 };
}

export function useAnswer(request: ReadRequest, typedFilter: string) {
  const { api, version } = useCollection();

  async function answer(signal: AbortSignal): Promise<Answer> {
    try {
      return await fetchAnswer(api, request, signal);
    } catch (error) {
      // The facets have added to the filter, and an error must point into what was typed.
      if (filterError(error) && typedFilter.trim() && request.where !== typedFilter) {
        await api.read({ where: typedFilter, prefix: request.prefix, limit: 1 }, signal);
      }
      throw error;
    }
  }
  return useQuery(request, answer, { version });
}

/** Ids and measurements have too many values to choose from. */
export function isTooVaried(field: string, values: FacetCount[], status: Status): boolean {
  return (
    values.length > FACET_VALUES &&
    (values[0]?.count === 1 || fieldNames(status, "int").includes(field))
  );
}

/** The total and the facets of an answer, at its snapshot. The rows do not wait for these. */
export function useCounts(
  answer: Answer | undefined,
  { picks }: Question,
): Query<Page | undefined> {
  const { api, status } = useCollection();
  const fields = [...fieldNames(status, "keyword", "bool"), ...fieldNames(status, "int")];
  const facets = new Set([...fields.slice(0, MAX_FACETS), ...picks.keys()]);
  const request: ReadRequest | undefined = answer && {
    ...answer.request,
    highlight: undefined,
    sort: undefined,
    offset: undefined,
    limit: 0,
    total: true,
    facet: [...facets].map((field) => (picks.has(field) ? `${field}:unfiltered` : field)),
    facet_limit: FACET_VALUES + 1,
  };
  const idOf = (field: string) => `${status.id} ${field}`;

  async function count(signal: AbortSignal) {
    if (!request) return undefined;
    const facet = request.facet?.filter((it) => !ruledOut.has(idOf(it)));
    const page = await api.read(
      { ...request, facet, as_of: request.as_of ?? answer?.snapshot },
      signal,
    );
    const isAll = readKind(request) === "scan" && !request.where && !request.prefix;
    if (isAll || (page.total ?? 0) >= TELLING_ROWS) {
      for (const [field, values] of Object.entries(page.facets ?? {})) {
        if (isTooVaried(field, values, status)) ruledOut.add(idOf(field));
      }
    }
    return page;
  }
  return useQuery(request, count, { version: answer?.snapshot, afterMs: COUNT_AFTER_MS });
}
