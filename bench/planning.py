"""Planning many files with a size formula, beside the dry runs of make and Snakemake.

usage: planning.py [FILES]

The files are sparse. make runs without its built-in rules, which would slow it many times over,
and unlike the other two it does no sizing.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from readers import MIB, SNUG, measure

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
    print(f"| planning {count:,} files | seconds | against make | CPU against make | peak MiB |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), count)
        peer = None
        for name, argv in PLANNERS.items():
            if not shutil.which(argv[0]):
                print(f"| `{name}` | not installed | | | |")
                continue
            start = time.monotonic()
            cpu_s, peak = measure(argv, folder)
            wall_s = time.monotonic() - start
            peer = peer or (wall_s, cpu_s)
            ratios = f"{wall_s / peer[0]:.2f} | {cpu_s / peer[1]:.2f}"
            print(f"| `{name}` | {wall_s:.2f} | {ratios} | {peak / MIB:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
