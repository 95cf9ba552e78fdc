import { useRef, useState } from "preact/hooks";

export interface Action {
  /** Does nothing while earlier work is running, so that a double click writes once. */
  run(work: () => Promise<unknown>): Promise<void>;
  isRunning: boolean;
  error?: Error;
}

/** Something that the user sets off, and that may fail. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isRunning: false });
  const isBusy = useRef(false);

  async function run(work: () => Promise<unknown>) {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ isRunning: true });
    const error = await work().then(
      () => undefined,
      (error) => error,
    );
    isBusy.current = false;
    setState({ isRunning: false, error });
  }
  return { ...state, run };
}
