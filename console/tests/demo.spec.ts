import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "./fixtures";

for (const signal of ["SIGINT", "SIGHUP"] as const) {
  test(`the demo leaves nothing behind after ${signal}`, async ({ demo }) => {
    expect(demo.json("count", "products").count).toBe(38);
    await demo.stop(signal);
    expect(demo.process.exitCode).toBe(0);
    expect(existsSync(dirname(demo.socket))).toBe(false);
  });
}
