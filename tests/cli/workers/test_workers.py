"""--worker and --python: one process for many tasks, each still limited and logged apart."""

import importlib.util
import json
import os
import shutil

import pytest

from harness import MIB, ROOT

needs_numpy = pytest.mark.skipif(not importlib.util.find_spec("numpy"), reason="numpy is absent")
WORK = """
import os, signal, sys, time

open("imports", "a").write("x")
kept = []


def work(word):
    print("out", word)
    os.write(2, b"err " + word.encode() + b"\\n")
    if word == "raise":
        raise ValueError("no such cell")
    if word == "refused":
        raise MemoryError
    if word == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if word == "exit":
        os._exit(0)
    if word == "hang":
        os.system("hog skip=30")
        time.sleep(600)
    if word == "odd":
        return {"x": object()}
    if word.endswith("M"):
        block = b"x" * (int(word.split("-")[-1][:-1]) << 20)
        is_over_limit = len(block) + sum(map(len, kept)) > 100 << 20
        kept.append(block if word.startswith("leak") else b"")
        time.sleep(600 if is_over_limit else 0.5)
    return {"word": word, "pid": os.getpid()}
"""
ONLY_HANG_TIMES_OUT = ("--time", 'if(input == "hang", 30s, 10min)')


def work(snug, *words, options=(), expect=0):
    snug.write("w.py", WORK)
    run = ("run", "--name", "n", "-j1", "--python", "w.py:work", *options)
    snug(*run, ":::", *words, expect=expect)
    return snug.tasks()


def results(snug):
    return json.loads(snug.read("snug-run/n.json"))


def test_imports_happen_once_and_logs_are_per_task(snug):
    work(snug, "a", "b", "c")
    assert snug.read("imports") == "x"
    assert [row["word"] for row in results(snug).values()] == ["a", "b", "c"]
    assert (snug("cat", "b").stdout, snug("cat", "--stderr", "b").stdout) == ("out b\n", "err b\n")


def test_each_kind_of_failure_costs_one_task(snug, skips_time):
    words = ["raise", "a", "refused", "crash", "b", "exit", "hang", "odd", "c"]
    tasks = work(snug, *words, options=ONLY_HANG_TIMES_OUT, expect=1)
    assert {word: task["status"] for word, task in tasks.items()} == {
        **dict.fromkeys("abc", "ok"),
        **dict.fromkeys(["raise", "exit", "odd"], "error"),
        **{"refused": "out_of_memory", "crash": "crashed", "hang": "timeout"},
    }
    assert tasks["raise"]["detail"] == "ValueError: no such cell"
    assert 'w.py", line' in snug("cat", "--stderr", "raise").stdout


def test_recycling_replaces_workers(snug):
    work(snug, *"abcde", options=("--recycle", 2))
    assert len({row["pid"] for row in results(snug).values()}) == 3


def call(snug, source, *words):
    snug.write("w.py", source)
    snug("run", "--name", "n", "-j1", "--python", "w.py:work", "--recycle", 1, ":::", *words)
    return results(snug)


def test_a_recycled_worker_is_as_good_as_new(snug, skips_time):
    words = ["leak-60M", "a", "leak-1-60M", "crash", "b", "exit", "c", "hang", "d", "200M"]
    limits = ("--recycle", 1, "--mem", "100M", *ONLY_HANG_TIMES_OUT)
    tasks = work(snug, *words, options=limits, expect=1)
    failed = {"crash": "crashed", "exit": "error", "hang": "timeout", "200M": "out_of_memory"}
    for word, task in tasks.items():
        (attempt,) = task["attempts"]
        assert attempt["status"] == failed.get(word, "ok"), word
        assert (attempt["peak_mem"] > 60 * MIB) == word.endswith("M"), word
    assert "SIGSEGV" in tasks["crash"]["detail"]
    assert snug.read("imports") == "x" * len(words)


@pytest.mark.parametrize(
    "note",
    [
        "kept.append(open('log', 'a')); kept[0].write(x)",
        "atexit.register(lambda: print(x, end='', file=open('log', 'a')) or print('bye'))",
        "threading.Timer(0.1, lambda: open('log', 'a').write(x)).start()",
    ],
)
def test_a_recycled_worker_ends_as_any_python_would(snug, note):
    call(snug, f"import atexit, threading\nkept = []\ndef work(x):\n    {note}\n", *"abc")
    assert snug.read("log") == "abc"
    assert snug("cat").stdout == ""


def test_what_a_recycled_worker_left_running_is_ended(snug):
    source = """
import os, subprocess
def work(x):
    if x == "a":
        open("pid", "w").write(str(subprocess.Popen(["sleep", "60"]).pid))
    return os.path.exists("/proc/" + open("pid").read())
"""
    assert call(snug, source, *"ab") == {"a": True, "b": False}


@needs_numpy
def test_recycled_workers_share_numpy_but_no_random_numbers(snug):
    source = """
import sys
shared = "numpy" in sys.modules
import random, numpy
own = numpy.random.default_rng()
def work(x):
    return {"shared": shared, "drawn": [random.random(), numpy.random.random(), own.random()]}
"""
    rows = call(snug, source, *"abcd").values()
    assert [row["shared"] for row in rows] == [False, True, True, True]
    assert len({number for row in rows for number in row["drawn"]}) == 12


@needs_numpy
@pytest.mark.parametrize(
    "before", ["os.environ['X'] = '1'", "threading.Thread(target=time.sleep, args=[1]).start()"]
)
def test_numpy_is_not_shared_after_a_change_of_environment_or_a_thread(snug, before):
    head = "import os, sys, threading, time\nshared = 'numpy' in sys.modules\nimport numpy\n"
    source = f"{head}{before}\ndef work(x): return shared"
    assert call(snug, source, *"ab") == {"a": False, "b": False}


def test_peaks_are_per_task(snug):
    tasks = work(snug, "80M", "a")
    assert tasks["80M"]["attempts"][0]["peak_mem"] > 80 * MIB
    assert tasks["a"]["attempts"][0]["peak_mem"] < 40 * MIB


def test_a_kill_in_a_used_worker_is_first_tried_in_a_fresh_one(snug):
    tasks = work(snug, "leak-60M", "60M", options=("--mem", "100M"))
    attempts = [(attempt["status"], attempt["mem"]) for attempt in tasks["60M"]["attempts"]]
    assert attempts == [("out_of_memory", 100 * MIB), ("ok", 100 * MIB)]


@pytest.mark.parametrize("source", ["import no_such_module", "def other(x): pass"])
def test_a_function_that_cannot_be_loaded_is_one_error(snug, source):
    snug.write("w.py", source)
    done = snug("run", "--python", "w.py:work", ":::", *range(30), expect=2)
    assert done.stderr.count("error:") == 1
    snug.write("w.py", "def work(x): return 1")
    snug("run", "--python", "w.py:work", ":::", *range(30))


def test_a_function_gets_the_row_and_what_it_names(snug):
    snug.write("t.csv", "id,x\na,4\n")
    snug.write("json.py", "raise SystemExit('this file shadows the standard library')")
    source = "import os\ndef work(row, out, twice):\n    open(out + '/f', 'w').close()\n"
    snug.write("pkg/w.py", source + "    return [row, twice, os.environ['SNUG_ID']]")
    snug("run", "--name", "n", "--table", "t.csv", "--let", "twice=2*x", "--python", "pkg.w:work")
    assert results(snug) == {"a": [{"id": "a", "x": "4"}, 8, "a"]}
    assert (snug.dir / "snug-run/n/out/a/f").exists()


def test_any_file_name_opens(snug):
    snug.write(b"in/\xff\\x41 \n", "7")
    snug.write("w.py", "def work(path): return open(path).read()")
    snug("run", "in", "--name", "n", "--python", "w.py:work")
    assert list(results(snug).values()) == ["7"]


@needs_numpy
def test_numpy_values_serialise(snug):
    value = "{'a': n.arange(2), 'b': n.float32(.5), 'c': n.bool_(1), n.int64(3): 10**30}"
    snug.write("w.py", f"import numpy as n\ndef work(x): return {value}")
    snug("run", "--name", "n", "--python", "w.py:work", ":::", "x")
    assert results(snug) == {"x": {"a": [0, 1], "b": 0.5, "c": True, "3": 10**30}}


def test_breakpoint_works_in_the_foreground(snug):
    snug.write("w.py", "def work(x):\n    breakpoint()\n    return x\n")
    run = ("run", "-j0", "--name", "n", "--python", "w.py:work", ":::", "hello")
    assert "HELLO" in snug(*run, input="p x.upper()\nc\n").stdout
    assert results(snug) == {"hello": "hello"}


@pytest.mark.parametrize("command", [("python3", "worker.py"), ("perl", "worker.pl")])
def test_the_example_workers(snug, command):
    if not shutil.which(command[0], path=snug.env["PATH"]):
        pytest.skip(f"{command[0]} is not installed")
    shutil.copy(ROOT / "examples/workers" / command[1], snug.dir)
    snug.write("a", "1\n2\n")
    snug("run", "--name", "n", "--worker", "--", *command, ":::", "a", "missing", expect=1)
    assert results(snug)["a"] == {"lines": 2}
    assert os.strerror(2) in snug.tasks()["missing"]["detail"]


def test_a_line_that_is_no_answer_fails_its_task(snug):
    worker = "while read task <&3; do echo oops >&4; done"
    snug("run", "--worker", "--", worker, ":::", "a", expect=1)
    assert "invalid JSON" in snug.tasks()["a"]["detail"]


def test_an_answer_for_another_task_is_not_taken(snug):
    script = """while read -r line <&3; do
        id=${line#*'"id":"'}; id=${id%%'"'*}
        [ $id = b ] && echo '{"id": "a", "result": "late"}' >&4 && read -r next <&3
        printf '{"id": "%s", "result": "%s"}\\n' $id $id >&4
    done"""
    snug.write("w.sh", script)
    snug("run", "--name", "n", "-j1", "--worker", "--", "sh", "w.sh", ":::", *"abcd", expect=1)
    assert results(snug) == {"a": "a", "c": "c", "d": "d"}
    assert "another task" in snug.tasks()["b"]["detail"]


@pytest.mark.skipif(not importlib.util.find_spec("pandas"), reason="pandas is absent")
def test_pandas_values_lose_nothing(snug):
    frame = "p.DataFrame({'el': ['Si', 'O', 'O'], 'q': [4, -2, -2]})"
    cases = {
        f"{frame}.groupby('el').sum()": [{"el": "O", "q": -4}, {"el": "Si", "q": 4}],
        f"{frame}.set_index('el', drop=False)[:1]": [{"el": "Si", "q": 4}],
        f"{frame}.groupby('el').agg({{'el': 'count'}})[:1]": [{"el_index": "O", "el": 2}],
        f"{frame}.set_index('el', drop=False, append=True)[:1]": [{"index": 0, "el": "Si", "q": 4}],
        f"{frame}[2:]": [{"el": "O", "q": -2}],
        "p.Series([1, 2], index=['a', 'b'])": {"a": 1, "b": 2},
        "p.Series([1, 2], index=['a', 'a'])": [{"index": "a", "value": v} for v in (1, 2)],
        "p.Series([1], index=p.to_datetime(['2020-01-02']))": {"2020-01-02 00:00:00": 1},
        "[p.NA, p.NaT, n.datetime64('2020-01-02', 'ns')]": [None, None, "2020-01-02T00:00:00"],
    }
    source = "import numpy as n, pandas as p\ndef work(x): return eval(x)"
    assert call(snug, source, *cases) == cases


def test_each_call_starts_where_snug_did(snug):
    snug.write("w.py", "import os\ndef work(x): return [os.getcwd(), os.chdir('/')][0]")
    snug("run", "--name", "n", "-j1", "--python", "w.py:work", ":::", *"ab")
    assert results(snug) == {"a": str(snug.dir), "b": str(snug.dir)}


def test_a_function_gets_the_result_of_an_earlier_stage(snug):
    snug("run", "--name", "first-1", "--", "echo {} > {out}/f", ":::", "a")
    snug.write("w.py", "def work(x, first_1_out): return open(first_1_out + '/f').read()")
    snug(
        "run", "--name", "n", "--after", "first-1", "--python", "w.py:work", ":::", *"ab", expect=1
    )
    assert results(snug) == {"a": "a\n"}
    assert snug.statuses("--name", "n")["b"] == "pending"


def test_the_worker_that_wrote_an_extra_line_is_the_one_replaced(snug):
    """It is one of four. If it were sent another task, it would give that the answer to 5."""
    script = """while read -r line <&3; do
        id=${line#*'"id":"'}; id=${id%%'"'*}
        hog mark=at.$id await=at.4
        [ $id = 5 ] && echo progress >&4 && read -r next <&3
        printf '{"result": "%s"}\\n' $id >&4
    done"""
    snug.write("w.sh", script)
    run = ("run", "--name", "n", "-j4", "--cd-out", "--worker", "--", "sh", "w.sh")
    snug(*run, ":::", *range(1, 21), expect=1)
    assert results(snug) == {str(n): str(n) for n in range(1, 21) if n != 5}


def test_a_second_answer_without_an_id_is_not_given_to_the_next_task(snug):
    script = """import json, os, select
for line in os.fdopen(3):
    word = json.loads(line)["input"]
    answer = json.dumps({"result": word}).encode() + b"\\n"
    os.write(4, answer)
    if word == "b":
        select.select([3], [], [])
        os.write(4, answer)
"""
    snug.write("w.py", script)
    command = ["--worker", "--", "python3", "w.py"]
    snug("run", "--name", "n", "-j1", *command, ":::", *"abcde", expect=1)
    assert results(snug) == {word: word for word in "abde"}
    assert "before it had read" in snug.tasks()["c"]["detail"]


POOL = """
import multiprocessing

def square(n):
    return n * n

def work(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return {"sum": sum(pool.map(square, [1, 2, 3]))}

if __name__ == "__main__":
    raise SystemExit("this is no script")
"""


@pytest.mark.parametrize("file", ["my-script.py", "my-script.v2.py", "select.py"])
def test_a_process_pool_finds_the_functions_of_a_file_of_any_name(snug, file):
    snug.write(f"lib/{file}", POOL)
    methods = ["fork", "spawn", "forkserver"]
    snug("run", "--name", "n", "--python", f"lib/{file}:work", ":::", *methods)
    assert [row["sum"] for row in results(snug).values()] == [14, 14, 14]


def test_annotations_may_name_what_is_imported_only_for_type_checking(snug):
    python = shutil.which("python3.14")
    if not python:
        pytest.skip("python3.14, which evaluates annotations lazily, is not installed")
    (snug.dir / "python3").symlink_to(python)
    snug.write("w.py", "def work(word: Missing, attempt: Absent):\n    return {'n': attempt}")
    env = {"PATH": f"{snug.dir}:{snug.env['PATH']}"}
    snug("run", "--name", "n", "--python", "w.py:work", ":::", "a", env=env)
    assert results(snug)["a"]["n"] == 1
