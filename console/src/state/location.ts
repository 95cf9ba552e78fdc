// The URL is the state of the console. All of it is in the fragment, so no server or log sees it.

import type { Key } from "../lib/keys";
import { shortName } from "../lib/names";
import { Watched } from "../lib/watched";
import { useWatched } from "./useWatched";

/** An empty or undefined one is left out. */
export type Params = Record<string, string | string[] | undefined>;

/** Steps of one gesture that come this close together make one entry in the browser's history. */
const GESTURE_MS = 1500;
/** Browsers limit how often the URL may be replaced. */
const REPLACE_MS = 350;

const fragment = new Watched(location.hash);
let gesture: { name?: string; at: number } = { at: 0 };
let replacing: ReturnType<typeof setTimeout> | undefined;

addEventListener("popstate", () => {
  clearTimeout(replacing);
  [gesture, replacing] = [{ at: 0 }, undefined];
  fragment.set(location.hash);
});

function split(hash: string): [string, URLSearchParams] {
  const [path, ...query] = hash.replace(/^#\/?/, "").split("?");
  return [path ?? "", new URLSearchParams(query.join("?"))];
}

/** The browser escapes the letters of a name such as `bøker`. */
function unescaped(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    // The URL was written by hand.
    return path;
  }
}

export function useLocation(): { path: string; params: URLSearchParams } {
  const [path, params] = split(useWatched(fragment));
  return { path: unescaped(path), params };
}

export function link(path: string, changes: Params = {}, params = new URLSearchParams()): string {
  for (const [name, value] of Object.entries(changes)) {
    params.delete(name);
    for (const it of [value ?? []].flat()) if (it) params.append(name, it);
  }
  return `#/${path}${params.size > 0 ? `?${params}` : ""}`;
}

/** The present page, with some parameters changed. */
export function here(changes: Params): string {
  const [path, params] = split(fragment.value);
  return link(path, changes, params);
}

export type Tab = "search" | "changes" | "overview" | "import" | "document";

export function collectionLink(name: string, tab: Tab = "search", params?: Params): string {
  return link(`collections/${shortName(name)}/${tab}`, params);
}

export function documentLink(name: string, key: Key, params?: Params): string {
  const spelled = typeof key === "string" ? { key } : { key64: key.base64 };
  return collectionLink(name, "document", { ...spelled, ...params });
}

function replaceNow(): void {
  clearTimeout(replacing);
  if (replacing !== undefined) history.replaceState(null, "", fragment.value);
  replacing = undefined;
}

/** Name the gesture, such as typing or dragging, if Back is to undo all of it at once. */
export function go(hash: string, gestureName?: string): void {
  const now = performance.now();
  if (gestureName && gesture.name === gestureName && now - gesture.at < GESTURE_MS) {
    replacing ??= setTimeout(replaceNow, REPLACE_MS);
  } else {
    replaceNow();
    history.pushState(null, "", hash);
  }
  gesture = { name: gestureName, at: now };
  fragment.set(hash);
}

/** Leaves a state to which Back must not return, such as a dialog whose work is done. */
export function leaveFor(hash: string): void {
  history.replaceState(null, "", hash);
  fragment.set(hash);
}

/** Where the page was left, if Back has led here. A browser cannot return to rows that come later. */
export const formerScroll = (): number => history.state?.scrollY ?? 0;

/** A link may be about to be followed, and Back must come to the end of the gesture. */
function beforeClick({ target }: Event): void {
  replaceNow();
  if (target instanceof Element && target.closest("a")) history.replaceState({ scrollY }, "");
}
addEventListener("click", beforeClick, { capture: true });
