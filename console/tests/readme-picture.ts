// Takes the picture that the README opens with: `npm run picture`.

import { expect, test, visit } from "./fixtures";

test.use({ viewport: { width: 1180, height: 800 }, deviceScaleFactor: 1.5 });

test("the README's picture", async ({ page, demo }) => {
  await visit(page, demo, "products/search?q=kettle&vs=pin:before-sale&where=price < 100");
  await expect(page.getByText("from A to B")).toBeVisible();
  await expect(page.getByRole("slider").last()).toHaveValue("4");
  await page.screenshot({ path: "../docs/guides/console.png" });
});
