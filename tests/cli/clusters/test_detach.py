"""--detach: the coordinator lives in the run's own jobs, and moves from one to the next."""

import json
import os
import signal

import pytest

from clusters import COUNT, WAIT, both, case, on, slow
from harness import wait_for


def hosted(cluster):
    """The headers of the coordinators after the first."""
    return [header for header in cluster.events("header") if header.get("continues")]


def backstops_that_ran(cluster):
    empty = {p["job"] for p in cluster.events("pack") if not p.get("tasks") and not p.get("chunk")}
    journals = cluster.snug.dir.glob("snug-run/c/journal/*.*.jsonl")
    texts = {path: path.read_text() for path in journals}
    return [
        path.name
        for path, text in texts.items()
        if int(path.name.split(".")[1]) in empty
        and json.loads(text.split("\n")[0])["e"] == "header"
        and '"e":"start"' not in text
    ]


@both
def test_a_retry_does_not_wait_for_a_slow_task(cluster):
    command = "if [ {} = slow ]; then " + WAIT + "; else hog touch=170M sleep=1; fi"
    cluster.run("--detach", "--max-mem", "400M", command=command, words=["slow", "big"])
    cluster.await_statuses({"slow": "running", "big": "ok"})
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    assert cluster.snug.statuses() == {"slow": "ok", "big": "ok"}
    assert cluster.attempts("big", "status")[0] == "out_of_memory"


@on("pbs")
def test_status_says_that_a_task_will_be_retried(cluster):
    """The retry waits for the only slot."""
    command = f"if test {{}} = slow; then {WAIT}; else hog touch=170M await=go; fi"
    options = "--detach", "-j", 1, "--max-mem", "400M", "--grow", 2
    cluster.run(*options, command=command, words=["big", "slow"])
    wait_for(lambda: "memory grows from 100 MiB" in cluster.snug("status").stdout, 90)


@on("pbs")
def test_the_last_job_ends_the_run_and_the_backstop_never_starts(cluster):
    cluster.run("--detach", "--collect", "json", command=WAIT + "; echo 1", words="a")
    wait_for(lambda: hosted(cluster), 90)
    cluster.let_go()
    cluster.await_detached_end()
    table = cluster.snug.dir / "snug-run/c.csv"
    wait_for(lambda: table.exists() and ",ok," in table.read_text())
    wait_for(lambda: "nothing is running" in cluster.snug("cancel").stderr)
    assert len(cluster.events("submit")) == 2 and not backstops_that_ran(cluster)
    log = cluster.snug.dir / "snug-run/c/jobs/1.log"
    wait_for(lambda: "c: 1 ok\n" in log.read_text())
    assert "to run on" not in log.read_text() and "taking over" not in log.read_text()


@slow
@pytest.mark.parametrize(
    "cluster, options",
    [case("cgroup", []), case("pbs", []), case("pbs", ["--pack", 50])],
    indirect=["cluster"],
)
def test_a_broken_command_is_stopped(cluster, options):
    command = WAIT + "; echo no such module >&2; exit 1"
    cluster.run("--detach", *options, command=command, words=range(200))
    cluster.let_go()
    assert "all failed in the same way" in cluster.await_detached_end()["why"]
    wait_for(lambda: not {"running", "queued"} & set(cluster.snug.statuses().values()), 90)
    assert 20 <= sum(cluster.runs().values()) <= 40


@slow
@on("pbs")
def test_failures_count_towards_a_halt_from_one_coordinator_to_the_next(cluster):
    options = ["--detach", "--halt", 3, "-j", 1, "--pack", 1]
    cluster.run(*options, command=COUNT + "; until test -e go{}; do sleep 0.2; done; exit 1",
                words=range(12))
    for turn in (1, 2, 3):
        wait_for(lambda: len(hosted(cluster)) == turn, 90)
        cluster.await_runs(turn)
        for task in cluster.runs():
            cluster.snug.write(f"go{task}")
    assert "after 3 failures" in cluster.await_detached_end()["why"]
    assert sum(cluster.runs().values()) <= 4


@on("pbs")
def test_nothing_follows_a_canary_that_failed(cluster):
    cluster.run("--detach", "--canary", 2, command=WAIT + "; exit 1", words=range(30))
    cluster.let_go()
    assert "canary" in cluster.await_detached_end()["why"]
    assert set(cluster.runs()) <= {"0", "29"}


@slow
@both
def test_a_few_jobs_run_many_tasks_with_learned_memory(cluster):
    line = ["run", "--on", cluster.on, "--name", "c", "--max-mem", "1G", "--time", "2min"]
    cluster.snug(*line, "--detach", "--canary", 1, "--", COUNT, ":::", *range(100), timeout=170)
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once(range(100))
    tasks = cluster.snug.tasks().values()
    assert len({task["attempts"][0]["job"] for task in tasks}) <= 25
    assert min(task["attempts"][0]["mem"] for task in tasks) < 2**28


@slow
@on("pbs")
def test_the_backstop_goes_on_after_the_coordinator_was_killed(cluster):
    command = WAIT + "; [ {} = a ] || hog touch=170M sleep=1"
    cluster.run("--detach", "--max-mem", "400M", command=command, words="ab")
    cluster.await_runs(2)
    os.kill(wait_for(lambda: hosted(cluster), 90)[0]["process"]["pid"], signal.SIGKILL)
    cluster.let_go()
    cluster.await_statuses({"a": "ok", "b": "ok"})
    assert cluster.runs()["a"] == 1 and backstops_that_ran(cluster)


@slow
@on("cgroup")
def test_a_job_of_two_nodes_holds_the_coordinator_and_is_fed(cluster):
    options = "--detach", "--allocation", "nodes=2,cpus=1", "-j", 2
    cluster.run(*options, command=WAIT, words=range(12))
    cluster.await_runs(2)
    wait_for(lambda: hosted(cluster), 90)
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once(range(12))
    job = cluster.submitted_id()
    assert hosted(cluster)[0]["job_id"] == job
    assert [cluster.job_of(str(task)) for task in range(12)].count(job) > 2


@both
def test_the_same_command_takes_the_run_back(cluster):
    cluster.run("--detach", command=WAIT, words="ab")
    cluster.await_runs(2)
    wait_for(lambda: hosted(cluster), 90)
    cluster.snug("plan", *cluster.args([], WAIT, "ab")[1:])
    process = cluster.start(words="ab")
    assert any("taking over 2 jobs" in line for line in process.stderr)
    cluster.let_go()
    cluster.finish(process)
    cluster.assert_each_ran_once("ab")
    assert len(hosted(cluster)) == 1 and not backstops_that_ran(cluster)
