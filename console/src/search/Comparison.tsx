// One search at two moments, side by side.

import type { ComponentChildren } from "preact";
import { keyId } from "../lib/keys";
import { When } from "../ui/commits";
import { Empty } from "../ui/states";
import { type Fate, fates } from "./fates";
import { Hit } from "./Hit";
import { PAGE_ROWS } from "./question";
import { AnswerPager } from "./Results";
import type { Answer } from "./useAnswer";

export function Comparison({ before, after }: { before: Answer; after: Answer }) {
  const [left, right] = [fates(before.rows, after.rows), fates(after.rows, before.rows)];
  const tally = (list: Fate[], test: (it: Fate) => unknown) => list.filter(test).length;
  const isPartial = before.continuation || after.continuation || after.request.offset;
  return (
    <>
      <p class="row" role="status">
        <span class="tag good">{tally(right, (it) => !it.twin)} entered</span>{" "}
        <span class="tag bad">{tally(left, (it) => !it.twin)} left</span>{" "}
        <span class="tag">{tally(right, (it) => it.rise)} moved</span>{" "}
        <span class="tag past">{tally(right, (it) => it.isEdited)} edited</span>{" "}
        <span class="quiet">from A to B{isPartial ? `, within these ${PAGE_ROWS} rows` : ""}</span>
      </p>
      <div class="comparison">
        <Side letter="A" answer={before} rows={left} lone="left" badges={leftBadges} />
        <Side letter="B" answer={after} rows={right} lone="entered" badges={rightBadges} />
      </div>
      <AnswerPager answers={[before, after]} />
    </>
  );
}

const leftBadges = ({ twin }: Fate) => !twin && <span class="tag bad">left</span>;

const rightBadges = ({ twin, rise }: Fate) =>
  twin ? (
    rise !== 0 && <span class="tag">{rise > 0 ? `up ${rise}` : `down ${-rise}`}</span>
  ) : (
    <span class="tag good">entered</span>
  );

interface SideProps {
  letter: string;
  answer: Answer;
  rows: Fate[];
  /** The fate of a row that the other side lacks. */
  lone: string;
  badges(fate: Fate): ComponentChildren;
}

function Side({ letter, answer: { request, snapshot }, rows, lone, badges }: SideProps) {
  return (
    <section class="stack" aria-label={`Moment ${letter}`}>
      <h2 class="row">
        <span class="letter" data-letter={letter}>
          {letter}
        </span>
        {request.as_of ? <When at={snapshot} /> : "Now"}
      </h2>
      {rows.length === 0 ? (
        <Empty title="Nothing matches" />
      ) : (
        <ol class="hits">
          {rows.map((it, index) => (
            <Hit
              key={keyId(it.row.key)}
              row={it.row}
              twin={it.twin}
              fate={it.twin ? "stayed" : lone}
              rank={(request.offset ?? 0) + index + 1}
              request={request}
            >
              {badges(it)}
            </Hit>
          ))}
        </ol>
      )}
    </section>
  );
}
