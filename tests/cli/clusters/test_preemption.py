"""A job that the site ends: its task hears of it at once, and has the whole grace time."""

import os
import re
import signal

import pytest

from clusters import case, on, slow
from harness import wait_for

# It needs longer to save than snug's own grace, and saves only once it is let go.
SAVER = """#!/bin/bash
test -n "$2" && { cp "$2" "$1/result"; exit; }
save() {
    touch warned; sleep 3; until test -e go; do sleep 0.2; done
    echo kept > "$1/s.ckpt"; exit
}
trap "save $1" $SIGNAL
echo a >> runs
while :; do sleep 0.2 & wait; done
"""
# Each attempt is interrupted, after a step of work if it has any left to do. It starts no
# process once it is counted, since one that is forked just then would miss the signal.
STEPS = """n=$(cat "{checkpoint}" 2>/dev/null || echo 0); test $n -lt 6 || exit 0
echo $((n + STEP)) > {out}/n.ckpt; exec sh -c 'echo "$0" >> runs; exec sleep 100' {}"""


def start_saver(cluster, name, *options, launcher=""):
    cluster.snug.write("saver", SAVER, executable=True)
    options = ["--checkpoint", "*.ckpt", "--env", f"SIGNAL={name}", *options]
    command = launcher + " ./saver {out} {checkpoint}; : {}"
    run = cluster.start(*options, command=command, words="a")
    cluster.await_runs(1)
    return run


def assert_saved(cluster, run):
    cluster.let_go()
    cluster.finish(run)
    assert cluster.attempts("a", "status") == ["interrupted", "ok"]
    assert "preempt" in cluster.attempts("a", "detail")[0]
    assert cluster.snug.read("snug-run/c/out/a/result") == "kept\n"


def signal_job(cluster, number):
    """Signals the agent of the latest job that has begun."""
    journals = cluster.snug.dir.glob("snug-run/c/journal/*.*.jsonl")
    latest = max(journals, key=lambda path: int(path.name.split(".")[1]))
    os.kill(int(re.search(r'"pid":(\d+)', latest.read_text())[1]), number)


@pytest.mark.parametrize(
    "cluster, name, options",
    [case("pbs", "TERM", []), case("pbs+shared", "USR1", ["--warn", "USR1@10s"])],
    indirect=["cluster"],
)
def test_a_signalled_job_leaves_the_kill_to_the_scheduler(cluster, name, options):
    run = start_saver(cluster, name, *options)
    signal_job(cluster, signal.SIGTERM)
    wait_for((cluster.snug.dir / "warned").exists)
    signal_job(cluster, signal.SIGTERM)
    assert_saved(cluster, run)


@slow
@on("rules")
@pytest.mark.parametrize("launcher", ["", "srun"])
def test_slurms_warning_reaches_the_task_at_the_start_of_the_grace_time(cluster, launcher):
    cluster.lab.admin("scontrol", "update", "PartitionName=scavenge", "GraceTime=3000")
    options = "--partition", "scavenge", "--time", "59min"
    run = start_saver(cluster, "TERM", *options, launcher=launcher)
    cluster.snug.shell("sbatch -p long -N2 --exclusive -t 1 -o /dev/null --wrap true")
    wait_for((cluster.snug.dir / "warned").exists, 90)
    assert_saved(cluster, run)


@slow
@on("pbs")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("step", [1, 0])
def test_interruptions_count_only_while_the_checkpoint_stands_still(cluster, step, number):
    options = "--checkpoint", "*.ckpt", "--env", f"STEP={step}"
    run = cluster.start(*options, command=STEPS, words="a")
    for count in range(1, 7):
        wait_for(lambda: cluster.runs()["a"] >= count or run.poll() is not None, 90)
        if cluster.runs()["a"] >= count:
            signal_job(cluster, number)
    cluster.finish(run, expect=1 - step)
    assert cluster.attempts("a", "status")[-1] == ("ok" if step else "interrupted")
