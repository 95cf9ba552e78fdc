// One search at two moments, side by side.

import type { ComponentChildren } from "preact";
import { count, plural } from "../lib/format";
import { keyId } from "../lib/keys";
import { When } from "../ui/commits";
import { Empty } from "../ui/states";
import type { Fate } from "./fates";
import { Hit } from "./Hit";
import { PAGE_ROWS } from "./question";
import { AnswerPager, pageLink } from "./Results";
import type { Compared, Side } from "./useComparison";

export function Comparison({ before, after, within }: Compared) {
  const [left, right] = [[...before.fates.values()], [...after.fates.values()]];
  const tally = (list: Fate[], test: (it: Fate) => unknown) => count(list.filter(test).length);
  const offset = after.answer.request.offset ?? 0;
  const end = offset + Math.max(before.answer.rows.length, after.answer.rows.length);
  const changes = [...left, ...right].filter((it) => !it.twin || it.isEdited);
  const next = Math.min(...changes.map((it) => it.place).filter((it) => it >= end));
  return (
    <>
      <div class="row spread">
        <p class="row" role="status">
          <span class="tag good">{tally(right, (it) => !it.twin)} entered</span>{" "}
          <span class="tag bad">{tally(left, (it) => !it.twin)} left</span>{" "}
          <span class="tag">{tally(right, (it) => it.rise)} moved</span>{" "}
          <span class="tag past">{tally(right, (it) => it.isEdited)} edited</span>{" "}
          <span class="quiet">
            from A to B{within && `, within rows ${count(within[0] + 1)} to ${count(within[1])}`}
          </span>
        </p>
        {next < Infinity && (
          <a href={pageLink(Math.max(end, next - (next % PAGE_ROWS)))}>
            Next change, at row {count(next + 1)}
          </a>
        )}
      </div>
      <div class="comparison">
        <Column letter="A" side={before} lone="left" badges={leftBadges} />
        <Column letter="B" side={after} lone="entered" badges={rightBadges} />
      </div>
      <AnswerPager answers={[before.answer, after.answer]} />
    </>
  );
}

function leftBadges({ twin, place, rise }: Fate, isOnOtherPage: boolean) {
  if (!twin) return <span class="tag bad">left</span>;
  return isOnOtherPage && <span class="tag">to row {count(place + rise + 1)}</span>;
}

function rightBadges({ twin, rise, isEdited }: Fate) {
  if (!twin) return <span class="tag good">entered</span>;
  return (
    <>
      {rise !== 0 && (
        <span class="tag">{`${rise > 0 ? "up" : "down"} ${count(Math.abs(rise))}`}</span>
      )}
      {isEdited && <span class="tag past">edited</span>}
    </>
  );
}

interface ColumnProps {
  letter: string;
  side: Side;
  /** The fate of a row that the other side lacks. */
  lone: string;
  badges(fate: Fate, isOnOtherPage: boolean): ComponentChildren;
}

function Column({ letter, side: { answer, total, fates }, lone, badges }: ColumnProps) {
  const { request, snapshot, rows } = answer;
  const offset = request.offset ?? 0;
  const isOnOtherPage = ({ place, rise }: Fate) =>
    place + rise < offset || place + rise >= offset + PAGE_ROWS;
  return (
    <section class="stack" aria-label={`Moment ${letter}`}>
      <h2 class="row">
        <span class="letter" data-letter={letter}>
          {letter}
        </span>
        <span class="grow">{request.as_of ? <When at={snapshot} /> : "Now"}</span>
        <span class="quiet small">{plural(total, "document")}</span>
      </h2>
      {rows.length === 0 ? (
        <Empty title={total > 0 ? "No more rows" : "Nothing matches"} />
      ) : (
        <ol class="hits">
          {rows.map((row, index) => {
            const id = keyId(row.key);
            const fate = fates.get(id);
            return (
              <Hit
                key={id}
                row={row}
                twin={fate?.twin}
                fate={fate && !fate.twin ? lone : "stayed"}
                rank={offset + index + 1}
                request={request}
              >
                {fate && badges(fate, isOnOtherPage(fate))}
              </Hit>
            );
          })}
        </ol>
      )}
    </section>
  );
}
