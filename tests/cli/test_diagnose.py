"""snug diagnose, on a log."""

import json
import subprocess
import sys

import pytest

from harness import GIB, shared

GROWS = ("out_of_memory", "out_of_vram", "timeout")


def diagnose(snug, log, *args):
    [verdict] = snug.json("diagnose", "--json", *args, input=log)
    return verdict


def test_failures_from_public_reports(snug):
    lines = shared("data/failures.jsonl").read_text().splitlines()
    misses = []
    for case in map(json.loads, lines):
        flags = [f"--{key}={case[key]}" for key in ("exit", "signal") if case[key] is not None]
        got = diagnose(snug, case["stderr"], *flags)["status"]
        if got != case["status"]:
            misses.append((case["id"], case["status"], got))
    assert len(misses) <= 0.05 * len(lines), misses
    assert not [miss for miss in misses if miss[2] in GROWS]


@pytest.mark.parametrize(
    "program, status",
    [
        ("bytearray(2**45)", "out_of_memory"),
        ("open('/dev/full', 'w', 1).write('x\\n')", "out_of_storage"),
        ("import os; os.abort()", "crashed"),
        ("import os; [os.dup(0) for _ in range(10**7)]", "error"),
        ("try: bytearray(2**45)\nexcept MemoryError: pass\n{}['out of memory']", "error"),
    ],
)
def test_what_python_really_prints(snug, program, status):
    snug.write("task.py", program)
    ended = snug.shell(f"ulimit -v 4000000 -c 0; {sys.executable} task.py; exit $?", expect=None)
    assert diagnose(snug, ended.stderr, "--exit", ended.returncode)["status"] == status


def test_says_what_decided_and_what_is_needed(snug):
    log = "step 1\nMemoryError: Unable to allocate 3.00 GiB for an array with shape (9,)\n"
    assert diagnose(snug, log, "--exit", 1)["need"] == 3 * GIB
    text = snug("diagnose", "--exit", 1, input=log).stdout
    assert text.startswith("out_of_memory: MemoryError: Unable to allocate 3.00 GiB")
    assert "confidence: likely" in text and "at least 3" in text


def test_an_exit_code_alone_names_no_resource(snug):
    verdict = diagnose(snug, "", "--exit", 137)
    assert verdict["status"] == "unknown" and "missing" in verdict["evidence"]
    assert "SIGSEGV" in diagnose(snug, "", "--exit", 139)["detail"]
    assert "SIGSEGV" in diagnose(snug, "", "--signal", 11)["detail"]


def test_only_the_scheduler_can_overrule_exit_0(snug):
    assert diagnose(snug, "CUDA out of memory\n", "--exit", 0)["status"] == "ok"
    log = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
    assert diagnose(snug, log, "--exit", 0)["status"] == "out_of_memory"


def test_a_log_of_any_size_and_bytes(snug):
    log = bytes(range(256)) * 40_000 + b"x" * 3_000_000 + b"\n\x1b[2Jsort: memory exhausted\n"
    out = snug("diagnose", input=log, binary=True).stdout
    assert out.startswith(b"out_of_memory: sort: memory exhausted\n") and b"\x1b" not in out


def test_the_users_rules_come_first(snug):
    snug.write(
        "rules.yaml",
        "- {match: 'E42 wants (?<size>\\d+ \\w+)', status: out_of_memory, detail: grid too fine}\n"
        "- {match: 'mesh: out of memory', status: error}\n",
    )
    verdict = diagnose(snug, "E42 wants 5 GB\nbye\n", "--rules", "rules.yaml")
    assert (verdict["status"], verdict["detail"]) == ("out_of_memory", "grid too fine")
    assert verdict["need"] == 5 * GIB
    assert diagnose(snug, "mesh: out of memory\n", "--rules", "rules.yaml")["status"] == "error"


@pytest.mark.parametrize("rule", ["{match: '(a', status: error}", "{match: a, status: ok}"])
def test_a_bad_rule_is_refused_with_its_place(snug, rule):
    snug.write("rules.yaml", f"- {rule}\n")
    refusal = snug("diagnose", "--rules", "rules.yaml", stdin=subprocess.DEVNULL, expect=2)
    assert "rules.yaml:1:" in refusal.stderr
