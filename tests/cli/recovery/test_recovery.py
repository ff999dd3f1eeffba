"""What follows each kind of failure, with real processes and limits."""

import os
import signal

import pytest

from harness import GIB, MIB, one_at_a_time, wait_for

CUDA = "echo 'RuntimeError: CUDA out of memory.' >&2; exit 1"
# Reports a failed allocation unless it has as many MiB as its input says.
NEEDS = "[ {mem_mb} -ge {} ] || { echo MemoryError >&2; exit 1; }"
HOG = ("hog", "touch={}", "sleep=1.5")


def run(snug, *args, expect=1):
    return snug("run", "--name", "t", *args, expect=expect)


def column(task, field, unit=1):
    return [attempt[field] / unit for attempt in task["attempts"]]


def ladder(snug, id):
    return column(snug.tasks()[id], "mem", MIB)


def site(snug, *cards):
    tiers = "".join(
        f"- {{name: g{vram}, cpus: 4, mem: 64G, gpus: 1, vram: {vram}, price: {price}}}\n"
        for price, vram in enumerate(cards, 1)
    )
    return "--site", snug.write("site.yaml", "tiers:\n" + tiers), "--gpus", 1


def test_a_kill_for_memory_grows_only_memory_and_not_to_the_cap(snug):
    flags = ("--mem", "80M", "--max-mem", "160M", "--attempts", 2, "--time", "1min")
    run(snug, *flags, "--max-time", "1h", "--no-stretch", "--", *HOG, ":::", "100M", expect=0)
    task = snug.tasks()["100M"]
    assert [attempt["status"] for attempt in task["attempts"]] == ["out_of_memory", "ok"]
    assert column(task, "mem", MIB) == [80, 120]
    assert column(task, "time") == [60, 60] and column(task, "cpus") == [1, 1]


def test_a_low_peak_does_not_rule_memory_out(snug):
    run(snug, "--mem", "64M", "--max-mem", "1G", "--", NEEDS, ":::", 200, expect=0)
    assert ladder(snug, "200") == [64, 96, 144, 216]
    assert max(column(snug.tasks()["200"], "peak_mem", MIB)) < 32


def test_grow_sets_the_step_and_the_last_step_is_the_cap(snug):
    run(snug, "--mem", "10M", "--max-mem", "100M", "--grow", 3, "--", NEEDS, ":::", 200)
    assert ladder(snug, "200") == [10, 30, 90, 100]


def test_a_size_in_the_message_sets_the_step(snug):
    script = "[ {mem_mb} -gt {} ] || { echo 'Unable to allocate {} MiB for an array' >&2; exit 1; }"
    run(snug, "--mem", "16M", "--max-mem", "500M", "--", script, ":::", 200, 900)
    assert ladder(snug, "200") == [16, 225]
    assert ladder(snug, "900") == [16]
    assert "--max-mem 1020M" in snug.tasks()["900"]["next"]


def test_without_a_cap_it_proposes_one_and_the_cap_runs_only_those(snug):
    command = ("--mem", "80M", "--", *HOG, ":::", "1M", "100M")
    assert "--max-mem 270M" in run(snug, *command).stderr
    assert "--max-mem 270M" in snug("status").stdout
    run(snug, *command)
    assert ladder(snug, "100M") == [80]
    run(snug, "--max-mem", "270M", *command, expect=0)
    assert (ladder(snug, "1M"), ladder(snug, "100M")) == ([80], [80, 120])


def test_a_raised_request_runs_only_what_it_helps(snug):
    script = "[ {} != bad ] && " + "{ " + NEEDS + "; }"
    run(snug, "--mem", "16M", "--", script, ":::", 1, 30, "bad")
    run(snug, "--mem", "40M", "--", script, ":::", 1, 30, "bad")
    assert [ladder(snug, id) for id in ("1", "30", "bad")] == [[16], [16, 40], [16]]


@pytest.mark.parametrize(
    "script, status, detail",
    [
        ("echo first >&2; echo bad atom >&2; exit 1", "error", "exit 1: bad atom"),
        ("kill -9 $$", "unknown", "SIGKILL"),
        ("exit 137", "unknown", "SIGKILL"),
        ("ulimit -c 0; exec hog raise=11", "crashed", "SIGSEGV"),
        ("ulimit -c 0; hog raise=11; exit $?", "crashed", "SIGSEGV"),
    ],
)
def test_nothing_grows_where_nothing_ran_out(snug, script, status, detail):
    flags = ("--mem", "100M", "--max-mem", "1G", "--time", "1min", "--max-time", "1h")
    run(snug, *flags, "--", f": {{}}; {script}", ":::", "a")
    task = snug.tasks()["a"]
    assert task["status"] == status and detail in task["detail"]
    assert ladder(snug, "a") == [100]


def test_twelve_hopeless_inputs_cost_twelve_attempts_over_two_restarts(snug):
    snug.write(
        "task",
        "#!/bin/sh\necho $1 >> started\nulimit -c 0\ncase $1 in\n"
        "error*) exit 3;;\ncrash*) exec hog raise=11;;\n"
        "full*) exec cp task /dev/full;;\n"
        f"cuda*) {CUDA};;\n"
        'large*) [ "$SNUG_MEM" -gt 40000000 ] || { echo MemoryError >&2; exit 1; };;\nesac\n',
        executable=True,
    )
    hopeless = [f"{kind}{n}" for kind in ("error", "crash", "full", "cuda") for n in range(3)]
    for _ in range(3):
        run(
            snug,
            "--mem",
            "32M",
            "--max-mem",
            "1G",
            "--",
            "./task",
            ":::",
            "fine",
            "large",
            *hopeless,
        )
    assert sorted(snug.read("started").split()) == sorted([*hopeless, "fine", "large", "large"])
    assert {snug.statuses()[id] for id in hopeless} == {
        "error",
        "crashed",
        "out_of_storage",
        "out_of_vram",
    }


def test_device_memory_never_grows_host_memory(snug):
    flags = (*site(snug, "16G"), "--mem", "64M", "--max-mem", "1G", "--max-vram", "80G")
    run(snug, *flags, "--", f": {{}}; {CUDA}", ":::", "a")
    task = snug.tasks()["a"]
    assert task["status"] == "out_of_vram" and ladder(snug, "a") == [64]
    assert "--shrink" in task["next"] and "--shrink" in snug("status").stdout


def test_shrink_halves_a_name_down_to_its_floor(snug):
    script = f"echo {{}} {{batch}} >> seen; [ {{batch}} -le {{}} ] || {{ {CUDA}; }}"
    flags = ("--let", "batch=100", "--shrink", "batch=20", "--mem", "64M", "--max-mem", "1G")
    run(snug, "-j", 1, *flags, "--", script, ":::", 30, 5)
    seen = [line.split() for line in snug.read("seen").splitlines()]
    assert [batch for id, batch in seen if id == "30"] == ["100", "50", "25"]
    assert [batch for id, batch in seen if id == "5"] == ["100", "50", "25", "20"]
    assert ladder(snug, "30") == [64, 64, 64]
    assert "batch shrunk to 25" in snug("explain", "30").stdout
    assert "batch shrunk to 25" in snug.read("snug-run/run_status.csv")


def test_under_spill_device_memory_is_host_memory(snug):
    flags = (*site(snug, "16G"), "--spill", "16M", "--mem", "64M", "--max-mem", "1G")
    run(snug, *flags, "--", f"[ {{mem_mb}} -ge {{}} ] || {{ {CUDA}; }}", ":::", 90, expect=0)
    assert ladder(snug, "90") == [64, 96]


def test_a_larger_card_needs_a_cap(snug):
    command = (*site(snug, "16G", "48G"), "--vram", "16G", "--", f": {{}}; {CUDA}", ":::", "a")
    assert "--max-vram 48G" in run(snug, *command).stderr
    run(snug, "--max-vram", "80G", *command)
    attempts = snug.tasks()["a"]["attempts"][:2]
    assert [(a["vram"], a["tier"]) for a in attempts] == [(16 * GIB, "g16G"), (24 * GIB, "g48G")]


def test_a_timeout_with_progress_gets_more_time(snug):
    script = "[ {time} -ge {} ] || hog spin=60"
    flags = ("--time", "1s", "--max-time", "1h", "--grow", 20, "--mem", "64M", "--max-mem", "1G")
    run(snug, *flags, "--no-stretch", "--", script, ":::", 2, expect=0)
    task = snug.tasks()["2"]
    assert task["attempts"][0]["status"] == "timeout"
    assert column(task, "time") == [1, 20] and ladder(snug, "2") == [64, 64]


def test_no_progress_never_gets_more_time(snug):
    command = ("--stall", "1s", "--time", "1min", "--max-time", "1h", "--", "sleep", ":::", 50)
    run(snug, *command)
    run(snug, *command)
    assert [attempt["status"] for attempt in snug.tasks()["50"]["attempts"]] == ["stalled"]


def test_memory_is_stretched_instead_of_restarting(snug):
    run(snug, "--mem", "80M", "--max-mem", "400M", "--", *HOG, ":::", "100M", expect=0)
    assert ladder(snug, "100M") == [120]


def test_stretching_stops_at_the_cap(snug):
    """It passes the cap only once it has been stretched, since a look may come at any size."""
    hog = ("hog", "touch=62M", "mark=up", "await={}", "touch=40M", "sleep=30")
    coordinator = snug.start("run", "--mem", "40M", "--max-mem", "70M", "--", *hog, ":::", "go")
    wait_for(lambda: (snug.dir / "up").exists() and ladder(snug, "go") == [70])
    snug.write("go")
    assert coordinator.wait(60) == 1
    assert ladder(snug, "go") == [70] and "--max-mem" in snug.tasks()["go"]["next"]


def test_time_is_stretched_instead_of_restarting(snug):
    hog = ("hog", "mark=up", "await={}")
    coordinator = snug.start("run", "--time", "1s", "--max-time", "1min", "--", *hog, ":::", "go")
    wait_for(lambda: (snug.dir / "up").exists() and sum(column(snug.tasks()["go"], "time")) >= 3)
    snug.write("go")
    assert coordinator.wait(60) == 0
    [limit] = column(snug.tasks()["go"], "time")
    assert 3 <= limit < 60


def test_stretching_stops_at_the_budget(snug):
    flags = ("--time", "1s", "--max-time", "1min", "--budget", "core-hours=0.0006")
    run(snug, *flags, "--", "sleep", ":::", 30)
    task = snug.tasks()["30"]
    assert column(task, "time") == [2] and "--budget" in task["next"]


def test_attempts_hold_over_restarts_until_changed(snug):
    command = ("--mem", "16M", "--", NEEDS, ":::", 50)
    run(snug, "--max-mem", "1G", "--attempts", 2, *command)
    run(snug, *command)
    assert ladder(snug, "50") == [16, 24] and "--attempts 3" in snug.tasks()["50"]["next"]
    run(snug, "--attempts", 4, *command, expect=0)
    assert ladder(snug, "50") == [16, 24, 36, 54]


def test_a_recorded_cap_holds_until_it_is_withdrawn(snug):
    run(snug, "--mem", "16M", "--max-mem", "1G", "--", NEEDS, ":::", 1, expect=0)
    run(snug, "--mem", "16M", "--", NEEDS, ":::", 20, expect=0)
    run(snug, "--mem", "16M", "--max-mem", "none", "--", NEEDS, ":::", 21)
    assert (ladder(snug, "20"), ladder(snug, "21")) == ([16, 24], [16])


@pytest.mark.parametrize(
    "flags, reached, said",
    [
        (("--max-mem", "30M"), [16, 24, 30], "--max-mem"),
        (("--max-mem", "1G", "--site", "small.yaml"), [16, 24, 32], "site"),
        (("--max-mem", "1G", "--budget", "gib-hours=0.03"), [16, 24], "--budget gib-hours="),
        (("--max-mem", "1G", "--site", "small.yaml", "--budget", "cost=0.8"), [16, 24], "cost="),
    ],
)
def test_escalation_stops_and_says_why_while_others_go_on(snug, flags, reached, said):
    snug.write("small.yaml", "tiers: [{name: n, cpus: 4, mem: 32M, price: 1}]")
    run(snug, "--mem", "16M", "--time", "1h", *flags, "--", NEEDS, ":::", 500, 1, 2)
    assert snug.statuses() == {"500": "out_of_memory", "1": "ok", "2": "ok"}
    assert ladder(snug, "500") == reached and said in snug.tasks()["500"]["next"]


def test_a_budget_is_spent_over_restarts(snug):
    command = ("--time", "36s", "--", "sleep", ":::", "0.5", "0.50")
    run(snug, "-j", 2, "--budget", "core-hours=0.0101", *command)
    run(snug, *command)
    assert snug.statuses() == {"0.5": "ok", "0.50": "pending"}
    flag = snug.tasks()["0.50"]["next"].split("--budget ")[1].split()[0].rstrip(".,;:)'")
    run(snug, "--budget", flag, *command, expect=0)


def test_an_attempt_that_died_with_snug_is_not_charged_its_whole_limit(snug):
    flags = ("--time", "1h", "--budget", "core-hours=1.1")
    command = ("run", *flags, "--", "hog", "mark=live", "await={}", ":::", "go")
    first = snug.start(*command)
    wait_for((snug.dir / "live").exists)
    first.kill()
    first.wait()
    snug.write("go")
    snug(*command)


def test_each_shard_gets_an_equal_part_of_the_budget(snug):
    command = ("--time", "1h", "--shard", "0/2", "--", "true", ":::", *range(8))
    run(snug, "--budget", "core-hours=1.5", *command)
    assert set(snug.statuses().values()) == {"pending"}
    run(snug, "--budget", "core-hours=2.5", *command, expect=0)


@pytest.mark.parametrize(
    "flags, said",
    [
        (("--budget", "core-hours=1"), "needs a time limit"),
        (("--budget", "gib-hours=1", "--time", "1s"), "needs a memory limit"),
        (("--budget", "cost=1", "--time", "1s"), "needs prices"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(snug, flags, said):
    assert said in run(snug, *flags, "--", "touch", ":::", "ran", expect=2).stderr
    assert not (snug.dir / "ran").exists()


def test_escalation_survives_the_death_of_snug(snug):
    script = NEEDS + "; [ -e go ] || hog mark=third await=go"
    command = ("run", "--mem", "16M", "--max-mem", "1G", "--", script, ":::", 30)
    first = snug.start(*command)
    wait_for((snug.dir / "third").exists)
    first.kill()
    first.wait()
    snug.write("go")
    snug(*command)
    assert ladder(snug, "30") == [16, 24, 36, 36]


def test_a_death_between_two_attempts_keeps_the_next_request(snug):
    command = ("--mem", "16M", "--max-mem", "1G", "--", NEEDS, ":::", 30)
    run(snug, *command, expect=0)
    journal = snug.dir / "snug-run/t/journal/1.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    starts = [i for i, line in enumerate(lines) if '"start"' in line]
    journal.write_text("".join(lines[: starts[2]]))
    run(snug, *command, expect=0)
    assert ladder(snug, "30") == [16, 24, 36]


def test_an_interruption_uses_no_attempt(snug):
    script = "[ -e go ] || hog mark=live await=go; " + NEEDS
    command = ("run", "--mem", "16M", "--max-mem", "1G", "--attempts", 2, "--", script, ":::", 20)
    first = snug.start(*command)
    wait_for((snug.dir / "live").exists)
    first.send_signal(signal.SIGTERM)
    first.wait()
    assert snug.statuses() == {"20": "interrupted"}
    snug.write("go")
    snug(*command)
    assert ladder(snug, "20") == [16, 16, 24]


def test_a_faulty_node_is_tried_again_three_times_in_a_run(snug):
    script = ": {}; echo 'srun: error: Node failure on n1' >&2; exit 1"
    run(snug, "--attempts", 1, "--", script, ":::", "a")
    assert [a["status"] for a in snug.tasks()["a"]["attempts"]] == ["interrupted"] * 4


def test_retry_failed_goes_on_from_the_last_request(snug):
    command = ("--mem", "16M", "--max-mem", "1G", "--", NEEDS + "; test -e fixed", ":::", 20)
    run(snug, *command)
    snug.write("fixed")
    run(snug, *command)
    run(snug, "--retry-failed", *command, expect=0)
    assert ladder(snug, "20") == [16, 24, 24]


def test_retry_failed_says_when_a_lower_request_does_not_apply(snug):
    command = ("--", "false", ":::", "a")
    said = "1 task will go on from a larger, earlier request"
    run(snug, "--mem", "64M", *command)
    assert said not in run(snug, "--retry-failed", "--mem", "96M", *command).stderr
    assert said in run(snug, "--retry-failed", "--mem", "32M", *command).stderr
    assert said not in run(snug, "--rerun", "--mem", "32M", *command).stderr
    assert ladder(snug, "a") == [64, 96, 96, 32]


def test_every_attempts_log_stays_readable(snug):
    script = "echo log of {attempt} >&2; " + NEEDS
    run(snug, "--mem", "16M", "--max-mem", "1G", "--", script, ":::", 30, expect=0)
    for n in (1, 2, 3):
        assert f"log of {n}" in snug("cat", "--stderr", "--attempt", n, "30").stdout


@pytest.mark.parametrize(
    "flags",
    [("--expect", "r"), ("--check", "test -s {out}/r"), ("--collect", "json:r")],
)
def test_an_empty_result_is_incomplete_and_not_published(snug, flags):
    script = ": > {out}/r; [ {} = empty ] || echo '{\"x\": 1}' > {out}/r"
    run(snug, *flags, "--", script, ":::", "empty", "whole")
    assert snug.statuses() == {"empty": "incomplete", "whole": "ok"}
    assert os.listdir(snug.dir / "snug-run/t/out") == ["whole"]
    assert len(snug.tasks()["empty"]["attempts"]) == 1


def test_the_users_rules_steer_recovery(snug):
    snug.write("rules.yaml", "- {match: E42, status: out_of_memory}")
    script = "[ {mem_mb} -ge {} ] || { echo E42 >&2; exit 1; }"
    flags = ("--rules", "rules.yaml", "--mem", "16M", "--max-mem", "1G")
    run(snug, *flags, "--", script, ":::", 20, expect=0)
    assert ladder(snug, "20") == [16, 24]


def failed(snug):
    return list(snug.statuses().values()).count("error")


def test_a_run_stops_when_its_first_tasks_fail_alike(snug):
    command = ("--", "cat", ":::", *(f"no/file{n}" for n in range(40)))
    assert "first 20 tasks" in run(snug, "-j", 1, *command).stderr
    assert 20 <= failed(snug) <= 21
    run(snug, "--halt", "never", *command)
    assert failed(snug) == 40


def test_failures_of_several_kinds_do_not_stop_a_run(snug):
    script = "[ {} = 7 ] && echo odd >&2; exit 1"
    run(snug, "--", script, ":::", *range(30))
    assert failed(snug) == 30


def test_halt_stops_after_so_many_failures(snug):
    run(snug, "-j", 1, "--halt", 2, "--", "test {} = 1", ":::", *range(10))
    assert failed(snug) == 2 and snug.statuses()["9"] == "pending"


def test_canaries_span_the_sizes_and_the_rest_wait_for_them(snug):
    for n in range(1, 10):
        snug.write(f"in/{n}", "x" * (n * 4 % 9 + 1))
    command = ("--canary", 3, "in", "--", "echo {/} >> seen; test -e fixed")
    run(snug, "-j", 4, *command)
    assert sorted((snug.dir / "in" / n).stat().st_size for n in snug.read("seen").split()) == [
        1,
        5,
        9,
    ]
    snug.write("fixed")
    run(snug, "--retry-failed", *command, expect=0)


@pytest.mark.parametrize("core_seconds, saved", [(50, False), (55, True)])
def test_the_grace_after_a_time_limit_is_given_only_within_the_budget(
    snug, skips_time, core_seconds, saved
):
    save = "hog skip=1 touch=1K sleep=0; echo > saved; exit 1"
    script = f"trap '{save}' TERM; hog hold skip=50 sleep=600 & wait; : {{}}"
    budget = f"core-hours={core_seconds / 3600 + 1e-7:.7f}"
    run(snug, "--time", "50s", "--budget", budget, "--", script, ":::", "a")
    assert (snug.dir / "saved").exists() == saved


def test_a_first_limit_runs_what_failed_without_one(snug):
    command = ("--", '[ -n "$SNUG_MEM" ] || { echo MemoryError >&2; exit 1; }; : {}', ":::", "a")
    assert "--max-mem" in run(snug, *command).stderr
    run(snug, "--max-mem", "100M", *command, expect=0)


def test_a_raised_floor_undoes_shrinking(snug):
    command = ("--", "echo {n} >> values; : {}; " + CUDA, ":::", "a")
    run(snug, "--let", "n=8", "--shrink", "n=2", *command)
    run(snug, "--let", "n=8", "--shrink", "n=4", "--retry-failed", *command)
    assert snug.read("values").split() == ["8", "4", "2", "4"]


def test_halt_stops_tasks_that_wait_for_memory(snug):
    run(snug, *one_at_a_time(snug), "--halt", 1, "--", "false", ":::", *"abcd")
    assert sorted(snug.statuses().values()) == ["error", "pending", "pending", "pending"]


def test_escalation_never_goes_back_to_what_failed(snug):
    command = ("--", NEEDS, ":::", 28)
    run(snug, "--mem", "20M", *command)
    run(snug, "--mem", "10M", "--max-mem", "10M", "--retry-failed", *command)
    run(snug, "--mem", "10M", "--max-mem", "1G", *command, expect=0)
    assert ladder(snug, "28") == [20, 30]


@pytest.mark.parametrize("flags", [(), ("--no-stretch",)])
def test_a_check_that_needs_more_than_its_task_does_not_fail_it(snug, flags):
    limits = ("--mem", "30M", "--max-mem", "1G", "--grow", 4, *flags)
    run(snug, *limits, "--check", "hog touch=70M sleep=1", "--", "echo", ":::", "a", expect=0)
    assert ladder(snug, "a") == ([30, 120] if flags else [30])
    assert column(snug.tasks()["a"], "peak_mem", MIB)[-1] > 68


def test_a_shortage_early_in_a_pipeline_is_no_mere_incomplete_result(snug):
    script = "{ [ {mem_mb} -gt 100 ] && echo whole || echo {} >&2; } | cat > {out}/o"
    limits = ("--mem", "100M", "--max-mem", "1G", "--expect", "o")
    run(snug, *limits, "--", script, ":::", "MemoryError", "ValueError")
    assert (ladder(snug, "MemoryError"), ladder(snug, "ValueError")) == ([100, 150], [100])
    assert snug.statuses() == {"MemoryError": "ok", "ValueError": "incomplete"}


def test_the_table_of_results_says_what_was_shrunk(snug):
    script = f"[ {{bs}} -le {{}} ] || {{ {CUDA}; }}; echo 1"
    flags = ("--let", "bs=64", "--shrink", "bs=8", "--collect", "json")
    run(snug, *flags, "--", script, ":::", 16, 64, expect=0)
    assert snug.read("snug-run/t.csv") == "id,status,result,shrunk\n16,ok,1,bs=16\n64,ok,1,\n"


def test_a_check_that_hangs_does_not_repeat_its_task(snug, skips_time):
    limits = ("--time", "20s", "--max-time", "40s")
    run(snug, *limits, "--check", "hog skip=50 sleep=600", "--", "echo", ":::", "a")
    assert [attempt["status"] for attempt in snug.tasks()["a"]["attempts"]] == ["incomplete"]


@pytest.mark.parametrize("flag", ["--time", "--max-time"])
def test_a_check_that_ran_out_of_time_can_be_given_more(snug, skips_time, flag):
    limits = ["--time", "20s"] + ["--max-time", "40s"] * (flag == "--max-time")
    check = ("--check", "[ {attempt} = 2 ] || hog skip=50 sleep=600")
    said = run(snug, *limits, *check, "--", "echo", ":::", "a").stderr
    advice = f"to give its --check more time, add --retry-failed and a larger {flag}"
    assert advice in " ".join(said.split()) and snug.tasks()["a"]["next"] == advice
    snug("resume", "--retry-failed", flag, "10min")


def pasted(snug, advice, expect):
    """Runs the last command that snug advised."""
    return snug.shell(advice.strip().splitlines()[-1], expect=expect)


def test_retry_failed_keeps_to_the_attempts_and_the_advice_gets_past_them(snug):
    command = ("--mem", "16M", "--max-mem", "1G", "--attempts", 2, "--", NEEDS, ":::", 30)
    run(snug, *command)
    advice = run(snug, "--retry-failed", *command).stderr
    assert ladder(snug, "30") == [16, 24]
    pasted(snug, advice, expect=0)
    assert ladder(snug, "30") == [16, 24, 36]


def test_an_error_is_retried_within_the_attempts(snug):
    command = ("--attempts", 2, "--", "test -e fixed; : {}; test -e fixed", ":::", "a")
    assert "--attempts 3" not in run(snug, *command).stderr
    run(snug, "--retry-failed", *command)
    snug.write("fixed")
    advice = run(snug, "--retry-failed", *command).stderr
    assert len(snug.tasks()["a"]["attempts"]) == 2
    pasted(snug, advice, expect=0)


def test_a_raised_request_keeps_to_the_attempts(snug):
    command = ("--attempts", 1, "--", NEEDS, ":::", 30)
    run(snug, "--mem", "16M", *command)
    advice = run(snug, "--mem", "32M", *command).stderr
    assert ladder(snug, "30") == [16]
    pasted(snug, advice, expect=0)
    assert ladder(snug, "30") == [16, 32]


@pytest.mark.parametrize(
    "limits, script",
    [
        (("--mem", "16M"), "echo MemoryError >&2; exit 1"),
        (("--mem", "16M", "--max-mem", "16M"), "echo MemoryError >&2; exit 1"),
        (("--time", "20s"), "exec hog skip=20 sleep=600"),
    ],
)
@pytest.mark.usefixtures("skips_time")
def test_retry_failed_repeats_a_shortage_only_once_the_script_changed(snug, limits, script):
    snug.write("tool", f"#!/bin/sh\n{script}\n", executable=True)
    command = (*limits, "--", "./tool", ":::", "a")
    run(snug, *command)
    run(snug, "--retry-failed", *command)
    assert len(snug.tasks()["a"]["attempts"]) == 1
    snug.write("tool", "#!/bin/sh\n", executable=True)
    run(snug, "--retry-failed", *command, expect=0)


HEAP_FULL = "echo 'java.lang.OutOfMemoryError: Java heap space' >&2; exit 1"
NODE_FULL = "echo 'FATAL ERROR: Allocation failed - JavaScript heap out of memory' >&2; exit 1"


@pytest.mark.parametrize(
    "script, words, steps, named",
    [
        (HEAP_FULL, ["-Xmx100m"], [64, 96], "own limit is -Xmx100m"),
        (": java -Xmx2g; " + HEAP_FULL, [], [64, 96], "own limit is -Xmx2g"),
        (HEAP_FULL, [], [64, 96, 400], "either -Xmx is set"),
        (HEAP_FULL, ["-Xmx{mem_mb}m"], [64, 96, 144, 216, 324, 400], "--max-mem 600M"),
        (NODE_FULL, [], [64, 96], "own limit is --max-old-space-size"),
        ("ulimit -v 900000; echo MemoryError >&2; exit 1", [], [64, 96], "is ulimit -v 900000"),
    ],
)
def test_a_programs_own_limit_ends_the_escalation(snug, script, words, steps, named):
    snug.write("tool", f"#!/bin/sh\n{script}\n", executable=True)
    command = ("--mem", "64M", "--max-mem", "400M", "--", "./tool", *words, ":::", "a")
    assert named in run(snug, *command).stderr
    assert named in run(snug, *command).stderr
    assert ladder(snug, "a") == steps


@pytest.mark.parametrize("limits", [(), ("--mem", "1G")])
def test_no_cap_is_advised_against_a_programs_own_limit(snug, limits):
    snug.write("tool", f"#!/bin/sh\n{HEAP_FULL}\n", executable=True)
    said = run(snug, *limits, "--", "./tool", "-Xmx100m", ":::", "a").stderr
    assert "own limit is -Xmx100m" in said and "--max-mem" not in said
