// A file that is to be imported.

import { Watched } from "../lib/watched";

/** No URL can hold it, so it waits here on its way from one page to the next. */
export const chosenFile = new Watched<File | undefined>(undefined);

/** Tells one choice from the next. */
export const fileId = (file: File) => `${file.name} ${file.size} ${file.lastModified}`;

const COMPRESSED = /\.(gz|zst)$/i;
const SAMPLE_BYTES = 8 << 20;

export function formatOf(file: File): "csv" | "json" | "jsonl" | "parquet" {
  const name = file.name.replace(COMPRESSED, "");
  if (/\.(csv|tsv|tab)$/i.test(name)) return "csv";
  if (/\.(parquet|parq|pq)$/i.test(name)) return "parquet";
  return /\.json$/i.test(name) ? "json" : "jsonl";
}

/** A name for its collection. */
export function nameOf(file: File): string {
  const stem = file.name.replace(COMPRESSED, "").replace(/\.\w+$/, "");
  return stem
    .normalize()
    .toLowerCase()
    .replace(/[^\p{Alphabetic}\p{N}_]+/gu, "-")
    .replace(/^-|-$/g, "");
}

/** As much as a proposal needs. Parquet has its schema at its end, so it goes whole. */
export async function sampleOf(file: File): Promise<Blob> {
  if (formatOf(file) === "parquet" || file.size <= SAMPLE_BYTES) return file;
  const start = file.slice(0, SAMPLE_BYTES);
  if (COMPRESSED.test(file.name)) return start;
  // Half of a cell could pass for another type.
  const lineEnd = new Uint8Array(await start.arrayBuffer()).lastIndexOf(0x0a);
  return lineEnd > 0 ? start.slice(0, lineEnd + 1) : start;
}
