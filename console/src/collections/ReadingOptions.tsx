import { Select, TextInput } from "../ui/inputs";

/** By the members of an import. An empty one leaves the choice to the daemon. */
type Values = Record<string, string>;

/** Each is labelled with its flag too, since errors name those. */
const TEXTS = [
  ["timezone", "Zone of local times", "Europe/Oslo"],
  ["date_format", "Format of dates", "%d/%m/%Y, or unix"],
  ["decimal", "Decimal mark", "point or comma"],
  ["null", "No value", "n/a"],
  ["encoding", "Encoding", "utf-8"],
] as const;

export function ReadingOptions({
  values,
  onChange,
}: {
  values: Values;
  onChange(values: Values): void;
}) {
  const control = (member: string) => ({
    value: values[member] ?? "",
    onChange: (value: string) => onChange({ ...values, [member]: value }),
  });
  return (
    <details>
      <summary>
        Read as {values.format}
        {values.timezone && `, with local times in ${values.timezone}`}
      </summary>
      <div class="form-grid">
        <Select
          label="Format"
          options={["csv", "json", "jsonl", "parquet"]}
          {...control("format")}
        />
        {TEXTS.map(([member, label, placeholder]) => (
          <TextInput
            key={member}
            label={`${label} (--${member.replace("_", "-")})`}
            placeholder={placeholder}
            {...control(member)}
          />
        ))}
      </div>
    </details>
  );
}
