"""One task's overrun costs its neighbours nothing, even if snug does not see it in time.

The task at fault stops its supervisor, which is what a node with no core to spare would do.
"""

import pytest

from clusters import on, slow
from harness import MIB, wait_for

# In a job of 414 MiB, z may use 50 and a 300. a starts later, and is by far the larger.
FULL = ["--allocation", "cpus=2,mem=414M", "--mem", "50M + size * 1048576", "-j", 2]
NEIGHBOUR = "hog touch=280M sleep=0.1 mark=up await=go; true"
UNSEEN = "hog await=up; kill -STOP $PPID"


def start(cluster, command, *options):
    cluster.snug.write("z")
    cluster.snug.write("a", "x" * 250)
    return cluster.start(*FULL, *options, command=command, words="za")


@slow
@on("cgroup")
@pytest.mark.parametrize(
    "overrun",
    [
        "hog touch=400M || :",
        "{ hog touch=120M mark=full sleep=100 || touch full; } & hog await=full sleep=1",
    ],
    ids=["the kernel kills it", "the job is nearly full"],
)
def test_the_task_at_fault_is_the_only_one_to_end(cluster, overrun):
    at_fault = f"{UNSEEN}; {overrun}; kill -CONT $PPID; wait"
    process = start(cluster, f"case {{}} in a) {NEIGHBOUR};; z) {at_fault};; esac")
    wait_for((cluster.snug.dir / "up").exists, 90)
    cluster.await_statuses({"z": "out_of_memory", "a": "running"})
    cluster.let_go()
    cluster.finish(process, expect=1)
    assert cluster.attempts("a", "status") == ["ok"]
    assert cluster.attempts("z", "status", "job") == [("out_of_memory", cluster.job_of("a"))]


@slow
@on("poll")
def test_a_kill_of_the_job_by_slurm_uses_no_attempt_and_grows_only_the_task_at_fault(cluster):
    """Each task then fails once by itself, which --attempts 2 allows only if the kill is free."""
    command = (
        f"case {{}}{{attempt}} in a1) {NEIGHBOUR};; a2) exit 1;; "
        f"z1) {UNSEEN}; hog touch=400M sleep=100;; z*) hog touch=70M sleep=1;; esac"
    )
    options = "--max-mem", "400M", "--grow", 2, "--attempts", 2, "--retries", 1
    cluster.finish(start(cluster, command, *options))
    assert cluster.events("job_end")[0]["word"] == "memory"
    tried = {task: cluster.attempts(task, "status", "mem") for task in "az"}
    assert tried["a"] == [(status, 300 * MIB) for status in ("interrupted", "error", "ok")]
    assert tried["z"] == [("interrupted", 50 * MIB), ("out_of_memory", 50 * MIB), ("ok", 100 * MIB)]
