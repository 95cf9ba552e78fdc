import { useState } from "preact/hooks";
import { daemon } from "../api/daemon";
import { plural } from "../lib/format";
import { shortName } from "../lib/names";
import { useCollection } from "../state/contexts";
import { link } from "../state/location";
import { useQuery } from "../state/useQuery";
import { Dialog } from "../ui/Dialog";
import { TextInput } from "../ui/inputs";
import { Loaded } from "../ui/states";

export function DropDialog() {
  const { name, api, status, pins } = useCollection();
  const [consent, setConsent] = useState("");
  const plan = useQuery(name, (signal) =>
    Promise.all([api.count({}, signal), daemon.views(signal)]),
  );
  const run = () => api.drop().then(() => link(""));
  // A collection that can no longer be counted can still be dropped.
  const isReady = consent === shortName(name) && !plan.isLoading;

  return (
    <Dialog
      title={`Drop ${shortName(name)}`}
      action={{ label: "Drop for good", isDangerous: true, isReady, run }}
    >
      <Loaded query={plan}>
        {([{ count }, views]) => {
          const dependants = views
            .filter((it) => it.source === name)
            .map((it) => shortName(it.name));
          return (
            <p class="notice bad">
              This deletes {plural(count, "document")}, all their history and{" "}
              {plural(pins.length, "pin")}. It cannot be undone.{" "}
              {status.view
                ? `The source, ${shortName(status.view.source)}, stays.`
                : "Branches and backups stay."}
              {dependants.length > 0 &&
                ` Its views must be dropped first: ${dependants.join(", ")}.`}
            </p>
          );
        }}
      </Loaded>
      <TextInput
        label={`Type “${shortName(name)}” to confirm`}
        value={consent}
        onChange={setConsent}
      />
    </Dialog>
  );
}
