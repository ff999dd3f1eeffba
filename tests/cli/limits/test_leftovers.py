"""Processes that outlive their task, or snug."""

import json

import pytest

from harness import wait_for
from processes import is_gone, kill_together, marked, parent, state


@pytest.mark.parametrize(
    "script, cut",
    [
        ("(hog mark=up sleep=60 >{out}/r) &", "r"),
        ("mkdir {out}/d; setsid hog thread=alone mark=up sleep=60 3>>{out}/d/r &", "d/r"),
        ("echo x > >(exec >{out}/r; hog mark=up sleep=60; gzip);", "r"),
        ("hog reserve=1M file={out}/r close mark=up sleep=60 &", "r"),
        ("echo x >{out}/r; hog map={out}/r mark=up sleep=60 <{out}/r &", None),
        ("(exec 3>{out}/r; rm {out}/r; hog mark=up sleep=60) &", None),
        ("mkdir results; hog mark=up sleep=60 >results/r &", "results/r"),
        ("echo x > >(exec >r; hog mark=up sleep=60; gzip);", "r"),
        ("mkdir .cache; hog mark=up sleep=60 >server.log 3>$TMPDIR/r 4>.cache/r &", None),
    ],
)
def test_a_result_is_incomplete_if_a_process_was_killed_while_writing_it(snug, script, cut):
    command = ["bash", "-c", script + " hog await=up # {}"]
    snug("run", "--name", "n", "--", *command, ":::", "x", expect=1 if cut else 0)
    task = snug.tasks()["x"]
    assert task["status"] == ("incomplete" if cut else "ok")
    assert "'wait'" in task["detail"] and (not cut or f"writing '{cut}'" in task["detail"])
    assert (snug.dir / "snug-run/n/out/x").exists() == (not cut and "{out}" in script)
    assert is_gone(*marked(snug, "up"))


@pytest.mark.parametrize(
    "script, status",
    [
        ("(hog mark=up sleep=60; echo x >{out}/r) &", "incomplete"),
        ("hog mark=up sleep=60 file={out}/r &", "incomplete"),
        ("cd {out}; hog mark=$OLDPWD/up sleep=60 & cd -;", "incomplete"),
        ("(sleep 60) & hog mark=up; touch {out}/r;", "ok"),
        ("cd {out}; sleep 60 & cd -; hog mark=up;", "ok"),
    ],
)
def test_a_result_is_incomplete_if_a_killed_process_had_yet_to_open_its_file(snug, script, status):
    snug("run", "--", script + " hog await=up; : {}", ":::", "x", expect=int(status != "ok"))
    assert snug.statuses() == {"x": status}


def test_nor_if_the_process_slept_before_its_next_step(snug):
    started = "until pgrep -x sleep -P $! >/dev/null; do :; done"
    snug("run", "--", f"(sleep {{}}; echo >f) & {started}", ":::", "600", expect=1)
    assert "before its next step" in snug.tasks()["600"]["detail"]


def test_an_idle_server_s_log_may_have_any_name(snug):
    snug.write(
        "server.py",
        "import socket\ns = socket.socket(socket.AF_UNIX)\ns.bind('up')\ns.listen()\ns.accept()",
    )
    snug("run", "--", "python3 server.py >server.out 2>&1 & hog await={}", ":::", "up")


@pytest.mark.slow
def test_nor_if_the_process_was_still_working(snug):
    snug("run", "--", "hog mark=up spin=600 & hog await=up; : {}", ":::", "x", expect=1)
    assert "killed while it was still working" in snug.tasks()["x"]["detail"]


def test_a_file_that_snug_was_given_is_not_the_task_s(snug):
    snug.shell("snug run -- 'sleep {} &' ::: 60 7>lock >printed")
    assert snug.statuses() == {"60": "ok"}


def test_a_writer_that_finishes_by_itself_leaves_a_whole_result(snug):
    script = "seq 100000 > >(gzip >{out}/r.gz) # {}"
    snug("run", "--name", "n", "--", "bash", "-c", script, ":::", "x")
    assert snug.shell("zcat snug-run/n/out/x/r.gz | wc -l").stdout == "100000\n"


def test_a_result_is_incomplete_if_a_workers_child_was_killed_while_writing_it(snug):
    snug.write(
        "f.py",
        """import os, subprocess
logs = []
def f(word, out):
    logs.append(open(out + "/log", "w"))
    if word == "cut":
        with open(out + "/r", "w") as file:
            logs.append(subprocess.Popen(["sleep", "60"], stdout=file))
    return {"pid": os.getpid()}
""",
    )
    snug("run", "--name", "w", "-j1", "--python", "f.py:f", ":::", "a", "b", "cut", "c", expect=1)
    assert snug.statuses() == {"a": "ok", "b": "ok", "cut": "incomplete", "c": "ok"}
    results = json.loads(snug.read("snug-run/w.json"))
    assert results["a"]["pid"] == results["b"]["pid"] != results["c"]["pid"]


def test_the_next_run_ends_what_survived_before_it_starts_the_task_again(snug):
    snug.write(
        "task",
        """if [ $SNUG_ATTEMPT = 1 ]; then
            env -i "$(command -v hog)" daemon=left
            hog mark=left sleep=600 &
            exec hog mark=first sleep=600
        fi
        for pid in $(cat left); do grep -s '^State:.[^Z]' /proc/$pid/status; done; echo clear""",
    )
    bystanders = [
        snug.start("run", "--name", "live", "--", "hog", "mark={}", "await=end", ":::", "live"),
        snug.popen(["hog", "await=end"]),
    ]
    command = ["run", "--name", "n", "--", "sh", "task", ":::", "x"]
    run = snug.start(*command)
    marked(snug, "left", 2)
    marked(snug, "live")
    kill_together(run.pid, parent(*marked(snug, "first")))
    assert snug(*command).stdout == "clear\n"
    snug.write("end")
    assert [process.wait(60) for process in bystanders] == [0, 0]
    assert len(snug.tasks("--name", "live")["live"]["attempts"]) == 1


def test_a_task_s_children_end_when_snug_and_the_supervisor_are_killed_together(snug):
    snug.write("task", "hog mark=left sleep=600 &\nexec hog mark=first sleep=600")
    run = snug.start("run", "--", "sh", "task", ":::", "x")
    [left] = marked(snug, "left")
    supervisor = parent(*marked(snug, "first"))
    wait_for(lambda: state(supervisor) == "S")  # it has gone on from starting the task
    kill_together(run.pid, supervisor)
    wait_for(lambda: is_gone(left))


def test_a_run_inside_a_task_leaves_the_outer_run_s_tasks_alone(snug):
    snug.write("outer", "hog mark=up await=end")
    snug.write("inner", "hog await=up; snug exec -- snug exec -- true; touch end")
    snug("run", "-j2", "outer", "inner", "--", "sh")
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1]
