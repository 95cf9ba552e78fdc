// The token. It is kept for this tab alone, and never put in a URL or a cookie.

import { Watched } from "../lib/watched";

const ITEM = "esker-token";

export const token = new Watched(sessionStorage.getItem(ITEM));

/** How often the daemon has asked for a token that it was not given. */
export const refusals = new Watched(0);

export function setToken(secret: string | null): void {
  if (secret === null) sessionStorage.removeItem(ITEM);
  else sessionStorage.setItem(ITEM, secret);
  token.set(secret);
}
