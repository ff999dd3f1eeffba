"""Kills for memory where no cgroup has a limit. A file stands in for the kernel's count of them."""

import os
import signal

import pytest

from harness import wait_for
from processes import is_gone, marked, pass_time, state

FAKE_COUNT = """mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory &&
    ln -s $PWD/kills /sys/fs/cgroup/memory/memory.oom_control &&
    ln -s $PWD/kills /sys/fs/cgroup/memory.events && grep -q ' - cgroup' /proc/self/mountinfo &&
    exec "$@" """
PRIVATE = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", FAKE_COUNT, "sh"]
# Only a task that is large for its host is suspected.
SMALL_HOST = {"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": "300", "SNUG_MEMORY": "polling"}


@pytest.mark.parametrize("victim, history", [("child", ["interrupted", "ok"]), ("other", ["ok"])])
def test_a_task_runs_again_only_if_it_lost_a_process_at_the_kill(snug, skips_time, victim, history):
    kills = snug.write("kills", "oom_kill 0\n")
    if snug.call([*PRIVATE, "true"], expect=None).returncode:
        pytest.skip("cannot hide the cgroups in a user namespace")
    script = "echo $PPID >supervisor; hog touch=90M mark=up await=go || true; : {}"
    run = snug.popen([*PRIVATE, "snug", "run", "--", script, ":::", "x"], env=SMALL_HOST)
    (child,), (supervisor,) = marked(snug, "up"), marked(snug, "supervisor")
    pass_time(snug, supervisor, 3)
    os.kill(supervisor, signal.SIGSTOP)
    wait_for(lambda: state(supervisor) == "T")
    with open(kills, "r+") as count:
        count.write("oom_kill 1\n")
    if victim == "child":
        os.kill(child, signal.SIGKILL)
        wait_for(lambda: is_gone(child))
    os.kill(supervisor, signal.SIGCONT)
    if victim == "other":
        pass_time(snug, supervisor, 3)
    snug.write("go")
    assert run.wait(60) == 0
    assert [attempt["status"] for attempt in snug.tasks()["x"]["attempts"]] == history
