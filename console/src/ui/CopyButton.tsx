import { useState } from "preact/hooks";

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState<string>();
  // A page that came without TLS from another machine has no clipboard.
  if (!navigator.clipboard) return null;
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    <button type="button" aria-live="polite" onClick={copy}>
      {copied === text ? "Copied" : "Copy"}
    </button>
  );
}
