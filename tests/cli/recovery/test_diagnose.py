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


@pytest.mark.parametrize("name", ["failures", "failures-unusual"])
def test_failures_from_public_reports_are_diagnosed(snug, name):
    lines = shared(f"data/{name}.jsonl").read_text().splitlines()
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
def test_real_python_failures_are_diagnosed(snug, program, status):
    snug.write("task.py", program)
    ended = snug.shell(f"ulimit -v 4000000 -c 0; {sys.executable} task.py; exit $?", expect=None)
    assert diagnose(snug, ended.stderr, "--exit", ended.returncode)["status"] == status


def test_diagnose_gives_its_evidence_and_the_size_needed(snug):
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


CANCELLED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2030-01-01T00:00:00 ***"
LOST_DAEMON = "PRTE has lost communication with a remote daemon."
NO_VECTOR = "Error: cannot allocate vector of size 2.0 Gb"
NO_HEAP = "java.lang.OutOfMemoryError: Java heap space\n\tat A.run(A.java:3)"
UNCAUGHT = 'Exception in thread "main" '


@pytest.mark.parametrize(
    "log, status",
    [
        ('binary_alloc: Cannot allocate 5000000 bytes of memory (of type "bin").', "out_of_memory"),
        ("Fatal error: exception Out_of_memory", "out_of_memory"),
        ("op. sys. refuses to provide memory", "out_of_memory"),
        ("xz: in.xz: Memory usage limit reached", "out_of_memory"),
        ("vkCreateBuffer failed -2", "out_of_vram"),
        ("clEnqueueNDRangeKernel returned -4", "out_of_vram"),
        ("clEnqueueNDRangeKernel returned -48", "error"),
        ("after throwing an instance of 'gpu::fault'\nout of memory", "out_of_vram"),
        ("terminate called after throwing an instance of 'std::bad_array_new_length'", "error"),
        ("fatal: bad allocation size 70000", "error"),
        ("cannot join cgroup: No space left on device", "error"),
        ("Fatal glibc error: malloc.c:1 (sysmalloc): assertion failed", "crashed"),
        ("job 7 was killed for exceeding its wall time", "timeout"),
        ("a job will be killed for exceeding its wall time\nbad row", "error"),
        (LOST_DAEMON, "interrupted"),
        (f"std::bad_alloc\n{LOST_DAEMON}", "out_of_memory"),
        ("Prolog hung on node\nsalloc: error: Job allocation 7 has been revoked", "interrupted"),
        (f"MemoryError\n{CANCELLED}", "out_of_memory"),
        (f"MemoryError\nprocessing part 2\n{CANCELLED}", "cancelled"),
        (f"{NO_VECTOR}\nError: object 'fit' not found\nExecution halted", "error"),
        (f"{NO_VECTOR}\nExecution halted\nError: 'fit.rds' not found", "out_of_memory"),
        (f"{NO_VECTOR}\nError: the fit failed\nExecution halted", "out_of_memory"),
        (f"{NO_HEAP}\n{UNCAUGHT}java.lang.ClassNotFoundException: B", "error"),
        (f"{UNCAUGHT}{NO_HEAP}\n{UNCAUGHT}java.io.FileNotFoundException: a", "out_of_memory"),
    ],
)
def test_each_family_of_messages_gives_its_status(snug, log, status):
    assert diagnose(snug, log + "\n", "--exit", 1)["status"] == status


def test_open_mpis_refusal_is_named_by_its_first_line(snug):
    log = "---\nThere are not enough slots available in the system to satisfy the 4\nlaunch.\n---\n"
    assert "not enough slots" in diagnose(snug, log, "--exit", 1)["detail"]
