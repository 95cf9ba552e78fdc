import { execSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname } from "node:path";
import { json } from "node:stream/consumers";
import { BINARY } from "./daemon";
import { expect, hold, link, test, titles, visit } from "./fixtures";

test("results follow the typing, and Back undoes each step", async ({ page, catalogue }) => {
  await page.goto(catalogue.url);
  await link(page, "products").click();
  await expect(page.getByText(/38 documents in [\d.]+ m?s/)).toBeVisible();
  await page.keyboard.press("/");
  await page.keyboard.type("copper ket");
  await expect(titles(page).first()).toHaveText("Copper kettle");
  await expect(titles(page).first().locator("mark")).toHaveText(["Copper", "kettle"]);

  await page.getByRole("checkbox", { name: "Garden" }).check();
  await expect(titles(page)).toHaveText(["Copper trowel", "Iron fire bowl"]);
  await page.getByRole("checkbox", { name: "Lighting 1" }).check();
  await page.getByLabel("Sort").selectOption("price:desc");
  const sorted = ["Iron fire bowl", "Copper desk lamp", "Copper trowel"];
  await expect(titles(page)).toHaveText(sorted);
  await page.reload();
  await expect(titles(page)).toHaveText(sorted);

  await page.goBack();
  await page.goBack();
  await expect(titles(page)).toHaveCount(2);
  await page.goBack();
  await expect(titles(page).first()).toHaveText("Copper kettle");
  await expect(page.getByRole("searchbox")).toHaveValue("copper ket");
});

test("the total of one search is not shown with the rows of the next", async ({
  page,
  catalogue,
}) => {
  await visit(page, catalogue, "products/search?typos=off");
  const status = page.getByRole("region", { name: "Results" }).getByRole("status");
  await expect(status).toContainText("38 documents");
  const counting = hold(page, "**/search", (body) => body.total);
  await page.getByRole("searchbox").fill("trowel");
  await expect(titles(page)).toHaveText(["Copper trowel"]);
  await expect(status).toHaveText(/^in \d/);
  await (await counting).continue();
  await expect(status).toContainText("1 document in");
});

test("a field with too many values is counted only once", async ({ page, serve }) => {
  const daemon = await serve();
  const ops = Array.from({ length: 30 }, (_, n) => ({
    put: `k${n}`,
    value: { id: `${n}`, kind: "a" },
  }));
  daemon.run("create", "c", "--field=id:keyword", "--field=kind:keyword");
  daemon.feed(JSON.stringify({ ops }), "write", "c");
  await visit(page, daemon, "c/search");
  await expect(page.getByText("30 documents")).toBeVisible();
  await link(page, "k0").click();
  await expect(page.locator("pre")).toBeVisible();
  const counting = hold(page, "**/scan", (body) => body.total);
  await page.goBack();
  expect((await counting).request().postDataJSON().facet).toEqual(["kind"]);
});

test("the filter box points at its error", async ({ page, catalogue }) => {
  await visit(page, catalogue, 'products/search?f.material="iron"');
  const box = page.getByRole("textbox", { name: "Filter" });
  await box.fill("category != '😀' AND prise < 50");
  await expect(box).toHaveAccessibleDescription(/there is no field "prise"/i);
  await expect(page.locator("#filter-error mark")).toHaveText("prise");
  await expect(page.getByLabel("Facets")).toHaveAttribute("aria-busy", "true");
  await box.fill("price < 20 OR price > 100");
  await expect(titles(page)).toHaveText(["Iron fire bowl", "Cast iron teapot"]);
  await box.fill("price < 0");
  await expect(page.getByText("Nothing matches")).toBeVisible();
});

test("the pages hold every document once", async ({ page, catalogue }) => {
  await visit(page, catalogue, "products/search");
  await expect(titles(page)).toHaveCount(20);
  const first = await titles(page).allTextContents();
  await link(page, "Next").click();
  await expect(titles(page)).toHaveCount(18);
  expect(new Set([...first, ...(await titles(page).allTextContents())]).size).toBe(38);
  await expect(page.getByText("Next")).toHaveAttribute("aria-disabled", "true");
});

test("similar and hybrid searches rank as the command does, and say why", async ({
  page,
  catalogue,
}) => {
  const names = (...flags: string[]) =>
    catalogue
      .json("search", "products", "--limit=20", ...flags)
      .rows.map((row: { value: { name: string } }) => row.value.name);
  await visit(page, catalogue, "products/search?q=flask");
  await link(page, "More like this").first().click();
  await expect(titles(page)).toHaveText(names("--like=flask"));
  await page.getByRole("radio", { name: "hybrid" }).check();
  await expect(titles(page)).toHaveText(names("--like=flask", "--text=flask"));
  await page.getByRole("link", { name: /^Why/ }).first().click();
  await expect(page.getByText(/Number \d+ by BM25/)).toBeVisible();
  await expect(page.getByText(/Number \d+ by similarity/)).toBeVisible();
  await expect(page.getByText("It is in 2 documents")).toBeVisible();
});

test("words become a vector where the collection has an embedder", async ({ page, serve }) => {
  const embedder = createServer(async (request, response) => {
    const { input } = (await json(request)) as { input: string[] };
    const data = input.map((text, index) => ({
      index,
      embedding: /sea|ocean/.test(text) ? [1, 0] : [0, 1],
    }));
    response.setHeader("Content-Type", "application/json").end(JSON.stringify({ data }));
  });
  await once(embedder.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(embedder.address() as AddressInfo).port}/v1/embeddings`;
  const daemon = await serve(`--set=embedders.mock.url=${url}`, "--set=embedders.mock.model=mock");
  daemon.run("create", "c", "--field=title:text", "--vector=2", "--embed=mock:title");
  // Over HTTP, since a command would block this process, and the embedder with it.
  const put = (path: string, data: object) =>
    page.request.put(`${daemon.url}v1/collections/${path}`, { data, failOnStatusCode: true });
  await put("c/documents/a", { value: { title: "hills" } });
  await put("c/documents/b", { value: { title: "the sea" } });

  await visit(page, daemon, "c/search?mode=similar&q=ocean");
  await expect(titles(page)).toHaveText(["the sea", "hills"]);
  await visit(page, daemon, "c/document?key=a&edit=on");
  await page.getByLabel("Body").fill('{"title":"a calm sea"}');
  await page.getByRole("button", { name: "Save" }).click();
  await expect(link(page, "Edit")).toBeVisible();
  expect(daemon.json("get", "c", "a", "--with-vector").vector).toEqual([1, 0]);
});

test("the copied query runs, in each language", async ({ page, catalogue }) => {
  const where = encodeURIComponent(`material != 'it''s $HOME "x"'`);
  await visit(
    page,
    catalogue,
    `products/search?q=-kettle&where=${where}&f.category="Kitchen"&sort=price:asc&at=pin:launch`,
  );
  await expect(titles(page)).toHaveCount(4);
  const keys = await page.locator(".hit code").allTextContents();
  await link(page, "Copy query").click();
  const env = {
    ...process.env,
    PATH: `${dirname(BINARY)}:${process.env.PATH}`,
    ESKER_SERVER: catalogue.socket,
    NO_PROXY: "*",
  };

  for (const [language, start, interpreter] of [
    ["command", "esker", "sh"],
    ["curl", "curl", "sh"],
    ["Python", "import", "python3"],
  ] as const) {
    await page.getByRole("radio", { name: language }).check();
    await expect(page.locator("pre")).toContainText(start);
    const input = await page.locator("pre").innerText();
    const printed = execSync(interpreter, { input, env, encoding: "utf8", stdio: "pipe" });
    expect(Array.from(printed.matchAll(/(?:^|"key":")([\w-]+)/gm), (it) => it[1])).toEqual(keys);
  }
});

test("the copied Python prints bodies that are not JSON", async ({ page, serve }) => {
  const daemon = await serve();
  daemon.run("create", "c");
  daemon.run("put", "c", "k", "plain");
  await visit(page, daemon, "c/search?do=copy&of=Python");
  const input = await page.locator("pre").innerText();
  const env = { ...process.env, ESKER_SERVER: daemon.socket };
  expect(execSync("python3", { input, env, encoding: "utf8" })).toBe("k b'plain'\n");
});

test("a named vector alone is enough to find more like a row", async ({ page, serve }) => {
  const daemon = await serve();
  const vectors = { a: [1, 0], b: [0, 1], c: [1, 0.1] };
  const ops = Object.entries(vectors).map(([put, look]) => ({ put, value: {}, vectors: { look } }));
  daemon.run("create", "c", "--vector=look=2");
  daemon.feed(JSON.stringify({ ops }), "write", "c");
  await visit(page, daemon, "c/search");
  await link(page, "More like this").first().click();
  await expect(titles(page)).toHaveText(["c", "b"]);
});

test("Back from a document returns to its row", async ({ page, catalogue }) => {
  await visit(page, catalogue, "products/search");
  const last = titles(page).nth(19).getByRole("link");
  await last.click();
  await expect(page.locator("pre")).toBeVisible();
  await page.goBack();
  await expect(last).toBeInViewport();
  await link(page, "Next").click();
  await expect(titles(page)).toHaveCount(18);
  await expect(page.getByRole("searchbox")).toBeInViewport();
});
