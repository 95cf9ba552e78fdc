// Filters as the facets write them, and their errors.

import { hasCode } from "../api/http";
import { display, parse } from "../lib/json";

const KEYWORDS = /^(not|and|or|true|false|null|in|is)$/i;

const quote = (text: string, mark: string) => mark + text.replaceAll(mark, mark + mark) + mark;

function spellField(name: string): string {
  return /^[a-z_][\w.]*$/i.test(name) && !KEYWORDS.test(name) ? name : quote(name, '"');
}

/** A number keeps its digits. */
function spellValue(pick: string): string {
  return /^(-?\d[\d.e+-]*|true|false)$/i.test(pick) ? pick : quote(pickText(pick), "'");
}

export function pickText(pick: string): string {
  try {
    return display(parse(pick));
  } catch {
    // The URL was written by hand.
    return pick;
  }
}

/** The values that are ticked, as JSON, by field. */
export type Picks = Map<string, string[]>;

export function combine(typed: string, picks: Picks): string | undefined {
  const parts = [...picks].map(([field, values]) => {
    return `${spellField(field)} IN (${values.map(spellValue).join(", ")})`;
  });
  if (typed.trim()) parts.unshift(parts.length > 0 ? `(${typed})` : typed);
  return parts.join(" AND ") || undefined;
}

export interface FilterError {
  /** In Unicode characters, from 0. */
  index: number;
  message: string;
}

export function filterError(error: unknown): FilterError | undefined {
  if (!hasCode(error, "invalid-argument")) return undefined;
  const [, position, message] = /^filter, at position (\d+): (.*)/s.exec(error.message) ?? [];
  return message ? { index: Number(position) - 1, message } : undefined;
}
