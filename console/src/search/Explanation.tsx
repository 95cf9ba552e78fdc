// Why a row ranks where it does.

import type { Ranking, Term } from "../api/types";
import { approximate, plural, sum } from "../lib/format";

export function Explanation({ rankings, sort }: { rankings: Ranking[]; sort?: string }) {
  const total = sum(rankings.map((it) => Math.abs(it.share)));
  return (
    <div class="explanation">
      {sort && <p>The rows are sorted by {sort}, so the score does not decide their order.</p>}
      {rankings.map((ranking) => (
        <div key={ranking.name}>
          <Share
            name={ranking.name === "text" ? "Words" : "Likeness"}
            score={ranking.share}
            of={total}
          >
            {describeRanking(ranking)}
          </Share>
          {ranking.terms.map((term) => (
            <Share
              key={term.term}
              name={`“${term.term}”`}
              score={term.score}
              of={ranking.score}
              isPart
            >
              {describeTerm(term)}
            </Share>
          ))}
        </div>
      ))}
    </div>
  );
}

function Share(props: {
  name: string;
  score: number;
  of: number;
  isPart?: boolean;
  children: string;
}) {
  return (
    <div class={props.isPart ? "share part" : "share"}>
      <span>{props.name}</span>
      <meter
        aria-label={`Share of ${props.name}`}
        value={Math.abs(props.score) / (props.of || 1)}
      />
      <strong>{approximate(props.score)}</strong>
      <span class="quiet">{props.children}</span>
    </div>
  );
}

function describeRanking({ name, rank, score, terms }: Ranking): string {
  const measure = terms.length > 0 || name === "text" ? "BM25" : "similarity";
  return rank === null
    ? `By ${measure}`
    : `Number ${rank} by ${measure}, with ${approximate(score)}. Ranks are fused, not scores`;
}

function describeTerm(term: Term): string {
  const times = term.frequency === 1 ? "Once" : `${approximate(term.frequency)} times`;
  const loosely = term.exact ? "" : " (as a prefix or with a typo)";
  const length = `${approximate(100 * term.relative_length)}% of the usual length`;
  return `${times}${loosely}, in a text of ${length}. It is in ${plural(term.documents, "document")}`;
}
