import { useState } from "preact/hooks";
import { plural } from "../lib/format";
import { shortName } from "../lib/names";
import { useCollection, useRights } from "../state/contexts";
import { collectionLink } from "../state/location";
import { settled, useQuery } from "../state/useQuery";
import { When } from "../ui/commits";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";
import { Loaded } from "../ui/states";

/** With no moment, it branches from the present. */
export function BranchDialog({ at }: { at?: string }) {
  const { name, api } = useCollection();
  const [branch, setBranch] = useState(
    useRights().creatableName(`${shortName(name)}-branch`, name),
  );
  const plan = useQuery(at, (signal) => api.count({ as_of: at }, signal));
  const snapshot = settled(plan)?.snapshot;

  async function run() {
    await api.branch(branch, snapshot);
    return collectionLink(branch);
  }
  return (
    <Dialog title="Make a branch" action={{ label: "Branch", isReady: Boolean(snapshot), run }}>
      <Loaded query={plan}>
        {({ count, snapshot }) => (
          <p class="notice">
            The branch will be a writable collection with the {plural(count, "document")} that{" "}
            {shortName(name)} had at <When at={snapshot} />, and their history. It shares their
            files, so nothing is copied. Writes to one will not reach the other.
          </p>
        )}
      </Loaded>
      <TextInput required label="Name of the branch" value={branch} onChange={setBranch} />
    </Dialog>
  );
}
