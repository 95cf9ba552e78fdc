// The routes that concern no one collection.

import { ACCESS_PATH, call } from "./http";
import type { Access, Report, View } from "./types";

export const daemon = {
  access: (signal: AbortSignal) => call<Access>("GET", ACCESS_PATH, { signal }),
  collections: (signal: AbortSignal) => call<{ name: string }[]>("GET", "collections", { signal }),
  views: (signal: AbortSignal) => call<View[]>("GET", "views", { signal }),
  status: (signal: AbortSignal) => call<Report["daemon"]>("GET", "status", { signal }),
  report: (signal: AbortSignal) => call<Report>("GET", "top", { signal }),
};
