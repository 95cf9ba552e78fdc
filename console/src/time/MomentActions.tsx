import { takesEdits } from "../api/schema";
import type { Commit } from "../api/types";
import { useCollection, useRights } from "../state/contexts";
import { dialogLink } from "../ui/Dialog";
import { NOW } from "./moments";

/** What the token may do with a moment. Each link names a timestamp, since `10m ago` moves on. */
export function MomentActions({ moment, commit }: { moment: string; commit?: Commit }) {
  const { name, status } = useCollection();
  const rights = useRights();
  if (!commit || status.view) return null;
  const mayWrite = rights.onWhole("write", name);
  const mayRevert = mayWrite && takesEdits(status) && moment !== NOW;
  const actions = [
    ["pin", "Pin", mayWrite],
    ["branch", "Branch", rights.mayCreate(name)],
    ["undo", "Undo commit", mayRevert && moment === commit.commit_ts && !commit.erased],
    ["revert", "Revert to here", mayRevert],
  ] as const;
  return actions.map(
    ([dialog, label, isOffered]) =>
      isOffered && (
        <a key={dialog} class="button" href={dialogLink(dialog, commit.commit_ts)}>
          {label}
        </a>
      ),
  );
}
