import { execFileSync } from "node:child_process";
import { BINARY } from "./daemon";
import { button, expect, link, test, titles, visit } from "./fixtures";

test("it asks for a token, and offers only what that may do", async ({ page, dir, serve }) => {
  const file = `${dir}/tokens.toml`;
  const token = (...words: string[]) =>
    execFileSync(BINARY, ["token", `--file=${file}`, ...words]).toString();
  const reader = token("add", "reader", "--raw", "--grant=read:c");
  const regional = token("add", "regional", "--raw", "--grant=write:c:eu/", "--grant=read:c:us/");
  const daemon = await serve(`--set=access.tokens=${file}`);
  daemon.run("create", "c");
  for (const key of ["eu/1", "us/1", "za/1"]) daemon.run("put", "c", key, "{}");
  const signIn = async (secret: string) => {
    await page.getByLabel("Token").fill(secret.trim());
    await button(page, "Sign in").click();
  };
  const offers = page.locator("main a.button");

  await visit(page, daemon, "c/search");
  await signIn("esker_wrong");
  await expect(page.getByRole("alert")).toContainText("not one that this daemon knows");
  await signIn(reader);
  await expect(titles(page)).toHaveCount(3);
  await page.getByRole("slider").press("Home");
  await expect(titles(page)).toHaveCount(1);
  await expect(offers).toHaveText(["Open a key", "Copy query", "Compare"]);
  await expect(link(page, "Health")).toBeHidden();
  await expect(link(page, "Import")).toBeHidden();
  await visit(page, daemon, "c/overview?do=drop");
  await expect(page.getByRole("region", { name: "Pins" })).toBeVisible();
  await expect(offers).toHaveText(["Open a key"]);
  await expect(page.getByRole("dialog")).toBeHidden();

  await Promise.all([page.waitForEvent("load"), button(page, "Sign out reader").click()]);
  await signIn(regional);
  await link(page, "Search").click();
  await expect(titles(page)).toHaveText(["eu/1"]);
  await expect(page.getByText("This token cannot list commits")).toBeVisible();
  await page.getByLabel("Prefix").selectOption("us/");
  await link(page, "us/1").click();
  await expect(page.locator("pre")).toBeVisible();
  await expect(offers).toHaveText(["Open a key"]);
  await visit(page, daemon, "c/document?key=eu/1");
  await expect(offers).toHaveText(["Open a key", "Delete", "Edit"]);

  token("drop", "regional");
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
});

test("it proposes only names that the token may create", async ({ page, dir, serve }) => {
  const file = `${dir}/tokens.toml`;
  const token = (name: string, grant: string) =>
    execFileSync(BINARY, ["token", `--file=${file}`, "add", name, "--raw", `--grant=${grant}`]);
  const [owner, shop] = [token("owner", "admin:shop/c"), token("shop", "admin:shop/*")];
  const daemon = await serve(`--set=access.tokens=${file}`);
  daemon.run("create", "shop/c");
  const signIn = async (secret: Buffer) => {
    await page.getByLabel("Token").fill(secret.toString().trim());
    await button(page, "Sign in").click();
  };

  await visit(page, daemon, "shop/c/overview");
  await signIn(owner);
  await expect(page.getByRole("region", { name: "Manage" }).getByRole("link")).toHaveText(["Drop"]);

  await Promise.all([page.waitForEvent("load"), button(page, "Sign out owner").click()]);
  await signIn(shop);
  await expect(link(page, "Branch")).toBeVisible();
  await link(page, "Collections").click();
  await link(page, "New collection").click();
  await expect(page.getByRole("heading", { name: "New collection" })).toBeVisible();
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "books.csv", buffer: Buffer.from("id\na\n"), mimeType: "" });
  await button(page, "Create and import").click();
  await expect(link(page, "Search shop/books")).toBeVisible();
});

test("a follower offers no changes", async ({ page, dir, serve }) => {
  const store = `--store=file://${dir}/store`;
  const writer = await serve(store);
  writer.run("create", "c");
  writer.run("put", "c", "k", "{}");
  await visit(page, await serve(store, "--follow"), "c/document?key=k");
  await expect(page.getByText("read-only follower")).toBeVisible();
  await expect(page.locator("pre")).toBeVisible();
  await expect(page.locator("main a.button")).toHaveText(["Open a key"]);
  await visit(page, writer, "c/document?key=k");
  await expect(page.locator("main a.button")).toHaveText(["Open a key", "Erase", "Delete", "Edit"]);
});
