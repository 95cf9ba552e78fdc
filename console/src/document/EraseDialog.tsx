import { useState } from "preact/hooks";
import type { EraseRequest } from "../api/collection";
import type { EraseReport } from "../api/types";
import { count, plural } from "../lib/format";
import { type Key, keyText } from "../lib/keys";
import { shortName } from "../lib/names";
import { useCollection, useRights } from "../state/contexts";
import { settled, TYPING_MS, useQuery } from "../state/useQuery";
import { Dialog } from "../ui/Dialog";
import { Segments, TextInput } from "../ui/inputs";
import { Loaded } from "../ui/states";

const CHOICES = ["key", "prefix", "filter"] as const;
type Choice = (typeof CHOICES)[number];

function select(choice: Choice, text: string): EraseRequest | undefined {
  if (!text) return undefined;
  return { key: { keys: [text] }, prefix: { prefix: text }, filter: { where: text } }[choice];
}

/** Erases one key, or else those that the user describes. */
export function EraseDialog({ only }: { only?: Key }) {
  const { name, api, version, refresh } = useCollection();
  const mayFilter = useRights().onWhole("read", name);
  const [choice, setChoice] = useState<Choice>("key");
  const [text, setText] = useState("");
  const [message, setMessage] = useState("");
  const [consent, setConsent] = useState("");

  const request = only === undefined ? select(choice, text) : { keys: [only] };
  const plan = useQuery(request, async (signal) => request && api.erase(request, true, signal), {
    version,
    afterMs: text ? TYPING_MS : 0,
  });
  const isReady = Boolean(settled(plan)?.keys) && consent === "erase";
  const run = () => api.erase({ ...request, message: message || undefined }, false).then(refresh);

  return (
    <Dialog
      title={only === undefined ? `Erase from ${shortName(name)}` : `Erase ${keyText(only)}`}
      action={{ label: "Erase for good", isDangerous: true, isReady, run }}
    >
      {only === undefined && (
        <>
          <Segments<Choice>
            label="Choose by"
            options={CHOICES.slice(0, mayFilter ? 3 : 2)}
            value={choice}
            onChange={setChoice}
          />
          <TextInput isCode label={`The ${choice}`} value={text} onChange={setText} />
        </>
      )}
      {request && <Loaded query={plan}>{(report) => report && <Plan {...report} />}</Loaded>}
      <TextInput
        label="Why"
        placeholder="stays in the audit record, so name nobody"
        value={message}
        onChange={setMessage}
      />
      <TextInput label="Type “erase” to confirm" value={consent} onChange={setConsent} />
    </Dialog>
  );
}

function Plan({ keys, past_only, first_keys, branches, spared_origin }: EraseReport) {
  if (keys === 0) return <p class="notice">No version of any such key is kept.</p>;
  return (
    <>
      <p class="notice bad">
        Every version of {plural(keys, "key")} will be removed from every snapshot, pin and file.
        This cannot be undone.
        {past_only > 0 && ` Of these, ${count(past_only)} matched only in the past.`}
        {branches.length > 0 &&
          ` It reaches these branches too: ${branches.map(shortName).join(", ")}.`}
        {spared_origin && ` This is a branch, and ${shortName(spared_origin)} keeps its rows.`}{" "}
        Earlier backups and exports are not changed.
      </p>
      <p class="small">
        <code>{first_keys.join(", ")}</code>
        {keys > first_keys.length && ` and ${count(keys - first_keys.length)} more`}
      </p>
    </>
  );
}
