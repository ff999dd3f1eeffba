"""A job records the files that it really ran on."""

import shutil

import pytest

from clusters import REAL_PBS, both, on, slow


@slow
@both
def test_a_script_edited_while_its_job_waits_is_recorded_as_it_ran(cluster):
    snug = cluster.snug
    snug.write("job.sh", "echo old")
    process = cluster.start(cluster.hold_option(), command="sh job.sh {}", words="a")
    job = cluster.submitted_id()
    snug.write("job.sh", "echo new")
    cluster.release(job)
    cluster.finish(process)
    assert snug("cat").stdout == "new\n"
    snug.write("job.sh", "echo old")
    assert snug.statuses() == {"a": "stale"}


@slow
@on("pbs")
@pytest.mark.skipif(REAL_PBS, reason="strace cannot follow the jobs of a real server")
def test_no_job_hashes_a_file_that_tasks_share(cluster):
    """The stand-in's jobs descend from snug, so they are traced too."""
    snug = cluster.snug
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    snug.write("ref.fa", "x" * 2**20)
    snug.write("sub.fa", "y" * 2**20)
    snug.write("s.csv", "id,ref\na,sub.fa\nb,sub.fa\nc,sub.fa\n")
    line = "run --on pbs --name c --mem 200M --time 3min --pack 1 --table s.csv -- ls ref.fa {ref}"
    trace = ["strace", "-fy", "-o", "trace", "-e", "trace=pread64", snug.bin / "snug"]
    snug.call([*trace, *line.split()], env={"ASAN_OPTIONS": "detect_leaks=0"}, timeout=170)
    reads = snug.read("trace").splitlines()
    assert len({read.split()[0] for read in reads if "/1.jsonl>" in read}) > 3
    for name in ("ref.fa>", "sub.fa>"):
        assert sum(name in read for read in reads) == 2**20 // 2**16
