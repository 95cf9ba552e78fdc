// From a file to a collection: the proposed schema to edit, and then the import.

import { useState } from "preact/hooks";
import { Collection } from "../api/collection";
import type { Members } from "../api/http";
import { fullName } from "../lib/names";
import { useRights } from "../state/contexts";
import { useAction } from "../state/useAction";
import { settled, useQuery } from "../state/useQuery";
import { Form, TextInput } from "../ui/inputs";
import { Failure, Loaded } from "../ui/states";
import { DropZone } from "./DropZone";
import { chosenFile, formatOf, nameOf, sampleOf } from "./file";
import { ImportRun } from "./ImportRun";
import { PlanTable } from "./PlanTable";
import { createRequest, type Edits, importQuery, type Plan, plan } from "./plan";
import { ReadingOptions } from "./ReadingOptions";

export function FileImport({ file }: { file: File }) {
  const rights = useRights();
  const [name, setName] = useState(rights.creatableName(nameOf(file)));
  const [reading, setReading] = useState<Record<string, string>>({
    format: formatOf(file),
    timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const [edits, setEdits] = useState<Edits>({ types: new Map() });
  const [running, setRunning] = useState<{ collection: Collection; query: Members }>();
  const creating = useAction();

  const options = Object.fromEntries(Object.entries(reading).filter(([, value]) => value));
  // A proposal does not depend on the name, but the token must have a grant on the one in its path.
  const proposal = useQuery(options, async (signal) =>
    new Collection(fullName(rights.creatableName("new"))).propose(
      await sampleOf(file),
      options,
      signal,
    ),
  );
  const proposed = settled(proposal);
  const ready = proposed && plan(proposed, edits);

  async function start(chosen: Plan) {
    const collection = new Collection(fullName(name));
    await collection.create(createRequest(chosen));
    const message = `Import ${file.name}`;
    setRunning({ collection, query: { ...options, ...importQuery(chosen), message } });
  }

  if (running)
    return <ImportRun file={file} {...running} onDropped={() => setRunning(undefined)} />;
  return (
    <>
      <DropZone file={file} onFile={(it) => chosenFile.set(it)} />
      <Form class="card stack" onSubmit={() => ready && creating.run(() => start(ready))}>
        <TextInput
          required
          label="Name"
          placeholder="name, or namespace/name"
          value={name}
          onChange={setName}
        />
        <ReadingOptions values={reading} onChange={setReading} />
        <Loaded query={proposal}>
          {(it) => (
            <PlanTable
              plan={plan(it, edits)}
              records={it.records}
              edits={edits}
              onEdit={setEdits}
            />
          )}
        </Loaded>
        <Failure error={creating.error} />
        <footer class="row end">
          <button
            type="submit"
            class="primary"
            disabled={!ready?.keys.length || creating.isRunning}
          >
            Create and import
          </button>
        </footer>
      </Form>
    </>
  );
}
