// A dialog is open while the URL's `do` names it. `of` may say what it is about.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { go, here, leaveFor } from "../state/location";
import { useAction } from "../state/useAction";
import { Form } from "./inputs";
import { Failure } from "./states";

export const dialogLink = (name: string, subject?: string) => here({ do: name, of: subject });

const closed = () => here({ do: undefined, of: undefined });

interface Props {
  title: string;
  children: ComponentChildren;
  /** The button that does the work. Without one, the dialog only informs. */
  action?: {
    label: string;
    isReady?: boolean;
    isDangerous?: boolean;
    /** It may give the link to go to afterwards. */
    run(): Promise<string> | Promise<void>;
  };
}

export function Dialog({ title, children, action }: Props) {
  const element = useRef<HTMLDialogElement>(null);
  const work = useAction();

  useLayoutEffect(() => {
    const opener = document.activeElement;
    element.current?.showModal();
    return () => {
      element.current?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);

  const isReady = action?.isReady !== false && !work.isRunning;
  const submit = () =>
    isReady &&
    work.run(async () => {
      const next = await action?.run();
      // The user may have gone elsewhere meanwhile.
      if (element.current?.open) leaveFor(next ?? closed());
    });

  return (
    <dialog ref={element} aria-labelledby="dialog-title" onCancel={() => go(closed())}>
      <Form onSubmit={submit}>
        <h2 id="dialog-title">{title}</h2>
        {children}
        <Failure error={work.error} />
        <footer class="row end">
          <button type="button" onClick={() => go(closed())}>
            {action && !work.isRunning ? "Cancel" : "Close"}
          </button>
          {action && (
            <button
              type="submit"
              class={action.isDangerous ? "danger" : "primary"}
              disabled={!isReady}
            >
              {work.isRunning ? "Working…" : action.label}
            </button>
          )}
        </footer>
      </Form>
    </dialog>
  );
}
