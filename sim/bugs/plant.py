#!/usr/bin/env python3
"""Plants the bugs of bugs.toml in a copy of the tree, and shows that the simulator catches each.

Usage: plant.py [BUG...]. All of them go into one build, each behind a switch in the environment.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TREE = ROOT / "target" / "planted"
SIMULATOR = "esker-sim"
SEEDS = 2000
SEEDS_A_RUN = 10

Bug = dict[str, str]


def read_tree() -> dict[Path, bytes]:
    listed = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT)
    paths = [Path(name) for name in listed.decode().split("\0")]
    return {path: (ROOT / path).read_bytes() for path in paths if (ROOT / path).is_file()}


def plant(files: dict[Path, bytes], name: str, bug: Bug) -> None:
    """Finds the code wherever in its folder it is, and however it is broken into lines."""
    good = re.compile(r"\s*".join(map(re.escape, re.findall(r"\w+|\S", bug["good"]))).encode())
    sources = [path for path in files if path.is_relative_to(bug["within"])]
    places = [(path, found) for path in sources for found in good.finditer(files[path])]
    if len(places) != 1:
        sys.exit(f"{name}: {bug['within']} has {len(places)} places like {bug['good']!r}")
    [(path, found)] = places
    switch = f'std::env::var("ESKER_BUG").is_ok_and(|bug| bug == "{name}")'
    bad = bug["bad"].replace("BUG", switch).encode().replace(b"GOOD", found[0])
    files[path] = files[path][: found.start()] + bad + files[path][found.end() :]


def write_tree(files: dict[Path, bytes]) -> None:
    # Under a version of its own it shares the build of the dependencies, and of nothing else.
    manifest = Path("Cargo.toml")
    files[manifest] = re.sub(rb'(?m)^(version = ".*)"', rb'\1-planted"', files[manifest])
    shutil.rmtree(TREE, ignore_errors=True)
    for path, contents in files.items():
        (TREE / path).parent.mkdir(parents=True, exist_ok=True)
        (TREE / path).write_bytes(contents)


def build(tests: set[str]) -> dict[str, str]:
    """Gives the simulator and those test programs, by name."""
    # Under a name of its own, so that nobody runs it by mistake.
    (TREE / "sim/examples").mkdir()
    (TREE / "sim/src/main.rs").rename(TREE / f"sim/examples/{SIMULATOR}.rs")
    command = f"cargo build --profile checked -p esker-sim --example {SIMULATOR}".split()
    command += [f"--test={test}" for test in sorted(tests)]
    command += [f"--target-dir={TREE.parent}", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=TREE).splitlines())
    return {it["target"]["name"]: it["executable"] for it in messages if it.get("executable")}


def checks(bug: Bug) -> Iterator[list[str]]:
    if "test" in bug:
        yield bug["test"].split()
        return
    for first in range(0, SEEDS, SEEDS_A_RUN):
        seeds = f"--threads 1 --first {first} --seeds {SEEDS_A_RUN}"
        yield f"{SIMULATOR} {bug.get('flags', '')} {seeds}".split()


def complaint(programs: dict[str, str], check: list[str], bug: str) -> str | None:
    environment = {**os.environ, "ESKER_BUG": bug, "RUST_BACKTRACE": "0"}
    command = [programs[check[0]], *check[1:]]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    found = re.search(r"panicked at (.*)\n(.*)", run.stdout + run.stderr)
    return f"{found[1]} {found[2][:120]}" if found and run.returncode != 0 else None


def is_caught(programs: dict[str, str], name: str, bug: Bug) -> bool:
    for check in checks(bug):
        if said := complaint(programs, check, name):
            if complaint(programs, check, "none"):
                sys.exit(f"`{' '.join(check)}` fails with no bug too")
            print(f"{name}: caught by `{' '.join(check)}`\n    {said}", flush=True)
            return True
    print(f"{name}: MISSED", flush=True)
    return False


def main() -> None:
    bugs, files = tomllib.loads((HERE / "bugs.toml").read_text()), read_tree()
    chosen = {name: bugs[name] for name in sys.argv[1:] or bugs}
    for name, bug in bugs.items():
        plant(files, name, bug)
    write_tree(files)
    programs = build({bug["test"].split()[0] for bug in chosen.values() if "test" in bug})
    caught = [is_caught(programs, name, bug) for name, bug in chosen.items()]
    sys.exit(0 if all(caught) else 1)


if __name__ == "__main__":
    main()
