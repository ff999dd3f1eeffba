"""Schedulers for tests: real Slurm labs, and PBS's stand-in.

With SNUG_TEST_PBS=1 the PBS tests use the real commands on PATH instead. That server needs job
history, one node `pbs01` with 32 CPUs, max_array_size 40, a queue `few` that takes 5 jobs per user,
and a queue `small` with resources_available.ncpus 2. The tests run as `nobody`, who needs a shell
and a home there. Set net.ipv4.tcp_max_tw_buckets to 0 in its network: each PBS command leaves a
reserved port in TIME_WAIT, and once the tests have used them all, commands stall for a minute.
"""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import ROOT, Snug, wait_for

LAB = ROOT / "tests/lab"
# On a loaded machine, the lab's short timeouts would be faults that no test has asked for.
PATIENT_LAB = ["--set", "MessageTimeout=60", "--set", "SlurmdTimeout=300"]
REAL_PBS = bool(os.environ.get("SNUG_TEST_PBS"))
# A task that leaves proof of each time that it ran, and one that then waits to be let go.
COUNT = "echo {} >> runs"
WAIT = COUNT + "; until test -e go; do sleep 0.2; done"
# For a wrapper: the job in which the snug that called it runs, if any. Its own variables lack that.
CALLERS_JOB = "$(grep -zE '^(SLURM_JOB_ID|PBS_JOBID)=' /proc/$PPID/environ | tr -dc 0-9)"


class SlurmLab:
    def __init__(self, *options):
        if os.geteuid() != 0:
            pytest.skip("starting a Slurm lab needs root")
        if not shutil.which("slurmctld", path="/usr/sbin:/usr/local/sbin"):
            pytest.skip("Slurm is not installed: see tests/lab/slurm-lab install")
        self.dir = Path(tempfile.mkdtemp(prefix="snug-lab-"))
        self.env = {"SLURM_CONF": str(self.dir / "etc/slurm.conf")}
        started = self.command("start", *PATIENT_LAB, *options, check=False)
        if started.returncode != 0:
            shutil.rmtree(self.dir)
            if "cannot create namespaces" in started.stderr:
                pytest.skip(started.stderr)
            pytest.fail(started.stderr)

    def command(self, verb, *options, check=True):
        argv = [LAB / "slurm-lab", verb, self.dir, *options]
        return subprocess.run(argv, check=check, capture_output=True, text=True)

    def admin(self, *argv):
        env = {**os.environ, **self.env}
        return subprocess.run(argv, check=True, env=env, capture_output=True, text=True).stdout

    def pid(self, daemon):
        return int((self.dir / f"run/{daemon}.pid").read_text().split()[0])

    def is_running(self, daemon):
        try:
            return ") Z " not in Path(f"/proc/{self.pid(daemon)}/stat").read_text()
        except OSError:
            return False

    def close(self):
        self.command("stop")
        shutil.rmtree(self.dir)


class Cluster:
    """One user's view of a scheduler, from a folder of the test's own.

    A few tasks get a job each. With `shares`, they run two at a time in jobs that are fed.
    `one_job` are the words of as many tasks as one job then runs at once."""

    def __init__(self, scratch, programs, lab=None, shares=False):
        self.lab = lab
        self.shares = shares
        self.one_job = "ab" if shares else "a"
        self.on = "slurm" if lab else "pbs"
        self.submit, self.listing = ("sbatch", "squeue") if lab else ("qsub", "qselect")
        self.top = Path(tempfile.mkdtemp(dir=scratch))
        self.top.chmod(0o777)
        for name in ("work", "wrappers", "pbs"):
            (self.top / name).mkdir()
        self.snug = Snug(self.top / "work", programs)
        env = self.snug.env
        if lab:
            env.update(lab.env)
        elif REAL_PBS:
            env["PATH"] += f":{Path(shutil.which('qsub')).parent}"
        else:
            shutil.copy(LAB / "pbs-stand-in", self.top / "pbs")
            for name in ("qsub", "qstat", "qselect", "qdel", "qrls", "pbsnodes"):
                (self.top / "pbs" / name).symlink_to("pbs-stand-in")
            env.update(PBS_STAND_IN=str(self.top / "pbs"), PATH=f"{self.top}/pbs:{env['PATH']}")
        self.real_path = env["PATH"]
        env["PATH"] = f"{self.top}/wrappers:{env['PATH']}"

    def wrap(self, name, body=""):
        """Puts shell code before a command. It sees $real, and $n, the number of this call."""
        wrapper = self.top / "wrappers" / name
        wrapper.write_text(
            f"#!/bin/sh\nreal={shutil.which(name, path=self.real_path)}; cd {self.snug.dir}\n"
            f'echo "$*" >> {wrapper}.calls; n=$(wc -l < {wrapper}.calls)\n'
            f'{body}\nexec $real "$@"\n'
        )
        wrapper.chmod(0o755)

    def calls(self, name):
        path = self.top / "wrappers" / f"{name}.calls"
        return path.read_text().splitlines() if path.exists() else []

    def args(self, options, command, words):
        usual = ["run", "--on", self.on, "--name", "c", "--mem", "100M", "--time", "3min"]
        usual += ["--allocation", "cpus=2"] if self.shares else []
        return [*usual, *options, "--", command, ":::", *words]

    def run(self, *options, command=COUNT, words="abc", **more):
        return self.snug(*self.args(options, command, words), **{"timeout": 170, **more})

    def start(self, *options, command=WAIT, words="abc", **more):
        """As a script starts a background job: with SIGINT ignored."""
        shell = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", self.snug.bin / "snug"]
        return self.snug.popen([*shell, *self.args(options, command, words)], **more)

    def runs(self):
        path = self.snug.dir / "runs"
        return Counter(path.read_text().split() if path.exists() else [])

    def await_runs(self, count):
        wait_for(lambda: sum(self.runs().values()) >= count, 90)

    def await_statuses(self, wanted):
        wait_for(lambda: self.snug.statuses() == wanted, 120)

    def await_detached_end(self):
        """The last coordinator's `stop`."""

        def ended():
            goes_on = ("detached", "signal", "succeeded")  # the last: it has a successor
            return [stop for stop in self.events("stop") if stop["cause"] not in goes_on]

        return wait_for(ended, 150)[-1]

    def let_go(self):
        self.snug.write("go")

    def finish(self, process, expect=0):
        """Waits for a started snug, and returns what it said."""
        _, said = process.communicate(timeout=170)
        assert process.returncode == expect, said
        return said

    def assert_each_ran_once(self, words="abc"):
        assert self.runs() == {str(word): 1 for word in words}
        assert self.snug.statuses() == {str(word): "ok" for word in words}

    def attempts(self, task, *fields):
        rows = [[a[field] for field in fields] for a in self.snug.tasks()[task]["attempts"]]
        return [row[0] if len(fields) == 1 else tuple(row) for row in rows]

    def job_of(self, task):
        return wait_for(lambda: self.attempts(task, "job"))[-1]

    def events(self, kind):
        """The coordinators' records of one kind, in order."""
        journals = self.snug.dir.glob("snug-run/c/journal/*.jsonl")
        journals = sorted(journals, key=lambda journal: int(journal.name.split(".")[0]))
        texts = [journal.read_text() for journal in journals if journal.stem.isdigit()]
        lines = [line for text in texts for line in text.split("\n")[:-1]]  # the whole ones
        return [record for record in map(json.loads, lines) if record["e"] == kind]

    def submitted_id(self):
        return wait_for(lambda: self.events("accepted"))[0]["job_id"]

    def element(self, array, index):
        return f"{array}_{index}" if self.lab else array.replace("[]", f"[{index}]")

    def hold_option(self):
        return "--submit-arg=--hold" if self.lab else "--submit-arg=-h"

    def release(self, job):
        self.snug.call(["scontrol", "release", job] if self.lab else ["qrls", job])

    def cancel(self, job):
        self.snug.call(["scancel" if self.lab else "qdel", job])

    def close(self):
        self.let_go()
        self.snug("cancel", expect=None)
        self.snug.close()
        logs = [log.read_text() for log in self.snug.dir.glob("snug-run/*/jobs/*.log")]
        first = self.events("submit")[:1] if self.shares else []
        shutil.rmtree(self.top, ignore_errors=True)
        assert all(array["slots"] == 2 for array in first)
        assert not [log for log in logs if "Sanitizer" in log or "runtime error" in log]


LAB_OPTIONS = {
    "cgroup": ["--set", "MaxArraySize=40"],
    "poll": ["--enforce", "poll", "--no-accounting"],
    # For the cases that wait side by side in the background.
    "roomy": ["--node", "n1=CPUs=32 RealMemory=16000", "--node", "n2=CPUs=32 RealMemory=16000"],
    # Tests add partitions, accounts and QOS of their own to this one.
    "rules": ["--node", "n2=CPUs=4 RealMemory=4000 MemSpecLimit=1000 CoreSpecCount=1"],
    # Memory is not scheduled, jobs need a time limit, and the controller holds few of them.
    "bare": [
        *"--enforce poll --no-accounting --node n1=CPUs=4 --node n2=CPUs=4".split(),
        *"--set SelectTypeParameters=CR_CPU --set DefMemPerCPU=0 --set MaxJobCount=60".split(),
        *"--set JobAcctGatherParams=NoShared --set MinJobAge=2".split(),
        *"--set JobSubmitPlugins=require_timelimit".split(),
    ],
}
slow = pytest.mark.slow


def scheduler_of(kind):
    return kind.partition("+")[0]


def case(kind, *more):
    """The tests of one kind stay in one process, to share its lab. KIND+shared is the same
    scheduler, with tasks that share jobs."""
    return pytest.param(kind, *more, marks=pytest.mark.xdist_group(scheduler_of(kind)))


def on(*kinds):
    return pytest.mark.parametrize("cluster", map(case, kinds), indirect=True)


def both(test):
    return on("cgroup", "pbs")(test)


def both_ways(test):
    """Covers both schedulers, and both tasks that share jobs and tasks that do not."""
    return on("cgroup+shared", "pbs")(test)


@pytest.fixture(scope="session")
def make_cluster(scratch, programs):
    labs = {}

    def make(kind):
        name = scheduler_of(kind)
        if name != "pbs" and name not in labs:
            labs[name] = SlurmLab(*LAB_OPTIONS[name])
        return Cluster(scratch, programs, labs.get(name), shares=kind.endswith("+shared"))

    yield make
    for lab in labs.values():
        lab.close()


@pytest.fixture(scope="session")
def background(request, make_cluster):
    """background(scheduler) starts its cases of the slow faults, and gives their futures. Those of
    `cgroup` get a lab of their own, so that they hold up neither each other nor other tests."""
    selected = [
        item.callspec.params
        for item in request.session.items
        if getattr(item, "originalname", "") == "test_a_run_outlasts_a_slow_fault"
    ]
    clusters = []

    @functools.cache
    def start(scheduler):
        futures = {}
        for kind, scenario in ((params["kind"], params["scenario"]) for params in selected):
            if scheduler_of(kind) == scheduler:
                clusters.append(make_cluster(kind.replace("cgroup", "roomy")))
                futures[kind, scenario] = threads.submit(scenario, clusters[-1])
        return futures

    with ThreadPoolExecutor(32) as threads:
        yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def cluster(request, make_cluster, background):
    background(scheduler_of(request.param))
    made = make_cluster(request.param)
    yield made
    made.close()
