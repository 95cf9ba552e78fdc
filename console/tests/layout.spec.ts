import { expect, link, test, visit } from "./fixtures";

test("every page fits a phone, and follows the colour scheme", async ({ page, catalogue }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [place, landmark] of [
    ["", "Documents38"],
    ["collections/products/search?q=kettle&mode=hybrid&like=flask&at=pin:launch", "Revert to here"],
    ["collections/products/search?vs=pin:launch", "entered"],
    ["collections/products/document?key=kettle-red", "Summer sale"],
    ["collections/products/changes", "Summer sale"],
    ["collections/products/overview", "bargains"],
    ["collections/products/import", "to add its records"],
    ["health", "Median latency"],
  ] as const) {
    await page.goto(`${catalogue.url}#/${place}`);
    await expect(page.locator("main")).toContainText(landmark);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), place).toBe(360);
  }
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(246, 246, 243)");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(17, 20, 21)");
});

test("a dialog opens and closes by keyboard, and gives the focus back", async ({
  page,
  catalogue,
}) => {
  await visit(page, catalogue, "products/search");
  await link(page, "Open a key").press("Enter");
  await expect(page.getByLabel("Key", { exact: true })).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(page.getByRole("dialog")).toBeHidden();
  await expect(link(page, "Open a key")).toBeFocused();
  await page.goBack();
  await expect(page.getByRole("dialog")).toBeVisible();
});
