import { plural } from "../lib/format";
import { Checkbox } from "../ui/inputs";
import { Table } from "../ui/layout";
import { TypeSelect } from "../ui/TypeSelect";
import type { Edits, Plan } from "./plan";

interface Props {
  plan: Plan;
  /** Whether they can be chosen. */
  hasTypes?: boolean;
  edits: Edits;
  onEdit(edits: Edits): void;
}

export function PlanTable({ plan, hasTypes, edits, onEdit }: Props) {
  const { members, keys, vector } = plan;
  const setType = (name: string, type: string) =>
    onEdit({ ...edits, types: new Map(edits.types).set(name, type) });
  const setKey = (name: string, isKey: boolean) =>
    onEdit({ ...edits, keys: isKey ? [...keys, name] : keys.filter((it) => it !== name) });
  return (
    <>
      <Table columns={["Key", "Member", ...(hasTypes ? ["Type"] : []), "Example"]}>
        {members.map(({ name, type, example }) => (
          <tr key={name}>
            <td>
              <Checkbox value={keys.includes(name)} onChange={(on) => setKey(name, on)}>
                <span class="unseen">{name} is part of the key</span>
              </Checkbox>
            </td>
            <td>
              <code>{name}</code>
            </td>
            {hasTypes && (
              <td>
                <TypeSelect
                  isInTable
                  label={`Type of ${name}`}
                  value={type}
                  onChange={(it) => setType(name, it)}
                />
              </td>
            )}
            <td class="quiet">{example}</td>
          </tr>
        ))}
      </Table>
      {vector && (
        <p>
          <code>{vector.member}</code> becomes the vector, of{" "}
          {plural(vector.dimensions, "dimension")}.
        </p>
      )}
      {!plan.areKeysDistinct && (
        <p class="notice past" role="status">
          {keys.length === 0
            ? "Tick the member that is the key. If none tells the records apart, tick several."
            : "Records may share this key. Of those that do, only the last is kept."}
        </p>
      )}
    </>
  );
}
