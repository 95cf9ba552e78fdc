// A document's body, and what differs between two.

import { compact, type Json, type Leaf, leaves, pretty } from "./json";

/** It has one of these. A revision may have none. */
export interface Body {
  value?: Json;
  text?: string;
  base64?: string;
}

export interface Difference {
  path: string;
  id: string;
  before?: string;
  after?: string;
}

export function hasBody(body: Body): boolean {
  return (body.value ?? body.text ?? body.base64) !== undefined;
}

export function bodyText(body: Body): string {
  return body.value ? pretty(body.value) : (body.text ?? body.base64 ?? "");
}

/** As the member of a write. */
export function bodyMember({ value, text, base64 }: Body): string {
  if (value) return `"value":${compact(value)}`;
  return text === undefined
    ? `"base64":${JSON.stringify(base64)}`
    : `"text":${JSON.stringify(text)}`;
}

export function bodyLeaves(body: Body): Leaf[] {
  return leaves(body.value ?? { kind: "string", source: JSON.stringify(bodyText(body)) });
}

/** Member by member. `undefined` stands for no document. */
export function differences(before: Body | undefined, after: Body | undefined): Difference[] {
  const found = new Map<string, Difference>();
  for (const [side, body] of [
    ["after", after],
    ["before", before],
  ] as const) {
    if (!body) continue;
    for (const { path, id, value } of bodyLeaves(body)) {
      const text = body.value ? compact(value) : bodyText(body);
      found.set(id, { ...found.get(id), path, id, [side]: text });
    }
  }
  return [...found.values()].filter((it) => it.before !== it.after);
}
