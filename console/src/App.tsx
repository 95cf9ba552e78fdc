import type { ComponentChildren } from "preact";
import { useEffect, useErrorBoundary, useMemo } from "preact/hooks";
import { daemon } from "./api/daemon";
import { hasCode } from "./api/http";
import { Rights } from "./api/rights";
import { refusals, setToken, token } from "./api/token";
import type { Access } from "./api/types";
import { CollectionPage } from "./collection/CollectionPage";
import { CollectionsPage } from "./collections/CollectionsPage";
import { NewCollectionPage } from "./collections/NewCollectionPage";
import { HealthPage } from "./health/HealthPage";
import { fullName } from "./lib/names";
import { SignIn } from "./SignIn";
import { RightsContext } from "./state/contexts";
import { link, useLocation } from "./state/location";
import { settled, useQuery } from "./state/useQuery";
import { useWatched } from "./state/useWatched";
import { NavLink } from "./ui/layout";
import { Empty, Failure, Loading } from "./ui/states";

const ROLE_POLL_MS = 10_000;

export function App() {
  const secret = useWatched(token);
  const query = useQuery(secret, daemon.access, { version: useWatched(refusals) });
  const access = settled(query);
  const isFollower = useIsFollower(access);
  const rights = useMemo(() => access && new Rights(access, isFollower), [access, isFollower]);
  const { path } = useLocation();

  if (rights) {
    return (
      <RightsContext.Provider value={rights}>
        <Frame rights={rights}>
          <Page key={path} path={path} rights={rights} />
        </Frame>
      </RightsContext.Provider>
    );
  }
  return (
    <Frame>
      {hasCode(query.error, "unauthenticated") ? (
        <SignIn refusal={secret === null || query.isLoading ? undefined : query.error} />
      ) : query.error ? (
        <Failure error={query.error} retry={query.reload} />
      ) : (
        <Loading />
      )}
    </Frame>
  );
}

/** Only a token that may monitor the daemon can learn it. A standby may become the writer at any time. */
function useIsFollower(access?: Access): boolean {
  const mayAsk = Boolean(access && new Rights(access).onWhole("monitor", "*"));
  const ask = async (signal: AbortSignal) => (mayAsk ? daemon.status(signal) : undefined);
  return useQuery(mayAsk, ask, { everyMs: ROLE_POLL_MS }).data?.store?.role === "follower";
}

/** A reload forgets all that the token has read. */
function signOut() {
  setToken(null);
  location.reload();
}

function Frame({ rights, children }: { rights?: Rights; children: ComponentChildren }) {
  const isHealth = useLocation().path === "health";
  return (
    <>
      <header class="masthead">
        <a class="brand" href={link("")}>
          <img src="icon.svg" alt="" width="24" height="24" />
          Esker
        </a>
        <nav class="tabs grow" aria-label="Main">
          {rights && (
            <NavLink href={link("")} isCurrent={!isHealth}>
              Collections
            </NavLink>
          )}
          {rights?.onWhole("monitor", "*") && (
            <NavLink href={link("health")} isCurrent={isHealth}>
              Health
            </NavLink>
          )}
        </nav>
        {rights?.isFollower && <span class="tag past">read-only follower</span>}
        {token.value !== null && (
          <button type="button" title={rights?.access.grants.join("\n")} onClick={signOut}>
            Sign out {rights?.access.name}
          </button>
        )}
      </header>
      <main class="stack">{children}</main>
    </>
  );
}

function Page({ path, rights }: { path: string; rights: Rights }) {
  const [fault, reset] = useErrorBoundary();
  useEffect(() => void scrollTo(0, 0), []);
  const [, name, tab] = /^collections\/(.+)\/(\w+)$/.exec(path) ?? [];

  if (fault) return <Failure error={`This page cannot be shown: ${fault}`} retry={reset} />;
  if (name && tab) return <CollectionPage name={fullName(name)} tab={tab} />;
  if (path === "") return <CollectionsPage />;
  if (path === "new" && rights.mayCreate()) return <NewCollectionPage />;
  if (path === "health") return <HealthPage />;
  return (
    <Empty title="There is no such page">
      <a href={link("")}>See the collections</a>
    </Empty>
  );
}
