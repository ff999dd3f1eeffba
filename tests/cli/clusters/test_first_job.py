"""What a first campaign would trip over, and how `snug doctor --submit` finds it."""

import contextlib
import os
import shutil
import subprocess

import pytest

from clusters import case, on
from harness import MIB, wait_for


def doctor(cluster, *options, expect=0):
    argv = "doctor", "--on", cluster.on, "--submit", *options
    before = set(os.listdir(cluster.snug.dir))
    (found,) = cluster.snug.json(*argv, "--json", expect=expect)
    assert set(os.listdir(cluster.snug.dir)) == before
    return found["job"]


@contextlib.contextmanager
def mounted(path, *command):
    path.mkdir()
    if os.geteuid() != 0 or not shutil.which(command[0]):
        pytest.skip(f"this mount needs root and {command[0]}")
    if subprocess.run([*command, path], stderr=subprocess.DEVNULL).returncode != 0:
        pytest.skip(f"{command[0]} cannot mount here")
    try:
        wait_for(path.is_mount)
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize(
    "cluster, enforcement",
    [case("cgroup", "cgroup"), case("poll", "polling"), case("bare", "none"), case("pbs", None)],
    indirect=["cluster"],
)
def test_one_job_reports_on_its_node(cluster, enforcement):
    cluster.wrap(cluster.submit)
    job = doctor(cluster)
    assert (job["problem"], job["program"], job["node"]["tmpdir_problem"]) == (None, None, None)
    assert (job["memory_enforcement"], job["charged_cpus"]) == (enforcement, 1)
    assert job["node"]["arch"] == os.uname().machine
    assert "--submit" in cluster.snug("doctor", "--on", cluster.on).stdout
    assert len(cluster.calls(cluster.submit)) == 1


@on("cgroup")
def test_a_whole_node_shows_in_the_charge(cluster):
    job = doctor(cluster, "--submit-arg=--exclusive")
    assert (job["charged_cpus"], job["charged_mem"]) == (4, 2000 * MIB)


@on("cgroup")
def test_a_refusal_is_reported_with_its_fix(cluster):
    said = cluster.snug("doctor", "--on", "slurm", "--submit", "-A", "nosuch", expect=1).stdout
    assert "Invalid account" in said and "--account" in said


@on("pbs")
def test_a_useless_tmpdir_is_a_problem(cluster):
    job = doctor(cluster, "--setup", "export TMPDIR=/nowhere", expect=1)
    assert job["node"]["tmpdir_problem"] == "it does not exist"


@on("pbs")
def test_nodes_that_cannot_see_the_directory_are_a_problem(cluster):
    cluster.wrap("qsub", 'sed "/^snug_program=/s|=|=/not-mounted|" | $real "$@"; exit')
    assert "cannot see the run directory" in doctor(cluster, expect=1)["problem"]


@on("pbs")
def test_a_node_of_another_architecture_needs_its_own_snug(cluster):
    """The staged copy is made one for another machine, and so is the submitter's own."""
    foreign = r"printf '\377' | dd of=$copy bs=1 seek=18 conv=notrunc status=none"
    script = "cat > ../script; copy=$(sed -n 's/^snug_program=//p' ../script); " + foreign
    hidden = f'sed "s|{cluster.snug.bin}/snug|$copy|" ../script | $real "$@"; exit'
    cluster.wrap("qsub", f"{script}; {hidden}")
    assert doctor(cluster)["program"] == str(cluster.snug.bin / "snug")
    lacking = "--setup", "PATH=/usr/bin:/bin"
    assert doctor(cluster, *lacking, expect=1)["problem"] == "the nodes cannot run this snug"


@on("pbs")
def test_a_run_directory_with_noexec_still_runs_jobs(cluster):
    with mounted(cluster.top / "data", *"mount -t tmpfs -o noexec,mode=777 none".split()) as data:
        assert doctor(cluster, "-d", data)["program"] == str(cluster.snug.bin / "snug")
        cluster.run("-d", data / "run")
    assert cluster.runs() == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(
    "cluster, cache", [case("pbs", "off"), case("pbs", "writes")], indirect=["cluster"]
)
def test_an_object_stores_mount_is_refused_with_the_reason(cluster, cache):
    """rclone serves a folder as it would a bucket. Only with a cache can it append."""
    (cluster.top / "bucket").mkdir()
    options = f"--daemon --allow-other --config= --vfs-cache-mode={cache}".split()
    command = "rclone", "mount", *options, f"--cache-dir={cluster.top}", cluster.top / "bucket"
    with mounted(cluster.top / "data", *command) as data:
        assert "two hosts could both claim" in cluster.run("-d", data / "run", expect=2).stderr
        if cache == "off":
            local = cluster.snug("run", "-d", data / "run", "--", "true", ":::", "a", expect=2)
            assert "cannot append to a file" in local.stderr
    assert not cluster.runs()
