// Every test fails if its page throws, breaks the content security policy, or asks another origin.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { test as base, expect, type Page, type Route } from "@playwright/test";
import { Daemon } from "./daemon";

interface Fixtures {
  /** A directory that is deleted afterwards. */
  dir: string;
  /** `esker demo`, for a test that changes it. */
  demo: Daemon;
  /** Starts `esker serve` with these flags. */
  serve(...flags: string[]): Promise<Daemon>;
}

export const test = base.extend<Fixtures, { catalogue: Daemon }>({
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (it) => /Content Security|Trusted/.test(it.text()) && faults.push(it.text()),
    );
    page.on("request", (it) => it.url().startsWith("http://127.0.0.1:") || faults.push(it.url()));
    await use(page);
    expect(faults).toEqual([]);
  },
  dir: async ({}, use) => {
    const dir = mkdtempSync(`${tmpdir()}/esker-console-`);
    await use(dir);
    rmSync(dir, { recursive: true });
  },
  demo: async ({}, use) => {
    const daemon = await Daemon.demo();
    await use(daemon);
    await daemon.stop();
  },
  /** The same, shared by the tests that only read. */
  catalogue: [
    async ({}, use) => {
      const daemon = await Daemon.demo();
      await use(daemon);
      await daemon.stop();
    },
    { scope: "worker" },
  ],
  serve: async ({ dir }, use) => {
    const started: Daemon[] = [];
    await use(async (...flags) => {
      const daemon = await Daemon.serve(`${dir}/${started.length}`, flags);
      started.push(daemon);
      return daemon;
    });
    for (const daemon of started) await daemon.stop();
  },
});

export { expect };

/** `place` is such as `products/search?q=kettle`. */
export const visit = (page: Page, daemon: Daemon, place: string) =>
  page.goto(`${daemon.url}#/collections/${place}`);

export const titles = (page: Page, region = "Results") =>
  page.getByRole("region", { name: region }).getByRole("heading", { level: 3 });

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true });

/** Keeps back the first request whose JSON body passes the test. */
export function hold(
  page: Page,
  url: string,
  test: (body: Record<string, unknown>) => unknown,
): Promise<Route> {
  let isHeld = false;
  return new Promise((resolve) =>
    page.route(url, (route) => {
      if (isHeld || !test(route.request().postDataJSON())) return route.fallback();
      isHeld = true;
      resolve(route);
    }),
  );
}
