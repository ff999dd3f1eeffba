"""Whatever a scheduler does, every task runs once and the run ends.

Most of the time here is spent waiting, so the cases that must wait out a heartbeat or a late file
all start together, in the background, when the first test asks for their scheduler.
"""

import os
import signal
import threading
from collections import Counter

import pytest

from clusters import CALLERS_JOB, COUNT, REAL_PBS, WAIT
from clusters import both, both_ways, case, on, scheduler_of, slow
from harness import sealed, wait_for


def assert_all_were_interrupted_once(cluster):
    for task in cluster.one_job:
        assert cluster.attempts(task, "status") == ["interrupted", "ok"]


@slow
@both_ways
def test_a_job_whose_submission_seemed_to_fail_is_not_run_twice(cluster):
    cluster.wrap(cluster.submit, '$real "$@" > /dev/null; echo "Socket timed out" >&2; exit 1')
    cluster.run()
    cluster.assert_each_ran_once()
    assert len(cluster.calls(cluster.submit)) == 1


@slow
@both_ways
def test_the_job_id_is_found_among_warnings(cluster):
    suffix = ";lab" if cluster.lab else ""
    cluster.wrap(
        cluster.submit, f'echo "2 days to go"; echo hm >&2; echo "$($real "$@"){suffix}"; exit'
    )
    process = cluster.start()
    cluster.await_runs(3)
    cluster.let_go()
    cluster.finish(process)
    assert cluster.job_of("c") == cluster.element(cluster.submitted_id(), 2 - cluster.shares)


@slow
@both_ways
def test_a_failed_scheduler_query_ends_no_job(cluster):
    cluster.wrap(cluster.listing, "echo 'Socket timed out' >&2; exit 1")
    process = cluster.start()
    wait_for(lambda: len(cluster.calls(cluster.listing)) >= 2)
    cluster.let_go()
    cluster.finish(process)
    cluster.assert_each_ran_once()


@slow
@on("cgroup", "cgroup+shared", "pbs")
def test_one_element_is_cancelled_while_it_runs(cluster):
    process = cluster.start(words="abcd")
    cluster.await_runs(4)
    jobs = {task: cluster.job_of(task) for task in "abcd"}
    cluster.cancel(jobs["b"])
    wait_for(lambda: cluster.events("job_end"), 60)
    cluster.let_go()
    cluster.finish(process, expect=1)
    statuses = {task: "cancelled" if jobs[task] == jobs["b"] else "ok" for task in jobs}
    assert cluster.snug.statuses() == statuses and len(set(jobs.values())) == 4 - 2 * cluster.shares
    assert cluster.runs() == dict.fromkeys("abcd", 1)


@slow
@both
def test_a_killed_packs_unstarted_tasks_use_no_attempt(cluster):
    cluster.snug.write("env.sh", "export JOB_PID=$$")
    command = f"test {{}}{{attempt}} != b1 || {{ kill -9 $JOB_PID; sleep 60; }}; {COUNT}"
    cluster.run("--pack", 3, "--attempts", 1, "--setup", "env.sh", command=command)
    cluster.assert_each_ran_once()
    assert [cluster.attempts(task, "status") for task in "abc"] == [
        ["ok"],
        ["interrupted", "ok"],
        ["ok"],
    ]


@slow
@both
def test_200_tasks_run_where_only_five_jobs_are_allowed(cluster):
    cluster.run("--submit-arg=--qos=tight" if cluster.lab else "--queue=few", words=range(200))
    cluster.assert_each_ran_once(range(200))


@slow
@pytest.mark.parametrize("cluster, pack", [case("cgroup", 2), case("pbs", 1)], indirect=["cluster"])
def test_more_jobs_than_an_array_holds(cluster, pack):
    """Its first task has succeeded before, or only 20 would be submitted at first."""
    cluster.run("--pack", pack, words=[0])
    cluster.run("--pack", pack, words=range(1 + 42 * pack))
    cluster.assert_each_ran_once(range(1 + 42 * pack))
    assert [array["count"] for array in cluster.events("submit")[:3]] == [1, 40, 2]


@slow
@on("pbs")
@pytest.mark.parametrize("failing, pack", [("25", 1), ("2", 1), ("0235", 2)])
def test_pbs_retries_scattered_indices(cluster, failing, pack):
    command = f"case {{}} in [{failing}]) test -e fixed || exit 1;; esac; {COUNT}"
    cluster.run(command=command, words=range(6), expect=1)
    cluster.snug.write("fixed")
    cluster.run("--retry-failed", "--pack", pack, command=command, words=range(6))
    cluster.assert_each_ran_once(range(6))
    assert cluster.events("submit")[-1]["count"] == len(failing) // pack


@slow
@both_ways
def test_a_run_submits_from_inside_a_job_and_from_an_odd_folder(cluster):
    folder = "a b's %j&c"
    cluster.snug.write(f"{folder}/keep")
    outer = {
        "SLURM_JOB_ID": "99999",
        "SLURM_ARRAY_TASK_ID": "7",
        "SLURM_MEM_PER_CPU": "9",
        "SBATCH_ARRAY_INX": "0-3",
        "SBATCH_PARTITION": "nosuch",
        "SQUEUE_STATES": "F",
        "PBS_ARRAY_INDEX": "7",
    }
    command = "echo {}$SLURM_MEM_PER_CPU >> ../runs"
    cluster.run(
        "--vary", "m=100,200", "--mem", "m * 1M", command=command, words="a", cwd=folder, env=outer
    )
    assert cluster.runs() == {"a": 2}


@slow
@both_ways
def test_nodes_that_cannot_see_the_run_directory(cluster):
    # To a node, a directory that it cannot see is one that is somewhere else.
    elsewhere = "s|/work/snug-run|/work/unseen|g"
    cluster.wrap(
        cluster.submit, f"sed '{elsewhere}' | $real $(echo \"$*\" | sed '{elsewhere}'); exit"
    )
    assert "cannot see the run directory" in cluster.run(words=cluster.one_job, expect=2).stderr
    assert cluster.snug.statuses() == dict.fromkeys(cluster.one_job, "pending")


@slow
@on("poll+shared")
def test_the_controller_is_paused_and_then_down(cluster):
    site = cluster.snug.write("site.yaml", cluster.snug("site").stdout)
    controller = cluster.lab.pid("slurmctld")
    settings = (cluster.lab.dir / "etc/slurm.conf").read_text()
    hasty = cluster.snug.write("slurm.conf", settings.replace("Timeout=60", "Timeout=2"))
    cluster.snug.env["SLURM_CONF"] = str(hasty)
    cluster.wrap("sbatch", "test $n -gt 1 || until test -e paused; do sleep 0.1; done")
    process = cluster.start("--site", site, command=COUNT)
    wait_for(lambda: cluster.calls("sbatch"))
    os.kill(controller, signal.SIGSTOP)
    cluster.snug.write("paused")
    assert any("whether the job exists" in line for line in process.stderr)
    os.kill(controller, signal.SIGCONT)
    cluster.finish(process)

    os.kill(controller, signal.SIGTERM)
    wait_for(lambda: not cluster.lab.is_running("slurmctld"))
    process = cluster.start("--site", site, command=COUNT, words="abcd")
    assert any("does not answer" in line for line in process.stderr)
    cluster.lab.command("start")
    cluster.finish(process)
    cluster.assert_each_ran_once("abcd")


@slow
@on("poll", "poll+shared")
def test_a_preempted_job_is_submitted_again(cluster):
    words = cluster.one_job
    process = cluster.start("--partition", "scavenge", "--submit-arg=--nodelist=n1", words=words)
    cluster.await_runs(len(words))
    cluster.snug.shell("sbatch -w n1 -c 4 -o /dev/null --wrap true")
    cluster.await_runs(2 * len(words))
    cluster.let_go()
    cluster.finish(process)
    assert_all_were_interrupted_once(cluster)
    assert "preempted" in cluster.events("job_end")[0]["why"]


@slow
@on("poll", "poll+shared")
def test_a_node_that_keeps_failing_is_avoided(cluster):
    cluster.snug.write("env.sh", "test $(hostname) != n1")
    process = cluster.start("--setup", "env.sh", words="abcdef")
    assert any("avoiding node n1" in line for line in process.stderr)
    cluster.let_go()
    cluster.finish(process)
    cluster.assert_each_ran_once("abcdef")


@slow
@on("poll")
def test_a_node_that_fails_every_task_does_not_use_up_the_queue(cluster):
    """Each node holds one shared job. No task ends on n2 until n1 is avoided."""
    fail = "until test -e runs; do sleep 0.1; done; exit 1"
    command = f"test $(hostname) != n1 || {{ {fail}; }}; {WAIT}"
    process = cluster.start("--halt", "never", command=command, words=range(200))
    assert any("avoiding node n1" in line for line in process.stderr)
    cluster.let_go()
    cluster.finish(process, expect=1)
    ended = Counter(cluster.snug.statuses().values())
    assert ended["error"] <= 40 and ended["error"] + ended["ok"] == 200
    assert set(cluster.runs().values()) == {1}


@slow
@on("poll")
def test_pending_jobs_are_submitted_anew_to_avoid_a_bad_node(cluster):
    """The first job fills a node, where one task succeeds. The second fails its 20 on the other."""
    cluster.wrap("sbatch")
    command = f"if test -e bad; then hostname > bad; exit 1; fi; mkdir first || {{ {WAIT}; }}"
    options = "--pack", 20, "--halt", "never", cluster.hold_option()
    cluster.start(*options, command=command, words=range(60))
    first, second, third = (cluster.element(cluster.submitted_id(), index) for index in range(3))
    cluster.release(first)
    cluster.await_runs(4)
    wait_for(lambda: "ok" in cluster.snug.statuses().values(), 90)
    cluster.snug.write("bad")
    cluster.release(second)
    wait_for(lambda: "CANCELLED" in cluster.lab.admin("squeue", "-tall", "-oT=%T", "-j", third), 90)
    exclusion = "--exclude=" + cluster.snug.read("bad").strip()
    wait_for(lambda: exclusion in cluster.calls("sbatch")[-1].split(), 90)
    assert Counter(cluster.snug.statuses().values())["error"] == 20


@on("pbs", "pbs+shared")
def test_an_array_is_refused_after_part_of_it_was_cancelled(cluster):
    cluster.snug.write("revoke", sealed({"e": "revoke", "format": 2, "cancelled": True}))
    cancel = "cp revoke snug-run/c/journal/1.1.jsonl"
    down = "echo 'qsub: cannot connect to server pbs (errno=111)' >&2"
    refuse = "echo 'qsub: Unauthorized Request' >&2"
    cluster.wrap("qsub", f"if test $n = 1; then {cancel}; {down}; else {refuse}; fi; exit 1")
    assert "refused a job" in cluster.run(expect=2).stderr
    statuses = {task: "cancelled" if task in cluster.one_job else "pending" for task in "abc"}
    assert cluster.snug.statuses() == statuses


# ---- Jobs that are fed ----


@on("cgroup+shared")
def test_a_job_with_one_free_slot_leaves_a_pending_job_its_two_tasks(cluster):
    process = cluster.start(cluster.hold_option())
    array = cluster.submitted_id()
    cluster.release(cluster.element(array, 1))
    cluster.await_runs(1)
    cluster.await_statuses({"a": "queued", "b": "queued", "c": "running"})
    cluster.release(cluster.element(array, 0))
    cluster.await_runs(3)
    cluster.let_go()
    cluster.finish(process)
    assert len(cluster.events("submit")) == 1


FED = ["--allocation", "cpus=1", "-j", 1]
AGENT = "$(cut -d' ' -f4 /proc/$PPID/stat)"  # a task's parent is its supervisor


def assert_only_one_was_interrupted(cluster, words):
    cluster.assert_each_ran_once(words)
    counts = [len(task["attempts"]) for task in cluster.snug.tasks().values()]
    assert sorted(counts) == [1] * (len(words) - 1) + [2]


@slow
@both
def test_an_agent_is_killed_while_it_holds_a_chunk(cluster):
    command = f"test {{}}.{{attempt}} != 9.1 || {{ kill -9 {AGENT}; sleep 60; }}; {COUNT}"
    cluster.run(*FED, command=command, words=range(30))
    assert_only_one_was_interrupted(cluster, range(30))


@slow
@both
def test_two_copies_of_an_agent_race_for_the_same_chunks(cluster):
    cluster.wrap(cluster.submit, 'cat > copy.sh; $real "$@" < copy.sh >&2; exec < copy.sh')
    cluster.run(*FED, words=range(30))
    cluster.assert_each_ran_once(range(30))


# ---- Faults that take a long wait ----

RESTARTING = threading.Lock()


def an_agent_that_was_cut_off_returns(cluster):
    for name in ("squeue", "sacct"):
        cluster.wrap(name, 'test -e cut && { $real "$@" | sed s/RUNNING/NODE_FAIL/; exit; }')
    cut_off = (
        f"agent={AGENT}; kill -STOP $agent; touch cut; until test -e go; do sleep 0.2; done; "
        "kill -CONT $agent; exit 1"
    )
    command = f"test {{}}.{{attempt}} != 9.1 || {{ {cut_off}; }}; {COUNT}"
    process = cluster.start(*FED, "--time", "4min", command=command, words=range(30))
    wait_for(lambda: cluster.events("job_end"), 150)
    (cluster.snug.dir / "cut").unlink()
    cluster.finish(process)
    cluster.let_go()
    wait_for(lambda: '"e":"stop"' in cluster.snug.read("snug-run/c/journal/1.1.jsonl"), 60)
    assert_only_one_was_interrupted(cluster, range(30))


def one_node_of_two_is_lost(cluster):
    lose = f"test $SLURMD_NODENAME = n2 && mkdir lost && {{ kill -9 {AGENT}; sleep 60; }}"
    options = ["--allocation", "nodes=2,cpus=1", "-j", 2]
    cluster.run(*options, command=f"{lose}; {COUNT}", words=range(12), timeout=300)
    assert_only_one_was_interrupted(cluster, range(12))


def a_submission_times_out_and_the_job_comes_late(cluster):
    keep = 'test $n -gt 1 || { cat > late.sh; echo "$*" > late.args; exit 124; }'
    cluster.wrap(cluster.submit, keep)
    cluster.run()
    late = cluster.snug.shell(f"{cluster.submit} $(cat late.args) < late.sh").stdout.strip()
    jobs = range(cluster.events("submit")[0]["count"])
    logs = [cluster.snug.dir / f"snug-run/c/jobs/1.1.{index}.log" for index in jobs]
    wait_for(lambda: all(log.exists() and "does nothing" in log.read_text() for log in logs), 90)
    assert late != cluster.submitted_id()
    cluster.assert_each_ran_once()


def listings_come_back_empty_while_a_job_runs(cluster):
    for command in (cluster.listing, "sacct" if cluster.lab else "qdel"):
        cluster.wrap(command, "exit 0")
    cluster.wrap("scontrol" if cluster.lab else "qstat", 'case "$*" in *job*|*-w*) exit 0;; esac')
    cluster.run(command=COUNT + "; sleep 50", words=cluster.one_job)
    cluster.assert_each_ran_once(cluster.one_job)


def files_appear_30_s_after_the_job_is_said_to_have_ended(cluster):
    for command in ("squeue", "sacct"):
        cluster.wrap(command, '$real "$@" | sed s/RUNNING/COMPLETED/; exit')
    cluster.snug.write("env.sh", "sleep 30")
    cluster.run("--setup", "env.sh", words=cluster.one_job)
    cluster.assert_each_ran_once(cluster.one_job)
    assert len(cluster.events("submit")) == 1


def a_state_has_an_unknown_name(cluster):
    cluster.wrap("squeue", '$real "$@" | sed s/RUNNING/PONDERING/; exit')
    cluster.run(command=COUNT + "; sleep 15", words=cluster.one_job)
    assert all(cluster.attempts(task, "status") == ["ok"] for task in cluster.one_job)


def the_scheduler_forgets_a_job_and_reuses_its_id(cluster):
    other = cluster.snug.shell("sbatch --parsable --hold -o /dev/null --wrap true").stdout.strip()
    cluster.wrap("sbatch", f"test $n -gt 1 || {{ cat > /dev/null; echo {other}; exit; }}")
    cluster.run(words=cluster.one_job)
    cluster.assert_each_ran_once(cluster.one_job)
    assert cluster.snug.shell(f"squeue -h -j {other} -o %T").stdout == "PENDING\n"


def one_element_is_cancelled_while_it_waits(cluster):
    process = cluster.start("-j", 1)
    cluster.await_runs(1)
    cluster.cancel(cluster.element(cluster.submitted_id(), 1))
    wait_for(lambda: cluster.events("job_end"), 90)
    cluster.let_go()
    cluster.finish(process, expect=1)
    assert cluster.snug.statuses() == {"a": "ok", "b": "cancelled", "c": "ok"}


def a_shared_job_is_cancelled_while_it_waits(cluster):
    process = cluster.start(cluster.hold_option(), command=COUNT, words="abcd")
    array = cluster.submitted_id()
    assert any("is held" in line for line in process.stderr)
    cluster.cancel(cluster.element(array, 1))
    wait_for(lambda: cluster.events("job_end"), 90)
    cluster.release(cluster.element(array, 0))
    cluster.finish(process, expect=1)
    assert cluster.snug.statuses() == {"a": "ok", "b": "ok", "c": "cancelled", "d": "cancelled"}


def a_node_dies(cluster):
    node = "g2" if cluster.shares else "g1"  # both cases run at once
    command = f"test {{attempt}} -gt 1 || {{ {WAIT}; }}"
    options = "--partition", "gpu", f"--submit-arg=--nodelist={node}"
    process = cluster.start(*options, command=command, words=cluster.one_job)
    cluster.await_runs(len(cluster.one_job))
    with RESTARTING:
        os.kill(cluster.lab.pid(node), signal.SIGKILL)
        wait_for(lambda: not cluster.lab.is_running(node))
        cluster.lab.admin("scontrol", "update", f"nodename={node}", "state=down", "reason=dead")
        cluster.lab.admin("scontrol", "update", f"nodename={node}", "state=resume")
        cluster.lab.command("start")
    cluster.finish(process)
    assert_all_were_interrupted_once(cluster)


def a_job_called_dead_is_still_writing(cluster):
    for command in ("squeue", "sacct"):
        cluster.wrap(command, '$real "$@" | sed s/RUNNING/NODE_FAIL/; exit')
    cluster.run(command=COUNT + "; sleep 50", words=cluster.one_job)
    cluster.assert_each_ran_once(cluster.one_job)


def a_job_is_started_again_under_its_id(cluster):
    cluster.wrap("sbatch", '$real "$@" --requeue; exit')
    command = f"test {{attempt}} -gt 1 || {{ {WAIT}; }}"
    process = cluster.start(command=command, words=cluster.one_job)
    cluster.await_runs(len(cluster.one_job))
    cluster.lab.admin("scontrol", "requeue", cluster.job_of("a"))
    cluster.finish(process)
    wait_for(lambda: "does nothing" in cluster.snug.read("snug-run/c/jobs/1.1.0.log"), 150)
    assert_all_were_interrupted_once(cluster)
    assert cluster.runs() == dict.fromkeys(cluster.one_job, 1)


def a_job_vanishes_between_two_polls(cluster):
    cluster.wrap("squeue", '$real "$@" | grep -v FAILED; exit 0')
    cluster.wrap("scontrol", 'case "$*" in *job*) echo "Invalid job id" >&2; exit 1;; esac')
    cluster.snug.write("env.sh", "test -e once || { touch once; kill -9 $$; }")
    cluster.run("--setup", "env.sh", words=cluster.one_job)
    cluster.assert_each_ran_once(cluster.one_job)
    assert "does not say" in cluster.events("job_end")[0]["why"]


def pbs_keeps_no_history(cluster):
    if REAL_PBS:
        pytest.skip("the real server's history is not the test's to turn off")
    (cluster.top / "pbs/no-history").touch()
    cluster.snug.write("env.sh", "test -e once || { touch once; echo lost; kill -9 $$; }")
    cluster.run("--setup", "env.sh")
    cluster.assert_each_ran_once()


def a_detached_job_does_not_idle_while_it_cannot_submit(cluster):
    full = "echo \"qsub: would exceed queue generic's per-user limit\" >&2; exit 38"
    cluster.wrap("qsub", f'test "{CALLERS_JOB}" != "$(cat first-job)" || {{ {full}; }}')
    cluster.snug.write("first-job", "none")
    note = "echo $PBS_JOBID | tr -dc 0-9 > whole; mv whole first-job"
    fail = f"{note}; until test -e go; do sleep 0.2; done; exit 1"
    command = f"test {{attempt}} = 2 || {{ {fail}; }}; {COUNT}"
    cluster.run("--detach", "--retries", 1, command=command, words="a")
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once("a")


WHETHER_SHARED_OR_NOT = [
    a_submission_times_out_and_the_job_comes_late,
    listings_come_back_empty_while_a_job_runs,
    files_appear_30_s_after_the_job_is_said_to_have_ended,
    a_state_has_an_unknown_name,
    the_scheduler_forgets_a_job_and_reuses_its_id,
    a_node_dies,
    a_job_called_dead_is_still_writing,
    a_job_is_started_again_under_its_id,
]
PATIENT = [
    *(case(kind, each) for kind in ("cgroup", "cgroup+shared") for each in WHETHER_SHARED_OR_NOT),
    case("cgroup", one_element_is_cancelled_while_it_waits),
    case("cgroup+shared", a_shared_job_is_cancelled_while_it_waits),
    case("cgroup", an_agent_that_was_cut_off_returns),
    case("cgroup", one_node_of_two_is_lost),
    case("poll", a_job_vanishes_between_two_polls),
    case("poll+shared", a_job_vanishes_between_two_polls),
    case("pbs", a_submission_times_out_and_the_job_comes_late),
    case("pbs+shared", listings_come_back_empty_while_a_job_runs),
    case("pbs", one_element_is_cancelled_while_it_waits),
    case("pbs", pbs_keeps_no_history),
    case("pbs+shared", pbs_keeps_no_history),
    case("pbs", a_detached_job_does_not_idle_while_it_cannot_submit),
    case("pbs+shared", a_detached_job_does_not_idle_while_it_cannot_submit),
]


@slow
@pytest.mark.parametrize("kind, scenario", PATIENT)
def test_a_run_outlasts_a_slow_fault(background, kind, scenario):
    background(scheduler_of(kind))[kind, scenario].result()
