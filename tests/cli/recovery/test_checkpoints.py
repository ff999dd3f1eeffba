"""Going on from a checkpoint after a time limit."""

import pytest

pytestmark = pytest.mark.usefixtures("skips_time")

OUT_OF_TIME = "hog skip=$SNUG_TIME sleep=600"
# Counts up to the number in its input, one step an attempt, then runs out of time.
STEPPER = """#!/bin/sh
echo "${2:+resumed}" >> starts
step=$(( $(cat "${2:-/dev/null}") + 1 ))
echo $step > "$1/state.ckpt"
[ $step -ge $(cat "$3") ] || exec hog skip=$SNUG_TIME sleep=600
"""
COMMAND = ("--", "./stepper", "{out}", "{checkpoint}", "{}")


@pytest.fixture
def run(snug):
    snug.write("stepper", STEPPER, executable=True)
    snug.write("in", "3")
    common = ("run", "--name", "t", "in", "--time=20s", "--no-stretch", "--checkpoint", "*.ckpt")
    return lambda *args, expect=1: snug(*common, *args, expect=expect)


def resumed(snug):
    return [bool(line) for line in snug.read("starts").splitlines()]


def times(snug):
    return [attempt["time"] for attempt in snug.tasks()["in"]["attempts"]]


def test_a_task_resumes_from_a_copy_of_its_checkpoint_even_at_the_cap(snug, run):
    run("--max-time", "20s", "--attempts", 5, *COMMAND, expect=0)
    assert resumed(snug) == [False, True, True] and times(snug) == [20, 20, 20]
    kept = sorted((snug.dir / "snug-run/t/attempts").rglob("state.ckpt"))
    assert [path.read_text() for path in kept] == ["1\n", "2\n"]
    assert snug.read("snug-run/t/out/in/state.ckpt") == "3\n"


def test_resuming_at_the_cap_needs_attempts_or_a_budget(snug, run):
    run("--max-time", "20s", *COMMAND)
    assert times(snug) == [20] and "--attempts" in snug.tasks()["in"]["next"]


def test_a_checkpoint_that_does_not_advance_stops_at_the_cap(snug, run):
    script = "echo 1 > {out}/a.ckpt; : {}; " + OUT_OF_TIME
    run("--max-time", "20s", "--attempts", 9, "--", script)
    assert times(snug) == [20, 20]


def test_a_checkpoint_that_fails_its_check_is_not_used(snug, run):
    run("--max-time", "30s", "--checkpoint-check", "grep -q whole {checkpoint}", *COMMAND)
    assert resumed(snug) == [False, False] and times(snug) == [20, 30]


@pytest.mark.parametrize("change", ["input", "command"])
def test_after_a_change_a_task_restarts_with_time_for_a_whole_run(snug, run, change):
    snug.write("in", "9")
    run("--max-time", "20s", "--attempts", 2, *COMMAND)
    if change == "input":
        snug.write("in", "1")
        run("--max-time", "1h", "--attempts", 3, *COMMAND, expect=0)
    else:
        other = "echo {checkpoint} >> starts; : {} {out}"
        run("--max-time", "1h", "--attempts", 3, "--keep-results", "--", other, expect=0)
    assert resumed(snug) == [False, True, False]
    assert times(snug)[2] > 40


def test_warn_lets_a_task_save_its_state_and_leave(snug):
    script = (
        '[ -n "{checkpoint}" ] && exit; '
        "trap 'echo saved > state.ckpt; exit 85' USR1; sleep 600 & hog skip=30; wait; : {}"
    )
    flags = ("--time", "60s", "--attempts", 2, "--checkpoint", "*.ckpt", "--warn", "USR1@58s")
    snug("run", "--cd-out", *flags, "--", script, ":::", "a")
    attempts = snug.tasks()["a"]["attempts"]
    assert [(a["status"], a["exit"]) for a in attempts] == [("timeout", 85), ("ok", 0)]


SAVES_AND_LEAVES = """
[ -n "{checkpoint}" ] && echo 1 | tee result && exit
trap 'echo saved > state.ckpt; %s exit 0' USR1; sleep 600 & hog skip=30; wait; : {}
"""


@pytest.mark.parametrize(
    "flags, also, want",
    [
        ((), "", ["timeout", "ok"]),
        (("--expect", "result"), "echo bye;", ["timeout", "ok"]),
        (("--check", "test -s {out}/result"), "echo bye;", ["timeout", "ok"]),
        (("--collect", "json"), "echo bye;", ["timeout", "ok"]),
        (("--expect", "result"), "echo 1 > result;", ["ok"]),
        (("--check", "test -s {out}/result"), "echo 1 > result;", ["ok"]),
        ((), "echo 1 > result;", ["timeout", "ok"]),
        (("--collect", "json"), "echo 0;", ["timeout", "ok"]),
    ],
)
def test_exit_0_after_the_warning_is_a_timeout_unless_it_is_done(snug, flags, also, want):
    limits = ("--time", "60s", "--attempts", 2, "--checkpoint", "*.ckpt", "--warn", "USR1@30s")
    snug("run", "--cd-out", *limits, *flags, "--", SAVES_AND_LEAVES % also, ":::", "a")
    task = snug.tasks()["a"]
    assert [attempt["status"] for attempt in task["attempts"]] == want
    assert "--warn" not in (task["detail"] or "")


def test_a_checkpoint_from_before_a_shrink_is_not_used(snug):
    script = (
        'echo "{checkpoint}" >> starts; echo {n} > {out}/a.ckpt; : {}; '
        "[ {n} = 4 ] || { echo CUDA out of memory >&2; exit 1; }"
    )
    snug(
        "run", "--let", "n=8", "--shrink", "n=1", "--checkpoint", "*.ckpt", "--", script, ":::", "a"
    )
    assert resumed(snug) == [False, False]


def test_a_checkpoint_is_not_used_if_its_input_changed_during_the_run(snug, run):
    script = 'echo "{checkpoint}" >> starts; [ -s starts.1 ] && exit; echo 1 > starts.1; '
    script += "echo 1 > {out}/a.ckpt; echo 4 > {}; " + OUT_OF_TIME
    run("--max-time", "1min", "--", script, expect=0)
    assert resumed(snug) == [False, False]


def test_keep_results_keeps_no_checkpoint_of_a_changed_input(snug, run):
    run("--max-time", "20s", *COMMAND)
    snug.write("in", "1")
    run("--max-time", "1min", "--keep-results", *COMMAND, expect=0)
    assert resumed(snug) == [False, False]


def test_a_warning_needs_a_time_limit(snug):
    assert "add --time" in snug("run", "--warn", "USR1@5s", "--", "true", ":::", "a").stderr


def test_explain_says_why_a_checkpoint_was_rejected(snug):
    options = ("--time=20s", "--checkpoint", "*.ck", "--checkpoint-check", "cat {checkpoint}.sum")
    snug("run", *options, "--", "echo {} > {out}/a.ck; " + OUT_OF_TIME, ":::", "x", expect=1)
    assert "--checkpoint-check rejected 'a.ck': " in snug("explain", "x").stdout
