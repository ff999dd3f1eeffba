"""On a cluster, each retry waits in the queue, so a learned limit must not creep up."""

from clusters import on, slow
from harness import MIB


@slow
@on("pbs")
def test_a_retry_has_at_least_a_jobs_reserve_more_memory(cluster):
    snug, command = cluster.snug, ["--", "hog", "touch={}", "sleep=0.2", ":::"]
    usual = ["run", "--name", "c", "--max-mem", "1G", "--time", "1min", "--no-stretch"]
    small = [f"{n}K" for n in range(100, 112)]
    snug(*usual, *command, *small)
    snug(*usual, "--on", "pbs", "--pack", "1", *command, *small, "100M")
    limits = [attempt["mem"] for attempt in snug.tasks()["100M"]["attempts"]]
    assert len(limits) > 1
    assert all(later >= failed + 64 * MIB for failed, later in zip(limits, limits[1:]))
