import { useState } from "preact/hooks";
import { duration } from "../lib/format";
import type { Point } from "./Recording";
import type { ChartKind } from "./series";

const SPAN_STEP_SECONDS = 30;
const HEIGHT = 100;

/** The least round number that is not below `value`. */
function roundUp(value: number, isBinary?: boolean): number {
  if (isBinary) return 2 ** Math.ceil(Math.log2(value));
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 5].find((it) => it * magnitude >= value) ?? 10);
}

/** The legend shows the newest values, or those under the pointer. */
export function Chart({ kind, points }: { kind: ChartKind; points: Point[] }) {
  const [pointerX, setPointerX] = useState<number>();
  const end = points.at(-1)?.seconds ?? 0;
  // The axis grows with what there is to show.
  const span =
    Math.max(1, Math.ceil((end - (points[0]?.seconds ?? 0)) / SPAN_STEP_SECONDS)) *
    SPAN_STEP_SECONDS;
  const xs = points.map((it) => span + it.seconds - end);
  const lines = Object.entries(kind.lines).map(([name, measure]) => ({
    name,
    values: points.map((it) => it.values.get(measure)),
  }));
  const top = roundUp(
    Math.max(kind.least, ...lines.flatMap((it) => it.values.map((value) => value ?? 0))),
    kind.isBinary,
  );
  const pointed = pointerX === undefined ? -1 : xs.findIndex((x) => x >= pointerX);

  // `h0` makes a dot of a value that has no neighbours.
  const path = (values: (number | undefined)[]) =>
    values
      .map((value, index) => {
        if (value === undefined) return "";
        return `${values[index - 1] === undefined ? "M" : "L"}${xs[index]} ${HEIGHT * (1 - value / top)}h0`;
      })
      .join("");

  function point(event: PointerEvent & { currentTarget: Element }) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    setPointerX((span * (event.clientX - left)) / width);
  }

  return (
    <figure class="card chart" aria-label={kind.title}>
      <figcaption>{kind.title}</figcaption>
      <span class="quiet small">{kind.format(top)}</span>
      <svg
        viewBox={`0 0 ${span} ${HEIGHT}`}
        preserveAspectRatio="none"
        aria-hidden="true"
        onPointerMove={point}
        onPointerLeave={() => setPointerX(undefined)}
      >
        <path class="grid" d={[0, 0.5, 1].map((it) => `M0 ${it * HEIGHT}H${span}`).join("")} />
        {pointed >= 0 && <path class="grid" d={`M${xs[pointed]} 0V${HEIGHT}`} />}
        {lines
          .map(({ name, values }, index) => <path key={name} data-line={index} d={path(values)} />)
          .toReversed()}
      </svg>
      <div class="row spread quiet small">
        <span>{duration(span)} ago</span>
        <span>now</span>
      </div>
      <dl class="legend">
        {lines.map(({ name, values }, index) => {
          const value = values.at(pointed);
          return (
            <div key={name} data-line={index}>
              <dt>{name}</dt>
              <dd>{value === undefined ? "–" : kind.format(value)}</dd>
            </div>
          );
        })}
      </dl>
    </figure>
  );
}
