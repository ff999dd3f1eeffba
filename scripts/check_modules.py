"""Checks the rules of docs/architecture.md that includes do not show.

Run it from the top of the tree. Calls are read from the symbols of the object files, so build
first. A module is one .c file.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Set

SRC = Path("src")
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)
TAG = re.compile(r"\b(?:struct|union|enum) (\w+)\s*\{")


class Symbols(NamedTuple):
    functions: Set[str]
    needed: Set[str]


def read_code() -> Dict[Path, str]:
    """Each source without its comments, with its lines where they were."""
    return {
        path: COMMENT_OR_LITERAL.sub(
            lambda m: "\n" * m[0].count("\n") if m[0][0] == "/" else m[0], path.read_text()
        )
        for path in sorted(SRC.rglob("*.[ch]"))
    }


def place(path: Path, match: "re.Match[str]") -> str:
    line = match.string.count("\n", 0, match.start()) + 1
    return f"{path}:{line}"


def repeated_tags(code: Dict[Path, str]) -> Iterator[str]:
    first: Dict[str, str] = {}
    for path, text in code.items():
        for match in TAG.finditer(text):
            if match[1] in first:
                yield f"{place(path, match)}: the tag '{match[1]}' is also at {first[match[1]]}"
            first.setdefault(match[1], place(path, match))


def scheduler_names(code: Dict[Path, str]) -> Iterator[str]:
    """A back end's name, as a whole string or in an identifier, outside its folder."""
    for folder in sorted(path for path in SRC.glob("scheduler/*") if path.is_dir()):
        name = folder.name
        use = re.compile(rf"{COMMENT_OR_LITERAL.pattern}|\w+")
        for path, text in code.items():
            if folder in path.parents or path == SRC / "scheduler/registry.h":
                continue
            for match in use.finditer(text):
                word = match[0].lower()
                if word == f'"{name}"' or (word[0] != '"' and name in word.split("_")):
                    yield f"{place(path, match)}: only {folder}/ may name {match[0]}"


def read_symbols(build: Path) -> Dict[Path, Symbols]:
    """Of every source in src/ and tools/. Objects whose source is gone are left out."""
    objects = {path.as_posix().split(".dir/")[-1]: path for path in build.rglob("*.c.o")}
    symbols = {}
    for source in sorted([*SRC.rglob("*.c"), *Path("tools").rglob("*.c")]):
        if f"{source}.o" not in objects:
            sys.exit(f"{source} has no object file in {build}/: build everything first")
        listing = subprocess.check_output(["nm", "-gP", objects[f"{source}.o"]], text=True)
        rows = [line.split()[:2] for line in listing.splitlines()]
        symbols[source] = Symbols(
            {name for name, kind in rows if kind == "T"},
            {name for name, kind in rows if kind == "U"},
        )
    return symbols


def call_cycles(symbols: Dict[Path, Symbols]) -> Iterator[str]:
    owner = {name: path for path, own in symbols.items() for name in own.functions}
    calls: Dict[Path, Dict[Path, str]] = defaultdict(dict)
    for path, own in symbols.items():
        for name in sorted(own.needed & owner.keys()):
            calls[path].setdefault(owner[name], name)
    done: Set[Path] = set()

    def visit(trail: List[Path]) -> Iterator[str]:
        for callee in calls[trail[-1]]:
            if callee in trail:
                cycle = [*trail[trail.index(callee) :], callee]
                steps = [f"{b} ({calls[a][b]})" for a, b in zip(cycle, cycle[1:])]
                yield f"{callee}: a cycle of calls: -> " + " -> ".join(steps)
            elif callee not in done:
                yield from visit([*trail, callee])
        done.add(trail[-1])

    for path in symbols:
        if path not in done:
            yield from visit([path])


def unused_functions(code: Dict[Path, str], symbols: Dict[Path, Symbols]) -> Iterator[str]:
    """Tests are no callers, so a hook that only they use counts as unused."""
    needed = {"main"}.union(*(own.needed for own in symbols.values()))
    for path in sorted(code.keys() & symbols.keys()):
        for name in sorted(symbols[path].functions - needed):
            if len(re.findall(rf"\b{name}\b", code[path])) == 1:
                yield f"{path}: nothing calls {name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=Path("build"))
    parser.add_argument("--unused", action="store_true", help="also find functions with no caller")
    args = parser.parse_args()
    code, symbols = read_code(), read_symbols(args.build)
    faults = [*repeated_tags(code), *scheduler_names(code), *call_cycles(symbols)]
    faults += unused_functions(code, symbols) if args.unused else []
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
