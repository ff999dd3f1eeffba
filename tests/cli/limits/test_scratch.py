"""Each attempt's own $TMPDIR: empty, private, and gone afterwards."""

import json
import os
import signal
from pathlib import Path

import pytest

from clusters import both
from harness import wait_for
from processes import kill_together, marked, on_small_disk, parent

IS_EMPTY = 'test -d "$TMPDIR" && test -z "$(ls -A "$TMPDIR")"'


@pytest.fixture
def tmp(snug):
    """The temporary directory of this test's host."""
    path = snug.dir / "tmp"
    path.mkdir()
    snug.env["TMPDIR"] = str(path)
    return path


def run(snug, script, *flags, words="a", **options):
    return snug("run", *flags, "--", "sh", "-c", script + " # {}", ":::", *words, **options)


def results(snug):
    return list(json.loads(snug.read("snug-run/w.json")).values())


def test_tasks_that_run_together_do_not_share_a_tmpdir(snug, tmp):
    script = 'echo $SNUG_ID >"$TMPDIR/f"; hog mark=$SNUG_ID await=a await=b; cat "$TMPDIR/f"'
    assert run(snug, script, "-k", "-j2", words="ab").stdout == "a\nb\n"
    assert not os.listdir(tmp)


@pytest.mark.parametrize(
    "mess",
    [
        "true",
        'touch "$TMPDIR/.hidden"',
        'chmod 777 "$TMPDIR"',
        'rmdir "$TMPDIR"',
        'rm -r "${TMPDIR%/*}"',
        'chmod 0 "$TMPDIR" "${TMPDIR%/*}"',
        'rmdir "$TMPDIR" && ln -s "$PWD/kept" "$TMPDIR"',
        'ln -s "$PWD/kept" "$TMPDIR/dir" && ln kept/file "$TMPDIR/hard"',
        'cd "$TMPDIR" && mkdir -p a/b && touch a/b/c && mkfifo a/p && chmod 0 a/b && chmod 500 a .',
        "python3 deep.py",
    ],
)
def test_tmpdir_is_new_and_empty_whatever_the_last_task_did(snug, tmp, mess):
    snug.shell("mkdir kept && echo data >kept/file && chmod 444 kept/file && chmod 555 kept")
    deep = "import os\nos.chdir(os.environ['TMPDIR'])\nfor _ in range(300):\n"
    deep += "    os.mkdir('d' * 20); os.chdir('d' * 20); os.chmod('..', 0o500)"
    snug.write("deep.py", deep)
    gone = 'for old in $(cat seen); do test ! -e "$old" || exit 9; done; echo "$TMPDIR" >>seen'
    snug.write("seen")
    snug.write("task", f'{gone}; {IS_EMPTY} && stat -c %a "$TMPDIR" && {mess}')
    assert run(snug, "sh task", "-j1", words="abc").stdout == "700\n" * 3
    for path in snug.read("seen").split():
        assert path.startswith(f"{tmp}/") and len(path) <= len(str(tmp)) + 24
    assert not os.listdir(tmp)
    modes = [(snug.dir / name).stat().st_mode & 0o777 for name in ("kept", "kept/file")]
    assert (snug.read("kept/file"), modes) == ("data\n", [0o555, 0o444])


def test_a_mount_in_tmpdir_is_left_alone(snug, tmp):
    snug.write("data/raw", "reads")
    task = "mkdir $TMPDIR/m && mount --bind data $TMPDIR/m"
    done = on_small_disk(snug, "size=1m", f"snug exec -- '{task}'; cat data/raw")
    assert done.stdout == "reads"


def test_the_attempt_after_a_kill_and_the_check_get_their_own_tmpdir(snug, tmp):
    fill = f'{IS_EMPTY} && test "${{TMPDIR%/*/*}}" = {tmp} && touch "$TMPDIR/f"'
    snug.write("fill", fill)
    flags = ["--mem", "40M", "--max-mem", "400M", "--no-stretch", "--check", "sh fill"]
    run(snug, "sh fill && if [ $SNUG_ATTEMPT = 1 ]; then hog touch=60M sleep=60; fi", *flags)
    assert [a["status"] for a in snug.tasks()["a"]["attempts"]] == ["out_of_memory", "ok"]
    assert not os.listdir(tmp)


@pytest.mark.parametrize("victim", ["snug", "the supervisor", "both"])
def test_tmpdir_is_removed_after_a_kill(snug, tmp, victim):
    snug.write("task", 'touch "$TMPDIR/$SNUG_ATTEMPT"; exec hog mark=pids await=end')
    process = snug.start("run", "--", "sh", "task", ":::", "x")
    supervisor = parent(*marked(snug, "pids"))
    (spill,) = tmp.glob("*/*/1")
    if victim == "both":
        kill_together(process.pid, supervisor)
        assert spill.exists()
        run(snug, "true", "--name", "another")
    else:
        os.kill(process.pid if victim == "snug" else supervisor, signal.SIGKILL)
    wait_for(lambda: not spill.parent.parent.exists())


def test_another_run_removes_only_what_is_abandoned_on_this_host(snug, tmp):
    process = snug.start("run", "--", "touch $TMPDIR/f; hog mark={} await=end", ":::", "x")
    marked(snug, "x")
    (live,) = os.listdir(tmp)
    others = ["snug-00000000abcdef", "snug-notes", live + "x"]
    link = live[:-6] + "linked"
    snug.shell(f"cd tmp; mkdir {' '.join(others)}; touch snug-notes/f; ln -s snug-notes {link}")
    run(snug, "true", "--name", "another")
    assert sorted(os.listdir(tmp)) == sorted([live, link, *others])
    assert len(list(tmp.glob(f"{live}/*/f"))) == 1 and (tmp / "snug-notes/f").exists()
    snug.write("end")
    assert process.wait(60) == 0


def test_env_overrides_tmpdir(snug, tmp):
    snug.shell("mkdir mine")
    flags = ["--env", "TMPDIR=mine", "--check", "test -e $TMPDIR/f"]
    assert run(snug, "touch $TMPDIR/f; ls tmp; echo $TMPDIR", *flags).stdout == "mine\n"
    assert os.listdir(snug.dir / "mine") == ["f"]


@pytest.mark.parametrize("given, base", [("tmp/", None), ("/no/such/place", "/tmp"), ("", "/tmp")])
def test_tmpdir_is_absolute_and_exists_whatever_the_hosts_is(snug, tmp, given, base):
    path = run(snug, f"cd /; {IS_EMPTY} && echo $TMPDIR", env={"TMPDIR": given}).stdout
    assert Path(path).parents[1] == Path(base or tmp)


def test_a_task_that_fills_tmpdir_is_out_of_storage(snug):
    task = "hog print=2M >$TMPDIR/{} 2>/dev/null"
    on_small_disk(snug, "size=1m", f"TMPDIR=small snug run -- '{task}' ::: a; :")
    task = snug.tasks()["a"]
    assert task["status"] == "out_of_storage" and "small" in task["detail"]


@pytest.mark.parametrize("recycle", ["0", "2"])
def test_each_call_of_a_python_function_has_its_own_tmpdir(snug, tmp, recycle):
    snug.write(
        "f.py",
        """import multiprocessing, os, subprocess, tempfile
assert not os.listdir(tempfile.gettempdir())
model = tempfile.mkdtemp()
def f(word):
    here = tempfile.gettempdir()
    found = os.listdir(here)
    tempfile.mkstemp()
    with multiprocessing.Manager() as manager:
        manager.dict()
    child = subprocess.check_output("echo $TMPDIR", shell=True, text=True).strip()
    return {"here": here, "fine": not found and child == here and os.path.isdir(model)}
""",
    )
    flags = ["--name", "w", "-j1", "--recycle", recycle, "--python", "f.py:f"]
    snug("run", *flags, ":::", *"abcde", env={"TMPDIR": "./tmp/"})
    assert [result["fine"] for result in results(snug)] == [True] * 5
    assert len({result["here"] for result in results(snug)}) == 5
    assert not os.listdir(tmp)


@pytest.mark.parametrize(
    "line, flags",
    [
        ("tempfile.tempdir = os.path.abspath('mine')", []),
        ("os.environ['TMPDIR'] = 'mine'", []),
        ("", ["--env", "TMPDIR=mine"]),
    ],
)
def test_a_python_function_keeps_the_directory_that_its_user_chose(snug, tmp, line, flags):
    snug.shell("mkdir mine")
    snug.write("f.py", f"import os, tempfile\n{line}\ndef f(word): tempfile.mkstemp()")
    snug("run", "-j1", *flags, "--python", "f.py:f", ":::", "a", "b")
    assert len(os.listdir(snug.dir / "mine")) == 2


def test_a_worker_may_remember_the_path_of_its_first_task(snug, tmp):
    snug.write(
        "w.py",
        """import json, os, tempfile
own = os.environ["TMPDIR"]
open(own + "/model", "w").close()
for line in open(3):
    os.environ.update(json.loads(line)["env"])
    found = os.listdir(tempfile.gettempdir()) + os.listdir(own)
    tempfile.mkstemp()
    os.write(4, json.dumps({"result": {"found": found}}).encode() + b"\\n")
""",
    )
    snug("run", "--name", "w", "-j1", "--worker", "--", "python3", "w.py", ":::", *"abc")
    assert [result["found"] for result in results(snug)] == [["model"]] * 3
    assert not os.listdir(tmp)


@both
def test_a_task_in_a_cluster_job_has_its_own_tmpdir(cluster):
    cluster.snug.write("task", f'{IS_EMPTY} && touch "$TMPDIR/f" && echo "$TMPDIR" >>seen')
    cluster.run(command="sh task {}", words="ab")
    paths = set(cluster.snug.read("seen").split())
    assert len(paths) == 2
    wait_for(lambda: not any(map(os.path.exists, paths)))


@pytest.mark.parametrize("base", ["tmp", "/dev/shm"])
def test_what_a_result_links_to_in_tmpdir_is_kept(snug, tmp, base):
    snug.env["TMPDIR"] = str(snug.dir / base)
    snug.write("raw", "raw\n")
    script = """raw=$PWD/raw; cd "$TMPDIR"; mkdir d {out}/sub; echo {} >d/f
        ln -s f d/same; ln -s "$raw" d/raw; ln -s "$PWD/d" "$PWD/d/f" "$PWD/d/raw" {out}
        ln -sr d/f {out}/sub/relative"""
    snug("run", "--name", "n", "--", script, ":::", "a")
    out = snug.dir / "snug-run/n/out/a"
    assert [(out / n).read_text() for n in ("f", "d/f", "d/same", "sub/relative")] == ["a\n"] * 4
    assert (out / "raw").resolve() == (out / "d/raw").resolve() == (snug.dir / "raw").resolve()


def test_a_link_into_tmpdir_that_cannot_be_kept_is_no_result(snug, tmp):
    script = 'ln -s . "$TMPDIR/loop"; ln -s "$TMPDIR" {out}/all; : {}'
    snug("run", "--", script, ":::", "a", expect=1)
    assert "'all' in {out} is a link into $TMPDIR" in snug.tasks()["a"]["detail"]
