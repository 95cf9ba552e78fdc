import { readFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { button, expect, link, test, titles, visit } from "./fixtures";

async function drop(page: Page, name: string, text: string) {
  const dataTransfer = await page.evaluateHandle(
    (file) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([file.text], file.name));
      return transfer;
    },
    { name, text },
  );
  await page.getByText("Drop a CSV, JSON or Parquet file").dispatchEvent("drop", { dataTransfer });
}

test("a dropped CSV becomes a collection, with the schema edited and bad rows explained", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  await page.goto(daemon.url);
  await expect(page.getByText("There are no collections yet")).toBeVisible();
  await drop(
    page,
    "My Books.csv",
    "year,isbn,title\n1965,a1,Sands of the desert\n1965,b2,An ocean that thinks\nsoon,c3,Not yet written\n",
  );
  await expect(page.getByLabel("isbn is part of the key")).toBeChecked();
  await expect(page.getByLabel("Type of year")).toHaveValue("keyword");
  await page.getByLabel("Type of year").selectOption("int");
  await page.getByLabel("Type of title").selectOption("text:english");
  await button(page, "Create and import").click();

  await expect(page.getByRole("heading", { name: "Imported 2 records" })).toBeVisible();
  await expect(page.getByRole("row").last()).toContainText(/^4.*"year".*soon/);
  await link(page, "Search my-books").click();
  await page.getByRole("searchbox").fill("thinking ");
  await expect(titles(page)).toHaveText(["An ocean that thinks"]);
  expect(daemon.json("get", "my-books", "a1").value.year).toBe(1965);
  expect(daemon.json("log", "my-books")).toMatchObject({ message: "Import My Books.csv", puts: 2 });
});

test("JSON brings its vectors, Parquet is read, and an unreadable file is explained", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  const choose = async (name: string, buffer: Buffer) => {
    await page.goto(daemon.url);
    await page.locator("[type=file]").setInputFiles({ name, buffer, mimeType: "" });
  };
  await choose("v.json", Buffer.from('[{"id":9007199254740993,"embedding":[0.5,1]}]'));
  await button(page, "Create and import").click();
  await expect(page.getByText("The collection has 1 document.")).toBeVisible();
  expect(daemon.json("get", "v", "9007199254740993", "--with-vector").vector).toEqual([0.5, 1]);

  await choose(
    "p.parquet",
    readFileSync(new URL("../../cli/tests/data/polars.parquet", import.meta.url)),
  );
  await button(page, "Create and import").click();
  await expect(page.getByRole("heading", { name: /^Imported [1-9]/ })).toBeVisible();
  await page.getByRole("button", { name: "Drop it" }).click();
  await expect(button(page, "Create and import")).toBeEnabled();
  expect(daemon.json("list").name).toBe("default/v");

  await choose("bad.parquet", Buffer.from("a,b\n1,2\n"));
  await expect(page.getByRole("alert")).toContainText(/parquet/i);
  await expect(button(page, "Create and import")).toBeDisabled();
});

test("the overview adds a field and a pin, and drops a view", async ({ page, demo }) => {
  await visit(page, demo, "products/overview");
  await expect(page.getByRole("region", { name: "Views" })).toContainText("bargainsprice < 20");
  await link(page, "Add a field").click();
  await page.getByRole("textbox", { name: "Name" }).fill("weight");
  await page.getByLabel("Type").selectOption("float");
  await button(page, "Add").click();
  await expect(page.getByRole("row", { name: "weight float" })).toBeVisible();
  await link(page, "Pin the present").click();
  await page.keyboard.type("today\n");
  await expect(link(page, "today")).toBeVisible();

  await link(page, "bargains").click();
  await expect(page.getByText("Behind products")).toBeVisible();
  await link(page, "Drop").click();
  await expect(page.getByRole("dialog")).toContainText(
    `deletes ${demo.json("count", "bargains").count} documents`,
  );
  await expect(button(page, "Drop for good")).toBeDisabled();
  await page.getByLabel("to confirm").fill("bargains");
  await button(page, "Drop for good").click();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(["products"]);
  await visit(page, demo, "bargains/search");
  await expect(page.getByText("There is no collection bargains")).toBeVisible();
});

test("a collection may have a name in any script", async ({ page, serve }) => {
  const daemon = await serve();
  await page.goto(daemon.url);
  await drop(page, "Bøker 書.csv", "id,n\na,1\n");
  await button(page, "Create and import").click();
  await link(page, "Search bøker-書").click();
  await expect(titles(page)).toHaveText(["a"]);
  await page.reload();
  await link(page, "a").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("bøker-書");
  await expect(page.locator("pre")).toContainText('"n": 1');
});

test("a file is added to a collection by the key that it has, and that is undone", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  daemon.run("create", "c", "--field=n:int", "--vector=2");
  daemon.run("put", "c", "a", '{"sku":"a","n":1}', "--vector=[1,0]");
  await visit(page, daemon, "c/search");
  await link(page, "Import").click();
  await drop(page, "more.csv", "id,sku,n\n1,a,9007199254740993\n2,b,2\n3,c,many\n");
  await expect(page.getByLabel("sku is part of the key")).toBeChecked();
  await expect(page.getByLabel("id is part of the key")).not.toBeChecked();
  await expect(page.getByText("will have no vector")).toBeVisible();
  await button(page, "Import").click();
  await expect(page.getByRole("heading", { name: "Imported 2 records" })).toBeVisible();
  await expect(page.getByRole("row").last()).toContainText(/^4.*"n".*many/);
  await expect(page.getByRole("button", { name: "Drop it" })).toBeHidden();
  expect(daemon.run("get", "c", "a", "--raw")).toBe('{"id":"1","sku":"a","n":9007199254740993}');

  await link(page, "Undo").click();
  await expect(page.getByRole("dialog")).toContainText("put back 1 document and delete 1");
  await button(page, "Undo").click();
  await expect(titles(page)).toHaveText(["a"]);
  expect(daemon.json("get", "c", "a", "--with-vector")).toMatchObject({
    value: { n: 1 },
    vector: [1, 0],
  });
});

test("an added file fills the only dense vector, whatever its name", async ({ page, serve }) => {
  const daemon = await serve();
  daemon.run("create", "c", "--vector=v2=2", "--vector=terms=sparse");
  await visit(page, daemon, "c/import");
  await drop(page, "more.jsonl", '{"id":"a","embedding":[0.5,1]}');
  await button(page, "Import").click();
  await expect(page.getByRole("heading", { name: "Imported 1 record" })).toBeVisible();
  expect(daemon.json("get", "c", "a", "--with-vector").vectors).toEqual({ v2: [0.5, 1] });
});

test("an added file keeps its numbers where there is no vector, and no key is guessed", async ({
  page,
  serve,
}) => {
  const daemon = await serve();
  daemon.run("create", "c");
  daemon.run("put", "c", "k", "{}");
  await visit(page, daemon, "c/import");
  await drop(page, "more.jsonl", '{"id":"a","embedding":[0.5,1]}');
  await expect(page.getByText("Tick the member that is the key")).toBeVisible();
  await expect(button(page, "Import")).toBeDisabled();
  await page.getByLabel("id is part of the key").check();
  await button(page, "Import").click();
  await expect(page.getByText("The collection has 2 documents.")).toBeVisible();
  expect(daemon.run("get", "c", "a", "--raw")).toBe('{"id":"a","embedding":[0.5,1]}');
});
