"""Jobs that run many tasks: side by side, fed as they go, and on several nodes."""

import re

import pytest

from clusters import COUNT, WAIT, both, on, slow
from gpus import Nvidia, uuid
from harness import MIB, wait_for

# Each task goes on only once this many have started, so they must run side by side.
MEET = COUNT + "; until test $(wc -l < runs) -ge {count}; do sleep 0.1; done"
NODE = "; echo $SLURMD_NODENAME$NODE $GREETING >> nodes"


def jobs_used(cluster):
    return {a["job"] for task in cluster.snug.tasks().values() for a in task["attempts"]}


@both
def test_one_job_runs_its_tasks_side_by_side_and_takes_more(cluster):
    cluster.wrap(cluster.submit)
    size = ["--allocation", "cpus=3,mem=500M,time=5min", "-j", 3]
    cluster.run(*size, command=MEET.replace("{count}", "3"), words=range(40))
    cluster.assert_each_ran_once(range(40))
    (call,) = cluster.calls(cluster.submit)
    assert re.search(r"task=3 --mem=500M --time=5 |ncpus=3:mem=500mb -l walltime=00:05:00", call)
    assert not list(cluster.snug.dir.glob("snug-run/c/jobs/*/*.claim"))


@slow
@on("cgroup", "poll", "pbs")
def test_memory_grows_in_place_and_an_overrun_spares_the_neighbours(cluster):
    command = "hog touch={}M sleep=1 && until test -e go; do sleep 0.1; done"
    options = ["--allocation", "cpus=3,mem=800M", "--max-mem", "250M", "-j", 3]
    process = cluster.start(*options, command=command, words=[1, 130, 400])
    wait_for(lambda: cluster.events("decision"), 90)
    cluster.let_go()
    cluster.finish(process, expect=1)
    assert cluster.attempts("1", "status") == cluster.attempts("130", "status") == ["ok"]
    assert cluster.attempts("130", "mem")[0] > 130 * MIB
    assert set(cluster.attempts("400", "status")) == {"out_of_memory"}


@slow
@on("cgroup")
def test_after_a_kill_of_the_whole_job_only_the_task_at_fault_grows(cluster):
    for name in ("squeue", "sacct", "scontrol"):
        cluster.wrap(name, '$real "$@" | sed s/FAILED/OUT_OF_MEMORY/; exit')
    command = (
        "case {}{attempt} in a1) touch began; sleep 100;; b[12]) "
        "until test -e began; do sleep 0.1; done; kill -9 $JOB_PID; sleep 100;; esac"
    )
    options = ["--allocation", "cpus=2", "--max-mem", "400M", "--grow", 2]
    cluster.run(*options, "--setup", "export JOB_PID=$$", command=command, words="ab")
    assert [end.get("word") for end in cluster.events("job_end")] == ["memory", "memory"]
    first = ("interrupted", 100 * MIB)
    assert cluster.attempts("a", "status", "mem") == [first, ("ok", 100 * MIB)]
    grown = [("out_of_memory", 100 * MIB), ("ok", 200 * MIB)]
    assert cluster.attempts("b", "status", "mem") == [first, *grown]


@slow
@on("cgroup")
def test_the_first_job_learns_at_the_cap_and_the_rest_are_small(cluster):
    caps = ["--on", "slurm", "--name", "c", "--max-mem", "1500M", "--max-time", "1h"]
    cluster.snug("run", *caps, "--", "hog touch=40M sleep=1; : {}", ":::", *range(24), timeout=170)
    first, *rest = cluster.events("submit")
    assert (first["count"], first["request"]["mem"]) == (1, 1564 * MIB)
    assert rest and max(array["request"]["mem"] for array in rest) < 700 * MIB
    assert len(jobs_used(cluster)) < 8


@on("pbs")
def test_nothing_more_is_queued_at_the_cap_while_nothing_starts(cluster):
    caps = ["--on", "pbs", "--name", "c", "--max-mem", "1G", cluster.hold_option()]
    process = cluster.snug.start("run", *caps, "--", COUNT, ":::", *range(50))
    assert any("is held" in line for line in process.stderr)
    assert [array["count"] for array in cluster.events("submit")] == [1]


@slow
@on("cgroup")
def test_a_running_job_takes_over_the_work_of_jobs_that_still_wait(cluster):
    cluster.wrap("sbatch", '$real "$@" --hold; exit')
    process = cluster.start(command=COUNT, words=range(60))
    array = cluster.submitted_id()
    cluster.release(cluster.element(array, 0))
    cluster.finish(process)
    cluster.assert_each_ran_once(range(60))
    assert jobs_used(cluster) == {cluster.element(array, 0)}
    wait_for(lambda: not cluster.snug.call(["squeue", "-h", "-j", array], expect=None).stdout)


@on("cgroup")
def test_whole_nodes_are_filled_and_charged(cluster):
    tier = "{name: n, cpus: 4, mem: 1G, max_time: 5min, partition: short, whole_node: true}"
    cluster.snug.write("site.yaml", f"tiers: [{tier}]")
    options = ["--site", "site.yaml", "--budget", "core-hours=5"]
    cluster.run(*options, command=MEET.replace("{count}", "4") + "; sleep 1", words="abcd")
    (array,) = cluster.events("submit")
    assert (array["count"], array["slots"], array["request"]["cpus"]) == (1, 4, 4)
    cluster.run(*options, command=MEET.replace("{count}", "4") + "; sleep 1", words="abcde")
    spent = re.search(r"([\d.]+) core-seconds", cluster.snug("status").stdout)[1]
    assert float(spent) >= 4 * (cluster.attempts("a", "elapsed_s")[0] + 1) - 0.5


@slow
@on("cgroup")
def test_tasks_with_vram_share_their_jobs_card(cluster):
    nvidia = Nvidia(cluster.snug)
    nvidia(f"{uuid('a')} total=15360 reserved=450")
    tier = "{name: g, cpus: 2, mem: 1G, gpus: 1, vram: 15G, max_time: 1h, partition: gpu}"
    cluster.snug.write("site.yaml", f"tiers: [{tier}]")
    meet = MEET.replace("{count}", "2")
    cluster.run("--site", "site.yaml", "--vram", "4G", command=f"{meet}; usegpu {{}} 1", words="ab")
    assert len(jobs_used(cluster)) == 1
    assert nvidia.device_of("a") == nvidia.device_of("b") == uuid("a")


@on("pbs")
def test_a_budget_makes_jobs_smaller_and_then_stops_them(cluster):
    cluster.run("--budget", "core-hours=0.1", words=range(20))
    assert max(a["request"]["cpus"] * a["request"]["time"] for a in cluster.events("submit")) <= 360
    done = cluster.run("--budget", "core-hours=0.01", words=range(21), expect=None)
    assert done.returncode and "--budget core-hours=" in done.stderr
    assert cluster.runs() == {str(word): 1 for word in range(20)}


@slow
@both
def test_a_changed_j_and_request_reach_the_tasks_that_are_queued(cluster):
    first = cluster.start("-j", 1)
    cluster.await_runs(1)
    first.terminate()
    first.wait()
    second = cluster.start("-j", 3, "--mem", "150M")
    cluster.await_runs(3)
    cluster.let_go()
    cluster.finish(second)
    cluster.assert_each_ran_once()
    assert [cluster.attempts(task, "mem") for task in "abc"] == [[m * MIB] for m in (100, 150, 150)]


@on("pbs")
def test_a_changed_cap_reaches_the_tasks_that_are_queued(cluster):
    line = ["run", "--on", "pbs", "--name", "c", "--time", "3min", "--detach"]
    tasks = ["--", "echo $SNUG_MEM >> runs; : {}", ":::", "a"]
    cluster.snug(*line, "--max-mem", "900M", cluster.hold_option(), *tasks, timeout=170)
    cluster.snug(*line, "--max-mem", "300M", *tasks, timeout=170)
    assert cluster.await_detached_end()["cause"] == "finished"
    assert cluster.runs() == {str(300 * MIB): 1}


@slow
@both
def test_the_same_command_goes_on_feeding_the_jobs_of_a_killed_run(cluster):
    options = ["--allocation", "cpus=2", "-j", 2]
    first = cluster.start(*options, words=range(9))
    cluster.await_runs(2)
    first.kill()
    first.wait()
    second = cluster.start(*options, words=range(9))
    assert any("taking over 1 job" in line for line in second.stderr)
    cluster.let_go()
    cluster.finish(second)
    cluster.assert_each_ran_once(range(9))
    assert len(cluster.events("submit")) == 1


@pytest.mark.parametrize(
    "size, said",
    [
        ("cores=4", "cores"),
        ("4", "PART=AMOUNT"),
        ("cpus=2,cpus=3", "twice"),
        ("mem=10M", "leaves no memory or walltime"),
        ("cpus=999", "no tier has the cpus"),
    ],
)
@on("pbs")
def test_an_allocation_that_cannot_be_had_is_refused(cluster, size, said):
    assert said in cluster.run("--allocation", size, expect=2).stderr


@slow
@on("cgroup")
def test_a_job_of_two_nodes_has_an_agent_on_each(cluster):
    options = ["--allocation", "nodes=2,cpus=1", "-j", 2, "--setup", "export GREETING=hi"]
    cluster.run(*options, command=MEET.replace("{count}", "2") + NODE, words=range(12))
    cluster.assert_each_ran_once(range(12))
    assert set(cluster.snug.read("nodes").splitlines()) == {"n1 hi", "n2 hi"}
    assert len(jobs_used(cluster)) == 1


def run_in_job(count):
    command = MEET.replace("{count}", str(count)) + NODE
    return f"export GREETING=hi; snug run --name c --mem 50M -- '{command}' ::: $(seq 0 11)"


@slow
@on("cgroup")
def test_a_run_inside_the_users_slurm_job_uses_all_its_nodes(cluster):
    cluster.snug.write("job.sh", f"#!/bin/sh\n{run_in_job(2)}\n")
    cluster.snug.shell("sbatch -W -N2 --mem=300M -t 4 -o job.log job.sh", timeout=170)
    cluster.assert_each_ran_once(range(12))
    assert set(cluster.snug.read("nodes").splitlines()) == {"n1 hi", "n2 hi"}


@on("pbs")
def test_a_run_inside_the_users_pbs_job_passes_its_environment_to_each_node(cluster):
    """This pbsdsh is a stand-in, which like the real one starts elsewhere with few variables."""
    pbsdsh = '#!/bin/sh\nn=$2; shift 3; cd /; exec env -i NODE=h$n PBS_JOBID=1.x NCPUS=1 "$@"\n'
    cluster.snug.write("bin/pbsdsh", pbsdsh, executable=True)
    cluster.snug.write("hosts", "one\ntwo\n")
    job = "export PATH=$PWD/bin:$PATH PBS_JOBID=1.x NCPUS=1 PBS_NODEFILE=$PWD/hosts"
    cluster.snug.shell(f"{job}; {run_in_job(2)}", timeout=170)
    cluster.assert_each_ran_once(range(12))
    assert set(cluster.snug.read("nodes").splitlines()) == {"h0 hi", "h1 hi"}


@slow
@both
def test_cancelling_stops_a_job_that_is_fed(cluster):
    process = cluster.start("--allocation", "cpus=2", "-j", 2, command=WAIT, words="abcdef")
    cluster.await_runs(2)
    cluster.snug("cancel")
    process.wait(60)
    assert sorted(cluster.snug.statuses().values()) == ["cancelled"] * 2 + ["pending"] * 4


def lower_while_two_run(cluster, *option):
    """Returns the run, once its job of two slots has been told that it gets no more tasks."""
    process = cluster.start("--allocation", "cpus=2", "-j", 2, words="abcde")
    cluster.await_runs(2)
    cluster.snug("resume", *option)
    wait_for(lambda: [pack for pack in cluster.events("pack") if pack.get("last")])
    cluster.let_go()
    return process


@on("pbs")
def test_a_lower_j_reaches_a_job_that_is_fed(cluster):
    cluster.finish(lower_while_two_run(cluster, "-j", 1))
    cluster.assert_each_ran_once("abcde")
    first, *rest = cluster.events("submit")
    assert (first["slots"], {array["slots"] for array in rest}) == (2, {1})


@on("pbs")
def test_a_lower_budget_reaches_a_job_that_is_fed(cluster):
    process = lower_while_two_run(cluster, "--budget", "core-hours=0.01")
    assert "--budget core-hours=" in cluster.finish(process, expect=1)
    assert sum(cluster.runs().values()) == 2


@on("pbs")
def test_a_lower_budget_withdraws_the_jobs_that_are_taken_over(cluster):
    first = cluster.start(cluster.hold_option(), command=COUNT)
    cluster.submitted_id()
    first.terminate()
    first.wait()
    said = cluster.run(cluster.hold_option(), "--budget", "core-hours=0.01", expect=1).stderr
    assert "--budget core-hours=" in said and not cluster.runs()


def await_release(cluster):
    wait_for(lambda: '"e":"release"' in cluster.snug.read("snug-run/c/journal/1.1.jsonl"), 60)


@on("pbs")
def test_a_lower_budget_reaches_a_job_that_got_all_its_tasks_at_once(cluster):
    process = cluster.start("--pack", 3)
    cluster.await_runs(1)
    cluster.snug("resume", "--budget", "core-hours=0.01")
    await_release(cluster)
    cluster.let_go()
    assert "--budget core-hours=" in cluster.finish(process, expect=1)
    assert cluster.snug.statuses() == {"a": "ok", "b": "pending", "c": "pending"}


@slow
@on("cgroup")
def test_a_changed_request_reaches_a_job_that_got_all_its_tasks_at_once(cluster):
    cluster.run("--pack", 3, "--detach", command=WAIT)
    cluster.await_runs(1)
    cluster.snug("resume", "--mem", "150M", timeout=170)
    await_release(cluster)
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once()
    assert [cluster.attempts(task, "mem") for task in "abc"] == [[m * MIB] for m in (100, 150, 150)]
