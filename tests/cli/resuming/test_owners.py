"""Who may run a task: coordinators at once, shards, other hosts, and cancel."""

import os
import signal
import subprocess
from collections import Counter

import pytest

from harness import NOBODY, wait_for

WORDS = [f"w{i}" for i in range(12)]
SCRIPT = "echo {} >> ran; until test -e go; do sleep .05; done; test ! -e bad && echo {} > {out}/r"


def command(*flags, words=WORDS):
    return ["run", "--name", "c", "-j", "2", *flags, "--", SCRIPT, ":::", *words]


def ran(snug):
    return snug.read("ran").split() if (snug.dir / "ran").exists() else []


def having(snug, status):
    return {id for id, its in snug.statuses().items() if its == status}


def preload(snug, **settings):
    return {"LD_PRELOAD": str(snug.bin / "libfaults.so"), **settings}


def hurried(snug):
    """Three minutes of waiting pass in two seconds."""
    return preload(snug, FAULT_HURRY="1")


def ended(process):
    err = process.communicate(timeout=60)[1]
    return process.returncode, err


@pytest.fixture
def elsewhere(snug):
    """Starts snug on a host of its own: new UTS and PID namespaces."""
    unshare = ["unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0 or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("making namespaces needs root")

    def start(host, *args, env=None):
        drop = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"
        script = f'hostname {host} && {drop} env "$@"; exit $?'
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        argv = [*unshare, "sh", "-c", script, "sh", *variables, "snug", *args]
        return snug.popen(argv, user=None, group=None, extra_groups=None)

    return start


@pytest.mark.parametrize("links", ["0", "1"], ids=["link", "no hard links"])
def test_of_coordinators_that_start_at_once_one_runs(snug, links):
    coordinators = [snug.start(*command(), env=preload(snug, FAULT_LINKS=links)) for _ in range(5)]
    wait_for(lambda: sum(coordinator.poll() is None for coordinator in coordinators) <= 1)
    snug.write("go")
    results = sorted(map(ended, coordinators))
    assert [status for status, _ in results] == [0, 2, 2, 2, 2]
    assert "already running" in results[1][1] and "snug cancel" in results[1][1]
    assert sorted(ran(snug)) == sorted(WORDS)


def test_shards_that_start_at_once_share_no_task(snug):
    snug.write("go")
    coordinators = [snug.start(*command("--shard", f"{i}/6")) for i in range(6)]
    assert [ended(coordinator)[0] for coordinator in coordinators] == [0] * 6
    assert sorted(ran(snug)) == sorted(WORDS)
    assert len(os.listdir(snug.dir / "snug-run/c/tasks")) == 1
    assert snug.read("snug-run/run_status.csv").count(",ok,") == len(WORDS)


def test_a_tasks_shard_is_xxh64_and_a_new_input_moves_no_other(snug):
    snug.write("go")
    # XXH64 of "a" is d24ec4f1a98c6e5b, and of "abc" 44bc2cf5ad770999: 3 and 1 modulo 4.
    snug(*command("--shard", "3/4", words=["a", "abc"]))
    assert ran(snug) == ["a"]
    snug(*command("--shard", "1/4", words=[*WORDS, "abc", "a"]))
    assert "abc" in ran(snug) and ran(snug).count("a") == 1


@pytest.mark.parametrize(
    "shard, env",
    [
        ("slurm/4", {"SLURM_ARRAY_TASK_ID": "7"}),
        ("pbs/4", {"PBS_ARRAY_INDEX": "3"}),
    ],
)
def test_the_array_index_picks_the_shard(snug, shard, env):
    snug.write("go")
    snug(*command("--shard", shard, words=["a", "abc"]), env=env)
    assert ran(snug) == ["a"]


def test_another_count_is_refused_only_while_a_shard_is_live(snug):
    first = snug.start(*command("--shard", "0/2"))
    wait_for(lambda: ran(snug))
    for flags in (["--shard", "1/3"], ["--shard", "0/2"], []):
        assert "shard 0/2" in snug(*command(*flags), expect=2).stderr
    snug.write("go")
    assert ended(first)[0] == 0
    assert having(snug, "pending") and "1/2" in snug("status").stdout
    for i in range(3):
        snug(*command("--shard", f"{i}/3"))
    assert sorted(ran(snug)) == sorted(WORDS)


def test_a_later_success_beats_a_failure_in_any_journal(snug):
    snug.write("go")
    bad = snug.write("bad")
    snug(*command("--shard", "1/2"), expect=1)
    bad.unlink()
    for i in range(3):
        snug(*command("--shard", f"{i}/3", "--retry-failed"))
    assert having(snug, "ok") == set(WORDS)


def test_a_shard_killed_on_one_host_resumes_on_another(snug, elsewhere):
    lost = elsewhere("node1", *command("--shard", "0/2"))
    wait_for(lambda: len(ran(snug)) == 2)
    cut_off = ran(snug)
    other = elsewhere("node2", *command("--shard", "1/2"))
    wait_for(lambda: len(ran(snug)) == 4)
    lost.kill()
    ended(lost)
    snug.write("go")
    assert ended(other)[0] == 0
    assert having(snug, "running") == set(cut_off)
    assert "node1" in snug(*command("--shard", "0/2"), env=hurried(snug)).stderr
    assert having(snug, "ok") == set(WORDS)
    assert Counter(ran(snug)) == Counter(WORDS + cut_off)


def test_a_heartbeat_shows_that_a_coordinator_on_another_host_lives(snug, elsewhere):
    live = elsewhere("node1", *command(), env=preload(snug, FAULT_PULSE="1"))
    wait_for(lambda: len(ran(snug)) == 2)
    refusal = snug(*command(), expect=2).stderr
    assert "already running" in refusal and "node1" in refusal
    snug.write("go")
    assert ended(live)[0] == 0
    assert sorted(ran(snug)) == sorted(WORDS)


def child_of(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        return int(children.read().split()[0])


def test_a_coordinator_that_was_taken_for_dead_gives_way(snug, elsewhere):
    frozen = elsewhere("node1", *command())
    wait_for(lambda: len(ran(snug)) == 2)
    pid = child_of(child_of(frozen.pid))
    os.kill(pid, signal.SIGSTOP)
    successor = snug.start(*command(), env=hurried(snug))
    wait_for(lambda: len(ran(snug)) == 4)
    os.kill(pid, signal.SIGCONT)
    status, err = ended(frozen)
    assert status == 3 and "taken over" in err
    snug.write("go")
    assert ended(successor)[0] == 0
    assert {snug.tasks()[id]["attempts"][0]["status"] for id in ran(snug)[:2]} == {"interrupted"}
    assert len(ran(snug)) == len(WORDS) + 2


@pytest.mark.parametrize("host", [None, "node1"], ids=["this host", "another host"])
def test_cancel_returns_once_it_took_effect(snug, request, host):
    start = snug.start if not host else lambda *a: request.getfixturevalue("elsewhere")(host, *a)
    coordinator = start(*command())
    wait_for(lambda: len(ran(snug)) == 2)
    assert "2 tasks cancelled" in snug("cancel").stderr
    assert having(snug, "cancelled") == set(ran(snug))
    assert ended(coordinator)[0] == 130
    assert "nothing is running" in snug("cancel").stderr
    snug.write("go")
    snug(*command())
    assert having(snug, "ok") == set(WORDS)


def test_cancel_by_name_spares_other_campaigns(snug):
    first = snug.start(*command())
    second = snug.start("run", "--name", "other", "--", "hog", "mark=up", "await={}", ":::", "go")
    wait_for(lambda: ran(snug) and (snug.dir / "up").exists())
    snug("cancel", "--name", "c")
    assert ended(first)[0] == 130
    snug.write("go")
    assert ended(second)[0] == 0
