// Requests to the API, and its errors.

import { parseReply } from "../lib/json";
import { refusals, token } from "./token";

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
    /** The whole reply, which for an import says how far it had got. */
    readonly reply: object = {},
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: string): error is ApiError =>
  error instanceof ApiError && error.code === code;

export type Members = Record<string, string | number | boolean | string[] | undefined>;

export interface Request {
  query?: Members;
  /** A string is JSON already. */
  body?: object | string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export const ACCESS_PATH = "access";

/** Paths are relative to the page, so that a proxy may serve both under a prefix. */
export function url(path: string, query: Members = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((it) => `${name}=${encodeURIComponent(it)}`),
  );
  return new URL(`v1/${path}${pairs.length ? "?" : ""}${pairs.join("&")}`, location.href).href;
}

function authorization(): Record<string, string> {
  return token.value === null ? {} : { Authorization: `Bearer ${token.value}` };
}

const unreachable = () => new ApiError("unreachable", "The daemon does not answer.");

function failure(path: string, status: number, text: string): ApiError {
  if (status === 401 && path !== ACCESS_PATH) refusals.set(refusals.value + 1);
  try {
    const reply = JSON.parse(text);
    return new ApiError(reply.error, reply.message, reply);
  } catch {
    return new ApiError("unknown", `The server answered with status ${status}.`);
  }
}

export async function send(method: string, path: string, request: Request = {}): Promise<Response> {
  const { query, body, headers, signal } = request;
  const response = await fetch(url(path, query), {
    method,
    headers: { ...authorization(), ...headers },
    body: typeof body === "object" ? JSON.stringify(body) : body,
    signal,
  }).catch(() => Promise.reject(unreachable()));
  if (!response.ok) throw failure(path, response.status, await response.text());
  return response;
}

export async function call<T>(method: string, path: string, request?: Request): Promise<T> {
  return parseReply(await (await send(method, path, request)).text());
}

/** Posts a file. `fetch` cannot say how much of one it has sent. */
export function upload<T>(
  path: string,
  file: Blob,
  options: { query: Members; signal?: AbortSignal; onProgress?: (sentBytes: number) => void },
): Promise<T> {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", url(path, options.query));
    for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => options.onProgress?.(event.loaded);
    request.onload = () =>
      request.status === 200
        ? resolve(parseReply(request.responseText))
        : reject(failure(path, request.status, request.responseText));
    request.onerror = () => reject(unreachable());
    request.onabort = () => reject(new ApiError("stopped", "It was stopped."));
    options.signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** The lines of a stream, a batch at a time, with how many characters have come for that batch. */
export async function* lines(response: Response): AsyncGenerator<[string[], number]> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
      const whole = (rest + piece.value).split("\n");
      rest = whole.pop() ?? "";
      yield [whole, piece.value.length];
    }
  } finally {
    // It fails only if the stream has failed already.
    reader?.cancel().catch(() => {});
  }
}

/** A line of a stream, which may be the error that ends it. */
export function parseLine<T extends object>(line: string): T {
  const item = parseReply<T | { error: string; message: string }>(line);
  if ("error" in item) throw new ApiError(item.error, item.message);
  return item;
}
