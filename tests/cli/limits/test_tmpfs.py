"""Memory that polling must not miss: files in tmpfs, and any at all for a user in many groups."""

import os
import shutil
import tempfile

import pytest

from harness import AS_USER, MIB, wait_for

OOM = "out_of_memory"


@pytest.fixture
def shm(snug):
    path = tempfile.mkdtemp(dir="/dev/shm")
    os.chmod(path, 0o777)
    snug.env.update(TMPDIR=path, SHM=path, SNUG_MEMORY="polling")
    yield path
    shutil.rmtree(path, ignore_errors=True)


def attempt(snug, script, **options):
    flags = ["--mem", "60M", "--time", "30s"]
    snug("run", *flags, "--", "sh", "-c", script + " # {}", ":::", "x", expect=None, **options)
    return snug.tasks()["x"]["attempts"][0]


@pytest.mark.parametrize(
    "script",
    [
        "mkdir $TMPDIR/d; hog print=40M >$TMPDIR/d/a; hog print=40M >$TMPDIR/b; sleep 60",
        "hog print=40M >$TMPDIR/a; hog touch=40M sleep=60",
        "hog print=80M sleep=60 >$SHM/f",
        "exec >$SHM/f; rm $SHM/f; hog print=80M sleep=60",
        "hog reserve=80M file sleep=60",
        "hog share=40M reserve=40M file=$SHM/f sleep=60",
    ],
)
def test_files_in_memory_count(snug, shm, script):
    ended = attempt(snug, script)
    assert ended["status"] == OOM and 60 * MIB <= ended["peak_mem"] < 100 * MIB


@pytest.mark.parametrize(
    "script",
    [
        "hog reserve=40M file=$TMPDIR/f sleep=0.1 dirty sleep=0.3 free sleep=0.1",
        "hog reserve=40M file dirty fork=3 dirty sleep=0.4",
        "hog print=40M >$TMPDIR/f; ln $TMPDIR/f $TMPDIR/g; hog fork=3 sleep=0.4 3>>$TMPDIR/f",
        "for i in 1 2 3; do hog print=40M sleep=0.3 >$TMPDIR/$i; rm $TMPDIR/$i; done",
    ],
)
def test_each_page_counts_once_and_only_while_it_exists(snug, shm, script):
    ended = attempt(snug, script)
    assert ended["status"] == "ok" and ended["peak_mem"] < 60 * MIB


def test_what_is_not_the_task_s_own_memory_does_not_count(snug, shm):
    snug.shell("hog print=80M >$SHM/index; sleep 0.05")
    script = "truncate -s 1G $TMPDIR/sparse; hog say=more sleep=0.3 <$SHM/index >>$SHM/index"
    ended = attempt(snug, f"{script} & hog share=4M sleep=0.3; wait")
    assert ended["status"] == "ok" and ended["peak_mem"] < 60 * MIB


def test_a_task_that_stages_files_in_memory_is_given_more(snug, shm):
    script = "hog print=80M >$TMPDIR/{}; until [ -e end ]; do sleep 0.05; done"
    run = snug.start("run", "--mem", "60M", "--max-mem", "400M", "--", script, ":::", "x")
    journal = snug.dir / "snug-run"
    wait_for(lambda: any('"stretch"' in p.read_text() for p in journal.glob("*/journal/*.jsonl")))
    snug.write("end")
    assert run.wait(60) == 0
    (ended,) = snug.tasks()["x"]["attempts"]
    assert ended["mem"] > 60 * MIB and ended["peak_mem"] > 60 * MIB


def test_a_worker_is_charged_for_its_task_s_files_and_not_for_the_last_one_s(snug, shm):
    snug.write(
        "f.py",
        """import tempfile, time
def f(word):
    with open(tempfile.mkstemp()[0], "wb") as file:
        for _ in range(int(word)):
            file.write(bytes(2**20))
    time.sleep(60 if word == "90" else 0.1)
""",
    )
    snug("run", "-j1", "--mem", "70M", "--python", "f.py:f", ":::", 40, 41, 90, expect=1)
    assert snug.statuses() == {"40": "ok", "41": "ok", "90": OOM}
    assert len(snug.tasks()["41"]["attempts"]) == 1


@pytest.mark.parametrize("count", [800, 20000])
def test_polling_works_for_a_user_in_many_groups(snug, count):
    if not AS_USER:
        pytest.skip("only root can join groups")
    groups = {"extra_groups": range(10**9, 10**9 + count), "env": {"SNUG_MEMORY": "polling"}}
    assert attempt(snug, "hog touch=100M sleep=60", **groups)["status"] == OOM
