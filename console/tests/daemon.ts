// The real binary, on a loopback port of its own.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";

export const BINARY =
  process.env.ESKER_BINARY ?? fileURLToPath(new URL("../../target/debug/esker", import.meta.url));

async function firstMatch(stream: Readable, pattern: RegExp): Promise<string> {
  const seen = [];
  for await (const line of createInterface(stream)) {
    const found = pattern.exec(line)?.[1];
    if (found) return found;
    seen.push(line);
  }
  throw new Error(`the daemon has ended:\n${seen.join("\n")}`);
}

export class Daemon {
  private constructor(
    readonly process: ChildProcess,
    readonly url: string,
    readonly socket: string,
  ) {}

  static async demo(): Promise<Daemon> {
    const child = spawn(BINARY, ["demo"], { stdio: ["ignore", "pipe", "inherit"] });
    const { url, socket } = JSON.parse(await firstMatch(child.stdout, /(.+)/));
    return new Daemon(child, url, socket);
  }

  static async serve(dir: string, flags: string[]): Promise<Daemon> {
    mkdirSync(dir);
    const socket = `${dir}/esker.sock`;
    const own = [`--data=${dir}/data`, `--socket=${socket}`, "--api=127.0.0.1:0", "--cores=1"];
    const child = spawn(BINARY, ["serve", ...own, ...flags], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    const url = await firstMatch(child.stderr, /the API at (\S+\/)v1/);
    child.stderr.resume();
    return new Daemon(child, url, socket);
  }

  /** What a command prints. */
  run(...words: string[]): string {
    return this.feed("", ...words);
  }

  /** The same, with its standard input. */
  feed(input: string, ...words: string[]): string {
    const options = { input, encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync(BINARY, ["--server", this.socket, ...words], options).trimEnd();
  }

  json(...words: string[]) {
    return JSON.parse(this.run(...words));
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.process.exitCode !== null || this.process.signalCode !== null) return;
    this.process.kill(signal);
    await once(this.process, "exit");
  }
}
