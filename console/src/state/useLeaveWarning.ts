import { useEffect } from "preact/hooks";

/** Has the browser ask before the tab is closed or reloaded. */
export function useLeaveWarning(isNeeded: boolean): void {
  useEffect(() => {
    const warn = (event: Event) => event.preventDefault();
    if (isNeeded) addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [isNeeded]);
}
