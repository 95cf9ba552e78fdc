// One row of the results.

import type { ComponentChildren } from "preact";
import type { ReadRequest } from "../api/collection";
import { fieldNames, vectorsOf } from "../api/schema";
import type { Row, Snippet } from "../api/types";
import { bodyLeaves, differences } from "../lib/body";
import { approximate, shorten } from "../lib/format";
import { display, type Leaf } from "../lib/json";
import { keyId, keyText } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { documentLink, here, useLocation } from "../state/location";
import { Explanation } from "./Explanation";
import { askLink } from "./question";

const MAX_MEMBERS = 8;

interface Props {
  row: Row;
  rank: number;
  request: ReadRequest;
  /** In a comparison: the same document at the other moment, and what has become of it. */
  twin?: Row;
  fate?: string;
  children?: ComponentChildren;
}

export function Hit({ row, rank, request, twin, fate, children }: Props) {
  const { name, status } = useCollection();
  const id = keyId(row.key);
  const isExplained = useLocation().params.get("why") === id;

  const changed = new Set(twin ? differences(twin, row).map((it) => it.id) : []);
  const mark = (leaf: Leaf) => (changed.has(leaf.id) ? "changed" : undefined);
  const textFields = fieldNames(status, "text");
  const leaves = bodyLeaves(row);
  const [title, ...texts] = textFields.flatMap((field) => leaves.filter((it) => it.path === field));
  const others = leaves.filter((it) => !textFields.includes(it.path));
  const members = others.filter((leaf, index) => index < MAX_MEMBERS || changed.has(leaf.id));
  const canLike = typeof row.key === "string" && vectorsOf(status).length + textFields.length > 0;

  return (
    <li class="hit" data-fate={fate}>
      <span class="rank">{rank}</span>
      <div class="grow">
        <div class="row">
          <h3 class={title && mark(title)}>
            <a href={documentLink(name, row.key, { at: request.as_of })}>
              {title && display(title.value) ? (
                <Excerpt leaf={title} row={row} />
              ) : (
                keyText(row.key)
              )}
            </a>
          </h3>
          {title && <code class="quiet">{shorten(keyText(row.key), 60)}</code>}
          {children}
          <span class="row end grow small">
            {canLike && !fate && (
              <a href={askLink({ mode: "similar", like: keyText(row.key) })}>More like this</a>
            )}
            {row.explain && (
              <a href={here({ why: isExplained ? undefined : id })} aria-expanded={isExplained}>
                Why {approximate(row.score ?? 0)}?
              </a>
            )}
          </span>
        </div>
        {texts.slice(0, MAX_MEMBERS).map((leaf) => (
          <p key={leaf.id}>
            <span class={mark(leaf)}>
              <Excerpt leaf={leaf} row={row} />
            </span>
          </p>
        ))}
        <dl class="members">
          {members.slice(0, 2 * MAX_MEMBERS).map((leaf) => (
            <div key={leaf.id} class={mark(leaf)}>
              <dt>{shorten(leaf.path, 40)}</dt>
              <dd>{shorten(display(leaf.value), leaf.path ? 60 : 200)}</dd>
            </div>
          ))}
        </dl>
        {isExplained && row.explain && (
          <Explanation rankings={row.explain.rankings} sort={request.sort} />
        )}
      </div>
    </li>
  );
}

/** Where a text matches, or else its start. */
function Excerpt({ leaf, row }: { leaf: Leaf; row: Row }) {
  const snippets = row.highlights?.[leaf.path] ?? [];
  if (snippets.length === 0) return shorten(display(leaf.value), 200);
  return snippets.map((snippet, index) => [index > 0 && " … ", highlighted(snippet)]);
}

function highlighted({ text, matches }: Snippet): ComponentChildren[] {
  const characters = Array.from(text);
  const cut = (start?: number, end?: number) => characters.slice(start, end).join("");
  const parts = matches.map(([start, end], index) => [
    cut(matches[index - 1]?.[1], start),
    <mark key={start}>{cut(start, end)}</mark>,
  ]);
  return [...parts, cut(matches.at(-1)?.[1])];
}
