"""Shards inside the user's own array job, with the scripts that docs/large-runs.md gives."""

import csv
import re
import signal

import pytest

from clusters import Cluster, SlurmLab
from harness import ROOT, wait_for

pytestmark = pytest.mark.xdist_group("slurm")
ONE_AT_A_TIME = "mkdir alone && sleep 0.2 && rmdir alone; test $? = 0 -a {}"
ANALYSES = """
import os
def density(path):
    open("runs", "a").write(path + "\\n")
    return {"size": os.path.getsize(path)}
def geometry(path):
    return {"half": 1 / len(open(path).read())}
def topology(path):
    return os.abort() if path.endswith("1") else {"rings": 6}
"""


def statuses_in(snug, table):
    rows = csv.DictReader(snug.read(f"snug-run/{table}.csv").splitlines())
    return {row["id"]: row["status"] for row in rows}


def test_the_last_shard_to_end_rebuilds_the_tables(snug):
    def shard(index):  # "a" is in shard 3, and "abc" in shard 1
        command = ("hog mark=began-{} await=go-{}; echo 1", ":::", "a", "abc")
        return ("run", "--name", "n", "--collect", "json", "--shard", f"{index}/4", "--", *command)

    last = snug.start(*shard(3))
    wait_for((snug.dir / "began-a").exists)
    snug.write("go-abc")
    snug(*shard(1))
    assert not (snug.dir / "snug-run/n.csv").exists()
    snug.write("go-a")
    assert last.wait(30) == 0
    assert statuses_in(snug, "n") == statuses_in(snug, "run_status") == {"a": "ok", "abc": "ok"}


@pytest.mark.parametrize(
    "job, options",
    [
        ({"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "1"}, []),
        ({"PBS_JOBID": "7.h", "NCPUS": "1"}, []),
        ({"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": "300"}, ["-j3", "--mem", "200M"]),
    ],
    ids=["Slurm's cores", "PBS's cores", "Slurm's memory"],
)
def test_tasks_start_only_as_the_job_holds_them(snug, job, options):
    known_time = {"SLURM_JOB_START_TIME": "1", "SLURM_JOB_END_TIME": "4000000000"}
    snug("run", *options, "--", ONE_AT_A_TIME, ":::", *"abc", env={**job, **known_time})


def test_the_end_of_the_job_leaves_tables_and_a_run_that_resumes(snug):
    command = ("hog mark=began await=go; echo {}", ":::", 1, 2)
    run = ("run", "-j1", "--name", "n", "--collect", "json", "--", *command)
    first = snug.start(*run)
    wait_for((snug.dir / "began").exists)
    first.terminate()
    assert first.wait(30) == 128 + signal.SIGTERM
    assert statuses_in(snug, "n") == {"1": "interrupted", "2": "pending"}
    snug.write("go")
    snug(*run)


@pytest.fixture(scope="module")
def lab():
    started = SlurmLab()
    yield started
    started.close()


@pytest.fixture(params=["slurm", "pbs"])
def cluster(request, scratch, programs):
    lab = request.getfixturevalue("lab") if request.param == "slurm" else None
    made = Cluster(scratch, programs, lab)
    yield made
    made.close()


def submit_and_wait(cluster, script):
    """PBS's stand-in reads no directives, so they are given to qsub as flags too."""
    snug = cluster.snug
    flags = ["--partition=long"]
    if not cluster.lab:
        flags = ["-V", *" ".join(re.findall(r"^#PBS (.*)", script, re.M)).split()]
        script = script.replace("\ncd ", f"\nPATH={snug.env['PATH']}\ncd ")
    snug.call([cluster.submit, *flags], input=script, env={"PBS_O_WORKDIR": str(snug.dir)})
    wait_for(lambda: not snug.call(["squeue", "-h"] if cluster.lab else ["qselect"]).stdout, 90)


def documented_script(cluster):
    """In two shards, small enough for a lab's node."""
    scripts = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/large-runs.md").read_text(), re.S)
    (script,) = [text for text in scripts if f"--shard {cluster.on}/16" in text]
    return script.replace("0-15", "0-1").replace("/16", "/2").replace("=2G", "=1500M")


@pytest.mark.slow
def test_the_documented_script_gives_a_row_for_every_file_whatever_crashed(cluster):
    snug = cluster.snug
    snug.write("analyses.py", ANALYSES)
    for size in range(6):
        snug.write(f"cifs/{size}", "x" * size)
    submit_and_wait(cluster, documented_script(cluster))
    snug.write("cifs/new", "x")
    submit_and_wait(cluster, documented_script(cluster))

    all_ok = {f"cifs/{name}": "ok" for name in [*range(6), "new"]}
    assert cluster.runs() == dict.fromkeys(all_ok, 1)
    assert statuses_in(snug, "density") == all_ok
    assert statuses_in(snug, "geometry") == {**all_ok, "cifs/0": "error"}
    assert statuses_in(snug, "topology") == {**all_ok, "cifs/1": "crashed"}


@pytest.mark.slow
def test_the_scheduler_tells_how_long_the_job_is(cluster):
    head = documented_script(cluster).split("run=")[0]
    run = f"snug run --shard {cluster.on}/2 --time 5h -- true ::: a 2>> said\n"
    submit_and_wait(cluster, head + run)
    assert "whole walltime of 4 h" in cluster.snug.read("said")
