// Keeps the answer to a question that changes, as one types or drags.
//
// One request runs at a time, and then the newest that is waiting. So answers come in order, and as
// fast as the daemon gives them, without a queue building up.

import { useEffect, useRef, useState } from "preact/hooks";

export interface Query<T> {
  /** The latest answer, which while `isLoading` is that of an earlier question. */
  data?: T;
  error?: Error;
  isLoading: boolean;
  reload(): void;
}

interface Options {
  /** When this changes, the same question is asked again, and the old answer stands meanwhile. */
  version?: unknown;
  everyMs?: number;
  /** A question is asked only once it has stood for this long. */
  afterMs?: number;
}

interface Job<T> {
  question: string;
  ask(signal: AbortSignal): Promise<T>;
}

interface Answer<T> {
  question?: string;
  data?: T;
  error?: Error;
}

/** An `afterMs` for a question that is typed, and whose halves would be dear to answer. */
export const TYPING_MS = 400;

/** How long a request may go on once its question has been replaced. */
const PATIENCE_MS = 500;

class Runner<T> {
  #running?: { question: string; stop: AbortController };
  #waiting?: Job<T>;

  constructor(readonly onAnswer: (answer: Answer<T>) => void) {}

  submit(job: Job<T>): void {
    const running = this.#running;
    this.#waiting = job;
    if (!running) void this.#run();
    else if (running.question !== job.question) setTimeout(() => running.stop.abort(), PATIENCE_MS);
  }

  stop(): void {
    this.#waiting = undefined;
    this.#running?.stop.abort();
  }

  async #run(): Promise<void> {
    while (this.#waiting) {
      const [{ question, ask }, stop] = [this.#waiting, new AbortController()];
      [this.#running, this.#waiting] = [{ question, stop }, undefined];
      const answer = await ask(stop.signal).then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error }),
      );
      if (!stop.signal.aborted) this.onAnswer({ question, ...answer });
    }
    this.#running = undefined;
  }
}

/** `inputs` must hold all that the answer depends on. They are compared as JSON. */
export function useQuery<T>(inputs: unknown, ask: Job<T>["ask"], options: Options = {}): Query<T> {
  const { version, everyMs, afterMs } = options;
  const question = JSON.stringify([inputs]);
  const [answer, setAnswer] = useState<Answer<T>>({});
  const [runner] = useState(() => new Runner<T>((it) => setAnswer((old) => ({ ...old, ...it }))));
  const job = useRef({ question, ask });
  job.current = { question, ask };
  const [reload] = useState(() => () => runner.submit(job.current));

  useEffect(() => {
    if (!afterMs) return reload();
    const timer = setTimeout(reload, afterMs);
    return () => clearTimeout(timer);
  }, [question, version, afterMs, reload]);
  useEffect(() => () => runner.stop(), [runner]);
  useEffect(() => {
    const timer = everyMs && setInterval(() => document.hidden || reload(), everyMs);
    return () => clearInterval(timer);
  }, [everyMs, reload]);

  return {
    data: answer.data,
    error: answer.error,
    isLoading: answer.question !== question,
    reload,
  };
}

/** The answer to the present question, and never an earlier one's. */
export function settled<T>({ data, error, isLoading }: Query<T>): T | undefined {
  return isLoading || error ? undefined : data;
}
