// The frame around the pages of one collection. It polls the status, by which they notice commits.

import { useMemo } from "preact/hooks";
import { Collection } from "../api/collection";
import { hasCode } from "../api/http";
import { takesEdits } from "../api/schema";
import { Badges } from "../collections/Badges";
import { DocumentPage } from "../document/DocumentPage";
import { shortName } from "../lib/names";
import { SearchPage } from "../search/SearchPage";
import { CollectionContext, useCollection, useRights } from "../state/contexts";
import { collectionLink, go, here, link, useLocation } from "../state/location";
import { useQuery } from "../state/useQuery";
import { useTitle } from "../state/useTitle";
import { dialogLink } from "../ui/Dialog";
import { Select } from "../ui/inputs";
import { NavLink } from "../ui/layout";
import { Empty, Failure, Loading } from "../ui/states";
import { ChangesPage } from "./ChangesPage";
import { Dialogs } from "./Dialogs";
import { ImportPage } from "./ImportPage";
import { OverviewPage } from "./OverviewPage";

const POLL_MS = 2000;
const TITLES = { search: "Search", changes: "Changes", overview: "Overview", import: "Import" };

/** Those that the token may use. */
function useTabs(): (keyof typeof TITLES)[] {
  const { name, status } = useCollection();
  const rights = useRights();
  if (!rights.onPart("read", name)) return ["overview"];
  const mayImport = takesEdits(status) && rights.onWhole("write", name);
  return ["search", "changes", "overview", ...(mayImport ? (["import"] as const) : [])];
}

export function CollectionPage({ name, tab }: { name: string; tab: string }) {
  const rights = useRights();
  const api = useMemo(() => new Collection(name), [name]);
  const query = useQuery(name, (signal) => Promise.all([api.status(signal), api.pins(signal)]), {
    everyMs: POLL_MS,
  });
  const { params } = useLocation();
  useTitle(shortName(name));

  if (hasCode(query.error, "collection-not-found")) {
    return (
      <Empty title={`There is no collection ${shortName(name)}`}>
        <a href={link("")}>See the collections</a>
      </Empty>
    );
  }
  const failure = <Failure error={query.error} retry={query.reload} />;
  if (!query.data) return query.error ? failure : <Loading />;

  const [status, pins] = query.data;
  const granted = rights.prefixes("read", name);
  // A read may span only one of a token's prefixes.
  const prefixes = granted.length > 1 && !granted.includes("") ? granted : [];
  const prefix = prefixes.find((it) => it === params.get("prefix")) ?? prefixes[0];
  const version = `${status.id} ${status.safe_ts} ${status.erasing} ${status.fields.length}`;
  const shown = granted.length > 0 ? tab : "overview";

  return (
    <CollectionContext.Provider
      value={{ name, api, status, pins, version, prefix, refresh: query.reload }}
    >
      <Header tab={shown} prefixes={prefixes} />
      {failure}
      <Content tab={shown} />
      <Dialogs />
    </CollectionContext.Provider>
  );
}

function Header({ tab, prefixes }: { tab: string; prefixes: string[] }) {
  const { name, status, prefix } = useCollection();
  const mayRead = useRights().onPart("read", name);
  const tabs = useTabs();
  return (
    <header class="row heading">
      <h1>{shortName(name)}</h1>
      <Badges status={status} />
      <nav class="tabs grow" aria-label="Collection">
        {tabs.map((it) => (
          <NavLink key={it} href={collectionLink(name, it, { prefix })} isCurrent={it === tab}>
            {TITLES[it]}
          </NavLink>
        ))}
      </nav>
      {prefix && (
        <Select
          look="inline"
          label="Prefix"
          options={prefixes}
          value={prefix}
          onChange={(prefix) => go(here({ prefix }))}
        />
      )}
      {mayRead && (
        <a class="button" href={dialogLink("open")}>
          Open a key
        </a>
      )}
    </header>
  );
}

function Content({ tab }: { tab: string }) {
  const { status, prefix } = useCollection();
  const { params } = useLocation();
  const mayImport = useTabs().includes("import");
  const base64 = params.get("key64");
  const key = base64 ? { base64 } : params.get("key");
  if (tab === "document" && key)
    return <DocumentPage key={JSON.stringify(key)} documentKey={key} />;
  if (tab === "import" && mayImport) return <ImportPage />;
  if (tab === "changes") return <ChangesPage key={`${status.id} ${prefix}`} />;
  return tab === "overview" ? <OverviewPage /> : <SearchPage />;
}
