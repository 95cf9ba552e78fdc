// An import while it runs, and what it has done.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Collection } from "../api/collection";
import { ApiError, type Members } from "../api/http";
import type { ImportReport } from "../api/types";
import { count, plural, size } from "../lib/format";
import { shortName } from "../lib/names";
import { collectionLink } from "../state/location";
import { useLeaveWarning } from "../state/useLeaveWarning";
import { settled, useQuery } from "../state/useQuery";
import { Card, Table } from "../ui/layout";
import { Failure } from "../ui/states";

interface Props {
  file: File;
  collection: Collection;
  query: Members;
  /** The control that takes it back. */
  wayBack(report: Partial<ImportReport>): ComponentChildren;
}

interface Outcome extends Partial<ImportReport> {
  failure?: Error;
}

/** The upload goes on if the user visits another page of the console. */
export function ImportRun({ file, collection, query, wayBack }: Props) {
  const [stop] = useState(() => new AbortController());
  const [sent, setSent] = useState(0);
  const [outcome, setOutcome] = useState<Outcome>();
  useLeaveWarning(!outcome);
  useEffect(() => {
    collection
      .import(file, { query, signal: stop.signal, onProgress: setSent })
      .then(setOutcome, (failure) =>
        setOutcome({ ...(failure instanceof ApiError && failure.reply), failure }),
      );
  }, [collection, file, query, stop]);
  const stored = useQuery(
    Boolean(outcome),
    async (signal) => outcome && collection.count({}, signal),
  );

  if (!outcome) {
    return (
      <Card title={`Importing ${file.name}`}>
        <progress aria-label="Sent" max={file.size} value={sent < file.size ? sent : undefined} />
        <div class="row spread">
          <span class="quiet" role="status">
            {sent < file.size ? `${size(sent)} of ${size(file.size)}` : "Building the indexes…"}
          </span>
          <button type="button" onClick={() => stop.abort()}>
            Stop
          </button>
        </div>
      </Card>
    );
  }
  return (
    <Card
      title={
        outcome.failure
          ? "The import has stopped"
          : `Imported ${plural(outcome.imported ?? 0, "record")}`
      }
    >
      <Failure error={outcome.failure} />
      <Remarks
        outcome={outcome}
        documents={settled(stored)?.count}
        unit={query.format === "parquet" ? "Row" : "Line"}
      />
      <footer class="row end">
        {wayBack(outcome)}
        <a class="button primary" href={collectionLink(collection.name)}>
          Search {shortName(collection.name)}
        </a>
      </footer>
    </Card>
  );
}

function Remarks({
  outcome,
  documents,
  unit,
}: {
  outcome: Outcome;
  documents?: number;
  unit: string;
}) {
  const { imported = 0, skipped = 0, skipped_records: records = [], notes = [] } = outcome;
  return (
    <>
      {documents !== undefined && (
        <p class={documents < imported ? "notice past" : undefined}>
          The collection has {plural(documents, "document")}.
          {documents < imported && " Some records share a key, and only the last of each was kept."}
        </p>
      )}
      {[...new Set(notes)].map((note) => (
        <p key={note} class="notice sentence">
          {note}
        </p>
      ))}
      {skipped > 0 && (
        <>
          <h3>
            Left out: {plural(skipped, "bad record")}
            {skipped > records.length && `, of which these are the first ${count(records.length)}`}
          </h3>
          <Table columns={[unit, "What is wrong"]}>
            {records.map(({ line, message }) => (
              <tr key={`${line} ${message}`}>
                <td>{count(line)}</td>
                <td>{message}</td>
              </tr>
            ))}
          </Table>
        </>
      )}
    </>
  );
}
