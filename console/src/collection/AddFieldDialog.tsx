import { useState } from "preact/hooks";
import { useCollection } from "../state/contexts";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";
import { TypeSelect } from "../ui/TypeSelect";

export function AddFieldDialog() {
  const { api, refresh } = useCollection();
  const [name, setName] = useState("");
  const [type, setType] = useState("keyword");
  const run = () => api.alter({ add_fields: { [name]: type }, no_wait: true }).then(refresh);
  return (
    <Dialog title="Add a field" action={{ label: "Add", run }}>
      <p class="notice">
        The member will be indexed in every document, past versions too, while reads and writes go
        on. If a stored value does not fit the type, the field is not added, and the schema says
        why.
      </p>
      <TextInput
        required
        isCode
        label="Name"
        placeholder="year, or author.name"
        value={name}
        onChange={setName}
      />
      <TypeSelect label="Type" value={type} onChange={setType} />
    </Dialog>
  );
}
