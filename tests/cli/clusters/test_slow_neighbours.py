"""No task waits for a slow one that fills its job.

The cases wait side by side in the background, as in test_cluster_faults.py.
"""

import pytest

from clusters import COUNT, case, slow

# a takes 200M of a job's 300M until it is let go, and the others need 120M. So the first job has
# two slots, and is given b, for which it has no room.
FILLED = ["--allocation", "cpus=2,mem=364M", "--mem", "120M + size * 1048576"]
COMMAND = COUNT + "; until test {} != a -o -e go; do sleep 0.2; done"


def start(cluster, *options):
    for name in "abcd":
        cluster.snug.write(name, "x" * 80 * (name == "a"))
    return cluster.start(*FILLED, *options, command=COMMAND, words="abcd")


def let_go_after_the_others(cluster):
    cluster.await_runs(4)
    cluster.await_statuses({"a": "running", "b": "ok", "c": "ok", "d": "ok"})
    assert [task["id"] for task in cluster.events("pack")[0]["tasks"]] == ["a", "b"]
    cluster.let_go()


def a_task_without_room_gets_another_job(cluster, *options):
    process = start(cluster, *options)
    let_go_after_the_others(cluster)
    cluster.finish(process)
    cluster.assert_each_ran_once("abcd")


def the_filled_job_is_the_only_one_that_j_allows(cluster):
    a_task_without_room_gets_another_job(cluster, "-j", 2)


def a_task_without_room_gets_another_job_of_a_detached_run(cluster):
    cluster.finish(start(cluster, "--detach"))
    let_go_after_the_others(cluster)
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once("abcd")


CASES = [
    case("pbs", a_task_without_room_gets_another_job),
    case("pbs", the_filled_job_is_the_only_one_that_j_allows),
    case("pbs", a_task_without_room_gets_another_job_of_a_detached_run),
]


@slow
@pytest.mark.parametrize("kind, scenario", CASES)
def test_a_run_outlasts_a_slow_fault(background, kind, scenario):
    background(kind)[kind, scenario].result()
