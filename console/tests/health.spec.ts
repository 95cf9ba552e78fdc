import { expect, link, test } from "./fixtures";

test("the charts follow the daemon, and say when it has gone", async ({ page, dir, serve }) => {
  const daemon = await serve(`--store=file://${dir}/store`);
  daemon.run("create", "c");
  await page.goto(daemon.url);
  await link(page, "Health").click();
  const legend = (chart: string, line: string) =>
    page.getByRole("figure", { name: chart }).locator("dl div", { hasText: line }).locator("dd");
  await expect(legend("Requests a second", "writes")).toHaveText("0");
  await expect(legend("Followers: lag", "oldest commit")).toHaveText(/\d/);

  await expect(async () => {
    daemon.run("put", "c", "k", "v");
    await expect(legend("Requests a second", "writes")).not.toHaveText("0", { timeout: 500 });
    await expect(legend("Median latency", "writes")).toHaveText(/\d.*s$/, { timeout: 500 });
  }).toPass();
  await expect(legend("Memory for writes", "used")).toHaveText(/^[1-9]/);
  await expect(page.getByRole("region", { name: "Open collections" })).toContainText("well");

  await daemon.stop();
  await expect(page.getByRole("alert")).toContainText("The daemon does not answer");
});
