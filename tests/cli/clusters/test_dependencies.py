"""A job records the files that its task really read."""

import shutil
import time

import pytest

from clusters import REAL_PBS, both, on, slow
from harness import SANITIZED, wait_for

COMMAND = "cat ref {} > {out}/r; echo {} >> runs"


@slow
@both
def test_files_that_are_edited_while_the_job_waits(cluster):
    snug = cluster.snug
    for name in "ref", "a", "b":
        snug.write(name, "old ")
    process = cluster.start(cluster.hold_option(), "--pack", 2, command=COMMAND, words="ab")
    job = cluster.submitted_id()
    snug.write("ref", "new ")
    snug.write("a", "new ")
    cluster.release(job)
    cluster.finish(process)
    assert [snug.read(f"snug-run/c/out/{id}/r") for id in "ab"] == ["new new ", "new old "]
    cluster.run(command=COMMAND, words="ab")
    cluster.assert_each_ran_once("ab")

    snug.write("a", "old ")
    assert snug.statuses() == {"a": "stale", "b": "ok"}
    snug.write("ref", "old ")
    assert snug.statuses() == {"a": "stale", "b": "stale"}


@slow
@both
def test_a_file_that_is_edited_while_the_task_runs(cluster):
    command = COMMAND + "; until test -e go; do sleep 0.2; done"
    snug = cluster.snug
    for name in "ref", "a":
        snug.write(name, "old ")
    process = cluster.start(command=command, words="a")
    cluster.await_runs(1)
    snug.write("ref", "new ")
    cluster.let_go()
    assert "'ref'" in cluster.finish(process, expect=1)
    assert snug.statuses() == {"a": "stale"}
    cluster.run("--rerun-stale", command=command, words="a")
    assert snug.read("snug-run/c/out/a/r") == "new old "


# Saves what it read, and waits to be stopped. With `go` there it finishes, from the checkpoint
# if it is given one.
STEPPER = """#!/bin/sh
if [ -n "$4" ]; then cp "$4" "$3/state.ckpt"; else cat "$1" "$2" > "$3/state.ckpt"; fi
echo "${4:+resumed}." >> runs
[ -e go ] || exec sleep 170
"""


@slow
@both
@pytest.mark.parametrize("edited", [None, "ref", "a"])
def test_a_checkpoint_is_not_resumed_after_an_edit_while_the_job_waits(cluster, edited):
    snug, command = cluster.snug, "./stepper ref {} {out} {checkpoint}"
    snug.write("stepper", STEPPER, executable=True)
    for name in "ref", "a":
        snug.write(name, "old ")
    process = cluster.start("--checkpoint", "*.ckpt", command=command, words="a")
    cluster.await_runs(1)
    snug("cancel")
    cluster.finish(process, expect=130)

    cluster.let_go()
    options = "--checkpoint", "*.ckpt", cluster.hold_option()
    process = cluster.start(*options, command=command, words="a")
    job = wait_for(lambda: cluster.events("accepted")[1:])[0]["job_id"]
    if edited:
        snug.write(edited, "new ")
    cluster.release(job)
    cluster.finish(process)
    assert snug.read("runs").split() == [".", "." if edited else "resumed."]
    assert snug.read("snug-run/c/out/a/state.ckpt") == snug.read("ref") + snug.read("a")


@slow
@on("pbs")
@pytest.mark.skipif(REAL_PBS or SANITIZED or not shutil.which("strace"), reason="needs strace")
def test_a_shared_file_is_hashed_once_and_not_by_each_job(cluster):
    """strace follows the stand-in's jobs, and lasts as long as they do."""
    snug = cluster.snug
    path = snug.write("ref", "A" * 2**21)
    wait_for(lambda: time.time() - path.stat().st_ctime > 2)  # a newer timestamp proves nothing
    arguments = cluster.args(["--pack", 1], "test -s ref && echo {} >> runs", "abc")
    trace = "strace -ff -qq -y -o reads -e trace=read,pread64 -e signal=none".split()
    snug.call([*trace, snug.bin / "snug", *arguments])
    cluster.assert_each_ran_once()
    assert len({cluster.job_of(task) for task in "abc"}) == 3
    calls = "".join(path.read_text() for path in snug.dir.glob("reads.*")).splitlines()
    reads = [line for line in calls if "/ref>" in line]
    assert 2**21 <= sum(int(line.rpartition("= ")[2]) for line in reads) < 2 * 2**21, reads
