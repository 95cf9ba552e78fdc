import { fieldNames } from "../api/schema";
import { shorten } from "../lib/format";
import { useCollection } from "../state/contexts";
import type { FilterError } from "./filter";
import { ask } from "./question";

/** Of the filter, before its error. */
const CONTEXT = 40;

export function FilterBox({ filter, mistake }: { filter: string; mistake?: FilterError }) {
  const [number] = fieldNames(useCollection().status, "int", "float");
  return (
    <div class="filter">
      <input
        type="text"
        class="code"
        aria-label="Filter"
        aria-invalid={Boolean(mistake)}
        aria-describedby="filter-error"
        placeholder={`Filter, as in ${number ? `${number} < 50` : "_key STARTS WITH 'a'"}`}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        value={filter}
        onInput={(event) => ask({ where: event.currentTarget.value }, "filter")}
      />
      <div id="filter-error" role="status">
        {mistake && <Pointer filter={filter} {...mistake} />}
      </div>
    </div>
  );
}

function Pointer({ filter, index, message }: FilterError & { filter: string }) {
  const characters = Array.from(filter);
  const before = characters.slice(Math.max(0, index - CONTEXT), index).join("");
  const rest = characters.slice(index).join("");
  const word = /^\S*/.exec(rest)?.[0] ?? "";
  return (
    <>
      <code>
        {index > CONTEXT && "…"}
        {before}
        <mark>{word || " "}</mark>
        {shorten(rest.slice(word.length), CONTEXT)}
      </code>
      <span class="sentence">{message}</span>
    </>
  );
}
