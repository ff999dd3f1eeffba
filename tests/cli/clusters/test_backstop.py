"""--detach: the small job that goes on when no other does, starts later stages, and is budgeted.

Most cases wait side by side in the background, as in test_cluster_faults.py.
"""

import os
import re
import signal
import time

import pytest

from clusters import CALLERS_JOB, REAL_PBS, WAIT, case, on, scheduler_of, slow
from harness import wait_for

STAGES = """
defaults: {{inputs: [in], mem: 100M, time: 3min}}
campaigns:
  first: {{command: 'until test -e go; do sleep 0.2; done; {first}', {more}}}
  second: {{after: first, command: 'echo {{}} >> runs', {second}}}
"""
SECOND = "*[=\\ ]second.snug.*"  # the arguments of a submission for that campaign


def detach_stages(cluster, *options, first=": {}", more="", second=""):
    cluster.snug.write("in/a")
    cluster.snug.write("snug.yaml", STAGES.format(first=first, more=more, second=second))
    cluster.snug("run", "--on", cluster.on, "--detach", *options, timeout=170)
    cluster.let_go()


def await_status(cluster, text):
    """Returns the status, once it has the text and no job is left."""
    cluster.snug("status", "--watch", timeout=170)
    return wait_for(lambda: text in (said := cluster.snug("status").stdout) and said, 60)


def a_later_stage_starts_once_whatever_is_killed(cluster):
    """The last coordinator is killed as the campaign ends, and the backstop as it submits."""
    kill = '$real "$@"; kill -9 $PPID; exit'
    submits = f"echo {CALLERS_JOB} >> starters; mkdir killed && {{ {kill}; }}"
    cluster.wrap(cluster.submit, f'case "$*" in {SECOND}) {submits};; esac')
    last = "echo $SLURM_JOB_ID$PBS_JOBID | tr -dc 0-9 > last"
    detach_stages(cluster, "--rerun", more=f"on_end: '{last}; kill -9 $PPID'")
    await_status(cluster, "second: done")
    assert cluster.runs() == {"in/a": 1}
    assert (cluster.snug.dir / "snug-run/second/journal/2.jsonl").exists()
    starters = cluster.snug.read("starters").split()
    assert starters and cluster.snug.read("last") not in starters


def a_stage_that_two_backstops_get_to_runs_once(cluster):
    """The first stage's backstop waits in its --setup until the other's has started the last."""
    cluster.snug.write("in/a")
    wait = "until test -e snug-run/joined/journal/1.jsonl; do sleep 0.2; done"
    cluster.snug.write("late.sh", f"if test -e ran; then {wait}; fi")
    cluster.snug.write(
        "snug.yaml",
        """
      defaults: {inputs: [in], mem: 100M, time: 3min}
      campaigns:
        first:
          setup: late.sh
          command: 'until test -e go1; do sleep 0.2; done; touch ran; : {}'
        other: {command: 'until test -e go; do sleep 0.2; done; : {}'}
        joined: {after: [first, other], command: 'echo {} >> runs'}""",
    )
    cluster.snug("run", "--on", cluster.on, "--detach", "--rerun", timeout=170)
    cluster.snug.write("go1")
    ended = "what comes next"
    wait_for(lambda: ended in cluster.snug("status", "--name", "first").stdout, 120)
    cluster.let_go()
    assert ended not in await_status(cluster, "joined: done")
    assert cluster.runs() == {"in/a": 1}


def a_later_stage_follows_one_that_halted(cluster):
    cluster.snug.write("in/b")
    cluster.snug.write("in/c")
    detach_stages(cluster, first="test {} = in/a", more="halt: 1, jobs: 1")
    wait_for(lambda: cluster.runs(), 120)
    assert cluster.runs() == {"in/a": 1}


def status_tells_of_a_later_stage_whose_starters_were_all_killed(cluster):
    detach_stages(cluster, "--setup", "test ! -e fatal || kill -9 $$", first="touch fatal; : {}")
    assert "cancelled or killed" in await_status(cluster, "what comes next (second) was not")
    (cluster.snug.dir / "fatal").unlink()
    cluster.snug("resume", "--detach=false", timeout=170)
    assert cluster.runs() == {"in/a": 1} and "what comes" not in cluster.snug("status").stdout


def status_tells_why_a_later_stage_was_refused(cluster):
    detach_stages(cluster, second="inputs: [never-made]")
    assert "never-made" in await_status(cluster, "what comes next (second) was not")


def lose_the_only_job(cluster):
    """After the run has detached, and before the job can hold a coordinator."""
    lose = "touch once; until test -e go; do sleep 0.2; done; kill -9 $$"
    cluster.run("--detach", "--setup", f"test -e once || {{ {lose}; }}", words="a")
    cluster.let_go()


def a_backstop_that_reaches_its_walltime_has_a_successor(cluster):
    """It gets the scheduler's signal as it submits the task again."""
    resubmits = f'test -n "{CALLERS_JOB}" && mkdir signalled && kill $PPID'
    cluster.wrap(cluster.submit, f'case "$*" in *afterany*) ;; *) {resubmits};; esac')
    lose_the_only_job(cluster)
    assert cluster.await_detached_end()["cause"] == "finished"
    assert "signal" in [stop["cause"] for stop in cluster.events("stop")]
    cluster.assert_each_ran_once("a")


def backstops_that_are_all_killed_come_to_an_end(cluster):
    cluster.wrap("qselect", f'test -z "{CALLERS_JOB}" || kill -9 $PPID')
    lose_the_only_job(cluster)
    await_status(cluster, "not finished")
    assert len([run for run in cluster.events("header") if run.get("continues")]) == 4


def a_killed_coordinator_leaves_its_job_to_finish_and_the_backstop_to_go_on(cluster):
    cluster.run("--detach", "-j", 2, command=WAIT, words="abcd")
    cluster.await_runs(2)
    hosted = wait_for(lambda: [run for run in cluster.events("header") if run.get("continues")], 90)
    os.kill(hosted[0]["process"]["pid"], signal.SIGKILL)
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once("abcd")


def fail_until_a_job_has_a_begin_time(cluster, *options, words, others=""):
    """The pauses double, so in the end one is long enough."""
    is_delayed = '*--begin=now+* | *" -a 2"*'
    cluster.wrap(cluster.submit, f'case "$*" in {is_delayed}) touch fixed;; *) {others};; esac')
    command = "until test -e go; do sleep 0.2; done; test -e fixed; : {}"
    cluster.run("--detach", "--retries", 20, *options, command=command, words=words)
    cluster.let_go()
    wait_for((cluster.snug.dir / "fixed").exists, 400)
    assert cluster.await_detached_end()["cause"] == "finished"
    assert cluster.snug.statuses() == dict.fromkeys(words, "ok")
    return ["next retry is due" in stop.get("why", "") for stop in cluster.events("stop")]


def a_backstop_does_not_wait_out_the_pause_of_a_canary(cluster):
    has_left = fail_until_a_job_has_a_begin_time(cluster, "--canary", 1, words="ab")
    assert sum(has_left) == 1 and not has_left[0]
    [delay] = re.findall(r"--begin=now\+(\d+)", " ".join(cluster.calls("sbatch")))
    assert 10 < int(delay) <= 300


def a_run_detaches_though_each_job_ends_before_a_backstop_is_queued(cluster):
    outlast = 'id=$($real "$@"); while qstat $id >/dev/null 2>&1; do sleep 0.2; done; echo $id'
    cluster.let_go()
    has_left = fail_until_a_job_has_a_begin_time(
        cluster, words="a", others=f"test -e fixed || {{ {outlast}; exit; }}"
    )
    assert sum(has_left) == 1 and has_left[0]
    [begin] = re.findall(r" -a (\S+)", " ".join(cluster.calls("qsub")))
    failed = cluster.events("decision")[-1]["at"]
    assert 0 < time.mktime(time.strptime(begin, "%Y%m%d%H%M.%S")) - failed - 5 < 300


def core_hours(seconds):
    return "--budget", f"core-hours={seconds / 3600:.6f}"


def a_detached_run_stops_when_its_budget_is_spent(cluster):
    """What the first job spends leaves too little for the worst case of a second."""
    cluster.run("--detach", *core_hours(302), command=WAIT + "; sleep 3")
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    await_status(cluster, "--budget core-hours=")
    assert sorted(cluster.snug.statuses().values()) == ["ok", "pending", "pending"]
    cluster.snug("resume", *core_hours(36000), timeout=170)
    wait_for(lambda: len([s for s in cluster.events("stop") if s["cause"] == "finished"]) > 1, 150)
    cluster.assert_each_ran_once()


@on("pbs")
def test_a_budget_must_cover_the_backstop_too(cluster):
    """The task's job takes 4 minutes at worst, and the shortest backstop one."""
    said = cluster.run("--detach", *core_hours(290), words="a", expect=1).stderr
    assert "--budget core-hours=0.084" in said and not cluster.events("submit")
    cluster.run("--detach", "--budget", "core-hours=0.084", cluster.hold_option(), words="a")
    assert [job["request"]["time"] for job in cluster.events("submit")] == [240, 60]


@on("cgroup")
def test_the_backstop_takes_neither_the_whole_node_nor_a_gpu(cluster):
    cluster.wrap("sbatch")
    options = "--partition", "gpu", "--gpus", 1, "--submit-arg=--exclusive", cluster.hold_option()
    cluster.run("--detach", *options, words="a")
    tasks, backstop = cluster.calls("sbatch")
    assert "--exclusive" in tasks and "--gres" in tasks
    assert "--exclusive" not in backstop and "--gres" not in backstop
    assert "--cpus-per-task=1 " in backstop


@on("cgroup")
def test_the_backstop_keeps_to_a_time_limit_that_the_site_file_leaves_out(cluster):
    cluster.snug.write("site.yaml", "tiers: [{name: n, cpus: 4, mem: 1G}]")
    cluster.wrap("sbatch")
    cluster.run("--detach", "--site", "site.yaml", cluster.hold_option(), words="a")
    assert "--time=5 " in cluster.calls("sbatch")[-1]
    assert [job["request"]["time"] for job in cluster.events("submit")] == [240, 300]


@pytest.mark.skipif(REAL_PBS, reason="only the stand-in can keep a job exiting")
@on("pbs")
def test_a_run_is_not_left_to_a_backstop_that_pbs_never_releases(cluster):
    exiting = cluster.top / "pbs/exiting"
    exiting.touch()
    ends = "touch go; until qstat -f 1 | grep -q 'job_state = E'; do sleep 0.1; done"
    cluster.wrap("qsub", f'case "$*" in *afterany:1.*) {ends};; esac')
    cluster.wrap("qdel", f"rm -f {exiting}")
    cluster.run("--detach", command=WAIT, words="a")
    assert "2.pbs01" in " ".join(cluster.calls("qdel"))
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once("a")


CASES = [
    case("cgroup", a_later_stage_starts_once_whatever_is_killed),
    case("cgroup", a_stage_that_two_backstops_get_to_runs_once),
    case("cgroup", a_later_stage_follows_one_that_halted),
    case("cgroup", status_tells_of_a_later_stage_whose_starters_were_all_killed),
    case("cgroup", status_tells_why_a_later_stage_was_refused),
    case("cgroup", a_backstop_that_reaches_its_walltime_has_a_successor),
    case("cgroup", a_detached_run_stops_when_its_budget_is_spent),
    case("cgroup+shared", a_backstop_that_reaches_its_walltime_has_a_successor),
    case("pbs+shared", a_killed_coordinator_leaves_its_job_to_finish_and_the_backstop_to_go_on),
    case("pbs", a_later_stage_starts_once_whatever_is_killed),
    case("cgroup", a_backstop_does_not_wait_out_the_pause_of_a_canary),
    case("pbs", a_run_detaches_though_each_job_ends_before_a_backstop_is_queued),
    case("pbs", backstops_that_are_all_killed_come_to_an_end),
]


@slow
@pytest.mark.parametrize("kind, scenario", CASES)
def test_a_run_outlasts_a_slow_fault(background, kind, scenario):
    background(scheduler_of(kind))[kind, scenario].result()
