"""Whatever happens to snug or its disk, the same command finishes the run."""

import json
import os
import random
import re
import shutil
import signal
import time
from collections import Counter

import pytest

from harness import SANITIZED, wait_for

SCRIPT = "echo {} >> ran; cat version > {out}/head; echo {} > {out}/tail; echo said {}"
WORDS = ["a", "d/b"]


def command(*flags, words=WORDS, script=SCRIPT):
    return ["run", "--name", "c", "-k", "-j", "2", *flags, "--", script, ":::", *words]


def faults(snug, **settings):
    return {
        "LD_PRELOAD": str(snug.bin / "libfaults.so"),
        **{k: str(v) for k, v in settings.items()},
    }


def runs(snug):
    return Counter(snug.read("ran").split()) if (snug.dir / "ran").exists() else Counter()


def recorded_ok(snug):
    done = snug("status", "--json", expect=None)
    assert "damaged" not in done.stderr
    if done.returncode != 0:
        assert "no run in" in done.stderr
        return set()
    tasks = list(map(json.loads, done.stdout.splitlines()))
    ok = {task["id"] for task in tasks if task["status"] == "ok"}
    assert all((snug.dir / "snug-run/c/out" / id).exists() for id in ok)
    return ok | {task["id"] for task in tasks if "moved the result" in (task["detail"] or "")}


def published(snug, words):
    """The version of each result that is in out/. It must be whole."""
    out = snug.dir / "snug-run/c/out"
    there = [word for word in words if (out / word).exists()]
    for word in there:
        assert sorted(os.listdir(out / word)) == ["head", "tail"]
        assert (out / word / "tail").read_text() == word + "\n"
    return {word: (out / word / "head").read_text() for word in there}


def finish(snug, words=WORDS, script=SCRIPT):
    """Nothing that was recorded is lost or repeated."""
    published(snug, words)
    ok, before = recorded_ok(snug), runs(snug)
    done = snug(*command(words=words, script=script))
    assert done.stdout == "".join(f"said {word}\n" for word in words)
    assert {word: runs(snug)[word] for word in ok} == {word: before[word] for word in ok}
    assert sorted(published(snug, words)) == sorted(words)


def start_over(snug):
    shutil.rmtree(snug.dir / "snug-run", ignore_errors=True)
    snug.write("ran")
    snug.write("version", "1")


def count_steps(snug, *flags, **settings):
    snug.write("steps")
    snug(*command(*flags), env=faults(snug, FAULT_LOG="steps", **settings))
    steps = snug.read("steps").splitlines()
    assert any(step.startswith("rename") and step.endswith("/out/a") for step in steps)
    return steps


def some_steps(count, offset):
    """The sanitized build is slow to start, so it takes every third."""
    return range(1 + offset % 3, count + 1, 3) if SANITIZED else range(1, count + 1)


@pytest.mark.parametrize("fault", ["kill", "ENOSPC", "EIO", "lie"])
def test_a_run_recovers_from_a_fault_at_each_step(snug, fault):
    start_over(snug)
    outcomes = set()
    for step in some_steps(len(count_steps(snug)), len(fault)):
        start_over(snug)
        env = faults(snug, FAULT=fault, FAULT_STEP=step, FAULT_HURRY=1)
        done = snug(*command(), env=env, expect=None)
        outcomes.add(done.returncode)
        if done.returncode > 0:
            cause = "No space left|out of bytes" if fault == "ENOSPC" else "Input/output error"
            assert re.search(cause, done.stderr), step
        if done.returncode == 0:
            assert sorted(published(snug, WORDS)) == WORDS, step
        if done.returncode == 2:
            assert not runs(snug), step
        finish(snug)
    assert outcomes <= ({0, -signal.SIGKILL} if fault == "kill" else {0, 1, 2, 3})
    assert outcomes != {0}


def test_a_link_or_rename_that_only_seemed_to_fail_is_no_failure(snug):
    calls = "link unlink rename mkdir"
    start_over(snug)
    for step in range(1, len(count_steps(snug, FAULT_CALLS=calls)) + 1):
        start_over(snug)
        snug(*command(), env=faults(snug, FAULT="lie", FAULT_STEP=step, FAULT_CALLS=calls))
        assert os.listdir(snug.dir / "snug-run/c/journal") == ["1.jsonl"], step
        assert sorted(published(snug, WORDS)) == WORDS, step


@pytest.mark.parametrize("fault", ["kill", "EIO"])
def test_replacing_a_result_is_never_half_done(snug, fault):
    def second_day():
        snug.shell("rm -rf snug-run && cp -R first-day snug-run")

    start_over(snug)
    snug(*command())
    (snug.dir / "snug-run").rename(snug.dir / "first-day")
    snug.write("version", "2")
    second_day()
    steps = count_steps(snug, "--rerun")
    first = next(n for n, step in enumerate(steps) if "replaced" in step)
    for step in range(first, len(steps) + 1):
        second_day()
        snug(*command("--rerun"), env=faults(snug, FAULT=fault, FAULT_STEP=step), expect=None)
        finish(snug)
        redone = {id for id, task in snug.tasks().items() if len(task["attempts"]) > 1}
        assert published(snug, WORDS) == {id: "2" if id in redone else "1" for id in WORDS}, step


@pytest.mark.parametrize("links", [1, 2], ids=["no hard links", "nor an exclusive rename"])
def test_a_kill_while_claiming_without_hard_links(snug, links):
    start_over(snug)
    steps = count_steps(snug, FAULT_LINKS=links)
    claimed = next(n for n, step in enumerate(steps, 1) if "attempts" in step)
    for step in some_steps(claimed, links):
        start_over(snug)
        env = faults(snug, FAULT="kill", FAULT_STEP=step, FAULT_LINKS=links)
        snug(*command(), env=env, expect=-signal.SIGKILL)
        finish(snug)


def test_a_result_that_is_recorded_and_not_yet_in_place_is_not_ok(snug):
    start_over(snug)
    snug(*command(words=["a"]))
    snug.write("version", "2")
    env = faults(snug, FAULT="kill", FAULT_CALLS="rename", FAULT_LOG="steps")
    snug.shell("cp -R snug-run first-day")
    snug(*command("--rerun", words=["a"]), env=env)
    step = next(n for n, s in enumerate(snug.read("steps").splitlines(), 1) if "replaced" in s)
    snug.shell("rm -r snug-run && mv first-day snug-run")
    snug(*command("--rerun", words=["a"]), env={**env, "FAULT_STEP": str(step)}, expect=-9)
    assert published(snug, ["a"]) == {"a": "1"} and snug.statuses() == {"a": "stale"}
    assert "moved the result" in snug.tasks()["a"]["detail"]
    before = runs(snug)
    snug("resume")
    assert published(snug, ["a"]) == {"a": "2"} and snug.statuses() == {"a": "ok"}
    assert runs(snug) == before


def test_the_commit_is_in_order(snug):
    start_over(snug)
    snug(*command(words=["a"]), env=faults(snug, FAULT_LOG="steps"))
    steps = [
        step.replace(f"{snug.dir}/snug-run/c/", "") for step in snug.read("steps").splitlines()
    ]
    rename = steps.index("rename out/a")
    ok = max(n for n in range(rename) if steps[n] == "write journal/1.jsonl")
    assert {f"sync attempts/a/1/out{name}" for name in ("", "/head", "/tail")} <= set(steps[:ok])
    assert "sync journal/1.jsonl" in steps[ok:rename]


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("seed", range(3))
def test_kill_9_at_random_moments(snug, seed):
    chance = random.Random(seed)
    words = [f"w{i}" for i in range(24)]
    script = "echo $$ >> pids; sleep .01; " + SCRIPT
    start_over(snug)
    final = {}
    for _ in range(6):
        started = sum(runs(snug).values()) + chance.randrange(5)
        coordinator = snug.start(*command(words=words, script=script))
        wait_for(lambda: sum(runs(snug).values()) >= started or coordinator.poll() is not None)
        time.sleep(chance.random() * 0.01)
        coordinator.kill()
        coordinator.communicate()
        published(snug, words)
        final = {**{word: runs(snug)[word] for word in recorded_ok(snug)}, **final}
    finish(snug, words, script)
    assert final and {word: runs(snug)[word] for word in final} == final
    wait_for(lambda: not any(is_alive(pid) for pid in snug.read("pids").split()))


def test_a_killed_run_reads_as_interrupted_and_leaves_no_process(snug):
    line = ["run", "--", "hog", "daemon=pids", "mark=pids", "await={}", ":::", "go"]
    coordinator = snug.start(*line)
    wait_for(lambda: (snug.dir / "pids").exists() and len(snug.read("pids").split()) == 2)
    coordinator.kill()
    wait_for(lambda: not any(is_alive(pid) for pid in snug.read("pids").split()))
    assert snug.statuses() == {"go": "interrupted"}
    snug.write("go")
    snug(*line)
    assert [attempt["status"] for attempt in snug.tasks()["go"]["attempts"]] == [
        "interrupted",
        "ok",
    ]


def steps_of(snug, **settings):
    start_over(snug)
    snug.write("steps")
    snug(*command(), env=faults(snug, FAULT_LOG="steps", **settings))
    return snug.read("steps").splitlines()


def test_a_stale_file_handle_is_opened_again(snug):
    opens = {"FAULT_CALLS": "open", "FAULT_OPENS": 1}
    count = len(steps_of(snug, **opens))
    assert count > 10
    for step in range(1, count + 1, 3):
        start_over(snug)
        snug(*command(), env=faults(snug, FAULT="ESTALE", FAULT_STEP=step, **opens))
        assert runs(snug) == Counter(WORDS)


def test_a_stale_file_handle_on_writing_is_not_taken_for_a_takeover(snug):
    steps = steps_of(snug, FAULT_CALLS="write")
    step = next(n for n, line in enumerate(steps, 1) if "journal/1.jsonl" in line) + 1
    start_over(snug)
    env = faults(snug, FAULT="ESTALE", FAULT_STEP=step, FAULT_CALLS="write")
    assert "Stale file handle" in snug(*command(), env=env, expect=3).stderr
    assert '"cause":"succeeded"' not in snug.read("snug-run/c/journal/1.jsonl")
    snug(*command())
    assert recorded_ok(snug) == set(WORDS)
