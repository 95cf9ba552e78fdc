import { useState } from "preact/hooks";
import { useCollection } from "../state/contexts";
import { documentLink } from "../state/location";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";

export function OpenDialog() {
  const { name } = useCollection();
  const [key, setKey] = useState("");
  return (
    <Dialog title="Open a key" action={{ label: "Open", run: async () => documentLink(name, key) }}>
      <p class="quiet">Its document may exist, have been deleted, or be yet to write.</p>
      <TextInput required isCode label="Key" value={key} onChange={setKey} />
    </Dialog>
  );
}
