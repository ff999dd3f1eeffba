"""Tasks on a small file system that really fills, in a mount namespace of its own."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import NOBODY, one_at_a_time, wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting a file system needs root")


@pytest.fixture
def small(snug):
    """The folder 'small' is a tmpfs of 2 MiB and 200 inodes for commands that start with the
    words that this yields; the test itself reaches it by the path."""
    (snug.dir / "small").mkdir()
    mount = "mount -t tmpfs -o size=2m,nr_inodes=200,mode=777 none small && echo && read _"
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", mount],
        cwd=snug.dir,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("a mount namespace cannot be had here")
        enter = ["nsenter", f"-t{holder.pid}", "--mount", "--wd", f"-S{NOBODY}", f"-G{NOBODY}"]
        yield enter, Path(f"/proc/{holder.pid}/cwd/small")


def start(snug, enter, *args):
    return snug.popen([*enter, snug.bin / "snug", "run", *args], user=0, group=0)


def fill(path, what):
    (path / "junk").mkdir()
    with pytest.raises(OSError):
        for n in range(1000):
            (path / "junk" / str(n)).write_bytes(bytes(100_000 if what == "bytes" else 0))


def empty(path):
    for junk in (path / "junk").iterdir():
        junk.unlink()


@pytest.mark.parametrize("what", ["bytes", "inodes"])
def test_a_run_says_what_ran_out_starts_nothing_and_goes_on_with_room(snug, small, what):
    enter, path = small
    fill(path, what)
    script = "echo {} >> started; cp big small/{}.tmp"
    snug.write("big", bytes(50_000))
    process = start(
        snug, enter, "-j", 1, "--mem", "64M", "--max-mem", "1G", "--", script, ":::", "a", "b", "c"
    )
    assert any("no task starts" in line for line in process.stderr)
    first = snug.tasks()["a"]
    assert first["status"] == "out_of_storage"
    assert what in first["detail"] and "small" in first["detail"]
    assert snug.read("started") == "a\n"
    empty(path)
    assert process.wait(60) == 0
    assert [a["mem"] for a in snug.tasks()["a"]["attempts"]] == [64 * 2**20] * 2


def test_a_later_run_tries_again_only_once_there_is_room(snug, small):
    enter, path = small
    fill(path, "inodes")
    command = ("--", "touch", ":::", "small/a")
    for _ in range(2):
        process = start(snug, enter, *command)
        next((line for line in process.stderr if "no task starts" in line), None)
        process.terminate()
        process.wait()
    assert len(snug.tasks()["small/a"]["attempts"]) == 1
    empty(path)
    assert start(snug, enter, *command).wait(60) == 0


def test_a_full_run_directory_loses_nothing(snug, small):
    enter, path = small
    script = "[ {} = a ] && hog mark=live await=go; touch {out}/r"
    process = start(snug, enter, "-d", "small/run", "-j", 1, "--", script, ":::", "a", "b")
    wait_for((snug.dir / "live").exists)
    fill(path, "inodes")
    snug.write("go")
    assert any("inodes" in line for line in process.stderr)
    empty(path)
    assert process.wait(60) == 0
    assert sorted(p.parent.name for p in path.glob("run/*/out/*/r")) == ["a", "b"]


def test_a_task_that_waited_for_memory_does_not_start_on_a_full_disk(snug, small):
    enter, path = small
    fill(path, "inodes")
    script = "echo {} >> started; touch small/{}"
    process = start(snug, enter, *one_at_a_time(snug), "--", script, ":::", "a", "b")
    assert any("no task starts" in line for line in process.stderr)
    empty(path)
    assert process.wait() == 0
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [2, 1]


def test_a_task_too_large_for_the_disk_does_not_starve_the_rest(snug, small):
    enter, path = small
    line = [
        "-j",
        1,
        "--",
        "dd if=/dev/zero of=small/f bs={} count=1 && rm small/f",
        ":::",
        "9M",
        "1K",
    ]
    for ok in (0, 1):
        process = start(snug, enter, *line)
        assert any("no task starts" in said for said in process.stderr)
        process.terminate()
        process.wait()
        (path / "f").unlink()
        assert list(snug.statuses().values()).count("ok") == ok
