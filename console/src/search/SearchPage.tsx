import { useEffect } from "preact/hooks";
import { useCollection } from "../state/contexts";
import { formerScroll, useLocation } from "../state/location";
import { asOf, readMoments } from "../time/moments";
import { SkipToTimeline, Timeline } from "../time/Timeline";
import { Failure, Loading } from "../ui/states";
import { Comparison } from "./Comparison";
import { CopyDialog } from "./CopyDialog";
import { Facets } from "./Facets";
import { filterError } from "./filter";
import { QuestionForm } from "./QuestionForm";
import { readQuestion, toRequest } from "./question";
import { Results } from "./Results";
import { useAnswer, useCounts } from "./useAnswer";
import { useComparison } from "./useComparison";

export function SearchPage() {
  const { status, prefix } = useCollection();
  const { params } = useLocation();
  const [question, { at, other }] = [readQuestion(params, status), readMoments(params)];
  const request = { ...toRequest(question, status, prefix), as_of: asOf(at) };

  const answer = useAnswer(request, question.filter);
  const compared = useComparison(answer.data, other);
  const counts = useCounts(other ? undefined : answer.data, question);

  // While a filter is being typed, the last rows stay in view.
  const mistake = question.filter.trim() ? filterError(answer.error) : undefined;
  const error = mistake ? undefined : (answer.error ?? compared.error);
  const isStale = Boolean(mistake) || answer.isLoading || compared.isLoading;

  const shown = other ? compared.data?.after.answer : answer.data;
  useEffect(() => void scrollTo(0, formerScroll()), [shown && (shown.request.offset ?? 0)]);

  function rows() {
    if (error)
      return <Failure error={error} retry={answer.error ? answer.reload : compared.reload} />;
    if (!answer.data) return mistake ? null : <Loading />;
    if (!other) return <Results answer={answer.data} counts={counts} />;
    return compared.data ? <Comparison {...compared.data} /> : <Loading />;
  }

  return (
    <>
      <QuestionForm question={question} mistake={mistake} />
      <SkipToTimeline />
      <div class="answer">
        {!other && !error && <Facets counts={counts} picks={question.picks} isStale={isStale} />}
        <section class="stack" aria-label="Results" aria-busy={isStale}>
          {rows()}
        </section>
      </div>
      <Timeline />
      {params.get("do") === "copy" && <CopyDialog request={request} />}
    </>
  );
}
