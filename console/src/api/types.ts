// The members of replies that the console reads. /v1/openapi.json has them all.

import type { Body } from "../lib/body";
import type { Json } from "../lib/json";
import type { Key } from "../lib/keys";

/** The digits of a 64-bit number. */
export type Timestamp = string;

export interface Access {
  name: string | null;
  grants: string[];
  filtered: boolean;
}

export interface Field {
  name: string;
  type: "keyword" | "int" | "float" | "bool" | "time" | "geo" | "text";
  stemming?: string;
  exact?: boolean;
  symbols?: boolean;
}

export type VectorKind = "sparse" | { dimensions: number; metric: string; precision?: string };

export interface View {
  name: string;
  source: string;
  history: boolean;
  where: string | null;
  key: string | null;
  rebuilding: boolean;
}

export interface Status {
  name: string;
  id: string;
  fields: Field[];
  vector: VectorKind | null;
  vectors: Record<string, VectorKind>;
  embed?: Record<string, { embedder: string; fields: string[] }>;
  dynamic: boolean;
  schema_change?: { stage: string; done: number; total: number };
  schema_error?: string;
  clock: "server" | "source";
  durability: string;
  retention: string;
  safe_ts: Timestamp;
  horizon: Timestamp;
  sets: { bytes: number }[];
  delta_bytes: number;
  spill_bytes: number;
  branch_of?: string;
  erasing: boolean;
  maintenance_error: string | null;
  sync?: { table: string; lag_seconds: number | null };
  view?: View & { lag_seconds: number; error: string | null };
  replication?: { lag_seconds: number };
}

export interface Pin {
  name: string;
  at: Timestamp;
}

export interface Snippet {
  text: string;
  /** In Unicode characters. */
  matches: [number, number][];
}

export interface Term {
  term: string;
  score: number;
  exact: boolean;
  frequency: number;
  documents: number;
  relative_length: number;
}

export interface Ranking {
  name: string;
  score: number;
  rank: number | null;
  share: number;
  terms: Term[];
}

export interface Row extends Body {
  key: Key;
  commit_ts: Timestamp;
  expires_at?: Timestamp;
  vector?: number[];
  vectors?: Record<string, unknown>;
  /** Of a counter or a set. */
  state?: unknown;
  score?: number;
  highlights?: Record<string, Snippet[]>;
  explain?: { rankings: Ranking[] };
}

export interface FacetCount {
  value: Json;
  count: number;
}

export interface Page {
  snapshot: Timestamp;
  rows: Row[];
  continuation: string | null;
  facets?: Record<string, FacetCount[]>;
  total?: number;
}

export interface Attribution {
  who?: string | null;
  message?: string | null;
}

export interface Commit extends Attribution {
  commit_ts: Timestamp;
  time: Timestamp | null;
  puts: number;
  deletes: number;
  erased?: number;
}

export interface Log {
  snapshot: Timestamp;
  /** Newest first. */
  commits: Commit[];
  continuation: string | null;
}

export interface Revision extends Body, Attribution {
  commit_ts: Timestamp;
  kind: "set" | "delete" | "crdt_delta" | "range_tombstone";
  /** The body is only the start. */
  cut?: boolean;
  /** A replicated write that a later one had already replaced. */
  lost?: boolean;
}

export interface History {
  snapshot: Timestamp;
  /** Oldest first. */
  revisions: Revision[];
  truncated: boolean;
  continuation: string | null;
}

export type KeyRange = [Key, Key | null];

export type Change =
  | ({ put: Key } & Body)
  | { delete: Key }
  | { join: Key }
  | { delete_range: KeyRange }
  | { erase_range: KeyRange };

export interface FeedCommit extends Attribution {
  commit_ts: Timestamp;
  ops: Change[];
}

export interface RevertReport {
  puts: number;
  deletes: number;
  expired: number;
}

export interface EraseReport {
  keys: number;
  past_only: number;
  first_keys: string[];
  branches: string[];
  spared_origin: string | null;
}

export interface Proposal {
  records: number;
  fields: Field[];
  keys: string[];
  vector: number | null;
  vector_field: string | null;
  examples: Record<string, string>;
}

export interface ImportReport {
  imported: number;
  commit_ts: Timestamp;
  skipped?: number;
  notes?: string[];
  skipped_records?: { line: number; message: string }[];
}

export interface Latencies {
  counts: number[];
}

export interface Gauges {
  unflushed_bytes: Record<string, number>;
  stored_bytes: number;
  backlog_bytes: number;
  retained_bytes: number;
  unshipped_bytes: number;
  chain_length: number;
  memory_pressure: number;
  is_failing: boolean;
  safe_ts_lag_seconds: number;
  view_lag_seconds: number;
  sync_lag_seconds: number;
  store_lag_seconds: number;
}

export interface Report {
  daemon: {
    version: string;
    pid: number;
    cores: number;
    uptime_seconds: number;
    collections: number;
    open_collections: number;
    connections: number;
    memory_used: number;
    memory_budget: number;
    spill_bytes: number;
    store?: { role: string; retained_bytes: number; error: string | null };
  };
  activity: {
    requests: Record<string, number>;
    latencies: Record<string, Latencies>;
    errors: Record<string, number>;
    syncs: Latencies;
    written: Record<`${"wal" | "flush" | "merge" | "spill" | "load"}_bytes`, number>;
  };
  collections: Record<string, Gauges>;
  latency_bounds_micros: number[];
  disk_bytes: number;
  disk_free_bytes: number;
  stalled_cores: number;
  reload_failed: boolean;
}
