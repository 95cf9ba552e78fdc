// The search that the URL describes, and the request for it.

import type { ReadRequest } from "../api/collection";
import { fieldNames, vectorsOf } from "../api/schema";
import type { Status } from "../api/types";
import { go, here, type Params } from "../state/location";
import { combine, type Picks } from "./filter";

export const PAGE_ROWS = 20;
/** The daemon ranks no further. */
export const MAX_ROWS = 10_000;
export const MODES = ["text", "similar", "hybrid"] as const;
/** Starts the name of each parameter that holds the ticked values of a field. */
export const PICK = "f.";

export interface Question {
  words: string;
  mode: (typeof MODES)[number];
  /** The key of a document, or a vector as JSON. */
  like: string;
  using?: string;
  typos: boolean;
  allTerms: boolean;
  syntax: boolean;
  filter: string;
  picks: Picks;
  sort: string;
  offset: number;
}

export function readQuestion(params: URLSearchParams, status: Status): Question {
  const picked = [...new Set(params.keys())].filter((it) => it.startsWith(PICK));
  const [embedded] = Object.keys(status.embed ?? {});
  return {
    words: params.get("q") ?? "",
    mode: MODES.find((it) => it === params.get("mode")) ?? "text",
    like: params.get("like") ?? "",
    using: params.get("using") ?? embedded ?? vectorsOf(status)[0]?.[0],
    typos: params.get("typos") !== "off",
    allTerms: params.has("all"),
    syntax: params.has("syntax"),
    filter: params.get("where") ?? "",
    picks: new Map(picked.map((it) => [it.slice(PICK.length), params.getAll(it)])),
    sort: params.get("sort") ?? "",
    offset: Number(params.get("offset")) || 0,
  };
}

/** Another question starts at its first page. */
export const askLink = (changes: Params) => here({ offset: undefined, why: undefined, ...changes });
export const ask = (changes: Params, gesture?: string) => go(askLink(changes), gesture);

/** Whether the daemon can make a vector of the words. */
export const canEmbed = ({ using }: Question, status: Status) =>
  Boolean(using && status.embed?.[using]);

/** What the words in the box are taken for, if anything. */
export function roleOfWords(question: Question, status: Status) {
  const isEmbedded = question.mode !== "text" && !question.like && canEmbed(question, status);
  const hasText = fieldNames(status, "text").length > 0;
  return {
    asText: hasText && question.mode !== "similar",
    asVector: isEmbedded,
    asPrefix: !hasText && !isEmbedded,
  };
}

function parseVector(text: string): number[] | undefined {
  try {
    const list = JSON.parse(text);
    return Array.isArray(list) && list.every((it) => typeof it === "number") ? list : undefined;
  } catch {
    return undefined;
  }
}

/** `prefix` is the token's. */
export function toRequest(question: Question, status: Status, prefix?: string): ReadRequest {
  const { words, like, using } = question;
  const role = roleOfWords(question, status);
  const request: ReadRequest = {};
  if (role.asText && words.trim()) {
    request.text = words.trim();
    // A space says that the last word is complete.
    request.type_ahead = !/\s$/.test(words) || undefined;
    request.typos = question.typos || undefined;
    request.all_terms = question.allTerms || undefined;
    request.syntax = question.syntax || undefined;
    request.highlight = fieldNames(status, "text");
  }
  if (role.asVector && words.trim()) request.similar = words.trim();
  if (question.mode !== "text" && like) {
    request.vector = parseVector(like);
    request.like = request.vector ? undefined : like;
  }
  if ((request.similar || request.like || request.vector) && vectorsOf(status).length > 1) {
    request.using = using;
  }
  return {
    ...request,
    where: combine(question.filter, question.picks),
    prefix: (role.asPrefix && words) || prefix,
    sort: question.sort || undefined,
    offset: question.offset || undefined,
    limit: PAGE_ROWS,
  };
}
