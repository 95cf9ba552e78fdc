// What differs between two bodies, with the changed words marked.

import { diffWordsWithSpace } from "diff";
import { useMemo } from "preact/hooks";
import { type Body, type Difference, differences } from "../lib/body";
import { plural, shorten } from "../lib/format";

const MAX_MEMBERS = 50;
const MAX_CHARACTERS = 2000;
/** Of an unchanged stretch, on each side of a change. */
const CONTEXT = 80;
/** Past this many edits, marking words takes long and helps nobody. */
const MAX_EDITS = 100;

/** `undefined` stands for no document. */
export function Differences({ before, after }: { before?: Body; after?: Body }) {
  const found = useMemo(() => differences(before, after), [before, after]);
  if (found.length === 0) return <p class="quiet">No member differs.</p>;
  return (
    <>
      <dl class="differences">
        {found.slice(0, MAX_MEMBERS).map((it) => (
          <div key={it.id}>
            <dt>{it.path || "body"}</dt>
            <dd>
              <Marked {...it} />
            </dd>
          </div>
        ))}
      </dl>
      {found.length > MAX_MEMBERS && (
        <p class="quiet">And {plural(found.length - MAX_MEMBERS, "more member")}.</p>
      )}
    </>
  );
}

function Marked({ before = "", after = "" }: Difference) {
  const parts = useMemo(() => {
    const isProse = /\s/.test(before) && /\s/.test(after);
    return isProse && diffWordsWithSpace(before, after, { maxEditLength: MAX_EDITS });
  }, [before, after]);
  const whole = [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  return (parts || whole.filter((it) => it.value)).map(({ value, added, removed }) => {
    if (added) return <ins>{shorten(value, MAX_CHARACTERS)}</ins>;
    if (removed) return <del>{shorten(value, MAX_CHARACTERS)}</del>;
    const isLong = value.length > 3 * CONTEXT;
    return isLong ? `${shorten(value, CONTEXT)} ${value.slice(-CONTEXT)}` : value;
  });
}
