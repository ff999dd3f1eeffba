"""What the scheduler and `snug diagnose` say of snug's own jobs."""

import re

from clusters import both, on
from harness import wait_for

MIXED = "case {} in oom) exec hog touch=300M sleep=60;; bad*) echo no luck >&2; exit 3;; esac"


def ended(cluster, job, **more):
    def ask():
        (row,) = cluster.snug.json("diagnose", "--json", "--on", cluster.on, job, **more)
        return row["status"] not in ("running", "queued") and row

    return wait_for(ask, 60)


def exit_status(cluster, job):
    """As the scheduler has it; None until then."""
    if cluster.lab:
        said = cluster.snug.call(["sacct", "-nPX", "-j", job, "-o", "State,ExitCode"]).stdout
        found = re.search(r"(?:COMPLETED|FAILED)\|(\d+)", said)
    else:
        said = cluster.snug.call(["qstat", "-x", "-f", "-w", job]).stdout
        found = re.search(r"Exit_status = (\d+)", said)
    return found and found[1]


@both
def test_a_job_of_one_task_ends_as_its_task_did(cluster):
    cluster.run("--pack", 1, command=MIXED, words=["oom", "bad", "fine"], expect=1)
    (cluster.snug.dir / "elsewhere").mkdir()
    for task, status in {"oom": "out_of_memory", "bad": "error", "fine": "ok"}.items():
        job = cluster.job_of(task)
        assert wait_for(lambda: exit_status(cluster, job), 60) == ("0" if status == "ok" else "94")
        row = ended(cluster, job, cwd="elsewhere")
        assert row["status"] == status
        assert [(made["id"], made["status"]) for made in row["tasks"]] == [(task, status)]
        assert cluster.attempts(task, "status") == [status]
    said = cluster.snug("diagnose", cluster.job_of("oom"), "--max-mem", "1G").stdout
    assert re.search("out_of_memory: task 'oom': killed at its memory limit.*try --mem ", said)
    assert cluster.events("submit")[0]["name"].startswith("c.snug.")


@on("pbs")
def test_a_job_of_several_tasks_lists_those_that_failed(cluster):
    cluster.run("--pack", 3, command=MIXED, words=["bad1", "fine", "bad2"], expect=1)
    job = cluster.job_of("fine")
    assert ended(cluster, job)["status"] == "error" and exit_status(cluster, job) == "0"
    first, *lines = cluster.snug("diagnose", job).stdout.splitlines()
    assert "and 1 more failed" in first
    assert sorted(lines) == [f"  'bad{n}', attempt 1  error: exit 3: no luck" for n in "12"]


@on("pbs")
def test_a_job_that_the_scheduler_forgot_is_found_in_the_run_directory(cluster):
    cluster.run("--pack", 1, "-d", "runs", command=MIXED, words=["fine", "bad"], expect=1)
    job = cluster.snug.tasks("-d", "runs")["bad"]["attempts"][0]["job"]
    cluster.wrap("qstat", 'case "$*" in *-x*) echo qstat: Unknown Job Id >&2; exit 153; esac')
    assert "knows no job" in cluster.snug("diagnose", job, expect=2).stderr
    assert "error: task 'bad': exit 3" in cluster.snug("diagnose", "-d", "runs", job).stdout
