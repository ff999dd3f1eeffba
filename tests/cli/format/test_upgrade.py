"""Run directories of format 1 open and resume, also while that release's jobs are alive."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from clusters import WAIT, both, on, slow
from harness import ROOT, wait_for

FORMAT_1_COMMIT = "fa24423"
CLUSTER_RUN = "run --on slurm --name c --mem 100M --time 2min in -- sh job.sh {} {out}".split()


def copy_fixture(snug, name="format1"):
    """The fixtures were written by release 0.1.0: never regenerate them. The cluster's lacks its
    copy of the binary, and has made-up ids of the machine in its headers."""
    fixture = ROOT / "tests/fixtures" / name
    shutil.copytree(fixture, snug.dir, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(snug.dir):
        Path(folder).chmod(0o777)


def is_within(old, new):
    """Fields may be added, and times may gain digits. `next` is wording."""
    if isinstance(old, dict):
        return all(key in new and (key == "next" or is_within(old[key], new[key])) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return new == (pytest.approx(old, abs=1e-3) if isinstance(old, float) else old)


def test_a_format_1_directory_reads_as_it_did(snug):
    copy_fixture(snug)
    then = [json.loads(line) for line in snug.read("status.jsonl").splitlines()]
    assert len(then) == 5 and is_within(then, snug.json("status", "--json"))
    assert snug("cat").stdout == "small\nbig\n"


def test_a_format_1_directory_resumes(snug):
    copy_fixture(snug)
    snug.write("go")
    done = snug("run", "--name", "c", "-k", "in", "--", "sh", "job.sh", "{}", "{out}", expect=1)
    assert done.stdout == "small\nbig\ncut\nlast\n"
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 2, 2, 2, 1]
    assert len(list(snug.dir.glob("snug-run/c/out/in/*/copy"))) == 4


def test_format_1_results_are_tracked_from_the_next_run_on(snug):
    copy_fixture(snug)
    snug.write("job.sh", snug.read("job.sh") + "# before\n")
    snug("run", "--name", "c", "--only", "1small", "in", "--", "sh", "job.sh", "{}", "{out}")
    assert len(snug.tasks()["in/1small"]["attempts"]) == 1
    snug.write("job.sh", snug.read("job.sh") + "# after\n")
    assert list(snug.statuses().values())[:2] == ["stale", "ok"]


def test_the_first_run_puts_a_key_on_format_1s_hashes_of_env_values(snug):
    """Its two runs had KEY=first and KEY=weak."""
    copy_fixture(snug, "format1-env")
    snug.shell("mv snug-run theirs && cp -r theirs snug-run")  # it must be the user's

    def journals():
        return [path.read_text() for path in sorted(snug.dir.glob("snug-run/c/journal/*"))]

    def call(verb, value, *flags, expect=0):
        line = ["--name", "c", "--env", f"KEY={value}", *flags]
        return snug(verb, *line, "--", "echo {}; test {} = a -o -e go", ":::", *"ab", expect=expect)

    old, tasks = journals(), snug.tasks()
    headers = [json.loads(text.split("\n")[0]) for text in old]
    hashes = [h["command_hash"] for h in headers] + [h["identity"]["--env KEY"] for h in headers]
    call("plan", "weak")
    assert journals() == old
    assert "earlier command" not in call("run", "weak", expect=1).stderr
    assert not [hash for hash in hashes if hash in "".join(journals())]
    for before, after in zip(old, journals()):
        assert len(before) == len(after) and before.split("\n")[1:] == after.split("\n")[1:]
    assert snug.tasks() == tasks and "warning" not in snug("status").stderr
    assert "has changed" in call("run", "first", expect=2).stderr
    snug.write("go")
    call("run", "weak", "--retry-failed")
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [2, 3]


def test_a_format_1_cluster_run_reads_as_it_did(snug):
    copy_fixture(snug, "format1-cluster")
    snug.write("down/squeue", "#!/bin/sh\nexit 1\n", executable=True)
    snug.env["PATH"] = f"{snug.dir}/down:{snug.env['PATH']}"
    then = [json.loads(line) for line in snug.read("status.jsonl").splitlines()]
    assert [task["status"] for task in then] == ["ok", "error", "running"] + ["queued"] * 3
    now = snug.json("status", "--json")
    assert then[2]["attempts"][0].pop("elapsed_s") is None
    assert now[2]["attempts"][0]["elapsed_s"] > 0
    assert is_within(then, now)
    assert snug("cat").stdout == "done\n"
    assert "no such atom" in snug("explain", "in/2bad").stdout


@slow
@on("cgroup")
def test_a_format_1_cluster_run_resumes_after_its_jobs_are_gone(cluster):
    snug = cluster.snug
    copy_fixture(snug, "format1-cluster")
    snug.shell("cd snug-run/c && mv jobs theirs && cp -r theirs jobs")  # it must be the user's
    (snug.dir / "runs").unlink()
    cluster.let_go()
    snug(*CLUSTER_RUN, expect=1, timeout=170)
    assert list(snug.statuses().values()) == ["ok", "error"] + ["ok"] * 4
    assert cluster.runs() == {f"in/{n}": 1 for n in ("3running", "4packed", "5queued", "6queued")}


@pytest.fixture(scope="session")
def old_snug(scratch):
    source = scratch / "format1"
    source.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", FORMAT_1_COMMIT], capture_output=True)
    if archive.returncode != 0:
        pytest.skip(f"commit {FORMAT_1_COMMIT} is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    for argv in (
        ["cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O0"],
        ["cmake", "--build", "build", "--target", "snug", "-j", "2"],
    ):
        subprocess.run(argv, cwd=source, check=True, capture_output=True)
    return source / "build/snug"


@slow
@both
def test_no_task_runs_twice_beside_the_old_releases_jobs(cluster, old_snug):
    """One old job runs a task and holds another, one is queued, and a follow-up waits for both."""
    options = ["--pack", 2, "-j", 1, "--detach"]
    cluster.snug.call([old_snug, *cluster.args(options, WAIT, "abcd")])
    cluster.await_statuses({"a": "running", "b": "queued", "c": "queued", "d": "queued"})
    resumed = cluster.start(words="abcde")
    wait_for(lambda: (cluster.snug.dir / "snug-run/c/journal/2.jsonl").exists())
    cluster.let_go()
    cluster.finish(resumed)
    cluster.assert_each_ran_once("abcde")
