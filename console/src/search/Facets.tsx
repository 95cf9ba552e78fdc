import { fieldNames } from "../api/schema";
import type { FacetCount, Page } from "../api/types";
import { count, shorten } from "../lib/format";
import { compact } from "../lib/json";
import { useCollection } from "../state/contexts";
import type { Query } from "../state/useQuery";
import { Checkbox } from "../ui/inputs";
import { Failure } from "../ui/states";
import { type Picks, pickText } from "./filter";
import { ask, PICK } from "./question";
import { FACET_VALUES, isTooVaried } from "./useAnswer";

interface Props {
  counts: Query<Page | undefined>;
  picks: Picks;
  /** The rows that were counted are those of an earlier question. */
  isStale: boolean;
}

export function Facets({ counts, picks, isStale }: Props) {
  const { status } = useCollection();
  const facets = counts.data?.facets;
  const isUseful = (field: string, values: FacetCount[]) =>
    values.length > 0 && !isTooVaried(field, values, status);
  const fields = [...new Set([...status.fields.map((it) => it.name), ...picks.keys()])].filter(
    (field) => picks.has(field) || isUseful(field, facets?.[field] ?? []),
  );
  if (picks.size + fieldNames(status, "keyword", "bool", "int").length === 0) return null;
  return (
    <aside class="facets" aria-label="Facets" aria-busy={isStale || counts.isLoading}>
      <Failure error={counts.error} />
      {fields.map((field) => (
        <Facet
          key={field}
          field={field}
          values={facets?.[field] ?? []}
          picked={picks.get(field) ?? []}
        />
      ))}
    </aside>
  );
}

function Facet({
  field,
  values,
  picked,
}: {
  field: string;
  values: FacetCount[];
  picked: string[];
}) {
  const counts = new Map(values.map((it) => [compact(it.value), it.count]));
  // A ticked value stays in the list, even if no row has it now.
  const shown = new Set([...[...counts.keys()].slice(0, FACET_VALUES), ...picked]);
  const toggle = (value: string, isOn: boolean) =>
    ask({ [PICK + field]: isOn ? [...picked, value] : picked.filter((it) => it !== value) });
  return (
    <fieldset>
      <legend>{field}</legend>
      {[...shown].map((value) => {
        const rows = counts.get(value) ?? (values.length > FACET_VALUES ? undefined : 0);
        return (
          <Checkbox key={value} value={picked.includes(value)} onChange={(on) => toggle(value, on)}>
            <span class="grow">{shorten(pickText(value), 60) || '""'}</span>{" "}
            <span class="quiet">{rows !== undefined && count(rows)}</span>
          </Checkbox>
        );
      })}
      {values.length > FACET_VALUES && (
        <p class="quiet small">The commonest {FACET_VALUES} values</p>
      )}
    </fieldset>
  );
}
