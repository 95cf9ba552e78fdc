// Numbers, sizes and times for a person.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});

export const count = (number: number) => whole.format(number);
export const approximate = (number: number) => rough.format(number);

export function plural(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${approximate(bytes / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds: number): string {
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
    [1e-3, "ms"],
  ] as const;
  const [length, name] = units.find((unit) => seconds >= unit[0]) ?? [1e-6, "µs"];
  return seconds === 0 ? "0 s" : `${approximate(seconds / length)} ${name}`;
}

/** Of nanoseconds since 1970, in the browser's zone. */
export function time(timestamp: string): string {
  return clock.format(Number(BigInt(timestamp) / 1_000_000n));
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text;
}

export const sum = (numbers: number[]) => numbers.reduce((total, it) => total + it, 0);
