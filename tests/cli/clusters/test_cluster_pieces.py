"""--chunk in scheduler jobs."""

import gzip

from clusters import both, slow
from harness import wait_for

TEXT = "".join(f">s{i}\nACGT\n" for i in range(5))


def run(cluster, *options):
    cluster.snug.write("plain.fa", TEXT)
    cluster.snug.write("packed.fa.gz", gzip.compress(TEXT.encode()))
    args = "--on", cluster.on, "--name", "c", "--mem", "100M", "--time", "3min", "--chunk", 3
    command = 'test {//} = "$TMPDIR" && test $(grep -c ">" {}) = {n} && cp {} {out}/piece'
    options += "--let", 'n=count(">")', "--", command
    cluster.snug("run", "plain.fa", "packed.fa.gz", *args, *options, timeout=170)


def assert_joined(cluster):
    ids = [f"{name}#00000{n}" for name in ("plain.fa", "packed.fa.gz") for n in (1, 2)]
    cluster.await_statuses({id: "ok" for id in ids})
    tasks = cluster.snug.tasks()
    assert "".join(cluster.snug.read(f"{tasks[id]['out']}/piece") for id in ids) == 2 * TEXT
    wait_for(lambda: not (cluster.snug.dir / "snug-run/c/pieces").exists(), 90)


@slow
@both
def test_jobs_get_their_pieces(cluster):
    run(cluster)
    assert_joined(cluster)


@slow
@both
def test_a_detached_run_removes_the_spooled_pieces_when_it_is_over(cluster):
    run(cluster, "--detach")
    assert_joined(cluster)
