// JSON as it was written. `JSON.parse` would round 64-bit numbers, and reorder members whose names
// are digits, so a stored body never passes through it.

export type Json =
  | { kind: "object"; members: Member[] }
  | { kind: "array"; items: Json[] }
  | { kind: "string" | "number" | "literal"; source: string };

export interface Member {
  name: string;
  /** The name with its quotes and escapes. */
  source: string;
  value: Json;
}

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s"{}[\],:]+/g;

/** Throws a `SyntaxError` that says what is wrong, unless the text is JSON. */
export function parse(text: string): Json {
  JSON.parse(text);
  const tokens = text.matchAll(TOKEN);
  const next = () => tokens.next().value?.[0] ?? "";

  function value(token: string): Json {
    if (token === "{") {
      const members: Member[] = [];
      for (let source = next(); source !== "}"; source = next()) {
        members.push({ name: JSON.parse(source), source, value: value(next()) });
      }
      return { kind: "object", members };
    }
    if (token === "[") {
      const items: Json[] = [];
      for (let item = next(); item !== "]"; item = next()) items.push(value(item));
      return { kind: "array", items };
    }
    const kind = token.startsWith('"') ? "string" : /^[-\d]/.test(token) ? "number" : "literal";
    return { kind, source: token };
  }
  return value(next());
}

/**
 * A reply of the API as ordinary values, except that each `value` of a row, a revision, a change or
 * a facet stays `Json`. Those are the reply itself or items of a list, while an object that is keyed
 * by the names of fields is neither.
 */
export function parseReply<T>(text: string): T {
  function plain(json: Json, mayHoldValue: boolean): unknown {
    if (json.kind === "array") return json.items.map((item) => plain(item, true));
    if (json.kind !== "object") return JSON.parse(json.source);
    // With no prototype, a field may be called `constructor`.
    const object = Object.create(null);
    for (const { name, value } of json.members) {
      object[name] = mayHoldValue && name === "value" ? value : plain(value, false);
    }
    return object;
  }
  return plain(parse(text), true) as T;
}

export function compact(json: Json): string {
  switch (json.kind) {
    case "object":
      return `{${json.members.map((it) => `${it.source}:${compact(it.value)}`).join(",")}}`;
    case "array":
      return `[${json.items.map(compact).join(",")}]`;
    default:
      return json.source;
  }
}

/** A member a line. A list with no objects or lists in it stays on one. */
export function pretty(json: Json, indent = ""): string {
  const inner = `${indent}  `;
  const block = (lines: string[]) => `\n${inner}${lines.join(`,\n${inner}`)}\n${indent}`;
  if (json.kind === "object" && json.members.length > 0) {
    return `{${block(json.members.map((it) => `${it.source}: ${pretty(it.value, inner)}`))}}`;
  }
  if (json.kind === "array") {
    const items = json.items.map((item) => pretty(item, inner));
    return json.items.every((it) => "source" in it) ? `[${items.join(", ")}]` : `[${block(items)}]`;
  }
  return compact(json);
}

/** For a person: a string loses its quotes, and a list of plain values its brackets. */
export function display(json: Json): string {
  if (json.kind === "string") return JSON.parse(json.source);
  const isFlat = json.kind === "array" && json.items.every((it) => "source" in it);
  return isFlat && json.items.length > 0 ? json.items.map(display).join(", ") : compact(json);
}

export interface Leaf {
  /** With dots, as a field is named. */
  path: string;
  /** Unlike the path, this tells `{"a.b":1}` from `{"a":{"b":1}}`. */
  id: string;
  value: Json;
}

/** The values that are not objects with members. Of a body that is no object, that is the body. */
export function leaves(json: Json, steps: string[] = []): Leaf[] {
  if (json.kind === "object" && (json.members.length > 0 || steps.length === 0)) {
    return json.members.flatMap((it) => leaves(it.value, [...steps, it.name]));
  }
  return [{ path: steps.join("."), id: JSON.stringify(steps), value: json }];
}
