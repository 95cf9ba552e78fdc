/** A value that lives outside the components, and tells them when it changes. */
export class Watched<T> {
  readonly #watchers = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Gives the function that stops it. */
  watch(watcher: (value: T) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }
}
