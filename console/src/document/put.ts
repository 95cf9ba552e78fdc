// A put replaces all of a document, so one that is to change only the body must give back the rest.

import { givenVectors, UNNAMED_VECTOR } from "../api/schema";
import type { Row, Status } from "../api/types";
import { type Body, bodyMember } from "../lib/body";

/** The JSON of a put of `body`, with the vectors and the expiry of `kept`. */
export function putOf(body: Body, kept: Row | null, status: Status): string {
  // Those that the daemon computes must follow the new text.
  const given = givenVectors(status);
  const named = Object.entries(kept?.vectors ?? {}).filter(([name]) => given.includes(name));
  const rest = JSON.stringify({
    vector: given.includes(UNNAMED_VECTOR) ? kept?.vector : undefined,
    vectors: named.length > 0 ? Object.fromEntries(named) : undefined,
    expires_at: kept?.expires_at,
  }).slice(1, -1);
  return `{${bodyMember(body)}${rest && ","}${rest}}`;
}
