import { useMemo } from "preact/hooks";
import { type Body, bodyText } from "../lib/body";
import { count, shorten } from "../lib/format";

/** A browser is slow to lay out more than this. */
const MAX_CHARACTERS = 100_000;
/** Matches a name with its colon, a string, or another plain value. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*":?|[^\s"{}[\],]+)/;

export function BodyView({ body }: { body: Body }) {
  const text = useMemo(() => bodyText(body), [body]);
  const shown = shorten(text, MAX_CHARACTERS);
  return (
    <>
      {body.base64 !== undefined && (
        <p class="quiet">The body is not text, so this is its base64.</p>
      )}
      <pre class="body">{body.value ? shown.split(TOKEN).map(colour) : shown}</pre>
      {shown !== text && (
        <p class="quiet">
          These are the first {count(MAX_CHARACTERS)} of {count(text.length)} characters. Copy and
          Edit have them all.
        </p>
      )}
    </>
  );
}

/** Every other part is a token. */
function colour(part: string, index: number) {
  if (index % 2 === 0) return part;
  const kind = part.endsWith(":") ? "name" : part.startsWith('"') ? "string" : "number";
  return <span class={kind}>{part}</span>;
}
