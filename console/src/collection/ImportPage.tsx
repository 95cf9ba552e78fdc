// Adds the records of a file to a collection that exists.

import { useState } from "preact/hooks";
import type { Members } from "../api/http";
import { givenVectors, importedVector } from "../api/schema";
import type { ImportReport, Proposal, Row, Status } from "../api/types";
import { DropZone } from "../collections/DropZone";
import { fileId } from "../collections/file";
import { ImportRun } from "../collections/ImportRun";
import { PlanTable } from "../collections/PlanTable";
import { type Edits, importQuery, type Plan, plan } from "../collections/plan";
import { ReadingOptions } from "../collections/ReadingOptions";
import { useProposal } from "../collections/useProposal";
import { bodyLeaves } from "../lib/body";
import { shorten } from "../lib/format";
import { display } from "../lib/json";
import { keyText } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { collectionLink } from "../state/location";
import { settled, useQuery } from "../state/useQuery";
import { Form } from "../ui/inputs";
import { Failure, Loaded } from "../ui/states";

const SAMPLE_ROWS = 20;

export function ImportPage() {
  const [file, setFile] = useState<File>();
  return file ? (
    <Addition key={fileId(file)} file={file} onFile={setFile} />
  ) : (
    <DropZone purpose="to add its records" onFile={setFile} />
  );
}

/** Another key than the stored documents have would add each of them again, so none is guessed. */
function planAddition(proposal: Proposal, edits: Edits, status: Status, rows: Row[]): Plan {
  const holdsKey = (member: string) => (row: Row) =>
    bodyLeaves(row).some((it) => it.path === member && display(it.value) === row.key);
  const known = Object.keys(proposal.examples).filter((it) => rows.every(holdsKey(it)));
  const keys = edits.keys ?? (rows.length > 0 ? known.slice(0, 1) : undefined);
  // With no vector to fill, the numbers stay in the body.
  const hasVector = importedVector(status) !== undefined;
  const usable = hasVector ? proposal : { ...proposal, vector: null, vector_field: null };
  return plan(usable, { ...edits, keys });
}

function Addition({ file, onFile }: { file: File; onFile(file?: File): void }) {
  const { name, api, status } = useCollection();
  const [edits, setEdits] = useState<Edits>({ types: new Map() });
  const [query, setQuery] = useState<Members>();
  const { reading, options, proposal } = useProposal(file, api);
  const sample = useQuery(name, (signal) => api.read({ limit: SAMPLE_ROWS }, signal));
  const rows = sample.data?.rows;
  const planOf = (it?: Proposal) => it && rows && planAddition(it, edits, status, rows);
  const ready = planOf(settled(proposal));

  if (query) {
    const wayBack = ({ imported, commit_ts }: Partial<ImportReport>) => (
      <>
        {Boolean(imported) && (
          <a class="button" href={collectionLink(name, "search", { do: "undo", of: commit_ts })}>
            Undo
          </a>
        )}
        <button type="button" onClick={() => onFile(undefined)}>
          Add another file
        </button>
      </>
    );
    return <ImportRun file={file} collection={api} query={query} wayBack={wayBack} />;
  }
  return (
    <>
      <DropZone file={file} onFile={onFile} />
      <Form
        class="card stack"
        onSubmit={() => ready && setQuery({ ...options, ...importQuery(ready, file) })}
      >
        <ReadingOptions {...reading} />
        <Failure error={sample.error} retry={sample.reload} />
        <Loaded query={proposal}>
          {(it) => {
            const shown = planOf(it);
            return (
              shown && (
                <>
                  <Effect plan={shown} example={rows?.[0]} />
                  <PlanTable plan={shown} edits={edits} onEdit={setEdits} />
                </>
              )
            );
          }}
        </Loaded>
        <footer class="row end">
          <button type="submit" class="primary" disabled={!ready?.keys.length}>
            Import
          </button>
        </footer>
      </Form>
    </>
  );
}

function Effect({ plan, example }: { plan: Plan; example?: Row }) {
  const { status } = useCollection();
  const filled = plan.vector ? importedVector(status) : undefined;
  const lacking = givenVectors(status).filter((it) => it !== filled);
  return (
    <p class="notice">
      One commit will add the records. One whose key is in use replaces that whole document.
      {example && (
        <>
          {" "}
          Keys here look like <code>{shorten(keyText(example.key), 60)}</code>.
        </>
      )}
      {lacking.length > 0 && (
        <strong> The documents that it writes will have no {lacking.join(" or ")}.</strong>
      )}
    </p>
  );
}
