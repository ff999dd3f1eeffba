"""examples/variants, on the real programs."""

import gzip
import shutil

import pytest

from harness import ROOT


def run(snug):
    """Returns the variants as planted.tsv has them, and each task's count of attempts."""
    env = {"SNUG": str(snug.bin / "snug"), "DEMO_DIR": str(snug.dir)}
    head, *lines = snug.call(["example/run"], env=env, timeout=280).stdout.splitlines()
    samples = [title.split("]")[1].split(":")[0] for title in head.split("\t")[3:]]
    found = {
        (sample, *fields[:3])
        for fields in (line.split("\t") for line in lines)
        for sample, genotype in zip(samples, fields[3:])
        if genotype != "0/0"
    }
    tasks = snug.json("status", "--json")
    return found, {(task["campaign"], task["id"]): len(task["attempts"]) for task in tasks}


def redone(before, after):
    return {task for task in after if after[task] != before[task]}


@pytest.mark.slow
def test_the_pipeline_finds_what_was_planted_and_redoes_what_a_change_reaches(snug):
    if not all(shutil.which(name) for name in ("bwa", "samtools", "bcftools")):
        pytest.skip("bwa, samtools or bcftools is not installed")
    shutil.copytree(ROOT / "examples/variants", snug.dir / "example")
    assert len(snug.read("example/snug.yaml").splitlines()) < 30
    found, first = run(snug)
    planted = {tuple(line.split("\t")) for line in snug.read("planted.tsv").splitlines()}
    assert found == planted and len(planted) == 12
    assert list(first.values()) == [1] * (6 + 3 + 3 + 1)
    assert run(snug) == (planted, first)

    fastq = snug.dir / "reads/B_L2_R1.fastq.gz"
    fastq.write_bytes(gzip.compress(gzip.decompress(fastq.read_bytes()).replace(b"II", b"I5")))
    found, second = run(snug)
    assert found == planted
    assert redone(first, second) == {
        ("align", "B-L2"), ("lanes", "B"), ("call", "B"), ("merge", "all")
    }

    rows = snug.read("samples.csv").splitlines(keepends=True)
    snug.write("samples.csv", "".join(row for row in rows if not row.startswith("C,")))
    found, third = run(snug)
    assert found == {variant for variant in planted if variant[0] != "C"}
    assert redone(second, third) == {("merge", "all")}
    assert snug.statuses("--name", "call") == {"A": "ok", "B": "ok", "C": "withdrawn"}
