"""Planning many files with a size formula, beside the dry runs of make and Snakemake.

usage: planning.py [FILES]

The files are sparse. make runs without its built-in rules, which would slow it many times over,
and unlike the other two it does no sizing.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from timing import MIB, SNUG, print_ratios, timed

MAKEFILE = """\
all: $(patsubst in/%.txt,out/%.txt,$(wildcard in/*.txt))
out/%.txt: in/%.txt
\tcp $< $@
"""
SNAKEFILE = """\
rule all:
    input: expand("out/{name}.txt", name=glob_wildcards("in/{name}.txt").name)

rule copy:
    input: "in/{name}.txt"
    output: "out/{name}.txt"
    resources: mem_mb=lambda wildcards, input: int(input.size_mb * 3 + 100)
    shell: "cp {input} {output}"
"""
PLAN = ["plan", "in", "--mem", "size*3 + 100M"]
COPY = ["--", "cp", "{}", "{out}"]
PLANNERS = {
    "make -rn": ["make", "-rn"],
    "snug plan": [SNUG, *PLAN, *COPY],
    "snug plan --json": [SNUG, *PLAN, "--json", *COPY],
    "snakemake -n": ["snakemake", "-n", "--quiet"],
}


def write_project(root, count):
    (root / "Makefile").write_text(MAKEFILE)
    (root / "Snakefile").write_text(SNAKEFILE)
    (root / "in").mkdir()
    for i in range(count):
        with open(root / f"in/{i}.txt", "w") as file:
            file.truncate(i * 997 % (100 * MIB))


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), count)
        installed = {name: argv for name, argv in PLANNERS.items() if shutil.which(argv[0])}
        costs = {f"`{name}`": timed(argv, folder) for name, argv in installed.items()}
    print_ratios(f"planning {count:,} files", costs)
    for name in PLANNERS.keys() - installed.keys():
        print(f"\n`{name}` is not installed, so it is left out")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
