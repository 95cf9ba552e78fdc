import { useLayoutEffect, useState } from "preact/hooks";
import type { Watched } from "../lib/watched";

export function useWatched<T>(watched: Watched<T>): T {
  const [, redraw] = useState({});
  useLayoutEffect(() => watched.watch(() => redraw({})), [watched]);
  return watched.value;
}
