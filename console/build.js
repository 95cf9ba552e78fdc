// Bundles src/ into dist/, which the binary embeds. With --check, it fails if dist/ is out of date.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const read = (path) => readFileSync(path, "utf8");
const GENERATED = "/* Generated from console/src by `npm run build`. Do not edit. */";

// The libraries' licences ask that their notices go with every copy.
const notices = Object.entries(JSON.parse(read("package.json")).dependencies).map(
  ([name, version]) => `/* ${name} ${version}\n\n${read(`node_modules/${name}/LICENSE`)}*/`,
);

const { outputFiles } = await build({
  entryPoints: [
    { in: "src/main.tsx", out: "console" },
    { in: "src/styles/index.css", out: "console" },
  ],
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  banner: { js: [GENERATED, ...notices].join("\n"), css: GENERATED },
  write: false,
});

for (const { path, text } of outputFiles) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, text);
  } else if (read(path) !== text) {
    console.error(`${path} is out of date; run \`npm run build\``);
    process.exitCode = 1;
  }
}
