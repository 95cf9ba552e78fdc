import { button, expect, hold, link, test, titles, visit } from "./fixtures";

test("dragging the timeline answers the same search as of then", async ({ page, catalogue }) => {
  await visit(page, catalogue, "products/search?q=enamel+kettle&all=on");
  await expect(titles(page)).toHaveText(["Green enamel kettle"]);
  const [timeline, slider] = [
    page.getByRole("region", { name: "Timeline" }),
    page.getByRole("slider"),
  ];
  await expect(slider).toHaveValue("16");
  const { x, y, width, height } = (await slider.boundingBox()) ?? {
    x: 0,
    y: 0,
    width: 0,
    height: 0,
  };
  await page.mouse.move(x + width - 5, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + (width * 5) / 16, y + height / 2, { steps: 4 });
  await page.mouse.up();
  await expect(timeline).toContainText("pricingSummer sale");
  await expect(titles(page)).toHaveText(["Red enamel kettle"]);
  await expect(page.locator(".hit")).toContainText("price31.5");

  await slider.press("ArrowLeft");
  await expect(timeline).toContainText("Ratings of the week");
  await expect(page.locator(".hit")).toContainText("price42");
  await expect(page).toHaveURL(
    new RegExp(
      `at=${catalogue.run("pin", "list", "products").match(/"before-sale","at":"(\d+)/)?.[1]}`,
    ),
  );
  await page.getByRole("button", { name: "Skip to the timeline" }).press("Enter");
  await page.keyboard.press("End");
  await expect(titles(page)).toHaveText(["Green enamel kettle"]);

  await page.getByLabel("Go to a moment").fill("1h ago");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toBeVisible();
  await expect(titles(page)).toHaveCount(0);
});

test("a comparison shows what entered, left and moved", async ({ page, catalogue }) => {
  await visit(
    page,
    catalogue,
    `products/search?where=name MATCHES 'kettle'&sort=price:asc&vs=pin:launch`,
  );
  await expect(page.getByText("2 entered 1 left 2 moved 3 edited")).toBeVisible();
  const fated = (fate: string) => page.locator(`[data-fate=${fate}] h3`);
  await expect(fated("left")).toHaveText(["Glass electric kettle"]);
  await expect(fated("entered")).toHaveText(["Travel kettle", "Storm kettle"]);
  const later = page.getByRole("region", { name: "Moment B" }).getByRole("listitem");
  await expect(later.filter({ hasText: "Gooseneck" })).toContainText("down 2");
  await expect(later.filter({ hasText: "Gooseneck" }).locator(".changed")).toHaveText([
    "price6400",
  ]);
});

test("a comparison looks past its page", async ({ page, serve }) => {
  const daemon = await serve();
  const write = (ops: object[]) => daemon.feed(JSON.stringify({ ops }), "write", "c");
  const put = (n: number, price = n) => ({ put: `k${n}`, value: { price } });
  daemon.run("create", "c", "--field=price:int");
  write(Array.from({ length: 100 }, (_, n) => put(n)));
  daemon.run("pin", "add", "c", "then");
  write([put(0, 50), { delete: "k90" }, put(200), put(201)]);
  const row = (moment: string, key: string) =>
    page
      .getByRole("region", { name: `Moment ${moment}` })
      .getByRole("listitem")
      .filter({ has: link(page, key) });

  await visit(page, daemon, "c/search?sort=price:asc&vs=pin:then");
  await expect(page.getByText(/^2 entered 1 left 59 moved 1 edited from A to B$/)).toBeVisible();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText([
    /100 documents/,
    /101 documents/,
  ]);
  await expect(page.locator("[data-fate=left], [data-fate=entered]")).toHaveCount(0);
  await expect(row("A", "k0")).toContainText("to row 50");
  await expect(row("A", "k0").locator(".changed")).toHaveText("price0");
  await expect(row("B", "k20")).toContainText("up 1");
  await link(page, "Next change, at row 50").click();
  await expect(row("B", "k0")).toContainText("down 49edited");
  await link(page, "Next change, at row 91").click();
  await expect(row("A", "k90")).toContainText("left");

  write(Array.from({ length: 1000 }, (_, n) => put(1000 + n)));
  await expect(page.getByText(/^901 entered 1 left .* within rows 1 to 1,000$/)).toBeVisible();
});

test("the two sides of a comparison never answer different questions", async ({
  page,
  catalogue,
}) => {
  await visit(page, catalogue, "products/search?where=name MATCHES 'kettle'&vs=pin:launch");
  await expect(page.getByText("2 entered 1 left")).toBeVisible();
  const held = hold(page, "**/scan", (body) => body.as_of);
  const present = page.waitForResponse("**/scan");
  await page.getByRole("textbox", { name: "Filter" }).fill("_key = 'flask'");
  await (await present).finished();
  const past = await held;
  await expect(page.getByText("2 entered 1 left")).toBeVisible();
  await past.continue();
  await expect(titles(page)).toHaveText(["Vacuum flask", "Vacuum flask"]);
});

test("undo, revert and branch say what they will do, and then do it", async ({ page, demo }) => {
  const log = () =>
    demo
      .run("log", "products")
      .split("\n")
      .map((it) => JSON.parse(it));
  const dialog = page.getByRole("dialog");
  await visit(page, demo, `products/search?at=${log()[2].commit_ts}`);
  await link(page, "Undo commit").click();
  await expect(dialog).toContainText("put back 5 documents and delete 0");
  await expect(dialog).toContainText("caddy is changed back");
  expect(log()).toHaveLength(16);
  await dialog.getByLabel("Why").fill("Those were cents");
  await button(page, "Undo").click();
  await expect(page.getByRole("region", { name: "Timeline" })).toContainText("NowThose were cents");
  expect(demo.json("get", "products", "caddy").value.price).toBe(14);

  await visit(page, demo, "products/search?at=pin:launch");
  await link(page, "Revert to here").click();
  await expect(dialog).toContainText("and delete 6");
  await dialog.getByLabel("filter").fill("category = 'Lighting'");
  await expect(dialog).toContainText("put back 2 documents and delete 1");
  await button(page, "Revert").click();
  await expect(dialog).toBeHidden();
  expect(log()[0]).toMatchObject({ puts: 2, deletes: 1 });

  await visit(page, demo, "products/search?at=pin:launch");
  await link(page, "Branch").click();
  await expect(dialog).toContainText("the 34 documents");
  await button(page, "Branch").click();
  await expect(page.getByText("branch of products")).toBeVisible();
  expect(demo.json("count", "products-branch").count).toBe(34);
});

test("a long log is read a hundred commits at a time", async ({ page, serve }) => {
  const daemon = await serve();
  const batches = Array.from({ length: 130 }, (_, n) =>
    JSON.stringify({ ops: [{ put: "k", value: { n } }], message: `step ${n}` }),
  );
  daemon.run("create", "c");
  daemon.feed(batches.join("\n"), "write", "c");
  await visit(page, daemon, "c/search");
  await link(page, "← Earlier commits").click();
  await expect(page.getByRole("slider")).toHaveAttribute("max", "31");
  await expect(page.locator(".hit")).toContainText("n30");
  await page.getByRole("slider").press("Home");
  await expect(page.locator(".hit")).toContainText("n0");
});

test("new commits do not push the chosen one off the track", async ({ page, serve }) => {
  const daemon = await serve();
  const write = (from: number, length: number) => {
    const batch = (n: number) => JSON.stringify({ ops: [{ put: "k", value: { n } }] });
    daemon.feed(Array.from({ length }, (_, n) => batch(from + n)).join("\n"), "write", "c");
  };
  daemon.run("create", "c");
  write(0, 10);
  await visit(page, daemon, "c/search");
  const slider = page.getByRole("slider");
  await slider.press("Home");
  await expect(page.locator(".hit")).toContainText("n0");
  write(10, 200);
  // The search is asked again when the page has noticed the commits.
  await (await page.waitForResponse("**/scan")).finished();
  await page.waitForResponse("**/pins");
  await slider.press("ArrowRight");
  await expect(page.locator(".hit dd")).toHaveText("1");
  await slider.press("End");
  await expect(page.locator(".hit dd")).toHaveText("209");
  await expect(slider).toHaveAttribute("max", "100");
});
