import { useState } from "preact/hooks";
import type { Collection } from "../api/collection";
import { useQuery } from "../state/useQuery";
import { formatOf, sampleOf } from "./file";

/** How a file is to be read, and what the daemon finds in it so. The token needs a grant on `collection`. */
export function useProposal(file: File, collection: Collection) {
  const [values, onChange] = useState<Record<string, string>>({
    format: formatOf(file),
    timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const options = Object.fromEntries(Object.entries(values).filter(([, value]) => value));
  const proposal = useQuery(options, async (signal) =>
    collection.propose(await sampleOf(file), options, signal),
  );
  return { reading: { values, onChange }, options, proposal };
}
