"""Tasks that grow in a job that has no memory to spare."""

from pathlib import Path

from clusters import on
from harness import MIB, wait_for


def await_pause(cluster, mark):
    pid = wait_for(lambda: (cluster.snug.dir / mark).exists() and cluster.snug.read(mark), 90)
    wait_for(lambda: ") T " in Path(f"/proc/{int(pid)}/stat").read_text(), 90)


@on("pbs")
def test_a_task_waits_for_the_memory_that_its_neighbour_gives_back(cluster):
    """The job holds little more than the two limits, and at first b only just passes its own."""
    command = (
        "case {} in a) touch began; until test -e go; do sleep 0.1; done;; "
        "b) exec hog await=began mark=pid touch=101M await=go touch=40M;; esac"
    )
    options = ["--allocation", "cpus=2,mem=274M", "--max-mem", "200M", "-j", 2]
    process = cluster.start(*options, command=command, words="ab")
    await_pause(cluster, "pid")
    cluster.let_go()
    cluster.finish(process)
    assert cluster.attempts("a", "status") == cluster.attempts("b", "status") == ["ok"]
    assert cluster.attempts("b", "mem")[0] > 101 * MIB


@on("pbs")
def test_when_all_tasks_wait_for_memory_the_largest_gets_what_is_left(cluster):
    """The small one asks last, and what is left would not be enough for it."""
    command = (
        "case {} in 120) exec hog mark=large await=small touch=121M await=go;; "
        "80) exec hog mark=small await=next touch=81M await=go touch=40M;; esac"
    )
    options = ["--allocation", "cpus=2,mem=284M", "--mem", "input*1M", "--max-mem", "200M", "-j", 2]
    process = cluster.start(*options, command=command, words=["120", "80"])
    await_pause(cluster, "large")
    cluster.snug.write("next")
    await_pause(cluster, "small")
    cluster.let_go()
    cluster.finish(process)
    assert cluster.attempts("120", "status") == cluster.attempts("80", "status") == ["ok"]
