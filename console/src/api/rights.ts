// What a token's grants allow. This only decides what to offer: the daemon judges every request.

import { hasPrefix, type Key } from "../lib/keys";
import { fullName, shortName } from "../lib/names";
import type { Access } from "./types";

const LADDER = ["monitor", "read", "write", "admin"];
const ON_FOLLOWER: Record<string, Level> = { write: "read", admin: "read", erase: "monitor" };

export type Level = "monitor" | "read" | "write" | "admin" | "erase";

interface Grant {
  level: string;
  scope: string;
  /** Empty for every key. */
  prefix: string;
}

function includes(granted: string, wanted: Level): boolean {
  if (granted === "erase") return wanted === "erase" || wanted === "monitor";
  return wanted !== "erase" && LADDER.indexOf(granted) >= LADDER.indexOf(wanted);
}

export class Rights {
  readonly #grants: Grant[];

  /** A follower refuses every change, whatever the token. */
  constructor(
    readonly access: Access,
    readonly isFollower = false,
  ) {
    this.#grants = access.grants.map((grant) => {
      const [level = "", scope = "", ...prefix] = grant.split(":");
      return {
        level: (isFollower && ON_FOLLOWER[level]) || level,
        scope,
        prefix: prefix.join(":"),
      };
    });
  }

  /** Of the keys that are granted. The empty prefix stands for all. */
  prefixes(level: Level, collection: string): string[] {
    const scopes = ["*", collection, `${collection.split("/")[0]}/*`];
    const applies = (it: Grant) => includes(it.level, level) && scopes.includes(it.scope);
    return [...new Set(this.#grants.filter(applies).map((it) => it.prefix))];
  }

  onPart(level: Level, collection: string): boolean {
    return this.prefixes(level, collection).length > 0;
  }

  /** `*` asks about the daemon itself. */
  onWhole(level: Level, collection: string): boolean {
    return !this.access.filtered && this.prefixes(level, collection).includes("");
  }

  onKey(level: Level, collection: string, key: Key): boolean {
    return this.prefixes(level, collection).some((prefix) => hasPrefix(key, prefix));
  }

  /** Under some name, other than `taken`. */
  mayCreate(taken?: string): boolean {
    return this.#grants.some((it) => it.level === "admin" && it.scope !== taken);
  }

  /** `wanted` if the token may create it, or else a name like it that it may. */
  creatableName(wanted: string, taken?: string): string {
    if (this.onWhole("admin", fullName(wanted))) return wanted;
    const grant = this.#grants.find((it) => it.level === "admin" && it.scope !== taken);
    return shortName(grant?.scope.replace("*", wanted.replace(/.*\//, "")) ?? wanted);
  }
}
