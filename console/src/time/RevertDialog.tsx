import { useState } from "preact/hooks";
import type { RevertRequest } from "../api/collection";
import type { RevertReport } from "../api/types";
import { count, plural } from "../lib/format";
import { keyId, keyText } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { here } from "../state/location";
import { settled, TYPING_MS, useQuery } from "../state/useQuery";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";
import { Loaded } from "../ui/states";
import { Caption } from "./Caption";
import { useCommitAt } from "./moments";

const SAMPLE_KEYS = 8;
const EFFECTS = { added: "is deleted", removed: "comes back", changed: "is changed back" };

/** Undoes the commit `at` alone, or else every commit after it. */
export function RevertDialog({ at, isAlone }: { at: string; isAlone: boolean }) {
  const { api, version, refresh } = useCollection();
  const [filter, setFilter] = useState("");
  const [message, setMessage] = useState("");
  const where = filter.trim() || undefined;
  const request: RevertRequest = { ...(isAlone ? { commit: at } : { to: at }), where };

  async function rehearse(signal: AbortSignal) {
    const report = await api.revert(request, true, signal);
    const span = isAlone ? { from: String(BigInt(at) - 1n), to: at } : { from: at };
    return { report, sample: await api.diff({ ...span, where }, SAMPLE_KEYS, signal) };
  }
  const plan = useQuery(request, rehearse, { version, afterMs: where ? TYPING_MS : 0 });
  const report = settled(plan)?.report;

  async function run() {
    await api.revert({ ...request, message: message || undefined }, false);
    refresh();
    return here({ do: undefined, of: undefined, at: undefined, vs: undefined, until: undefined });
  }
  const isReady = report !== undefined && report.puts + report.deletes > 0;

  return (
    <Dialog
      title={isAlone ? "Undo this commit" : "Revert to this moment"}
      action={{ label: isAlone ? "Undo" : "Revert", isReady, run }}
    >
      <Caption moment={at} commit={useCommitAt(at)} />
      <Loaded query={plan}>
        {({ report, sample }) => (
          <>
            <p class="notice">{describe(report)}</p>
            <ul class="small">
              {sample.map(({ key, change }) => (
                <li key={keyId(key)}>
                  <code>{keyText(key)}</code> <span class="quiet">{EFFECTS[change]}</span>
                </li>
              ))}
              {report.puts + report.deletes > sample.length && (
                <li class="quiet">
                  and {count(report.puts + report.deletes - sample.length)} more
                </li>
              )}
            </ul>
          </>
        )}
      </Loaded>
      <TextInput
        isCode
        label="Only documents that pass a filter"
        placeholder="optional"
        value={filter}
        onChange={setFilter}
      />
      <TextInput label="Why" placeholder="optional" value={message} onChange={setMessage} />
    </Dialog>
  );
}

function describe({ puts, deletes, expired }: RevertReport): string {
  if (puts + deletes === 0) return "Nothing differs, so there is nothing to revert.";
  const lapsed =
    expired > 0 ? ` Left out, having expired since: ${plural(expired, "document")}.` : "";
  return `One new commit will put back ${plural(puts, "document")} and delete ${count(deletes)}.${lapsed} The past stays as it is, so this can be undone too.`;
}
