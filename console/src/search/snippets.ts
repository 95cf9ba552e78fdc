// A request as a program would make it. The members of a request are the command's flags and
// Python's arguments too.

import { type ReadRequest, readKind } from "../api/collection";
import { shortName } from "../lib/names";

export interface Target {
  name: string;
  /** Of the route. */
  url: string;
  needsToken: boolean;
  /** Otherwise a body may be any bytes. */
  isJson: boolean;
}

const members = (request: ReadRequest) =>
  Object.entries(request).filter(([, value]) => value !== undefined);

function quote(word: string): string {
  return /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function curl(request: ReadRequest, { url, needsToken }: Target): string {
  const token = needsToken ? ['-H "Authorization: Bearer $ESKER_TOKEN"'] : [];
  return [`curl ${quote(url)}`, ...token, `--data-raw ${quote(JSON.stringify(request))}`].join(
    " \\\n  ",
  );
}

function command(request: ReadRequest, { name }: Target): string {
  const flags = members(request).flatMap(([member, value]) => {
    const flag = `--${member.replaceAll("_", "-")}`;
    if (value === true) return flag;
    const words = member === "vector" ? [JSON.stringify(value)] : [value].flat().map(String);
    return words.map((word) => `${flag}${word.startsWith("-") ? "=" : " "}${quote(word)}`);
  });
  return [`esker ${readKind(request)} ${quote(shortName(name))}`, ...flags].join(" \\\n  ");
}

function python({ as_of, ...request }: ReadRequest, { name, isJson }: Target): string {
  const literal = (value: unknown) => (value === true ? "True" : JSON.stringify(value));
  const past = as_of ? `.as_of(${literal(as_of)})` : "";
  return [
    "import esker",
    "",
    `collection = esker.connect()[${literal(shortName(name))}]`,
    `page = collection${past}.${readKind(request) === "search" ? "search" : "page"}(`,
    ...members(request).map(([member, value]) => `    ${member}=${literal(value)},`),
    ")",
    "for row in page:",
    `    print(row.key, row.${isJson ? "value" : "body"})`,
  ].join("\n");
}

export const SNIPPETS = { curl, Python: python, command };
