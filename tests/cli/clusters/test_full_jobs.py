"""Tasks that grow in a job that has no memory to spare."""

from pathlib import Path

from clusters import on
from harness import MIB, wait_for


@on("pbs")
def test_a_task_waits_for_the_memory_that_its_neighbour_gives_back(cluster):
    """The job holds little more than the two limits, and at first b only just passes its own."""
    command = (
        "case {} in a) touch began; until test -e go; do sleep 0.1; done;; "
        "b) exec hog await=began mark=pid touch=101M await=go touch=40M;; esac"
    )
    options = ["--allocation", "cpus=2,mem=274M", "--max-mem", "200M", "-j", 2]
    process = cluster.start(*options, command=command, words="ab")
    pid = wait_for(lambda: (cluster.snug.dir / "pid").exists() and cluster.snug.read("pid"), 90)
    wait_for(lambda: ") T " in Path(f"/proc/{int(pid)}/stat").read_text(), 90)
    cluster.let_go()
    cluster.finish(process)
    assert cluster.attempts("a", "status") == cluster.attempts("b", "status") == ["ok"]
    assert cluster.attempts("b", "mem")[0] > 101 * MIB
