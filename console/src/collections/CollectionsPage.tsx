import { Collection, unless } from "../api/collection";
import { daemon } from "../api/daemon";
import { storedBytes, unflushedBytes, vectorsOf } from "../api/schema";
import { count, plural, size } from "../lib/format";
import { shortName } from "../lib/names";
import { useRights } from "../state/contexts";
import { collectionLink, go, here, link, useLocation } from "../state/location";
import { useQuery } from "../state/useQuery";
import { useTitle } from "../state/useTitle";
import { Fact, Pager } from "../ui/layout";
import { Empty, Failure, Loaded } from "../ui/states";
import { Badges } from "./Badges";
import { DropZone } from "./DropZone";
import { chosenFile } from "./file";

/** Asking for a collection's status opens it, so only a page of them is asked. */
const PAGE_COLLECTIONS = 12;
const POLL_MS = 5000;

/** Views come last. */
async function listNames(signal: AbortSignal): Promise<string[]> {
  const [collections, views] = await Promise.all([
    daemon.collections(signal),
    daemon.views(signal),
  ]);
  const viewNames = new Set(views.map((it) => it.name));
  return [...collections.map((it) => it.name).filter((it) => !viewNames.has(it)), ...viewNames];
}

export function CollectionsPage() {
  const rights = useRights();
  const mayCreate = rights.mayCreate();
  const { params } = useLocation();
  const [words, offset] = [params.get("q") ?? "", Number(params.get("offset")) || 0];
  const query = useQuery(null, listNames, { everyMs: POLL_MS });
  useTitle("Collections");

  const create = (file: File) => {
    chosenFile.set(file);
    go(link("new"));
  };
  return (
    <>
      <header class="row heading">
        <h1 class="grow">Collections</h1>
        {(words || (query.data?.length ?? 0) > PAGE_COLLECTIONS) && (
          <input
            type="search"
            aria-label="Find a collection"
            placeholder="Find by name"
            value={words}
            onInput={(event) => go(link("", { q: event.currentTarget.value }), "name")}
          />
        )}
        {mayCreate && (
          <a class="button primary" href={link("new")}>
            New collection
          </a>
        )}
      </header>
      <Loaded query={query}>
        {(all) => {
          const names = all.filter((it) =>
            shortName(it).toLowerCase().includes(words.toLowerCase()),
          );
          const end = Math.min(offset + PAGE_COLLECTIONS, names.length);
          const pageAt = (start: number) => here({ offset: start > 0 ? String(start) : undefined });
          if (names.length === 0) {
            return (
              <Empty
                title={
                  words
                    ? "No name matches"
                    : mayCreate || rights.onWhole("monitor", "*")
                      ? "There are no collections yet"
                      : "This token sees no collections"
                }
              />
            );
          }
          return (
            <>
              <ul class="tiles">
                {names.slice(offset, end).map((name) => (
                  <Tile key={name} name={name} />
                ))}
              </ul>
              <Pager
                previous={offset > 0 ? pageAt(offset - PAGE_COLLECTIONS) : undefined}
                next={end < names.length ? pageAt(end) : undefined}
              >
                {count(offset + 1)} to {count(end)} of {count(names.length)}
              </Pager>
            </>
          );
        }}
      </Loaded>
      {mayCreate && <DropZone purpose="to make a collection of it" onFile={create} />}
    </>
  );
}

function Tile({ name }: { name: string }) {
  const rights = useRights();
  async function describe(signal: AbortSignal) {
    const api = new Collection(name);
    const [status, pins] = await Promise.all([api.status(signal), api.pins(signal)]);
    // A token with several prefixes must count them one at a time, and a view may be far behind.
    const counting = () =>
      unless("permission-denied", api.count({ consistency: "best-effort" }, signal));
    return {
      status,
      pins,
      documents: rights.onPart("read", name) ? await unless("not-ready", counting()) : undefined,
    };
  }
  const { data, error } = useQuery(name, describe, { everyMs: POLL_MS });
  const vectors = data ? vectorsOf(data.status).length : 0;
  return (
    <li class="card stack">
      <div class="row">
        <h2>
          <a href={collectionLink(name)}>{shortName(name)}</a>
        </h2>
        {data && <Badges status={data.status} />}
      </div>
      <Failure error={error} />
      <dl class="facts figures">
        <Fact name="Documents">{data?.documents ? count(data.documents.count) : "–"}</Fact>
        {rights.onWhole("monitor", name) && (
          <Fact name="Size">
            {data ? size(storedBytes(data.status) + unflushedBytes(data.status)) : "–"}
          </Fact>
        )}
      </dl>
      <p class="quiet small">
        {data
          ? [
              plural(data.status.fields.length, "field"),
              vectors && plural(vectors, "vector"),
              data.pins.length && plural(data.pins.length, "pin"),
            ]
              .filter(Boolean)
              .join(" · ")
          : "Loading…"}
      </p>
    </li>
  );
}
