"""A checkpoint is resumed only while the files that it was made from are as they were."""

import pytest

from harness import wait_for

# Each attempt saves a checkpoint, runs the next line of `steps`, and is killed as if for memory.
# The attempt that finds no line succeeds. A step stands for what the task, or anyone, does then.
STEPPER = """#!/bin/sh
echo "${2:+resumed}." >> runs
echo $$ > "$1/state.ckpt"
step=$(sed -n "$(wc -l < runs)p" steps)
[ -n "$step" ] || exec sh last
sh -c "$step"
echo MemoryError >&2
exit 1
"""
COMMAND = "./stepper {out} {checkpoint}; : {} ref"


@pytest.fixture
def line(snug):
    snug.write("stepper", STEPPER, executable=True)
    snug.write("last")
    # The pause is longer than a tick of the file system's clock.
    snug.shell("mkdir -p d/sub db; for f in d/x d/sub/y db/z ref; do echo 1 >$f; done; sleep 0.02")
    options = "--dirs d --name c --mem 64M --max-mem 1G --checkpoint *.ckpt"
    return ["run", *options.split(), "--depends", "db", "--depends", "extra/*"]


def resumed(snug):
    return [word != "." for word in snug.read("runs").split()]


@pytest.mark.parametrize(
    "step, resumes",
    [
        ("true", True),
        ("touch d/x db/z ref; chmod 600 d/sub/y", True),
        ("echo 2 > d/x", False),
        ("echo 2 > d/sub/y; echo > d/new", False),
        ("echo 2 > d/x; echo 1 > d/x", False),
        ("echo 2 > db/z", False),
        ("echo > db/new", False),
        ("mkdir extra; echo > extra/new", False),
        ("echo 2 > ref; echo 1 > ref", False),
    ],
)
def test_a_change_during_an_attempt_of_a_live_run(snug, line, step, resumes):
    snug.write("steps", step + "\n")
    snug(*line, "--", COMMAND)
    assert resumed(snug) == [False, resumes]


@pytest.mark.parametrize("edit", ["echo 2 > d/x", "echo > d/new", "rm d/x"])
def test_a_change_between_attempts(snug, line, edit):
    """The check of a checkpoint runs once as it is left, and once as it is taken up."""
    snug.write("steps", "echo > d/own\n")
    snug.write("between", f"if test -e checked; then {edit}; fi; echo > checked")
    snug(*line, "--checkpoint-check", "sh between", "--", COMMAND)
    assert resumed(snug) == [False, False]


def test_the_task_may_write_in_its_directory(snug, line):
    snug.write("steps", "echo >> d/trace; echo >> d/old.log; echo >> d/state\n" * 2)
    snug.write("last", "echo >> d/trace")
    snug.shell("echo > d/old.log; echo > d/state")
    snug(*line, "--writes", "{}/state", "--", COMMAND)
    assert resumed(snug) == [False, True, True]


def test_an_older_file_that_two_attempts_write_is_the_tasks_own(snug, line):
    snug.write("steps", "echo >> d/x\n" * 3)
    snug.write("last", "echo > d/result")
    snug(*line, "--", COMMAND)
    assert resumed(snug) == [False, False, True, True]


def test_a_new_file_that_the_task_does_not_explain_is_asked_about(snug, line):
    snug.write("steps", "echo > d/new\n")
    assert "'d' changed while the task ran" in snug(*line, "--", COMMAND, expect=1).stderr


@pytest.mark.parametrize("edit, resumes", [("true", True), ("echo 2 > d/sub/y", False)])
def test_after_a_kill(snug, line, edit, resumes):
    snug.write("steps", "echo > began; exec sleep 170\n")
    process = snug.start(*line, "--", COMMAND)
    wait_for((snug.dir / "began").exists)
    process.kill()
    process.wait()
    snug.shell(edit)
    snug(*line, "--", COMMAND)
    assert resumed(snug) == [False, resumes]
