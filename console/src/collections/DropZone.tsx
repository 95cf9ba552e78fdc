import { useLayoutEffect, useState } from "preact/hooks";
import { size } from "../lib/format";

interface Props {
  file?: File;
  /** Ends the sentence that asks for a file. */
  purpose?: string;
  onFile(file: File): void;
}

/** Takes a file that is dropped anywhere on the page, or chosen. */
export function DropZone({ file, purpose, onFile }: Props) {
  const [isOver, setOver] = useState(false);

  useLayoutEffect(() => {
    const stop = new AbortController();
    const handle = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      const [dropped] = event.dataTransfer.files;
      if (event.type === "drop" && dropped) onFile(dropped);
    };
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, handle, { signal: stop.signal });
    }
    return () => stop.abort();
  }, [onFile]);

  return (
    <label class="drop" data-over={isOver} data-chosen={Boolean(file)}>
      <strong>{file ? file.name : "Drop a CSV, JSON or Parquet file here"}</strong>
      <span class="quiet">
        {file ? `${size(file.size)}. Drop or choose another.` : `or choose one, ${purpose}`}
      </span>
      <input
        type="file"
        class="unseen"
        onChange={(event) => {
          const chosen = event.currentTarget.files?.[0];
          if (chosen) onFile(chosen);
          // So that the same file can be chosen again, once it is mended.
          event.currentTarget.value = "";
        }}
      />
    </label>
  );
}
