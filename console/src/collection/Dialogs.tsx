import { EraseDialog } from "../document/EraseDialog";
import { OpenDialog } from "../document/OpenDialog";
import { useCollection, useRights } from "../state/contexts";
import { useLocation } from "../state/location";
import { BranchDialog } from "../time/BranchDialog";
import { DropPinDialog, PinDialog } from "../time/PinDialogs";
import { RevertDialog } from "../time/RevertDialog";
import { AddFieldDialog } from "./AddFieldDialog";
import { DropDialog } from "./DropDialog";

/** The one that the URL names, of those that may open over any page of a collection. */
export function Dialogs() {
  const { name } = useCollection();
  const rights = useRights();
  const { params } = useLocation();
  const subject = params.get("of") ?? undefined;
  const at = subject?.match(/^\d+$/)?.[0];
  const [mayWrite, mayAlter] = [rights.onWhole("write", name), rights.onWhole("admin", name)];

  switch (params.get("do")) {
    case "open":
      return <OpenDialog />;
    case "pin":
      return mayWrite && <PinDialog at={at} />;
    case "drop-pin":
      return mayAlter && subject && <DropPinDialog pin={subject} />;
    case "branch":
      return rights.mayCreate(name) && rights.onWhole("read", name) && <BranchDialog at={at} />;
    case "undo":
      return mayWrite && at && <RevertDialog at={at} isAlone />;
    case "revert":
      return mayWrite && at && <RevertDialog at={at} isAlone={false} />;
    case "add-field":
      return mayAlter && <AddFieldDialog />;
    case "erase":
      return rights.onWhole("erase", name) && <EraseDialog />;
    case "drop":
      return mayAlter && <DropDialog />;
    default:
      return null;
  }
}
