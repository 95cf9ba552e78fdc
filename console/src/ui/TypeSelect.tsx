import { Select } from "./inputs";

const TYPES = ["keyword", "int", "float", "bool", "time", "geo", "text"];
const LANGUAGES = `arabic danish dutch english finnish french german greek hungarian italian
  norwegian portuguese romanian russian spanish swedish tamil turkish`.split(/\s+/);

interface Props {
  label: string;
  value: string;
  onChange(type: string): void;
  /** In a table of fields, where the empty type leaves one out. */
  isInTable?: boolean;
}

/** The type of a field. */
export function TypeSelect({ isInTable, ...props }: Props) {
  const types = [...TYPES, ...LANGUAGES.map((it) => `text:${it}`)];
  return isInTable ? (
    <Select {...props} look="bare" options={[["", "not indexed"], ...types]} />
  ) : (
    <Select {...props} options={types} />
  );
}
