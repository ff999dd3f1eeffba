"""Processes that outlive their task, or snug."""

import json
import os
import shutil
import signal
import socket

import pytest

from harness import wait_for
from processes import is_gone, kill_together, marked, parent, pass_time, state

SERVER = """import socket
s = socket.socket(socket.AF_UNIX)
s.bind('socket')
s.listen()
open('up', 'w').close()
s.accept()
"""
LISTEN = 's = socket.create_server(("127.0.0.1", 0))'


def python(wait, setup="pass"):
    """A background job that makes the file `up`, and then waits."""
    source = f'import select, socket, time; {setup}; open("up", "w").close(); {wait}'
    return f"python3 -c '{source}' &"


def leave(snug, script, *flags):
    """Runs a task that ends once the file `up` exists. What it leaves has ten minutes."""
    snug.write("server.py", SERVER)
    snug("run", *flags, "--", script + "\nhog await=up skip=600; : {}", ":::", "x")
    return snug.tasks()["x"]


def leave_for_too_long(snug, script):
    """The same, but snug's clock races from then on. Returns the `detail` of the failure."""
    snug.write("server.py", SERVER)
    script += "\nhog await=up; echo $PPID >supervisor; : {}"
    run = snug.start("run", "--name", "n", "--", script, ":::", "x")
    (supervisor,) = marked(snug, "supervisor")
    wait_for(lambda: pass_time(snug, supervisor, 3) or run.poll() is not None)
    task = snug.tasks()["x"]
    assert (run.returncode, task["status"]) == (1, "incomplete")
    assert "'wait'" in task["detail"] and not (snug.dir / "snug-run/n/out/x").exists()
    assert all(is_gone(int(pid)) for pid in snug.read("up").split())
    return task["detail"]


@pytest.mark.parametrize(
    "script, cut",
    [
        ("(hog mark=up sleep=600 >{out}/r) &", "r"),
        ("mkdir {out}/d; setsid hog thread=alone mark=up sleep=600 3>>{out}/d/r &", "d/r"),
        ("echo x > >(exec >{out}/r; hog mark=up sleep=600; gzip)", "r"),
        ("hog reserve=1M file={out}/r close mark=up sleep=600 &", "r"),
        ("mkdir results; hog mark=up sleep=600 >results/r &", "results/r"),
        ("echo x > >(exec >r; hog mark=up sleep=600; gzip)", "r"),
        ("exec 3>{out}/r; sleep 600 & touch up", "r"),
        ("python3 server.py 2>{out}/r.log &", "r.log"),
        ("python3 server.py >r &", "r"),
    ],
)
def test_a_result_is_incomplete_if_a_process_was_killed_while_writing_it(
    snug, skips_time, script, cut
):
    assert f"writing '{cut}'" in leave_for_too_long(snug, script)


@pytest.mark.parametrize(
    "script, name",
    [
        ("hog mark=up spin=600 &", "hog"),
        (python("time.sleep(600)"), "python3"),
        (python("select.poll().poll(600000)"), "python3"),
        ("(sleep 600; echo >f) & until pgrep -x sleep -P $! >up; do :; done", "sleep"),
        ("mkfifo pipe; hog mark=up read=pipe &", "hog"),
        # These listen too, but one sleeps, one awaits an answer, and one has a file to make.
        (python("time.sleep(600)", LISTEN), "python3"),
        (
            python(
                "select.select([c], [], [])",
                LISTEN + "; c = socket.create_connection(s.getsockname())",
            ),
            "python3",
        ),
        ("python3 server.py {out}/r &", "python3"),
    ],
)
def test_and_if_nothing_shows_that_it_was_idle(snug, skips_time, script, name):
    assert f"killed ('{name}')" in leave_for_too_long(snug, script)


@pytest.mark.parametrize(
    "script",
    [
        "setsid sleep 600 & nohup sleep 600 & (sleep 600) & sh -c 'sleep 600' & touch up",
        "cd {out}; sleep 600 >$OLDPWD/printed & cd -; touch up",
        "touch up; tail -f up | cat &",
        "python3 server.py 2>&1 | tee printed &",
        "mkdir .cache; python3 server.py >server.log 3>$TMPDIR/r 4>.cache/r &",
        "python3 server.py >server.out 2>&1 &",
        "(exec 3>{out}/r; rm {out}/r; python3 server.py) &",
        "touch {out}/r; timeout 600 python3 server.py {out} {out}/r <{out}/r &",
        "python3 -um http.server -b 127.0.0.1 0 &>log & until grep -s Serv log; do :; done >up",
        "eval $(ssh-agent -a agent); touch up",
    ],
)
def test_an_idle_helper_is_killed_and_the_task_is_ok(snug, skips_time, script):
    if "ssh-agent" in script and not shutil.which("ssh-agent"):
        pytest.skip("ssh-agent is not installed")
    assert "left a process running" in leave(snug, script)["detail"]


def test_what_waits_for_an_idle_server_finishes_once_that_is_killed(snug, skips_time):
    script = "(echo served; python3 server.py || echo ended) | gzip >{out}/r.gz &"
    leave(snug, script, "--name", "n")
    assert snug.shell("zcat snug-run/n/out/x/r.gz").stdout == "served\nended\n"


def test_an_idle_helper_hides_no_other_late_failure(snug, skips_time):
    script = "sleep 600 & echo > >(while kill -0 $$ 2>&-; do :; done; cat {}); hog skip=600"
    snug("run", "--", script, ":::", "missing", expect=1)
    assert snug.statuses() == {"missing": "error"}


def finish_late(snug, script):
    """The script's leftover waits for the file `go`, which comes after snug has judged it."""
    snug.write("server.py", SERVER)
    script = "hog skip=600; echo $$ $PPID >pids\n" + script + "\nhog await=up; : {}"
    run = snug.start("run", "--", script, ":::", "x")
    first, supervisor = marked(snug, "pids")
    wait_for(lambda: state(first) == "X")
    for _ in range(3):
        pass_time(snug, supervisor, 2)
    snug.write("go")
    run.wait(60)
    return snug.tasks()["x"]


def test_a_job_may_finish_and_its_server_stays_until_then(snug, skips_time):
    client = 'import socket; socket.socket(socket.AF_UNIX).connect("socket"); open("res", "w")'
    task = finish_late(snug, f"python3 server.py & (hog await=go; python3 -c '{client}') &")
    assert task["status"] == "ok" and (snug.dir / "res").exists()


@pytest.mark.parametrize(
    "end, said", [("exit=3", "exit status 3"), ("raise=11", "signal 11"), ("raise=15", None)]
)
def test_a_job_that_fails_in_that_time_fails_the_task(snug, skips_time, end, said):
    task = finish_late(snug, f"sh -c 'hog mark=up await=go {end} &'")
    assert task["status"] == ("incomplete" if said else "ok")
    assert not said or f"('hog') failed with {said}" in task["detail"]


def test_a_file_that_snug_was_given_is_not_the_task_s(snug):
    snug.shell("snug run -- 'sleep {} &' ::: 60 7>lock >printed")
    assert snug.statuses() == {"60": "ok"}


def test_a_writer_that_finishes_by_itself_leaves_a_whole_result(snug, skips_time):
    script = "hog skip=600; seq 100000 > >(gzip >{out}/r.gz) # {}"
    snug("run", "--name", "n", "--", "bash", "-c", script, ":::", "x")
    assert snug.shell("zcat snug-run/n/out/x/r.gz | wc -l").stdout == "100000\n"


WORK = """import os, subprocess, threading
from concurrent.futures import ThreadPoolExecutor
kept = []
def f(word, out):
    kept.append(open(out + "/log", "w"))
    if word == "cut":
        with open(out + "/r", "w") as file:
            kept.append(subprocess.Popen(["sleep", "600"], stdout=file))
    if word == "job":
        kept.append(subprocess.Popen(["hog", "sleep=600"]))
    if word in ("cut", "job"):
        subprocess.run(["hog", "mark=left", "await=go"])
    if word == "helpers":
        kept.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        kept.append(ThreadPoolExecutor())
        kept[-1].submit(abs, 1).result()
    if word == "thread":
        threading.Timer(0.3, lambda: open(out + "/late", "w").close()).start()
    return {"pid": os.getpid()}
"""
IN_A_WORKER = ("run", "--name", "w", "-j1", "--python", "f.py:f", ":::")


@pytest.mark.parametrize("word, said", [("cut", "writing 'r'"), ("job", "killed ('hog')")])
def test_a_result_is_incomplete_if_a_workers_child_was_killed(snug, skips_time, word, said):
    snug.write("f.py", WORK)
    run = snug.start(*IN_A_WORKER, "a", "b", word, "c")
    (supervisor,) = marked(snug, "left")
    while parent(supervisor) != run.pid:
        supervisor = parent(supervisor)
    snug.write("go")
    wait_for(lambda: pass_time(snug, supervisor, 3) or run.poll() is not None)
    assert snug.statuses() == {"a": "ok", "b": "ok", word: "incomplete", "c": "ok"}
    assert said in snug.tasks()[word]["detail"]
    results = json.loads(snug.read("snug-run/w.json"))
    assert results["a"]["pid"] == results["b"]["pid"] != results["c"]["pid"]


def test_a_worker_keeps_helpers_that_wait_and_its_threads_finish(snug, skips_time):
    snug.write("f.py", WORK)
    snug.call(["hog", "hold"])
    snug(*IN_A_WORKER, "helpers", "thread", "a")
    assert len({row["pid"] for row in json.loads(snug.read("snug-run/w.json")).values()}) == 1
    assert (snug.dir / "snug-run/w/out/thread/late").exists()


KEPT = """import multiprocessing, os, pty, queue, socket, socketserver, subprocess, threading, time
kept, jobs = [], queue.Queue()
def connect():
    kept.append(socket.create_connection(("127.0.0.1", os.environ["PORT"])))
def poll(pipe):
    connect()
    pipe.poll(600)
def consume():
    while threading.main_thread().is_alive():
        try:
            path = jobs.get(timeout=0.1)
        except queue.Empty:
            continue
        time.sleep(0.1)
        open(path, "w").close()
def f(word, out):
    if word == "pool":
        kept.append(multiprocessing.get_context("fork").Pool(3, connect))
    if word == "poll":
        kept.append(multiprocessing.Pipe(False))
        fork = multiprocessing.get_context("fork")
        fork.Process(target=poll, args=kept[-1][:1], daemon=True).start()
    if word == "terminal":
        kept.append(subprocess.Popen(["cat"], stdin=pty.openpty()[1]))
    if word == "server":
        server = socketserver.TCPServer(("127.0.0.1", 0), None)
        threading.Thread(target=server.serve_forever).start()
        threading.Thread(target=lambda: (threading.main_thread().join(), server.shutdown()),
                         daemon=True).start()
    if word == "consumer":
        threading.Thread(target=consume).start()
        jobs.put(out + "/late")
    return os.getpid()
"""


@pytest.mark.parametrize("word", ["pool", "poll", "terminal", "server", "consumer"])
def test_a_helper_that_waits_for_work_holds_no_answer_back(snug, skips_time, word):
    """snug's clock stands still, so an answer that it held back would never come."""
    snug.write("f.py", KEPT)
    snug.call(["hog", "hold"])
    with socket.create_server(("127.0.0.1", 0)) as database:
        snug(*IN_A_WORKER, word, "a", env={"PORT": str(database.getsockname()[1])})
    assert len(set(json.loads(snug.read("snug-run/w.json")).values())) == 1
    assert word != "consumer" or (snug.dir / "snug-run/w/out/consumer/late").exists()


def test_a_thread_that_does_not_finish_fails_its_call(snug):
    source = """import sys, threading
def f(word):
    sys.modules["__main__"].THREAD_GRACE_S = 0
    threading.Thread(target=threading.main_thread().join, name=word).start()
"""
    snug.write("f.py", source)
    snug(*IN_A_WORKER, "saver", expect=1)
    assert "its thread 'saver' was still running" in snug.tasks()["saver"]["detail"]


def test_a_worker_that_works_as_it_exits_is_not_cut_short(snug, skips_time):
    script = """read -r line <&3; echo '{"result": 1}' >&4; read -r line <&3
        echo $PPID >exiting; until [ -e go ]; do :; done; echo >saved"""
    snug.write("worker", script)
    snug.call(["hog", "hold"])
    run = snug.start("run", "--worker", "--", "sh", "worker", ":::", "a")
    pass_time(snug, *marked(snug, "exiting"), 20)
    snug.write("go")
    assert run.wait(60) == 0 and (snug.dir / "saved").exists()


def kill_before_a_look(snug, run):
    """Kills snug and its supervisor, which never sees what the task starts after `stopped`."""
    supervisor = parent(*marked(snug, "first"))
    os.kill(supervisor, signal.SIGSTOP)
    wait_for(lambda: state(supervisor) == "T")
    snug.write("stopped")
    marked(snug, "left")
    kill_together(run.pid, supervisor)


def test_the_next_run_ends_what_survived_before_it_starts_the_task_again(snug):
    snug.write(
        "task",
        """if [ $SNUG_ATTEMPT = 1 ]; then
            exec env -i "$(command -v hog)" mark=first await=stopped daemon=left sleep=600
        fi
        grep -s '^State:.[^Z]' /proc/$(cat left)/status; echo clear""",
    )
    bystanders = [
        snug.start("run", "--name", "live", "--", "hog", "mark={}", "await=end", ":::", "live"),
        snug.popen(["hog", "await=end"]),
    ]
    command = ["run", "--name", "n", "--", "sh", "task", ":::", "x"]
    marked(snug, "live")
    kill_before_a_look(snug, snug.start(*command))
    assert snug(*command).stdout == "clear\n"
    snug.write("end")
    assert [process.wait(60) for process in bystanders] == [0, 0]
    assert len(snug.tasks("--name", "live")["live"]["attempts"]) == 1


def test_a_survivor_that_no_run_finds_cannot_write_into_a_later_result(snug):
    late = "ulimit -Sx 9; cd $1; echo $$ >$2/left; hog await=$2/again; echo >a; echo >$1/b"
    snug.write("late", late + "; touch $2/wrote")
    script = """: {}; if [ {attempt} = 1 ]; then
        echo $$ >first; hog await=stopped; setsid bash late {out} $PWD >/dev/null 2>&1 & wait
    else touch again {out}/r; hog await=wrote; fi"""
    command = ["run", "--name", "n", "--", script, ":::", "x"]
    kill_before_a_look(snug, snug.start(*command))
    snug(*command)
    assert os.listdir(snug.dir / "snug-run/n/out/x") == ["r"]


def test_a_task_s_processes_end_when_snug_and_the_supervisor_are_killed_together(snug, skips_time):
    stay = "hog mark=left sleep=600"
    script = f"{stay} & timeout 600 {stay} & setsid {stay} & exec hog daemon=daemon mark=first"
    run = snug.start("run", "--", "sh", "-c", script + " sleep=600 # {}", ":::", "x")
    left = marked(snug, "left", 3) + marked(snug, "daemon")
    supervisor = parent(*marked(snug, "first"))
    pass_time(snug, supervisor, 3)
    kill_together(run.pid, supervisor)
    wait_for(lambda: all(map(is_gone, left)))


def test_a_run_inside_a_task_leaves_the_outer_run_s_tasks_alone(snug):
    snug.write("outer", "hog mark=up await=end")
    snug.write("inner", "hog await=up; snug exec -- snug exec -- true; touch end")
    snug("run", "-j2", "outer", "inner", "--", "sh")
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1]
