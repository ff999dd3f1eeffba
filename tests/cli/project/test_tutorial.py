"""The README's first run and docs/tutorial.md, typed as a reader would, print what they show.

In a `console` block, `...` stands for lines that are left out. Times, sizes and -d may differ.
"""

import re

from clusters import on
from harness import ROOT

BLOCK = re.compile(r"^```(sh|console)\n(.*?)^```\n", re.S | re.M)
AMOUNT = re.compile(r"(?<= in )\d.*|[\d.]+ ?[KMG](iB)?\b|(?<= -d )\S+")
FAILURES = re.compile(r"\d+ (out_of_memory|error)")


def follow(snug, text):
    """Runs the page's commands in order, and checks the lines that it shows after each."""
    for kind, block in BLOCK.findall(text):
        if kind == "sh":
            snug.call(["bash", "-ec", block])
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            if command.startswith("make "):  # test_manual.py covers the checkout's commands
                continue
            status = 1 if FAILURES.search(shown) else 0
            said = snug.shell(f"exec 2>&1; {command}", expect=None, timeout=400)
            assert said.returncode == status, f"{command}\n{said.stdout}"
            lines = AMOUNT.sub("N", shown).splitlines()
            pattern = "".join("(.*\n)*" if x == "..." else re.escape(x) + "\n" for x in lines)
            assert re.fullmatch(pattern, AMOUNT.sub("N", said.stdout)), f"{command}\n{said.stdout}"


def test_the_first_run_of_the_readme(snug):
    follow(snug, (ROOT / "README.md").read_text())
    assert snug.statuses() == {"data/large.txt": "ok", "data/small.txt": "ok"}


@on("pbs")
def test_the_tutorial(cluster):
    snug = cluster.snug
    follow(snug, (ROOT / "docs/tutorial.md").read_text().replace("--on slurm", "--on pbs"))
    assert "samples/lung.fa,ok,31,7\n" in snug.read("snug-run/kmers.csv")
    assert snug.read("snug-run/kmers-hpc.csv") == snug.read("snug-run/kmers.csv")
    assert all(task["attempts"][-1]["job"] for task in snug.tasks("--name", "kmers-hpc").values())
    assert "kmers-hpc" in snug.read("snug-run/report.html")
