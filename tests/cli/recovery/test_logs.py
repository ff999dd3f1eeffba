"""Diagnosis from the files that a command writes its messages to, and after a hang."""

import os

import pytest

from harness import MIB
from processes import HANG, let_hang

# Says that it is out of memory, on the descriptor or in the file that $2 names.
TOOL = """#!/bin/sh
[ "$SNUG_MEM" -ge "${NEED:-20000000}" ] && exit
case $2 in
"") echo MemoryError >&2 ;;
1) echo 'forrtl: severe (41): insufficient virtual memory' ;;
*) mkdir -p "$(dirname "$2")"; echo MemoryError >> "$2"; echo 'failed, see the log' >&2 ;;
esac
exit 1
"""
GROWING = ("--mem", "16M", "--max-mem", "1G")


def statuses(snug, id="a"):
    return [attempt["status"] for attempt in snug.tasks()[id]["attempts"]]


@pytest.mark.parametrize(
    "command",
    [
        ["./tool {} > {out}/anything 2>&1"],
        ["./tool {} 2>{out}/messages.txt"],
        ["./tool {} 2>> '{} and more.txt'"],
        ["./tool {} 1 > {}.result"],
        ["sh", "-c", "./tool {} 2> {}.txt"],
        ["./tool", "{}", "{out}/work/deep/tool.log"],
        ["./tool", "{}", "logs/{}.err"],
        ["o={out}; ./tool {} $o/Log.out"],
    ],
)
def test_a_shortage_is_found_in_a_file(snug, command):
    snug.write("tool", TOOL, executable=True)
    snug("run", *GROWING, "--", *command, ":::", "a", "b")
    assert statuses(snug) == statuses(snug, "b") == ["out_of_memory", "ok"]


def test_the_evidence_names_the_file(snug):
    snug.write("tool", TOOL, executable=True)
    snug("run", "--mem", "16M", "--", "./tool {} 2> {out}/said", ":::", "a", expect=1)
    assert "'{out}/said' says: MemoryError" in snug("explain", "a").stdout


def test_an_error_is_quoted_from_its_log(snug):
    snug("run", "--", "cat {}.missing 2> {out}/log", ":::", "a", expect=1)
    assert "a.missing: No such file" in snug.tasks()["a"]["detail"]


@pytest.mark.parametrize(
    "script",
    [
        "echo 'bad row' >> {}.log; exit 1",
        "test -e {} || exit 1; true 2> {}.log",
        "test -s {}.log; exit 1",
    ],
)
def test_what_a_log_held_before_is_no_evidence(snug, script):
    snug.write("a.log", "MemoryError\n")
    os.utime(snug.dir / "a.log", (1e9, 1e9))
    snug("run", *GROWING, "--", script, ":::", "a", expect=1)
    assert statuses(snug) == ["error"]


@pytest.mark.parametrize("jobs, status", [(1, "out_of_memory"), (2, "error")])
def test_a_log_that_tasks_share_counts_only_when_they_take_turns(snug, jobs, status):
    script = "[ {} = b ] || echo MemoryError >> all.log; exit 1"
    snug("run", "-j", jobs, "--", script, ":::", "a", "b", expect=1)
    assert snug.statuses() == {"a": status, "b": "error"}


def test_a_result_that_speaks_of_memory_is_no_log(snug):
    script = "echo 'Out of memory' > {out}/{}.txt; echo 'bad row' >&2; exit 1"
    snug("run", *GROWING, "--", script, ":::", "a", expect=1)
    assert statuses(snug) == ["error"]


@pytest.mark.parametrize("limit", ["--stall", "--time"])
def test_a_hang_after_a_shortage_is_that_shortage(snug, skips_time, limit):
    script = "[ {mem_mb} -gt 16 ] || { echo MemoryError > {}.log; %s; }" % HANG
    run = snug.start("run", *GROWING, limit, "10min", "--", script, ":::", "a")
    let_hang(snug, 600)
    assert run.wait(60) == 0
    assert statuses(snug) == ["out_of_memory", "ok"]
    assert snug.tasks()["a"]["attempts"][1]["mem"] == 24 * MIB


def test_a_stall_names_the_error_before_it(snug, skips_time):
    script = "echo 'KeyError: {}' >&2; " + HANG
    run = snug.start("run", *GROWING, "--stall", "10min", "--", script, ":::", "a")
    let_hang(snug, 600)
    assert run.wait(60) == 1
    assert statuses(snug) == ["stalled"]
    assert "KeyError: a" in snug.tasks()["a"]["detail"]


@pytest.mark.parametrize("arrow", [">", ">>"])
def test_a_log_that_each_attempt_writes_alike_is_evidence_each_time(snug, arrow):
    snug.write("tool", TOOL, executable=True)
    command = f"./tool {{}} 2{arrow} {{}}.txt"
    limits = ["--mem", "100M", "--max-mem", "1G", "--env", "NEED=200000000"]
    snug("run", *limits, "--", command, ":::", "a")
    assert statuses(snug) == ["out_of_memory", "out_of_memory", "ok"]
