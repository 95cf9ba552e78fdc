import { type ReadRequest, readKind } from "../api/collection";
import { url } from "../api/http";
import { useCollection, useRights } from "../state/contexts";
import { here, leaveFor, useLocation } from "../state/location";
import { CopyButton } from "../ui/CopyButton";
import { Dialog } from "../ui/Dialog";
import { Segments } from "../ui/inputs";
import { SNIPPETS } from "./snippets";

const LANGUAGES = ["curl", "Python", "command"] as const;

export function CopyDialog({ request }: { request: ReadRequest }) {
  const { name, api, status } = useCollection();
  const chosen = useLocation().params.get("of");
  const language = LANGUAGES.find((it) => it === chosen) ?? "curl";
  const needsToken = useRights().access.name !== null;
  const text = SNIPPETS[language](request, {
    name,
    url: url(`${api.path}/${readKind(request)}`),
    needsToken,
    isJson: status.fields.length > 0 || status.dynamic,
  });
  return (
    <Dialog title="Copy the query">
      <div class="row spread">
        <Segments
          label="As"
          options={LANGUAGES}
          value={language}
          onChange={(of) => leaveFor(here({ of }))}
        />
        <CopyButton text={text} />
      </div>
      <pre>{text}</pre>
      {language !== "curl" && (
        <p class="quiet">
          Set <code>ESKER_SERVER</code> to this daemon's socket, unless that is the default one.
        </p>
      )}
    </Dialog>
  );
}
