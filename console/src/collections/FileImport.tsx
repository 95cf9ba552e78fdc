// From a file to a collection: the proposed schema to edit, and then the import.

import { useState } from "preact/hooks";
import { Collection } from "../api/collection";
import type { Members } from "../api/http";
import { plural } from "../lib/format";
import { fullName } from "../lib/names";
import { useRights } from "../state/contexts";
import { useAction } from "../state/useAction";
import { settled } from "../state/useQuery";
import { Form, TextInput } from "../ui/inputs";
import { Failure, Loaded } from "../ui/states";
import { DropZone } from "./DropZone";
import { chosenFile, nameOf } from "./file";
import { ImportRun } from "./ImportRun";
import { PlanTable } from "./PlanTable";
import { createRequest, type Edits, importQuery, type Plan, plan } from "./plan";
import { ReadingOptions } from "./ReadingOptions";
import { useProposal } from "./useProposal";

export function FileImport({ file }: { file: File }) {
  const rights = useRights();
  const [name, setName] = useState(rights.creatableName(nameOf(file)));
  const [edits, setEdits] = useState<Edits>({ types: new Map() });
  const [running, setRunning] = useState<{ collection: Collection; query: Members }>();
  const creating = useAction();

  // A proposal does not depend on the name.
  const anyCreatable = new Collection(fullName(rights.creatableName("new")));
  const { reading, options, proposal } = useProposal(file, anyCreatable);
  const proposed = settled(proposal);
  const ready = proposed && plan(proposed, edits);

  async function start(chosen: Plan) {
    const collection = new Collection(fullName(name));
    await collection.create(createRequest(chosen));
    setRunning({ collection, query: { ...options, ...importQuery(chosen, file) } });
  }

  if (running) {
    const drop = () => running.collection.drop().then(() => setRunning(undefined));
    return <ImportRun file={file} {...running} wayBack={() => <DropButton drop={drop} />} />;
  }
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
        <ReadingOptions {...reading} />
        <Loaded query={proposal}>
          {(it) => (
            <>
              <p class="quiet">
                This schema fits the first {plural(it.records, "record")}. Text is searched by its
                words, and a keyword is filtered as a whole. A member that is not indexed is still
                stored.
              </p>
              <PlanTable hasTypes plan={plan(it, edits)} edits={edits} onEdit={setEdits} />
            </>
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

function DropButton({ drop }: { drop(): Promise<void> }) {
  const dropping = useAction();
  return (
    <>
      <Failure error={dropping.error} />
      <button type="button" onClick={() => dropping.run(drop)}>
        Drop it, and edit the schema again
      </button>
    </>
  );
}
