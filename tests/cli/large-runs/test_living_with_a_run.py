"""Looking into a run and steering it: logs, cancel TASK, status --watch, and pacing."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import pytest

from clusters import Cluster
from harness import MIB, wait_for


def until(name):
    return f"until test -e {name}; do sleep 0.05; done"


TALKS = f"echo out {{}}; echo err {{}} >&2; {until('go')}; echo end {{}}"


@pytest.fixture
def pbs(scratch, programs):
    cluster = Cluster(scratch, programs)
    yield cluster
    cluster.close()


def logs(snug, *args):
    return snug("logs", *args, expect=None).stdout


def statuses(snug):
    return snug.statuses() if list(snug.dir.glob("snug-run/*/journal/1.jsonl")) else {}


def test_logs_of_running_tasks_and_no_files_afterwards(snug):
    run = snug.start("run", "--name", "c", "-j", "2", "--", TALKS, ":::", "x/a", "b")
    wait_for(lambda: logs(snug, "x/a") == "out x/a\nerr x/a\n")
    tagged = ["b\terr b", "b\tout b", "x/a\terr x/a", "x/a\tout x/a"]
    wait_for(lambda: sorted(logs(snug).splitlines()) == tagged)
    one, everyone = snug.start("logs", "-f", "b"), snug.start("logs", "-f")
    assert one.stdout.readline() == "out b\n" and everyone.stdout.readline()
    snug.write("go")
    assert one.stdout.read() == "err b\nend b\n"
    assert len(everyone.stdout.readlines()) == 5
    assert run.wait() == one.wait() == everyone.wait() == 0
    assert logs(snug, "b") == "out b\nend b\nerr b\n"
    assert not {"live", "attempts"} & set(os.listdir(snug.dir / "snug-run/c"))


def test_what_a_python_function_prints_is_in_its_log_while_it_runs(snug):
    waits = "    while not os.path.exists('go'):\n        time.sleep(0.05)\n"
    snug.write("f.py", f"import os, time\ndef f(row):\n    print('began')\n{waits}")
    run = snug.start("run", "--python", "f.py:f", "--vary", "n=1")
    wait_for(lambda: logs(snug, "n=1") == "began\n")
    snug.write("go")
    assert run.wait() == 0


def test_a_stream_that_grows_long_is_followed_whole(snug):
    run = snug.start("run", "--quiet", "--", f"echo 0; {until('go')}; seq {{}}", ":::", "9999")
    wait_for(lambda: logs(snug, "9999"))
    follower = snug.start("logs", "-f", "9999")
    snug.write("go")
    assert follower.stdout.read().split() == [str(i) for i in range(10000)]
    assert run.wait() == 0


def test_following_goes_on_through_a_retry(snug):
    script = f"echo try {{attempt}}; {until('go')}; test {{attempt}} = 2; : {{}}"
    run = snug.start("run", "--retries", "1", "--", script, ":::", "a")
    wait_for(lambda: logs(snug, "a"))
    follower = snug.start("logs", "-f", "a")
    assert follower.stdout.readline() == "try 1\n"
    snug.write("go")
    assert follower.stdout.read() == "try 2\n" and run.wait() == 0


def test_what_was_printed_survives_a_kill(snug):
    run = snug.start("run", "--", f"echo {{}}; touch on; {until('go')}", ":::", "a")
    wait_for((snug.dir / "on").exists)
    run.kill()
    wait_for(lambda: logs(snug, "a") == "a\n")
    assert snug.statuses() == {"a": "interrupted"}


def test_a_running_attempt_has_its_use_so_far(snug):
    snug.start("run", "--", "hog", "touch={}", "await=go", ":::", "20M")
    wait_for(lambda: statuses(snug) == {"20M": "running"})
    wait_for(lambda: (snug.tasks()["20M"]["attempts"][0]["peak_mem"] or 0) > 18 * MIB)
    assert snug.tasks()["20M"]["attempts"][0]["elapsed_s"] > 0


@pytest.mark.parametrize("columns, rows", [(120, 30), (40, 12)])
def test_watching_shows_the_running_tasks_within_the_window(snug, columns, rows):
    ids = [f"a/rather/long/way/to/sample{i}" for i in range(6)]
    snug.start("run", "-j", "6", "--mem", "50M", "--", until("go") + "; : {}", ":::", *ids)
    wait_for(lambda: list(statuses(snug).values()) == ["running"] * 6)
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    snug.start("status", "--watch", stdout=its, env={"NO_COLOR": "1"})
    seen = bytearray()

    def measured_frame():
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 65536))
        frames = seen.decode().split("\033[H\033[J")[:-1]
        row = r"sample\d +\d+:\d\d +[\d.]+(.?/50M| (.i)?B / 50 MiB)"
        return next((frame for frame in frames if re.search(row, frame)), None)

    lines = wait_for(measured_frame).splitlines()
    os.close(ours), os.close(its)
    assert sum(max(1, -(-len(line) // columns)) for line in lines) < rows
    table = [line for line in lines if "sample" in line]
    assert all(len(line) < columns for line in table)
    assert columns == 40 or os.uname().nodename.split(".")[0][-10:] in table[0]
    assert len(table) == 6 or f"and {6 - len(table)} more" in lines[-1]


def test_cancelling_tasks_leaves_the_others(snug):
    run = snug.start("run", "-j", "2", "--", f"touch {{}}.on; {until('go')}", ":::", *"abcd")
    wait_for((snug.dir / "b.on").exists)
    assert "no task 'z'" in snug("cancel", "a", "z", expect=2).stderr
    snug("cancel", "d")
    assert "'a' is cancelled" in snug("cancel", "a").stderr
    assert snug.statuses()["d"] == "cancelled" and snug.statuses()["b"] == "running"
    snug.write("go")
    assert run.wait() == 1 and not (snug.dir / "d.on").exists()
    assert snug.statuses() == {"a": "cancelled", "b": "ok", "c": "ok", "d": "cancelled"}
    assert "is neither running" in snug("cancel", "b").stderr
    snug("resume")


@pytest.mark.slow
def test_logs_and_cancelling_in_a_job(pbs):
    snug = pbs.snug
    pbs.run("--detach", command=TALKS, words="ab")
    wait_for(lambda: logs(snug, "a") == "out a\nerr a\n")
    snug("cancel", "a")
    snug.write("go")
    pbs.await_statuses({"a": "cancelled", "b": "ok"})


def test_cancelling_a_task_whose_job_waits(pbs):
    pbs.run("--detach", "--pack", "1", pbs.hold_option(), words="ab")
    pbs.snug("cancel", "a")
    assert pbs.snug.statuses() == {"a": "cancelled", "b": "queued"}


@pytest.mark.slow
def test_retries_wait_longer_each_time_and_are_used_once(snug):
    script = "date +%s.%N >> {}.times; test {} = flaky -a {attempt} = 2"
    snug("run", "--retries", "2", "--", script, ":::", "flaky", "broken", expect=1)
    snug("resume", expect=1)
    assert snug.statuses() == {"flaky": "ok", "broken": "error"}
    first, second, third = map(float, snug.read("broken.times").split())
    assert second - first >= 1 and third - second >= 2
    snug("resume", "--retry-failed", "--retries", "1", expect=1)
    assert len(snug.tasks()["broken"]["attempts"]) == 5


def test_status_says_that_an_error_awaits_a_retry(snug):
    """The delay keeps the retry from starting."""
    script = "touch on; false {}"
    run = snug.start("run", "--retries", "3", "--delay", "1h", "--", script, ":::", "a")
    wait_for((snug.dir / "on").exists)
    wait_for(lambda: "retry 1 of 3" in snug("status").stdout)
    task = snug.tasks()["a"]
    assert (task["status"], task["next"], len(task["attempts"])) == ("error", "retry 1 of 3", 1)
    assert "--retry-failed" not in snug("status").stdout
    snug("cancel")
    run.wait()
    said = snug("status").stdout
    assert "to retry 1 task that failed" in said and "task left" not in said


def test_status_shows_the_first_lines_of_a_script(snug):
    snug("run", "--", "".join(f"echo {{}} {n}\n" for n in range(9)), ":::", "a")
    lines = [line.strip() for line in snug("status").stdout.splitlines()[1:6]]
    assert lines == ["command: echo {} 0", "echo {} 1", "echo {} 2", "echo {} 3", "..."]


@pytest.mark.parametrize("shards", [1, 2])
def test_starts_are_a_delay_apart(snug, shards):
    run = ["run", "--name", "c", "-j", "4", "--delay", "0.3s", "--vary", "n=1..5"]
    started = [snug.start(*run, "--shard", f"{i}/{shards}", "--", "true") for i in range(shards)]
    assert [process.wait() for process in started] == [0] * shards
    journals = "".join(p.read_text() for p in snug.dir.glob("snug-run/c/journal/*.jsonl"))
    times = sorted(map(float, re.findall(r'"e":"start","at":([\d.]+)', journals)))
    assert len(times) == 5 and min(b - a for a, b in zip(times, times[1:])) > 0.298


ON_END = 'cat >> told; echo "exit $SNUG_EXIT" >> told'


def test_on_end_gets_the_summary_and_changes_no_status(snug):
    said = snug("run", "--on-end", ON_END + "; exit 7", "--", "test {} = a", ":::", *"ab", expect=1)
    assert "1 ok, 1 error" in snug.read("told") and snug.read("told").endswith("exit 1\n")
    assert "--on-end failed, with exit status 7" in said.stderr


def test_on_end_runs_once_for_all_shards(snug):
    for shard in "0/2", "1/2":
        assert not (snug.dir / "told").exists()
        snug("run", "--shard", shard, "--on-end", ON_END, "--", "true", ":::", *"abcd")
    assert snug.read("told").count("exit 0") == 1


@pytest.mark.slow
def test_on_end_and_retries_when_detached(pbs):
    script = "test {attempt} = 2; : {}"
    pbs.run("--detach", "--retries", "1", "--on-end", ON_END, command=script, words="a")
    wait_for(lambda: (pbs.snug.dir / "told").exists() and "exit" in pbs.snug.read("told"), 90)
    assert pbs.snug.read("told").count("exit") == 1 and pbs.snug.statuses() == {"a": "ok"}
