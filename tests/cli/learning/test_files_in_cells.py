"""With a table and only a cap, memory is learned from the sizes of the files in the cells."""

import re
import shlex

import pytest

from harness import MIB, SANITIZED

SIZES = [(10, 4), (3, 30), (25, 20), (5, 3), (30, 0), (12, 40), (18, 2), (40, 25), (8, 12), (22, 0)]


def write_sheet(snug, name, sizes):
    """A size of 0 leaves the cell empty."""
    rows = ["id,ref,r1,read 2,result"]
    snug.write("ref.fa", "x" * 5000)
    for number, pair in enumerate(sizes):
        paths = [f"{name}{number}_{mate}.fq" if size else "" for mate, size in enumerate(pair)]
        for path, size in filter(all, zip(paths, pair)):
            snug.write(path, "x" * size)
        rows.append(f"{name}{number},ref.fa,{','.join(paths)},{name}{number}.bam")
    snug.write(f"{name}.csv", "\n".join(rows) + "\n")


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory hides the small peaks")
@pytest.mark.parametrize(
    "reads, need, feature",
    [
        ("{r1} {read_2}", sum, '(disk_size(r1) + default(disk_size(col."read 2"), 0B))/1B'),
        ("{r1}", lambda pair: pair[0], "(disk_size(r1)/1B)"),
    ],
    ids=["both", "one"],
)
def test_requests_follow_the_files(snug, reads, need, feature):
    command = ("--", f"hog touch=$(cat {reads} 2>/dev/null | wc -c)M sleep=0.2")
    options = ("--name", "c", "--max-mem", "1G")
    write_sheet(snug, "old", SIZES)
    snug("run", "-j4", *options, "--table", "old.csv", *command)
    formula = shlex.split(re.search(r"tasks: --mem (.*)", snug("status").stdout)[1])[0]
    assert feature in formula

    write_sheet(snug, "new", new := [(9, 3), (38, 22), (20, 0)])
    for flags in (), ("--mem", formula):
        planned = snug.json("plan", "--json", *options, *flags, "--table", "new.csv", *command)
        assert len(planned) == len(new)
        for task, pair in zip(planned, new):
            assert need(pair) < task["mem"] / MIB < 1.6 * need(pair) + 16
