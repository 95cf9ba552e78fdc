// An edit is written only if the document is still the version that it began from.

import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { hasCode } from "../api/http";
import type { Row } from "../api/types";
import { type Body, bodyText } from "../lib/body";
import { parse } from "../lib/json";
import { type Key, keyId } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { here, leaveFor } from "../state/location";
import { useAction } from "../state/useAction";
import { useLeaveWarning } from "../state/useLeaveWarning";
import { Differences } from "../ui/Differences";
import { Form, TextInput } from "../ui/inputs";
import { Failure } from "../ui/states";
import { putOf } from "./put";

interface Draft {
  /** `null` for a new document. */
  base: Row | null;
  text: string;
}

/** A draft outlasts a visit to another page of the console. */
const drafts = new Map<string, Draft>();

const freshDraft = (base: Row | null): Draft => ({
  base,
  text: base ? bodyText(base) : "{\n  \n}",
});

/** The draft in the form of its base: JSON, text or base64. */
function readDraft({ base, text }: Draft): { body?: Body; mistake?: Error } {
  if (base?.text !== undefined) {
    // A text area gives every line end as a line feed.
    const hasReturns = base.text.includes("\r\n") && !/(?<!\r)\n/.test(base.text);
    return { body: { text: hasReturns ? text.replace(/\r?\n/g, "\r\n") : text } };
  }
  if (base?.base64 !== undefined) return { body: { base64: text.trim() } };
  try {
    return { body: { value: parse(text) } };
  } catch (error) {
    return { mistake: error as Error };
  }
}

interface Props {
  documentKey: Key;
  present: Row | null;
  /** Called also after a conflict, so that `present` shows what has won. */
  onWritten(): void;
}

export function Editor({ documentKey: key, present, onWritten }: Props) {
  const { api, status, refresh } = useCollection();
  const id = `${status.id}/${keyId(key)}`;
  const [draft, setDraft] = useState(() => drafts.get(id) ?? freshDraft(present));
  const [message, setMessage] = useState("");
  const { body, mistake } = useMemo(() => readDraft(draft), [draft]);
  const saving = useAction();
  const area = useRef<HTMLTextAreaElement>(null);
  useEffect(() => area.current?.focus(), []);
  useLeaveWarning(drafts.has(id));

  const hasConflict = !saving.isRunning && present?.commit_ts !== draft.base?.commit_ts;
  const change = (next: Draft) => {
    drafts.set(id, next);
    setDraft(next);
  };
  const close = () => {
    drafts.delete(id);
    leaveFor(here({ edit: undefined }));
  };
  const save = (body: Body) =>
    saving.run(async () => {
      await api.write(key, putOf(body, draft.base, status), draft.base, message).finally(onWritten);
      refresh();
      close();
    });

  return (
    <Form onSubmit={() => body && !hasConflict && save(body)}>
      <textarea
        ref={area}
        class="code"
        aria-label="Body"
        aria-invalid={Boolean(mistake)}
        rows={Math.min(24, draft.text.split("\n", 24).length + 3)}
        spellcheck={false}
        value={draft.text}
        onInput={(event) => change({ ...draft, text: event.currentTarget.value })}
      />
      {mistake && (
        <p class="mistake" role="status">
          This is not JSON. {mistake.message}
        </p>
      )}
      {hasConflict && (
        <Conflict
          base={draft.base}
          present={present}
          onKeep={() => change({ ...draft, base: present })}
          onDiscard={() => change(freshDraft(present))}
        />
      )}
      {body && !hasConflict && (
        <section class="stack" aria-label="Your changes">
          <h3>Saving will change</h3>
          <Differences before={draft.base ?? undefined} after={body} />
        </section>
      )}
      <TextInput label="Why" placeholder="optional" value={message} onChange={setMessage} />
      <Failure error={hasCode(saving.error, "version-conflict") ? null : saving.error} />
      <footer class="row end">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button type="submit" class="primary" disabled={!body || hasConflict || saving.isRunning}>
          Save
        </button>
      </footer>
    </Form>
  );
}

function Conflict(props: {
  base: Row | null;
  present: Row | null;
  onKeep(): void;
  onDiscard(): void;
}) {
  return (
    <div class="notice past stack" role="alert">
      <p>
        <strong>Someone else has {props.present ? "changed" : "deleted"} this document</strong>{" "}
        since you began. Nothing of yours has been saved. Their change:
      </p>
      <Differences before={props.base ?? undefined} after={props.present ?? undefined} />
      <div class="row">
        <button type="button" onClick={props.onDiscard}>
          Start again from theirs
        </button>
        <button type="button" onClick={props.onKeep}>
          Keep my text, and compare it with theirs
        </button>
      </div>
    </div>
  );
}
