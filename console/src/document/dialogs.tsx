// Each of these writes only if the document is still what the dialog has shown.

import { useState } from "preact/hooks";
import { unless } from "../api/collection";
import type { Row } from "../api/types";
import { type Body, hasBody } from "../lib/body";
import { type Key, keyText } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { documentLink } from "../state/location";
import { settled, useQuery } from "../state/useQuery";
import { When } from "../ui/commits";
import { Dialog } from "../ui/Dialog";
import { Differences } from "../ui/Differences";
import { TextInput } from "../ui/inputs";
import { Loaded } from "../ui/states";
import { putOf } from "./put";

export function DeleteDialog(props: { row: Row }) {
  const { api, refresh } = useCollection();
  const [row] = useState(props.row);
  const [message, setMessage] = useState("");
  const run = () => api.write(row.key, null, row, message).then(refresh);
  return (
    <Dialog
      title={`Delete ${keyText(row.key)}`}
      action={{ label: "Delete", isDangerous: true, run }}
    >
      <p class="notice">
        Searches will no longer find it. Its revisions stay, so it can be restored.
      </p>
      <TextInput label="Why" placeholder="optional" value={message} onChange={setMessage} />
    </Dialog>
  );
}

export function RestoreDialog({ documentKey: key, at }: { documentKey: Key; at: string }) {
  const { name, api, status, refresh } = useCollection();
  const [message, setMessage] = useState("");

  /** Past the retention, a history view may still have the body, but not the vectors. */
  async function rehearse(signal: AbortSignal) {
    const present = await api.get(key, undefined, signal);
    const then = await unless("snapshot-too-old", api.get(key, at, signal));
    const period = { from: at, to: at, preview: "16MiB" };
    const body: (Body & { cut?: boolean }) | undefined =
      then ?? (await api.history(key, period, signal)).revisions[0];
    if (!body || !hasBody(body) || body.cut)
      throw new Error("The body of that revision was not kept.");
    return { present, then, body };
  }
  const plan = useQuery(at, rehearse);
  const ready = settled(plan);

  async function run() {
    if (ready) {
      const { present, then, body } = ready;
      // The old expiry may have passed, so the present one stays.
      const kept = then ? { ...then, expires_at: present?.expires_at } : present;
      await api.write(key, putOf(body, kept, status), present, message).finally(plan.reload);
      refresh();
    }
    return documentLink(name, key);
  }

  return (
    <Dialog
      title="Restore this revision"
      action={{ label: "Restore", isReady: Boolean(ready), run }}
    >
      <Loaded query={plan}>
        {({ present, then, body }) => (
          <>
            <p class="notice">
              A new revision will have the body{then ? " and the vectors" : ""} of <When at={at} />.
              The revisions since then stay in the history.
            </p>
            <Differences before={present ?? undefined} after={body} />
          </>
        )}
      </Loaded>
      <TextInput label="Why" placeholder="optional" value={message} onChange={setMessage} />
    </Dialog>
  );
}
