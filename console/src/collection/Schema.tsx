import { spellType, vectorsOf } from "../api/schema";
import type { VectorKind } from "../api/types";
import { useCollection, useRights } from "../state/contexts";
import { dialogLink } from "../ui/Dialog";
import { Card, Table } from "../ui/layout";
import { Failure } from "../ui/states";

function describeVector(kind: VectorKind): string {
  if (kind === "sparse") return "sparse vector";
  return [`${kind.dimensions} dimensions`, kind.metric, kind.precision].filter(Boolean).join(", ");
}

export function Schema() {
  const { name, status } = useCollection();
  const { fields, embed, schema_change: change } = status;
  const rows = [
    ...fields.map((field) => [field.name, spellType(field)]),
    ...vectorsOf(status).map(([vector, kind]) => {
      const source = embed?.[vector];
      const origin = source ? `, by ${source.embedder} from ${source.fields.join(" and ")}` : "";
      return [vector, describeVector(kind) + origin];
    }),
  ];
  const add = useRights().onWhole("admin", name) && !status.view && (
    <a class="button" href={dialogLink("add-field")}>
      Add a field
    </a>
  );
  return (
    <Card title="Schema" actions={add}>
      {change && (
        <label class="field">
          <span>The schema is changing: {change.stage}</span>
          <progress max={change.total || 1} value={change.total ? change.done : undefined} />
        </label>
      )}
      <Failure
        error={status.schema_error && `The last change was given up: ${status.schema_error}`}
      />
      {rows.length === 0 ? (
        <p class="quiet">No field is declared. Add one to filter, sort or search by it.</p>
      ) : (
        <Table columns={["Name", "Type"]}>
          {rows.map(([name, type]) => (
            <tr key={`${name} ${type}`}>
              <td>
                <code>{name}</code>
              </td>
              <td>{type}</td>
            </tr>
          ))}
        </Table>
      )}
      {status.dynamic && (
        <p class="quiet">Members that no field declares can be filtered and sorted by too.</p>
      )}
    </Card>
  );
}
