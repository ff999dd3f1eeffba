"""How tasks start, end and are cleared away: signals, time, output, terminals and orphans."""

import contextlib
import json
import os
import re
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import MIB, wait_for
from processes import Terminal, is_gone, marked, on_small_disk, parent, pass_time, state


def one(snug, *flags, script, **options):
    """Runs one task, and returns its status line."""
    snug("run", *flags, "--", "sh", "-c", script + " # {}", ":::", "x", expect=None, **options)
    return snug.tasks()["x"]


def test_a_crash_and_an_error_touch_no_other_task(snug):
    hog = ["hog", "complain=first", "complain=no such residue", "complain=", "{}"]
    snug("run", "--", *hog, ":::", "raise=11", "exit=3", "exit=0", expect=1)
    crash, error, fine = snug.tasks().values()
    assert (crash["status"], error["status"], fine["status"]) == ("crashed", "error", "ok")
    assert "SIGSEGV" in crash["detail"]
    assert "no such residue" in error["detail"] and error["attempts"][0]["exit"] == 3


def test_a_task_that_signals_its_own_group_touches_no_other(snug):
    snug("run", "--", "sh", "-c", "kill -{} 0", ":::", "KILL", "TERM", "0", expect=1)
    assert snug.statuses()["0"] == "ok"


def test_a_task_starts_with_clean_signals_and_descriptors(snug):
    show = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/$$/fd # {}"
    ignoring = ["bash", "-c", 'trap "" HUP INT PIPE CHLD; exec "$@"', "bash"]
    run = snug.call([*ignoring, "snug", "run", "-j1", "--", "sh", "-c", show, ":::", "a", "b"])
    # Signals 32 and 33 are glibc's own: they are ignored under make, and it lets nobody reset them.
    seen = re.sub(r"(?<=SigIgn:\t0{7})[01][08]", "00", run.stdout)
    assert seen.split() == ["SigBlk:", "0" * 16, "SigIgn:", "0" * 16, "0", "1", "2"] * 2


def test_a_task_gets_the_descriptors_that_the_shell_gave_snug(snug):
    assert snug.call(["bash", "-c", "snug exec -- cat <(echo hi)"]).stdout == "hi\n"


def test_nice_holds_where_cores_are_shared_out_by_session(snug):
    if not os.path.exists("/proc/self/autogroup"):
        pytest.skip("this kernel has no autogroups")
    script = "until grep -q 'nice 19' /proc/self/autogroup; do sleep 0.05; done"
    snug.call(["nice", "-n19", "snug", "exec", "--time", "60s", "--", script])


def test_the_binary_may_be_replaced_during_a_run(snug):
    shutil.copy(snug.bin / "snug", snug.dir / "mine")
    command = (
        "./mine run -j1 -- 'rm -f mine; echo >mine; [ -e {} ] || { touch {}; kill -9 $PPID; }'"
    )
    snug.shell(command + " ::: a b")
    assert snug.statuses() == {"a": "ok", "b": "ok"}


def test_a_task_that_traps_sigterm_and_exits_0_has_timed_out(snug, skips_time):
    task = one(snug, "--time", "50s", script="exec hog trap=15 hold skip=50 sleep=600")
    assert (task["status"], task["attempts"][0]["exit"]) == ("timeout", 0)


def test_a_time_limit_terminates_and_then_kills_the_whole_tree(snug, skips_time):
    trap = "trap ': > got-term; exec hog skip=10' TERM"
    snug.write("inner", trap + "; hog await=daemon hold skip=50 sleep=600 & wait")
    script = "setsid sh inner & exec hog ignore=15 daemon=daemon sleep=600"
    task = one(snug, "--time", "50s", script=script)
    assert (task["status"], task["attempts"][0]["signal"]) == ("timeout", signal.SIGKILL)
    assert (snug.dir / "got-term").exists()
    assert is_gone(*marked(snug, "daemon"))


def test_a_warning_reaches_those_that_listen_and_spares_their_shell(snug, skips_time):
    trap = "trap 'touch warned; hog skip=20' USR1"
    snug.write("inner", trap + "; hog skip=30; while :; do sleep 0.1; done")
    task = one(snug, "--time", "50s", "--warn", "USR1@20s", script="sh inner; touch went-on")
    assert task["status"] == "timeout"
    assert (snug.dir / "warned").exists() and not (snug.dir / "went-on").exists()


def test_time_is_stretched_without_a_restart(snug):
    script = """until grep -rq '"e":"stretch"' snug-run/*/journal; do echo; sleep 0.2; done"""
    (attempt,) = one(snug, "--time", "1s", "--max-time", "60s", script=script)["attempts"]
    assert attempt["status"] == "ok" and 1 < attempt["time"] < 60


def test_a_task_with_no_sign_of_progress_stalls(snug):
    scripts = ["sleep 600", "kill -STOP $$", "while sleep 0.5; do :; done"]
    for number, script in enumerate(scripts):
        snug.write(f"s{number}", script)
    snug("run", "-j3", "--stall", "2s", "s0", "s1", "s2", "--", "sh", expect=1)
    assert list(snug.statuses().values()) == ["stalled"] * 3


@pytest.mark.parametrize("step", ["echo >&2", "echo >>file", "hog spin=0.1", ":"])
def test_a_task_that_prints_writes_or_computes_now_and_then_does_not(snug, skips_time, step):
    """Four steps take longer than --stall. The empty one shows that the test itself is no sign."""
    again = "while :" if step == ":" else "for i in 1 2 3 4"
    snug.write("task", f"echo $$ >pid; {again}; do {step}; kill -STOP $$; done")
    run = snug.start("run", "--stall", "10min", "--", "sh", ":::", "task")
    (task,) = marked(snug, "pid")
    supervisor = parent(task)
    while wait_for(lambda: state(task) in "TXZ") and not is_gone(task):
        pass_time(snug, supervisor, 250)
        with contextlib.suppress(ProcessLookupError):
            os.kill(task, signal.SIGCONT)
    run.wait(60)
    assert snug.statuses() == {"task": "stalled" if step == ":" else "ok"}


def test_cpu_time_counts_the_whole_tree(snug):
    task = one(snug, script="(setsid hog spin=0.2 mark=done &); hog spin=0.2 await=done")
    assert 0.38 < task["attempts"][0]["cpu_s"] < 0.7


def test_a_task_is_frozen_while_snug_cannot_answer(snug):
    hog = ["hog", "mark={}", "await=go", "touch=60M", "await=end"]
    limits = ["--mem", "32M", "--max-mem", "400M"]
    run = snug.start("run", *limits, "--", *hog, ":::", "x", env={"SNUG_MEMORY": "polling"})
    (task,) = marked(snug, "x")
    run.send_signal(signal.SIGSTOP)
    snug.write("go")
    wait_for(lambda: state(task) == "T")
    snug.write("end")
    run.send_signal(signal.SIGCONT)
    assert run.wait(60) == 0
    assert len(snug.tasks()["x"]["attempts"]) == 1


def test_what_outlives_a_task_may_finish_writing_but_not_stay(snug, skips_time):
    script = "hog daemon=daemon skip=600; (sleep 0.1; echo late) &"
    assert one(snug, script=script)["status"] == "ok"
    assert snug("cat").stdout == "late\n"
    assert is_gone(*marked(snug, "daemon"))


def test_a_result_says_so_if_a_process_of_it_was_killed(snug):
    done = snug("run", "--", "sleep {} &", ":::", "60", "61", "0")
    assert done.stderr.count("is ok, but it left a process running") == 1
    details = [task["detail"] for task in snug.tasks().values()]
    assert ["add 'wait'" in (detail or "") for detail in details] == [True, True, False]


@pytest.mark.parametrize("victim", ["snug", "its group", "the supervisor"])
def test_no_process_survives_a_kill(snug, victim):
    hog = ["hog", "daemon=daemon", "mark={}", "fork=2", "ignore=15", "mark=children", "await=end"]
    run = snug.start("run", "--", *hog, ":::", "x")
    tree = marked(snug, "children", 2) + marked(snug, "daemon") + marked(snug, "x")
    supervisor = parent(tree[-1])
    os.kill({"snug": run.pid, "its group": -run.pid}.get(victim, supervisor), signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, [*tree, supervisor])))
    if victim == "the supervisor":
        daemons = marked(snug, "daemon", 2)
        snug.write("end")
        assert run.wait(60) == 0
        assert [a["status"] for a in snug.tasks()["x"]["attempts"]] == ["interrupted", "ok"]
        assert all(map(is_gone, daemons))


def test_a_process_that_keeps_forking_cannot_outrun_the_sweep(snug):
    """Every generation holds the FIFO open, so it reports its end only when all are dead."""
    os.mkfifo(snug.dir / "alive")
    reader = os.open(snug.dir / "alive", os.O_RDONLY | os.O_NONBLOCK)
    snug.write("hop", "echo >>hops; [ -e hop ] && setsid -f sh hop")
    run = snug.start("run", "--", "sh hop 9>alive; sleep 60 # {}", ":::", "x")
    wait_for(lambda: (snug.dir / "hops").exists() and len(snug.read("hops")) > 20)
    run.kill()
    run.communicate(timeout=60)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_sigterm_to_every_process_interrupts_even_a_task_that_exits_0(snug, skips_time):
    """As a scheduler does it, in the least helpful order."""
    run = snug.start("run", "--", "hog", "trap=15", "hold", "mark={}", "sleep=60", ":::", "x")
    for pid in parent(*marked(snug, "x")), run.pid:
        os.kill(pid, signal.SIGTERM)
    assert run.wait(60) == 128 + signal.SIGTERM
    assert snug.statuses() == {"x": "interrupted"}


def high_water_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_binary_output_of_any_length_takes_no_memory(snug):
    hog = ["hog", "mark={}", "await=go", "print=200M", "mark=printed", "await=end"]
    run = snug.start("run", "--quiet", "--", *hog, ":::", "x")
    ours = [run.pid, parent(*marked(snug, "x"))]
    before = sum(map(high_water_bytes, ours))
    snug.write("go")
    marked(snug, "printed")
    assert sum(map(high_water_bytes, ours)) - before < 8 * MIB
    snug.write("end")
    assert run.wait(120) == 0
    assert snug.shell("snug cat | cksum").stdout == snug.shell("hog print=200M | cksum").stdout


@pytest.mark.parametrize("size", [0, 16383, 16384, 16385, 65537])
def test_output_is_whole_on_both_sides_of_going_to_a_file(snug, size):
    run = snug("run", "--", "hog", "print={}", ":::", size, binary=True)
    assert run.stdout == (bytes(range(256)) * 257)[:size]


def test_a_log_that_cannot_be_written_says_why(snug):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    snug("run", "--quiet", "--", "hog", "print={}", ":::", "2M", preexec_fn=small_files, expect=1)
    assert snug.statuses() == {"2M": "out_of_storage"}
    assert "File too large" in snug("explain", "2M").stdout


def test_output_that_fills_the_disk_is_named_and_the_run_resumes(snug):
    run = "snug run -d small --quiet -- hog print={} ::: 8M"
    script = f"""hog print=6M >small/filler; {run}; snug status -d small --json
        rm small/filler && {run} && snug cat -d small | wc -c"""
    status, size = on_small_disk(snug, "size=10m", script).stdout.splitlines()
    assert json.loads(status)["status"] == "out_of_storage"
    assert "bytes" in json.loads(status)["detail"]
    assert int(size) == 8 * MIB


def test_256_tasks_run_at_once_under_1024_descriptors(snug):
    def usual_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    os.mkfifo(snug.dir / "gate")
    gate = os.open(snug.dir / "gate", os.O_RDWR)
    script = "echo $$ >>live; read -r line <gate # {}"
    words = map(str, range(256))
    run = snug.start("run", "-j256", "--", script, ":::", *words, preexec_fn=usual_limit)
    marked(snug, "live", 256)
    os.write(gate, b"\n" * 256)
    assert run.wait(120) == 0
    os.close(gate)


def test_piped_input_is_used_up_only_by_a_task_that_reads_it(snug):
    script = "seq 100000 | { snug exec -- true; snug exec -- cat; } | cksum"
    assert snug.shell(script).stdout == snug.shell("seq 100000 | cksum").stdout


def test_a_task_that_wants_the_terminal_fails_and_does_not_hang(snug):
    with Terminal(snug) as terminal:
        command = f"snug run -j2 -- 'read -r line <{{}}' ::: /dev/tty {terminal.name}"
        terminal.type(command + "; echo status=$?\n")
        terminal.expect("status=1")
    details = {id: task["detail"] for id, task in snug.tasks().items()}
    assert "/dev/tty" in details["/dev/tty"]
    assert "terminal" in details[terminal.name]


def test_ctrl_z_stops_the_tasks_and_their_clocks(snug):
    with Terminal(snug) as terminal:
        began = time.monotonic()
        terminal.type("snug run -- hog mark={} await=end ::: x\n")
        (task,) = marked(snug, "x")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        wait_for(lambda: state(task) == "T")
        snug.write("end")
        terminal.type("sleep 1; fg; echo status=$?\n")
        terminal.expect("status=0")
    wall_s = time.monotonic() - began
    assert snug.tasks()["x"]["attempts"][0]["elapsed_s"] < wall_s - 0.9


def test_in_the_foreground_a_debugger_has_the_terminal_and_ctrl_c(snug):
    snug.write("bug.py", "secret = 6 * 7\nbreakpoint()\nsecret = 0\n")
    with Terminal(snug) as terminal:
        terminal.type("snug run -j0 --time 1s -- python3 bug.py ::: x; echo status=$?\n")
        terminal.expect("(Pdb) ")
        terminal.type("\x03")
        terminal.expect("KeyboardInterrupt")
        terminal.type("p secret\n")
        terminal.expect("42")
        terminal.type("c\n")
        terminal.expect("status=0")


def test_in_the_foreground_a_task_has_the_terminal_after_piped_inputs(snug):
    with Terminal(snug) as terminal:
        terminal.type("echo a | snug run -j0 -- 'tty > {}'; echo status=$?\n")
        terminal.expect("status=0")
    assert snug.read("a").startswith("/dev/")


def test_in_the_foreground_a_task_that_dies_of_ctrl_c_stops_the_run(snug):
    with Terminal(snug) as terminal:
        terminal.type("snug run -j0 -- hog mark={} sleep=60 ::: a b\n")
        marked(snug, "a")
        terminal.type("\x03")
        terminal.expect("ready> ")
        terminal.type("echo status=$?\n")
        terminal.expect("status=130")
    assert snug.statuses() == {"a": "cancelled", "b": "pending"}


@pytest.mark.parametrize(
    "verb", ["run -- hog mark={} sleep=60 ::: a", "exec -- hog mark=a sleep=60"]
)
def test_ctrl_c_stops_the_script_around_snug(snug, verb):
    with Terminal(snug) as terminal:
        terminal.type(f"bash -c 'snug {verb}; touch went-on'\n")
        marked(snug, "a")
        terminal.type("\x03")
        terminal.expect("ready> ")
        terminal.type("echo status=$?\n")
        terminal.expect("status=130")
    assert not (snug.dir / "went-on").exists()


def run_worker(snug, script, *words):
    """Returns each task's result."""
    snug.write("worker", script)
    snug("run", "--name", "w", "-j1", "--worker", "--", "sh", "worker", ":::", *words)
    return json.loads(snug.read("snug-run/w.json"))


def test_a_worker_s_lines_may_be_larger_than_a_pipe(snug):
    script = """while read -r line <&3; do
        printf '{"result": {"got": %d, "text": "%03000000d"}}\\n' ${#line} 0 >&4
    done"""
    results = run_worker(snug, script, "a" * 100000, "b").values()
    assert [len(result["text"]) for result in results] == [3000000] * 2
    assert max(result["got"] for result in results) > 100000


def test_a_worker_that_leaves_between_tasks_costs_none(snug):
    script = """read -r line <&3; echo '{"result": {"n": 1}}' >&4; sleep 0.05"""
    run_worker(snug, script, "a", "b", "c")
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1, 1]


def test_a_worker_s_extra_line_is_not_the_next_task_s_answer(snug):
    script = """while read -r line <&3; do
        printf '{"result": {"n": 1}}\\n{"result": {"n": 2}}\\n' >&4
    done"""
    assert [result["n"] for result in run_worker(snug, script, "a", "b").values()] == [1, 1]


def test_a_worker_s_cpu_time_is_per_task_and_it_ends_by_itself(snug):
    script = """while read -r line <&3; do
        case $line in *busy*) hog spin=0.3 ;; esac
        echo '{"result": {}}' >&4
    done; touch ended"""
    run_worker(snug, script, "busy", "quick")
    busy, quick = (task["attempts"][0]["cpu_s"] for task in snug.tasks().values())
    assert busy > 0.25 and quick < 0.1
    assert (snug.dir / "ended").exists()


def test_a_task_that_the_end_of_a_job_reaches_first_is_interrupted(snug, skips_time):
    process = snug.start("run", "--", "hog", "hold", "mark=pid", "{}", ":::", "sleep=600")
    (task,) = marked(snug, "pid")
    os.kill(task, signal.SIGTERM)
    wait_for(lambda: is_gone(task))
    process.terminate()
    assert process.wait() == 143
    assert list(snug.statuses().values()) == ["interrupted"]


def test_what_outlives_the_first_process_may_finish_while_it_works(snug, skips_time):
    work = "import time\nend = time.time() + 1.5\nwhile time.time() < end: pass\nprint('whole')"
    snug.write("work.py", work)
    snug("run", "--name", "c", "--", "hog skip=600; python3 work.py > {out}/{} &", ":::", "x")
    assert snug.read("snug-run/c/out/x/x") == "whole\n"


def test_a_program_that_an_input_names_is_named_when_it_cannot_start(snug):
    snug("run", "--", "{}", ":::", "no-such", expect=1)
    assert snug.tasks()["no-such"]["detail"].startswith("cannot start 'no-such'")


def test_a_cancel_that_reaches_the_supervisor_first_is_still_a_cancel(snug, skips_time):
    run = snug.start("run", "--", "hog", "ignore=15", "hold", "mark={}", "await=end", ":::", "x")
    (task,) = marked(snug, "x")
    supervisor = parent(task)
    os.kill(supervisor, signal.SIGTERM)
    wait_for(lambda: "ShdPnd:\t0000000000000000" in open(f"/proc/{supervisor}/status").read())
    run.send_signal(signal.SIGINT)
    snug.write("end")
    assert run.wait(60) == 130
    assert [attempt["status"] for attempt in snug.tasks()["x"]["attempts"]] == ["cancelled"]
