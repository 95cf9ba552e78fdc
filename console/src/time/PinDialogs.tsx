import { useState } from "preact/hooks";
import { useCollection } from "../state/contexts";
import { When } from "../ui/commits";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";

/** With no moment, it pins the present. */
export function PinDialog({ at }: { at?: string }) {
  const { api, refresh } = useCollection();
  const [name, setName] = useState("");
  const run = () => api.addPin(name, at).then(refresh);
  return (
    <Dialog title="Pin a moment" action={{ label: "Pin", run }}>
      <p class="notice">
        A pin names {at ? <When at={at} /> : "the present"}, and keeps it readable past the
        retention. The history since then takes disk space until the pin is dropped.
      </p>
      <TextInput required label="Name of the pin" value={name} onChange={setName} />
    </Dialog>
  );
}

export function DropPinDialog({ pin }: { pin: string }) {
  const { api, status, refresh } = useCollection();
  const run = () => api.dropPin(pin).then(refresh);
  return (
    <Dialog
      title={`Drop the pin ${pin}`}
      action={{ label: "Drop the pin", isDangerous: true, run }}
    >
      <p class="notice">
        History that only this pin has kept will be discarded for good, once it is older than the
        retention ({status.retention}). The present documents are not affected.
      </p>
    </Dialog>
  );
}
