import { button, expect, link, test, titles, visit } from "./fixtures";

test("an edit keeps every digit, the order of members, the vector and the expiry", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  const body =
    '{"n":9223372036854775807,"2":1.10,"1":"\\u00e9","__proto__":{"value":1e400},"note":"old"}';
  daemon.run("create", "c", "--field=n:int", "--vector=2");
  daemon.run("put", "c", "..", body, "--vector=[0.1,0.7]", "--ttl=1h");
  daemon.run("put", "c", "other", '{"n":9223372036854775806}');
  const before = daemon.json("get", "c", "..", "--with-vector");

  await visit(page, daemon, "c/search");
  await page.getByRole("checkbox", { name: "9223372036854775807" }).check();
  await expect(page.locator(".hit")).toHaveText([/n9223372036854775807/]);
  await link(page, "..").click();
  await link(page, "Edit").click();
  const editor = page.getByLabel("Body");
  const text = await editor.inputValue();
  await editor.fill(`${text},`);
  await expect(button(page, "Save")).toBeDisabled();
  await editor.fill(text.replace("old", "new"));
  await button(page, "Save").click();
  await expect(page.locator("pre")).toContainText('"new"');

  expect(daemon.run("get", "c", "..", "--raw")).toBe(body.replace("old", "new"));
  const { vector, expires_at } = before;
  expect(daemon.json("get", "c", "..", "--with-vector")).toMatchObject({ vector, expires_at });
});

test("a concurrent edit is a conflict, and is never overwritten", async ({ page, demo }) => {
  const stored = () => demo.json("get", "products", "flask").value;
  await visit(page, demo, "products/document?key=flask&edit=on");
  const editor = page.getByLabel("Body");
  await editor.fill((await editor.inputValue()).replace("Vacuum", "Thermal"));
  // The other write comes after the last moment at which the page could have noticed it.
  await page.route(
    "**/documents/*",
    (route) => {
      demo.run("patch", "products", "flask", '{"price":33}');
      return route.continue();
    },
    { times: 1 },
  );
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("Someone else has changed this document");
  await expect(page.getByRole("alert").locator("ins")).toHaveText("33");
  await expect(button(page, "Save")).toBeDisabled();
  expect(stored()).toMatchObject({ name: "Vacuum flask", price: 33 });

  await page.getByRole("button", { name: "Keep my text" }).click();
  await expect(page.getByRole("region", { name: "Your changes" }).locator("del")).toHaveText([
    "Vacuum",
    "33",
  ]);
  await editor.fill((await editor.inputValue()).replace("32", "33"));
  await button(page, "Save").click();
  await expect(editor).toBeHidden();
  expect(stored()).toMatchObject({ name: "Thermal flask", price: 33 });
});

test("revisions mark what changed, and a deleted document is restored with its vector", async ({
  page,
  demo,
}) => {
  const revisions = page.getByRole("region", { name: "Revisions" }).getByRole("listitem");
  await visit(page, demo, "products/document?key=kettle-red");
  await expect(revisions.first()).toContainText("editorThe red kettle now comes in green");
  await expect(revisions.first().locator("del")).toHaveText(["Red", "42"]);
  await expect(revisions.first().locator("ins")).toHaveText(["Green", "45"]);

  await visit(page, demo, "products/document?key=kettle-glass");
  await expect(page.getByText("No document has this key")).toBeVisible();
  await link(page, "Restore").last().click();
  await button(page, "Restore").click();
  await expect(page.locator("pre")).toContainText("Glass electric kettle");
  const get = (...flags: string[]) =>
    demo.json("get", "products", "kettle-glass", "--with-vector", ...flags);
  const { value, vector } = get("--as-of=pin:launch");
  expect(get()).toMatchObject({ value, vector });

  await link(page, "Erase").click();
  await expect(page.getByRole("dialog")).toContainText("Every version of 1 key will be removed");
  await expect(button(page, "Erase for good")).toBeDisabled();
  await page.getByLabel("to confirm").fill("erase");
  await button(page, "Erase for good").click();
  await expect(page.getByText("This key has no revisions")).toBeVisible();
  expect(() => get("--as-of=pin:launch")).toThrow("not-found");
});

test("a key of any bytes is opened, and a new document is written and deleted", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  daemon.run("create", "c");
  daemon.feed('{"ops":[{"put":{"base64":"/+8="},"text":"one\\r\\ntwo"}]}', "write", "c");
  await visit(page, daemon, "c/search");
  await link(page, "\\xff\\xef").click();
  await link(page, "Edit").click();
  await page.getByLabel("Body").fill("one\nthree");
  await button(page, "Save").click();
  await expect(page.locator("pre")).toContainText("three");
  expect(daemon.json("scan", "c").rows[0].text).toBe("one\r\nthree");

  const key = "a/b?c=d&e#f %+";
  await link(page, "Open a key").click();
  await page.getByLabel("Key", { exact: true }).fill(key);
  await page.keyboard.press("Enter");
  await link(page, "Create").click();
  await button(page, "Save").click();
  await link(page, "Delete").click();
  expect(daemon.run("get", "c", key, "--raw")).toBe("{}");
  await button(page, "Delete").click();
  await expect(page.getByText("No document has this key")).toBeVisible();
});

test("stored markup is only ever text", async ({ page, serve }) => {
  const daemon = await serve();
  const markup = `<img src=x onerror="alert(1)"><b>😀 bold</b>`;
  daemon.run(
    "create",
    "c",
    "--field=title:text",
    "--field=constructor:keyword",
    "--field=value:keyword",
  );
  const body = JSON.stringify({ title: markup, constructor: markup, value: "v", [markup]: 1 });
  daemon.run("put", "c", markup, body, "--message", markup);

  await visit(page, daemon, "c/search?q=bold");
  await expect(titles(page)).toHaveText([markup]);
  await expect(page.locator("mark")).toHaveText("bold");
  await expect(page.getByRole("checkbox", { name: markup })).toBeVisible();
  await expect(page.getByRole("group", { name: "value" })).toContainText("v 1");
  for (const place of [
    "c/search?q=bold",
    "c/changes",
    `c/document?key=${encodeURIComponent(markup)}`,
  ]) {
    await visit(page, daemon, place);
    await expect(page.locator(".who-and-why")).toContainText(markup);
    await expect(page.locator("main img, main b")).toHaveCount(0);
  }
});

test("the feed shows commits as they come, and passes over a flood", async ({ page, serve }) => {
  const daemon = await serve();
  daemon.run("create", "c");
  await visit(page, daemon, "c/changes");
  await expect(page.getByText("Waiting for a commit")).toBeVisible();
  daemon.run("put", "c", "first", '{"n":18446744073709551615}', "--message=hello");
  await expect(page.locator(".log > li")).toHaveText([/hello.*first.*18446744073709551615/]);

  daemon.feed("x".repeat(4 << 20), "put", "c", "huge", "-");
  await expect(page.getByText("More was written here than a page can show")).toBeVisible();
  await expect(async () => {
    daemon.run("put", "c", "later", "1");
    await expect(link(page, "later").first()).toBeVisible({ timeout: 1000 });
  }).toPass();
});

test("a long history opens at its latest revisions", async ({ page, serve }) => {
  const daemon = await serve();
  const batches = Array.from({ length: 1200 }, (_, n) =>
    JSON.stringify({ ops: [{ put: "k", value: { n } }] }),
  );
  daemon.run("create", "c");
  daemon.feed(batches.join("\n"), "write", "c");
  daemon.run("put", "c", "other", "{}");
  const revisions = page.getByRole("region", { name: "Revisions" });
  const countdown = (from: number) => Array.from({ length: 25 }, (_, n) => String(from - n));
  await visit(page, daemon, "c/document?key=k");
  await expect(revisions.locator("ins")).toHaveText(countdown(1199));
  await expect(revisions.locator("del")).toHaveText(countdown(1198));
  await link(page, "Earlier revisions").click();
  await expect(revisions.locator("ins")).toHaveText(countdown(1174));
  await expect(link(page, "Restore")).toHaveCount(25);
  await page.goBack();
  await expect(revisions.getByRole("listitem").first()).toContainText(/latest.*1199$/);
  await visit(page, daemon, "c/document?key=k&until=1");
  await expect(revisions).toContainText("This key has no revisions");
});

test("large revisions are all listed, though one reply cannot hold them", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  const batches = Array.from({ length: 24 }, (_, n) =>
    JSON.stringify({ ops: [{ put: "k", value: { n, padding: "x".repeat(250_000) } }] }),
  );
  daemon.run("create", "c");
  daemon.feed(batches.join("\n"), "write", "c");
  await visit(page, daemon, "c/document?key=k");
  const revisions = page.getByRole("region", { name: "Revisions" }).getByRole("listitem");
  await expect(revisions).toHaveCount(24);
  await expect(revisions.first().locator("ins")).toHaveText("23");
});

test("an erasure is rehearsed for the whole prefix, not for each letter", async ({
  page,
  catalogue,
}) => {
  await page.clock.install();
  await visit(page, catalogue, "products/overview?do=erase");
  await page.getByRole("radio", { name: "prefix" }).check();
  const asked: string[] = [];
  page.on("request", (it) => it.url().endsWith("/erase") && asked.push(it.postDataJSON().prefix));
  await page.clock.pauseAt(Date.now() + 3_600_000);
  await page.getByLabel("The prefix").pressSequentially("kettle-r");
  await page.clock.resume();
  await expect(page.getByRole("dialog")).toContainText("Every version of 1 key");
  expect(asked).toEqual(["kettle-r"]);
});
