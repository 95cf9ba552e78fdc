// What stands in the place of content that is empty, loading or has failed.

import type { ComponentChildren } from "preact";
import type { Query } from "../state/useQuery";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading() {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

export function Failure({ error, retry }: { error?: Error | string | null; retry?: () => void }) {
  if (!error) return null;
  const message = typeof error === "string" ? error : error.message;
  return (
    <div class="notice bad" role="alert">
      <span class="sentence">{message}</span>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

/** Shows the answer once there is one. An earlier answer stays, marked busy, until the next comes. */
export function Loaded<T>(props: { query: Query<T>; children: (data: T) => ComponentChildren }) {
  const { data, error, isLoading, reload } = props.query;
  if (error) return <Failure error={error} retry={reload} />;
  if (data === undefined) return <Loading />;
  return (
    <div class="stack" aria-busy={isLoading}>
      {props.children(data)}
    </div>
  );
}
