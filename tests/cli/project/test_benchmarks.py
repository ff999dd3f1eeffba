"""The benchmarks that take a size still run, at a tiny one. No time is judged here."""

import os
import shutil
import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("time"), reason="GNU time is not installed")


def rows_of(snug, script, size, **options):
    shutil.copytree(ROOT / "bench", snug.dir / "bench")
    (snug.dir / "tests").symlink_to(ROOT / "tests")
    argv = [sys.executable, f"bench/{script}.py", str(size)]
    printed = snug.call(argv, env={"SNUG": str(snug.bin / "snug")}, **options).stdout
    rows = (line.strip("| ").split(" | ") for line in printed.splitlines() if line[:3] == "| `")
    return {name.strip("`"): cells for name, *cells in rows}


def test_planning_compares_snug_with_make(snug):
    rows = rows_of(snug, "planning", 20)
    assert rows["make -rn"][1:3] == ["1.00", "1.00"]
    assert {"snug plan", "snug plan --json"} <= set(rows)


def test_every_reader_opens_the_synthetic_run(snug):
    rows = rows_of(snug, "readers", 200)
    counts = {name: cells[0] for name, cells in rows.items()}
    assert counts == dict.fromkeys(["status", "status --json", "merge", "report"], "200")


@pytest.mark.slow
def test_cutting_is_compared_with_one_pass(snug):
    rows = rows_of(snug, "pieces", 1)
    assert rows["gzip -dcf"][1] == "1.00"
    assert {"snug run", "snug plan"} <= set(rows)


@pytest.mark.slow
def test_resuming_compares_snug_with_make(snug):
    rows = rows_of(snug, "resuming", 20)
    assert {"make -r", "snug run", "first run", "--list", ":::"} <= set(rows)


@pytest.mark.slow
@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("slurmctld", path="/usr/sbin"), reason="needs a Slurm lab"
)
def test_allocations_are_compared_with_a_job_array(snug):
    (figures,) = rows_of(snug, "allocations", "broken=2", user=0, timeout=300).values()
    assert figures == ["2", "2"]
