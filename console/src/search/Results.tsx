import { readKind } from "../api/collection";
import type { Page } from "../api/types";
import { count, duration, plural } from "../lib/format";
import { keyId } from "../lib/keys";
import { useCollection } from "../state/contexts";
import { collectionLink, here } from "../state/location";
import { type Query, settled } from "../state/useQuery";
import { When } from "../ui/commits";
import { Pager } from "../ui/layout";
import { Empty } from "../ui/states";
import { Hit } from "./Hit";
import { MAX_ROWS, PAGE_ROWS } from "./question";
import type { Answer } from "./useAnswer";

export function Results({ answer, counts }: { answer: Answer; counts: Query<Page | undefined> }) {
  const total = settled(counts)?.total;
  const { rows, request, seconds, snapshot } = answer;
  return (
    <>
      <p class="row quiet" role="status">
        <span>
          {total !== undefined && <strong>{plural(total, "document")} </strong>}
          in {duration(seconds)}
        </span>
        {request.as_of && (
          <span class="tag past">
            as of <When at={snapshot} />
          </span>
        )}
      </p>
      {rows.length === 0 ? (
        <NoRows answer={answer} />
      ) : (
        <ol class="hits">
          {rows.map((row, index) => (
            <Hit
              key={keyId(row.key)}
              row={row}
              rank={(request.offset ?? 0) + index + 1}
              request={request}
            />
          ))}
        </ol>
      )}
      <AnswerPager answers={[answer]} />
    </>
  );
}

function NoRows({ answer: { request } }: { answer: Answer }) {
  const { name } = useCollection();
  if (readKind(request) === "search" || request.where || request.prefix || request.offset) {
    return (
      <Empty title="Nothing matches">
        <a href={collectionLink(name, "search", { at: request.as_of })}>Show all documents</a>
      </Empty>
    );
  }
  return request.as_of ? (
    <Empty title="There were no documents then" />
  ) : (
    <Empty title="There are no documents yet">
      <p class="quiet">They will show here as soon as they are written.</p>
    </Empty>
  );
}

export const pageLink = (start: number) =>
  here({ offset: start > 0 ? String(start) : undefined, why: undefined });

/** Turns the pages of several answers together. */
export function AnswerPager({ answers }: { answers: Answer[] }) {
  const offset = answers[0]?.request.offset ?? 0;
  // A page of large rows ends early, so the next starts where the shortest has ended.
  const lengths = answers.filter((it) => it.continuation).map((it) => it.rows.length);
  const next = offset + Math.min(...lengths);
  const end = offset + Math.max(...answers.map((it) => it.rows.length));
  return (
    <Pager
      previous={offset > 0 ? pageLink(offset - PAGE_ROWS) : undefined}
      next={next < MAX_ROWS ? pageLink(next) : undefined}
    >
      {end > offset && `${count(offset + 1)} to ${count(end)}`}
      {lengths.length > 0 && next >= MAX_ROWS && ". To see more, narrow the search."}
    </Pager>
  );
}
