"""Tasks of several ranks and nodes, and work that runs outside a task's own processes."""

import json
import os
import shutil
import signal
from collections import Counter

import pytest

from clusters import on, slow
from harness import wait_for
from processes import HANG, let_hang, let_skip_time, marked, pass_time

MIB = 1 << 20
SITE = "tiers: [{name: node, cpus: 8, mem: 16G, gpus: 2, price: 8}]"
needs_mpirun = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")


def plan(snug, *options, command=("true", ":::", "a"), **more):
    snug.write("site.yaml", SITE)
    return snug("plan", "--site", "site.yaml", *options, "--", *command, **more)


def planned(snug, *options, **more):
    return [json.loads(line) for line in plan(snug, "--json", *options, **more).stdout.splitlines()]


@pytest.mark.parametrize(
    "options, ranks, nodes",
    [
        ([], 1, 1),
        (["--ranks", 4], 4, 1),
        (["--nodes", 3], 3, 3),
        (["--nodes", 3, "--ranks", "nodes * 8"], 24, 3),
        (["--ranks", 20, "--nodes", "ranks / 8"], 20, 3),
    ],
)
def test_ranks_and_nodes_are_formulas_with_defaults(snug, options, ranks, nodes):
    (task,) = planned(snug, *options)
    assert (task["ranks"], task["nodes"], task["feasible"]) == (ranks, nodes, True)


def test_totals_count_every_node(snug):
    options = "--ranks 6 --nodes 3 --cpus 2 --mem 1G --gpus 1 --time 1h".split()
    assert planned(snug, *options)[0]["max_cost"] == 3 * 4
    assert "12 core-hours, 3 GiB-hours, 3 GPU-hours" in plan(snug, *options).stdout


@pytest.mark.parametrize(
    "options, advice",
    [
        ("--ranks 10 --cpus 2", "--nodes 3"),
        ("--ranks 2 --nodes 3", "3 nodes are more than its ranks, 2"),
        ("--nodes ranks/2", "cycle"),
        ("--ranks auto", "only mem and time are learned"),
        ("--ranks 2G", "ranks"),
    ],
)
def test_a_shape_that_cannot_work_is_refused(snug, options, advice):
    assert advice in plan(snug, *options.split(), expect=2).stderr


def test_this_machine_is_one_node(snug):
    assert "with --on" in snug("run", "--nodes", 2, "--", "touch", ":::", "a", expect=2).stderr
    assert not (snug.dir / "a").exists()


def test_a_users_own_name_wins(snug):
    snug.write("graphs.csv", "id,nodes\ng,5000\n")
    line = ["--table", "graphs.csv", "--let", "ranks=nodes * 2", "--mem", "ranks * 10K"]
    assert snug("run", *line, "--", "echo", "{nodes}", "{ranks}").stdout == "5000 10000\n"
    (attempt,) = snug.tasks()["g"]["attempts"]
    assert (attempt["ranks"], attempt["nodes"], attempt["mem"]) == (1, 1, 98 * MIB)


@needs_mpirun
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
@pytest.mark.parametrize("ranks", [1, 2])
def test_mpirun_starts_the_ranks_here_and_they_are_measured(snug, ranks):
    rank = "echo {ranks} {nodes} $OMP_NUM_THREADS $OMPI_COMM_WORLD_SIZE; hog touch=60M"
    done = snug("run", "--ranks", ranks, "--", "mpirun", "sh", "-c", rank, "{}", ":::", "a")
    assert done.stdout.splitlines() == [f"{ranks} 1 1 {ranks}"] * ranks
    (attempt,) = snug.tasks()["a"]["attempts"]
    assert attempt["ranks"] == ranks and attempt["peak_mem"] >= 60 * MIB


@pytest.mark.parametrize("verb, status", [("run", "ok"), ("logs", "stalled")])
def test_a_container_is_not_measured_and_does_not_stall(snug, skips_time, verb, status):
    """The stand-in waits idly for work elsewhere, as the real client does."""
    snug.write("docker", f"#!/bin/sh\n{HANG}\nexit 0\n", executable=True)
    run = snug.start("run", "--stall", "10min", "--check", "true", "--", "./docker", ":::", verb)
    client = let_hang(snug, 600)
    if status == "ok":
        os.kill(client, signal.SIGCONT)
    assert run.wait(60) == int(status != "ok")
    (attempt,) = snug.tasks()[verb]["attempts"]
    assert attempt["status"] == status
    assert [attempt["peak_mem"] is None, attempt["cpu_s"] is None] == [status == "ok"] * 2


@on("pbs")
@pytest.mark.parametrize(
    "options, select",
    [
        ("--ranks 2 --cpus 3", "select=1:ncpus=6:mpiprocs=2:ompthreads=3:mem=164mb"),
        ("--ranks 4 --nodes 2", "select=2:ncpus=2:mpiprocs=2:ompthreads=1:mem=164mb"),
        (
            "--ranks 7 --nodes 3 --cpus 2",
            "select=1:ncpus=6:mpiprocs=3:ompthreads=2:mem=164mb"
            "+2:ncpus=4:mpiprocs=2:ompthreads=2:mem=164mb",
        ),
    ],
)
def test_pbs_gets_a_chunk_for_each_node(cluster, options, select):
    line = cluster.args(options.split(), "true {}", "a")
    script = cluster.snug("plan", "--script", *line[1:]).stdout
    assert select in script.replace("'", "").split()
    assert ("place=scatter" in script) == ("--nodes" in options)


@on("pbs")
def test_each_mpi_task_is_a_job_of_its_own(cluster):
    command = "echo {}:{ranks}:$OMP_NUM_THREADS >> runs"
    cluster.run("--ranks", "input", "--cpus", 2, "--pack", 10, command=command, words="123")
    assert cluster.runs() == {"1:1:2": 1, "2:2:2": 1, "3:3:2": 1}
    assert len({cluster.job_of(task) for task in "123"}) == 3


@on("pbs")
@pytest.mark.parametrize("line, alone", [("true || srun x", True), ("# no srun here", False)])
def test_a_script_that_calls_srun_is_alone_in_its_job_and_unmeasured(cluster, line, alone):
    cluster.snug.write("script", f"#!/bin/sh\n{line}\n", executable=True)
    cluster.run("--pack", 10, command="./script {}", words="ab")
    assert (cluster.job_of("a") != cluster.job_of("b")) == alone
    assert (cluster.attempts("a", "peak_mem") == [None]) == alone


@slow
@on("cgroup")
@pytest.mark.parametrize("launcher", ["srun", pytest.param("mpirun", marks=needs_mpirun)])
def test_ranks_are_spread_over_the_nodes(cluster, launcher):
    cluster.snug.write("rank", "#!/bin/sh\necho $SLURMD_NODENAME:$OMP_NUM_THREADS\n", True)
    options = ["--ranks", "input", "--nodes", 2, "--cpus", 2, "--mem", "300M"]
    cluster.run(*options, command=launcher + " ./rank > {out}/ranks; : {}", words="34")
    for task, counts in (("3", [1, 2]), ("4", [2, 2])):
        ranks = Counter(cluster.snug.read(f"snug-run/c/out/{task}/ranks").split())
        assert ranks.keys() == {"n1:2", "n2:2"} and sorted(ranks.values()) == counts
        fields = "ranks", "nodes", "cpus", "peak_mem", "cpu_s"
        assert cluster.attempts(task, *fields) == [(int(task), 2, 2, None, None)]


@slow
@on("cgroup")
def test_memory_grows_on_each_node(cluster):
    """Only the rank on the other node runs out, where snug sees nothing of it."""
    rank = "#!/bin/sh\nexec hog touch=$((SLURM_NODEID ? 220 : 1))M\n"
    cluster.snug.write("rank", rank, executable=True)
    options = ["--ranks", 2, "--nodes", 2, "--max-mem", "1G", "--grow", 3]
    cluster.run(*options, command="srun ./rank; : {}", words="a")
    attempts = cluster.attempts("a", "status", "mem")
    assert attempts == [("out_of_memory", 100 * MIB), ("ok", 300 * MIB)]


@slow
@on("cgroup")
def test_nothing_is_learned_from_srun(cluster):
    line = ["run", "--on", "slurm", "--name", "c", "--max-mem", "400M", "--time", "3min"]
    command = "srun hog touch=150M sleep=2; : {}"
    cluster.snug(*line, "--", command, ":::", *"abcdef", timeout=170)
    for task in "abcdef":
        assert cluster.attempts(task, "status", "mem", "peak_mem") == [("ok", 400 * MIB, None)]
    assert "learned" not in cluster.snug("status").stdout


@slow
@on("cgroup")
def test_srun_does_not_stall(cluster):
    snug = cluster.snug
    let_skip_time(snug)
    command = "echo $PPID >supervisor; srun --mem 50M hog mark=up await=go; : {}"
    run = snug.start("run", "--stall", "10min", "--", command, ":::", "a")
    wait_for((snug.dir / "up").exists, 170)
    for seconds in (3, 600, 600):
        pass_time(snug, *marked(snug, "supervisor"), seconds)
    cluster.let_go()
    assert run.wait(170) == 0
    assert cluster.attempts("a", "status", "peak_mem") == [("ok", None)]


@on("pbs")
def test_a_time_cap_alone_is_learned_on_a_cluster(cluster):
    line = ["run", "--on", "pbs", "--name", "c", "--mem", "50M", "--max-time", "1h", "--", "true"]
    cluster.snug(*line, ":::", *range(10))
    cluster.snug(*line, ":::", "next")
    assert cluster.attempts("next", "time")[0] < 600
