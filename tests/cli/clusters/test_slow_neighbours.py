"""No task waits for a slow one that fills its job.

The cases wait side by side in the background, as in test_cluster_faults.py.
"""

import pytest

from clusters import COUNT, WAIT, case, slow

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


def a_job_that_got_all_its_tasks_at_once_gives_them_back(cluster):
    process = cluster.start("--pack", 3, command=COMMAND, words="abcd")
    cluster.await_runs(4)
    cluster.await_statuses({"a": "running", "b": "ok", "c": "ok", "d": "ok"})
    assert [task["id"] for task in cluster.events("pack")[0]["tasks"]] == ["a", "b", "c"]
    cluster.let_go()
    cluster.finish(process)
    cluster.assert_each_ran_once("abcd")


def a_retry_does_not_wait_for_its_slow_neighbour(cluster):
    command = f"case {{}}{{attempt}} in slow1) {WAIT};; big1) hog touch=170M await=go;; esac"
    options = "--detach", "--allocation", "cpus=2", "--max-mem", "400M", "--grow", 2, "--no-stretch"
    cluster.run(*options, command=command, words=["slow", "big"])
    cluster.await_statuses({"slow": "running", "big": "ok"})
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    assert cluster.attempts("big", "status") == ["out_of_memory", "ok"]
    assert cluster.attempts("big", "job")[0] == cluster.job_of("slow")


CASES = [
    case("pbs", a_retry_does_not_wait_for_its_slow_neighbour),
    case("pbs", a_job_that_got_all_its_tasks_at_once_gives_them_back),
    case("pbs", a_task_without_room_gets_another_job),
    case("pbs", the_filled_job_is_the_only_one_that_j_allows),
    case("pbs", a_task_without_room_gets_another_job_of_a_detached_run),
]


@slow
@pytest.mark.parametrize("kind, scenario", CASES)
def test_a_run_outlasts_a_slow_fault(background, kind, scenario):
    background(kind)[kind, scenario].result()
