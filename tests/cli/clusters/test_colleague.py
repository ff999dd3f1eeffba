"""Another user with write access goes on with a run."""

import os
import pwd
import stat

import pytest

from clusters import on
from harness import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="being two users needs root")
OTHER = pwd.getpwnam("daemon").pw_uid
COMMAND = "echo {}:$(id -un):$KEY >> runs; test {} = a -o -e fixed"


@on("cgroup")
def test_a_colleague_submits_from_a_folder_of_their_own(cluster):
    cluster.lab.admin("sacctmgr", "-Qi", "add", "user", "daemon", "account=lab")
    cluster.run("--env", "KEY=s3cr3t", command=COMMAND, words="ab", expect=1, umask=0)
    cluster.snug.write("fixed")
    options = ["--env", "KEY=s3cr3t", "--retry-failed"]
    cluster.run(*options, command=COMMAND, words="ab", user=OTHER, umask=0)
    cluster.run(*options, command=COMMAND, words="abc", umask=0)
    ran = ["a:nobody", "b:nobody", "b:daemon", "c:nobody"]
    assert cluster.runs() == {f"{who}:s3cr3t": 1 for who in ran}
    top = cluster.snug.dir / "snug-run"
    private = [top / "c/jobs", top / f"c/jobs.{OTHER}"]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in private] == [0o700] * 2
    files = [path for path in top.rglob("*") if path.is_file()]
    assert {path.parent for path in files if b"s3cr3t" in path.read_bytes()} == set(private)


@on("pbs")
@pytest.mark.parametrize("name", ["snug-*", "1.setup.sh"])
def test_a_job_runs_no_staged_file_that_is_another_users(cluster, name):
    cluster.start(cluster.hold_option(), "--setup", "export A=b", words="a")
    job = cluster.submitted_id()
    (staged,) = cluster.snug.dir.glob(f"snug-run/c/jobs/{name}")
    staged.write_text("#!/bin/sh\ntouch planted\n")
    staged.chmod(0o755)
    os.chown(staged, OTHER, -1)
    cluster.release(job)
    log = staged.parent / "1.1.0.log"
    wait_for(lambda: log.exists() and "is not yours" in log.read_text(), 60)
    assert not (cluster.snug.dir / "planted").exists()
