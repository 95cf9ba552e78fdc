#!/usr/bin/env python3
"""Checks that imports point one way within each crate.

A crate's root names its modules in a comment, lowest first, and each imports only from those
before it. Within a module, no file may reach itself through its imports. An import counts against
the file that defines the item, so a re-export is no dependency.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ORDER = re.compile(r"^//! Modules, lowest first:\n//!\n((?://! .*\n)+)", re.MULTILINE)
NOISE = re.compile(r"""//.*|r#"(?s:.*?)"#|'(?:\\.|[^'\\])'|"(?:\\(?s:.)|[^"\\])*\"""")
TESTS = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"(pub(?:\([\w ]+\))? )?\buse ([^;<]+);")

Name = tuple[str, ...]


def branches(tree: str) -> list[str]:
    """`a::{b, c::{d, e as f}}` as `a::b`, `a::c::d` and `a::c::e as f`."""
    while inner := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        leaves = [inner[1] + leaf.strip() for leaf in inner[2].split(",") if leaf.strip()]
        tree = tree[: inner.start()] + ",".join(leaves) + tree[inner.end() :]
    return [leaf.strip().removesuffix("::self") for leaf in tree.split(",")]


class Module:
    def __init__(self, file: Path) -> None:
        self.file = file
        code = TESTS.sub("", NOISE.sub("", file.read_text()))
        body = USE.sub("", code)
        self.bindings: dict[str, Name] = {}
        self.uses = [tuple(it.split("::")) for it in re.findall(r"\b[a-z_]+(?:::\w+)+", body)]
        for is_public, tree in USE.findall(code):
            for branch in branches(tree):
                path, _, alias = branch.partition(" as ")
                name = tuple(path.split("::"))
                self.bindings[alias or name[-1]] = name
                if not is_public or re.search(rf"\b{re.escape(alias or name[-1])}\b", body):
                    self.uses.append(name)


class Crate:
    def __init__(self, source: Path) -> None:
        self.modules: dict[Name, Module] = {}
        root = source / ("lib.rs" if (source / "lib.rs").exists() else "main.rs")
        for file in sorted(source.rglob("*.rs")):
            name = file.relative_to(source).with_suffix("").parts
            if file == root or file.name != "main.rs":
                name = () if file == root else name[:-1] if name[-1] == "mod" else name
                self.modules[name] = Module(file)

    def definer(self, at: Name, path: Name) -> Name | None:
        """The module that defines what `path` means in module `at`. None if it is another crate's."""
        for index, step in enumerate(path):
            bound = self.modules[at].bindings.get(step)
            if step in ("crate", "self", "super"):
                at = {"crate": (), "self": at, "super": at[:-1]}[step]
            elif (*at, step) in self.modules and (index + 1 < len(path) or not bound):
                at = (*at, step)
            elif bound and bound[0] != step:
                return self.definer(at, bound + path[index + 1 :])
            elif bound and (*at, step) in self.modules:
                return (*at, step)
            else:
                return at if index and not bound else None
        return at

    def imports(self, name: Name) -> set[Name]:
        found = {self.definer(name, path) for path in self.modules[name].uses}
        return {it for it in found if it is not None and it != name}

    def problems(self) -> Iterator[str]:
        def shown(name: Name) -> str:
            return str(self.modules[name].file.relative_to(ROOT))

        stated = ORDER.search(self.modules[()].file.read_text())
        order = re.findall(r"^//! - `(\w+)`", stated[1], re.MULTILINE) if stated else []
        graph = {name: self.imports(name) for name in self.modules}
        if sorted(order) != sorted({name[0] for name in graph if name}):
            yield f"{shown(())} must list each of its modules once, lowest first"
        else:
            for name, imported in graph.items():
                for other in sorted(imported):
                    if name and (not other or order.index(other[0]) > order.index(name[0])):
                        yield f"{shown(name)} imports from {shown(other)}, which is above it"
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as circle:
            yield "a circle: " + " imports ".join(map(shown, reversed(circle.args[1])))


def main() -> int:
    members = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["members"]
    problems = [it for member in members for it in Crate(ROOT / member / "src").problems()]
    print(*problems, sep="\n", end="\n" if problems else "", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
