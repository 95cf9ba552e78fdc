// The routes of one collection.

import { type Key, keyId } from "../lib/keys";
import { call, hasCode, lines, type Members, parseLine, send, upload } from "./http";
import type * as api from "./types";

/** The body of a search or a scan. */
export interface ReadRequest {
  text?: string;
  type_ahead?: boolean;
  typos?: boolean;
  all_terms?: boolean;
  syntax?: boolean;
  highlight?: string[];
  similar?: string;
  like?: string;
  vector?: number[];
  using?: string;
  explain?: boolean;
  where?: string;
  prefix?: string;
  sort?: string;
  facet?: string[];
  facet_limit?: number;
  total?: boolean;
  offset?: number;
  limit?: number;
  as_of?: string;
}

export type RevertRequest = ({ to: string } | { commit: api.Timestamp }) & {
  where?: string;
  message?: string;
};

export interface EraseRequest {
  keys?: Key[];
  prefix?: string;
  where?: string;
  message?: string;
}

export interface KeyDifference {
  key: Key;
  change: "added" | "removed" | "changed";
}

/** A request with nothing to rank by is a scan. */
export function readKind(request: ReadRequest): "search" | "scan" {
  return request.text || request.similar || request.like || request.vector ? "search" : "scan";
}

/** Keys go in base64url, since a browser would remove `.` and `..` from a path. */
const KEY_ENCODING = { key_encoding: "base64url" };

export class Collection {
  readonly path: string;

  /** `name` has its namespace. */
  constructor(readonly name: string) {
    this.path = `collections/${encodeURIComponent(name)}`;
  }

  status = (signal?: AbortSignal) => call<api.Status>("GET", this.path, { signal });
  create = (body: object) => call("PUT", this.path, { body });
  alter = (body: object) => call("PATCH", this.path, { body });
  drop = () => call("DELETE", this.path);

  count(query: Members, signal?: AbortSignal): Promise<{ count: number; snapshot: api.Timestamp }> {
    return call("GET", `${this.path}/count`, { query, signal });
  }

  read(body: ReadRequest, signal: AbortSignal): Promise<api.Page> {
    return call("POST", `${this.path}/${readKind(body)}`, { body, signal });
  }

  /** With all that a put must give back if it is to lose nothing. */
  async get(key: Key, asOf?: string, signal?: AbortSignal): Promise<api.Row | null> {
    const body = { keys: [key], as_of: asOf, with_vector: true, with_state: true };
    const reply = await call<{ rows: (api.Row | null)[] }>("POST", `${this.path}/get`, {
      body,
      signal,
    });
    return reply.rows[0] ?? null;
  }

  /** Fails with `version-conflict` unless the document is still `base`. `null` is no document. */
  async write(key: Key, put: string | null, base: api.Row | null, message: string): Promise<void> {
    await send(put === null ? "DELETE" : "PUT", `${this.path}/documents/${keyId(key)}`, {
      query: { ...KEY_ENCODING, until_visible: true, message: message || undefined },
      headers: base ? { "If-Match": `"${base.commit_ts}"` } : { "If-None-Match": "*" },
      body: put ?? undefined,
    });
  }

  history(key: Key, query: Members, signal: AbortSignal): Promise<api.History> {
    const path = `${this.path}/history/${keyId(key)}`;
    return call("GET", path, { query: { ...KEY_ENCODING, ...query }, signal });
  }

  log(query: Members, signal: AbortSignal): Promise<api.Log> {
    return call("GET", `${this.path}/log`, { query, signal });
  }

  /** The first keys that differ between two snapshots. */
  async diff(query: Members, limit: number, signal: AbortSignal): Promise<KeyDifference[]> {
    const found: KeyDifference[] = [];
    for await (const [batch] of lines(await send("GET", `${this.path}/diff`, { query, signal }))) {
      found.push(...batch.slice(0, limit - found.length).map(parseLine<KeyDifference>));
      if (found.length === limit) break;
    }
    return found;
  }

  pins = (signal?: AbortSignal) => call<api.Pin[]>("GET", `${this.path}/pins`, { signal });
  addPin = (name: string, at?: string) => call("PUT", this.#pin(name), { body: { at } });
  dropPin = (name: string) => call("DELETE", this.#pin(name));
  branch = (name: string, at?: string) =>
    call("POST", `${this.path}/branch`, { body: { name, at } });

  revert(request: RevertRequest, dryRun: boolean, signal?: AbortSignal): Promise<api.RevertReport> {
    return call("POST", `${this.path}/revert`, { body: { ...request, dry_run: dryRun }, signal });
  }

  erase(request: EraseRequest, dryRun: boolean, signal?: AbortSignal): Promise<api.EraseReport> {
    return call("POST", `${this.path}/erase`, { body: { ...request, dry_run: dryRun }, signal });
  }

  propose(file: Blob, query: Members, signal: AbortSignal): Promise<api.Proposal> {
    return upload(`${this.path}/propose`, file, { query, signal });
  }

  import(file: Blob, options: Parameters<typeof upload>[2]): Promise<api.ImportReport> {
    return upload(`${this.path}/import`, file, options);
  }

  #pin(name: string): string {
    return `${this.path}/pins/${encodeURIComponent(name)}`;
  }
}

/** Gives `undefined` in the place of an error with this code. */
export function unless<T>(code: string, answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error) => (hasCode(error, code) ? undefined : Promise.reject(error)));
}
