// Keys, which may be any bytes.

export type Key = string | { base64: string };

export function keyBytes(key: Key): Uint8Array {
  return typeof key === "string"
    ? new TextEncoder().encode(key)
    : Uint8Array.from(atob(key.base64), (it) => it.charCodeAt(0));
}

/** Two keys have one id only if they are equal. */
export function keyId(key: Key): string {
  return btoa(String.fromCharCode(...keyBytes(key)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

export function keyText(key: Key): string {
  if (typeof key === "string") return key;
  const spell = (byte: number) =>
    byte >= 32 && byte < 127
      ? String.fromCharCode(byte)
      : `\\x${byte.toString(16).padStart(2, "0")}`;
  return Array.from(keyBytes(key), spell).join("");
}

export function hasPrefix(key: Key, prefix: string): boolean {
  const bytes = keyBytes(key);
  return keyBytes(prefix).every((byte, index) => bytes[index] === byte);
}
