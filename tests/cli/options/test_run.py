"""snug run on one machine: output, exit status, environment, admission and stopping."""

import json
import os
import signal
import subprocess

import pytest

from harness import MIB, wait_for

CORES = len(os.sched_getaffinity(0))
# Each task notes how many are live beside it.
CROWD = "touch live/{}; ls live | wc -l >> crowd; sleep 0.3; rm live/{}"


def most_at_once(snug, *options, tasks=6):
    (snug.dir / "live").mkdir()
    snug("run", *options, "--", CROWD, ":::", *range(tasks))
    return max(map(int, snug.read("crowd").split()))


def test_output_is_whole_and_never_interleaved(snug):
    script = "for i in 1 2 3; do echo {}; sleep 0.02; done"
    lines = snug("run", "-j4", "--", script, ":::", *"abcd").stdout.split()
    assert sorted(lines[i : i + 3] for i in range(0, 12, 3)) == [[c] * 3 for c in "abcd"]


def test_keep_order_and_tag(snug):
    done = snug("run", "-j3", "-k", "--tag", "--", "sleep 0.{}; printf 'x\\ny'", ":::", 4, 2, 0)
    assert done.stdout == "4\tx\n4\ty\n2\tx\n2\ty\n0\tx\n0\ty\n"


def test_quiet_prints_nothing_but_keeps_it(snug):
    assert snug("run", "--quiet", "--", "echo", ":::", "a").stdout == ""
    assert snug("cat").stdout == "a\n"


def test_a_failure_touches_no_other_task_and_prints_no_output(snug):
    done = snug("run", "-k", "--", "echo {}; echo bad {} >&2; [ {} != b ]", ":::", *"abc", expect=1)
    assert done.stdout == "a\nc\n"
    assert snug.statuses() == {"a": "ok", "b": "error", "c": "ok"}
    assert "bad b" in snug.tasks()["b"]["detail"]
    assert "bad b" in done.stderr


def test_a_task_learns_what_it_got(snug):
    done = snug(
        *("run", "--mem", "64M", "--time", "2min", "--env", "NOTE={id}:{mem_mb}"),
        *("--env", "MKL_NUM_THREADS=5", "--", "env; : {}", ":::", "w"),
        env={"OPENBLAS_NUM_THREADS": "7"},
    )
    env = dict(line.split("=", 1) for line in done.stdout.splitlines())
    expected = {
        "SNUG_ID": "w",
        "SNUG_ATTEMPT": "1",
        "SNUG_MEM": str(64 * MIB),
        "SNUG_TIME": "120",
        "SNUG_CPUS": "1",
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "5",
        "OPENBLAS_NUM_THREADS": "7",
        "NOTE": "w:64",
        "APPTAINERENV_NOTE": "w:64",
        "APPTAINERENV_SNUG_MEM": str(64 * MIB),
    }
    assert {name: env.get(name) for name in expected} == expected


def test_the_thread_count_of_a_pbs_job_is_not_the_users(snug):
    job = {"PBS_JOBID": "1.head", "NCPUS": "32", "OMP_NUM_THREADS": "32"}
    assert snug("run", "--", "echo $OMP_NUM_THREADS {}", ":::", "a", env=job).stdout == "1 a\n"


def test_env_values_stay_out_of_what_others_can_read(snug):
    snug("run", "--env", "TOKEN=hunter2", "--", "false", ":::", "a", expect=1)
    for path in (snug.dir / "snug-run").rglob("*"):
        if path.is_file() and path.stat().st_mode & 0o044:
            assert b"hunter2" not in path.read_bytes(), path


def test_only_whole_results_are_published(snug):
    snug.write("in/a.txt", "1")
    snug.write("in/b.txt", "")
    snug("run", "in", "--name", "n", "--", "cp {} {out}/copy; test -s {}", expect=1)
    assert snug.read("snug-run/n/out/in/a.txt/copy") == "1"
    assert os.listdir(snug.dir / "snug-run/n/out/in") == ["a.txt"]


def test_cd_out_makes_paths_absolute(snug):
    snug.write("in/a.txt", "1")
    snug.write("tool", '#!/bin/sh\ncp "$1" copy\n', executable=True)
    snug("run", "in", "--name", "n", "--cd-out", "--", "./tool", "{}")
    assert snug.read("snug-run/n/out/in/a.txt/copy") == "1"


@pytest.mark.parametrize(
    "command, content, executable, cause",
    [
        (["no-such-tool"], None, False, "not found"),
        (["no-such-tool {} > x"], None, False, "not found"),
        (["./tool"], "#!/bin/sh\n", False, "not executable"),
        (["./tool"], "#!/no/such/shell\n", True, "/no/such/shell"),
        (["./tool"], "#!/bin/sh\r\n", True, "Windows line end"),
        (["tool"], "#!/bin/sh\n", True, "./tool"),
    ],
)
def test_a_program_that_cannot_start_is_one_error(snug, command, content, executable, cause):
    if content:
        snug.write("tool", content, executable)
    done = snug("run", "--", *command, ":::", *range(30), expect=2)
    assert done.stderr.count("error:") == 1
    assert cause in done.stderr
    assert not (snug.dir / "snug-run").exists()


def test_a_program_that_vanishes_stops_the_run_and_fails_no_task(snug):
    snug.write("tool", "#!/bin/sh\nrm $0\n", executable=True)
    done = snug("run", "-j1", "--", "./tool", ":::", *"abcd", expect=3)
    assert done.stderr.count("error:") == 1
    assert snug.statuses() == {"a": "ok", "b": "interrupted", "c": "pending", "d": "pending"}


def test_by_default_the_cores_decide_how_many_run(snug):
    assert most_at_once(snug, tasks=CORES + 2) <= CORES


def test_jobs_may_exceed_the_cores(snug):
    wait = f"touch at.{{}}; until [ $(ls at.* | wc -l) = {CORES + 3} ]; do sleep 0.05; done"
    snug("run", "-j", CORES + 3, "--time", "60s", "--", wait, ":::", *range(CORES + 3))


def test_cores_that_are_asked_for_are_set_aside(snug):
    assert most_at_once(snug, "-j4", "--cpus", CORES, tasks=3) == 1


def machine_mib(snug):
    tier = snug("site").stdout
    size = tier.split("mem: ")[1].split(",")[0].split("}")[0].split()[0]
    return int(size[:-1]) * {"M": 1, "G": 1024, "T": 1024**2}[size[-1]]


def test_requests_must_fit_the_memory_together(snug):
    assert most_at_once(snug, "-j4", "--mem", f"{machine_mib(snug) * 6 // 10}M", tasks=3) == 1


def test_a_large_task_is_not_starved_by_small_ones(snug):
    tenth = machine_mib(snug) // 10
    rows = [f"s{i},{2 * tenth}" for i in range(12)]
    rows.insert(2, f"large,{7 * tenth}")
    snug.write("t.csv", "id,need\n" + "\n".join(rows))
    # s2 fits beside the large one. Any other that overtook it would keep it out for ever.
    wait = "case {id} in s[01]) hog await=at.s2;; *) hog mark=at.{id} await=at.large;; esac"
    command = "echo {id} >> order; " + wait
    snug("run", "--table", "t.csv", "-j4", "--mem", "need * 1M", "--", command)
    assert snug.read("order").split().index("large") <= 3


def start_and_hold(snug, command="hog mark=at.{} sleep=60"):
    run = snug.start("run", "-j2", "--", command, ":::", *"abcd")
    wait_for(lambda: len(list(snug.dir.glob("at.*"))) == 2)
    return run


@pytest.mark.parametrize(
    "number, status", [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "interrupted")]
)
def test_a_signal_stops_cleanly(snug, number, status):
    run = start_and_hold(snug)
    run.send_signal(number)
    assert run.wait(30) == 128 + number
    assert snug.statuses() == {"a": status, "b": status, "c": "pending", "d": "pending"}


def test_a_second_ctrl_c_kills_at_once(snug):
    run = start_and_hold(
        snug, "trap 'touch term.{}' TERM; touch at.{}; while :; do sleep 0.1 || :; done"
    )
    run.send_signal(signal.SIGINT)
    wait_for(lambda: (snug.dir / "term.a").exists())
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 130
    assert snug.tasks()["a"]["attempts"][0]["signal"] == signal.SIGKILL


def test_a_closed_pipe_stops_the_run_and_it_resumes(snug):
    args = ("run", "-j1", "-k", "--", "echo {} | tee -a ran", ":::", *range(50))
    reader, writer = os.pipe()
    os.close(reader)
    done = snug(*args, stdout=writer, expect=3)
    os.close(writer)
    assert "cannot write to standard output" in done.stderr
    assert snug(*args).stdout.split() == [str(i) for i in range(50)]


def test_a_full_standard_output_is_reported(snug):
    with open("/dev/full", "w") as full:
        done = snug("run", "--", "echo", ":::", "a", stdout=full, expect=3)
    assert "No space left" in done.stderr
    assert snug("cat").stdout == "a\n"


def test_a_reader_that_stops_reading_does_not_block_a_signal(snug):
    run = snug.start("run", "-j1", "--", "hog print=4M; : {}", ":::", "a", "b")
    wait_for(lambda: "ok" in snug("status", "--csv", expect=None).stdout)
    run.terminate()
    assert run.wait(30) == 143


def test_foreground_runs_one_at_a_time_on_our_streams(snug):
    command = "read line; echo {} $line; echo loud >&2"
    done = snug("run", "-j0", "--", command, ":::", "a", "b", input="1\n2\n")
    assert done.stdout == "a 1\nb 2\n"
    assert done.stderr.count("loud\n") == 2


def test_exec_passes_on_output_and_exit_status(snug):
    done = snug("exec", "--", "echo out; echo err >&2; exit 7", expect=7, env={"TMPDIR": "."})
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    assert os.listdir(snug.dir) == []


def test_exec_feeds_formulas_and_writes_a_record(snug):
    snug.write("in.txt", "x" * 100)
    options = ("--input", "in.txt", "--mem", "size * 1M / 1B", "--record", "r.json")
    assert snug("exec", *options, "--", "echo", "{mem_mb}").stdout == "100\n"
    record = json.loads(snug.read("r.json"))
    assert (record["status"], record["attempts"][0]["mem"]) == ("ok", 100 * MIB)


GROWS = ("--mem", "30M", "--max-mem", "200M", "--no-stretch")


def test_exec_prints_only_the_last_attempt(snug):
    done = snug(
        "exec", *GROWS, "--", "echo {attempt}; hog touch=35M sleep=1", stdin=subprocess.PIPE
    )
    assert done.stdout == "2\n"


def test_exec_does_not_retry_once_its_input_was_read(snug):
    command = "cat; hog touch=35M sleep=5"
    done = snug("exec", *GROWS, "--", command, input="data\n", expect=137)
    assert done.stdout == "data\n"
    assert "standard input was read" in done.stderr


def test_exec_never_passes_a_failure_off_as_success(snug):
    done = snug("exec", "--time", "1s", "--", "trap 'exit 0' TERM; sleep 30 & wait", expect=1)
    assert "timeout" in done.stderr


def test_exec_without_an_input_leaves_braces_to_the_command(snug):
    snug.write("in/a")
    assert snug("exec", "--", "find", "in/a", "-exec", "ls", "{}", "+").stdout == "in/a\n"
    assert snug("exec", "--", "echo {} {{}} {/.}").stdout == "{} {} {/.}\n"


@pytest.mark.parametrize("record", ["no/such/file", "."])
def test_exec_refuses_a_record_that_it_could_not_write(snug, record):
    assert "--record" in snug("exec", "--record", record, "--", "touch", "ran", expect=2).stderr
    assert not (snug.dir / "ran").exists()


def test_an_interpreter_that_env_cannot_find_is_one_error(snug):
    snug.write("fit", "#!/usr/bin/env no-such-python\n", executable=True)
    assert "'no-such-python'" in snug("run", "--", "./fit", ":::", "a", "b", expect=2).stderr
    snug.write("fit", "#!/usr/bin/env -S sh -e\n", executable=True)
    snug("run", "--", "./fit", ":::", "a", "b")


def test_a_function_of_bash_needs_bash(snug):
    script = "snug run -- f {} ::: a; snug run -- 'f {}' ::: a"
    done = snug.call(["bash", "-c", "f() { echo $1; }; export -f f; " + script])
    assert "in quotes: 'f {}'" in done.stderr and done.stdout == "a\n"


def test_results_of_an_earlier_command_are_pointed_out(snug):
    snug("run", "--name", "c", "--", "echo", "old", ":::", "a", "b")
    snug("run", "--name", "c", "--rerun", "--", "echo", "new", ":::", "a")
    done = snug("run", "--name", "c", "--", "echo", "new", ":::", "a", "b")
    assert "1 result came from an earlier command" in done.stderr


def test_a_result_that_was_deleted_is_made_again(snug):
    line = ("run", "--name", "c", "--", "touch {out}/{}", ":::", "a", "b")
    snug(*line)
    assert "is missing" not in snug(*line).stderr
    snug.shell("rm -r snug-run/c/out/b")
    assert "'snug-run/c/out/b/b' is missing" in snug(*line).stderr
    assert (snug.dir / "snug-run/c/out/b/b").exists()


def test_plan_exits_2_while_a_live_run_would_refuse_another(snug):
    line = ("-j1", "--", "touch live; sleep {}", ":::", 60, 61)
    snug.start("run", *line)
    wait_for((snug.dir / "live").exists)
    done = snug("plan", *line, expect=2)
    assert "already running" in done.stderr and "1 task" in done.stdout
