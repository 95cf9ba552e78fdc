import { useEffect, useState } from "preact/hooks";
import { Collection } from "../api/collection";
import { fullName } from "../lib/names";
import { collectionLink, leaveFor } from "../state/location";
import { useAction } from "../state/useAction";
import { useTitle } from "../state/useTitle";
import { useWatched } from "../state/useWatched";
import { Form, TextInput } from "../ui/inputs";
import { Failure } from "../ui/states";
import { DropZone } from "./DropZone";
import { FileImport } from "./FileImport";
import { chosenFile, fileId } from "./file";

export function NewCollectionPage() {
  const file = useWatched(chosenFile);
  useTitle("New collection");
  useEffect(() => () => chosenFile.set(undefined), []);
  return (
    <>
      <h1>New collection</h1>
      {file ? (
        <FileImport key={fileId(file)} file={file} />
      ) : (
        <>
          <DropZone purpose="to make a collection of it" onFile={(it) => chosenFile.set(it)} />
          <EmptyCollection />
        </>
      )}
    </>
  );
}

function EmptyCollection() {
  const [name, setName] = useState("");
  const creating = useAction();
  async function create() {
    await new Collection(fullName(name)).create({});
    leaveFor(collectionLink(name, "overview"));
  }
  return (
    <Form class="card stack" onSubmit={() => creating.run(create)}>
      <h2>Or start with an empty one</h2>
      <div class="row bottom">
        <TextInput
          required
          label="Name"
          placeholder="name, or namespace/name"
          value={name}
          onChange={setName}
        />
        <button type="submit" disabled={creating.isRunning}>
          Create
        </button>
      </div>
      <Failure error={creating.error} />
    </Form>
  );
}
