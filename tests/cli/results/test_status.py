"""status, cat and explain: what a run says of itself afterwards."""

import csv
import io
import json
import os
import re
import subprocess

import pytest

from harness import MIB, wait_for

HEADER = "campaign,id,status,detail,elapsed_s,analysis_errors,attempts,mem,peak_mem,time,next"
MIXED = """case {} in
bad*) echo "ValueError: no cell in {} at line $$" >&2; exit 1;;
key) echo "KeyError: 'x'" >&2; exit 1;;
segv) kill -SEGV $$;;
*) echo result of {};;
esac"""
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]")


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def last_line(result):
    return result.stdout.splitlines()[-1]


def mixed_run(snug, *options):
    words = ["z", "bad1", "a", "bad2", "key", "segv", "bad3"]
    return snug("run", "--name", "mix", *options, "--", MIXED, ":::", *words, expect=1)


def test_json_and_csv_have_the_public_fields_in_input_order(snug):
    mixed_run(snug, "--mem", "64M")
    tasks = snug.json("status", "--json")
    assert [task["id"] for task in tasks] == ["z", "bad1", "a", "bad2", "key", "segv", "bad3"]
    assert tasks[0].keys() >= {"campaign", "id", "status", "detail", "next", "out", "attempts"}
    (attempt,) = tasks[5]["attempts"]
    fixed = dict(n=1, status="crashed", mem=64 * MIB, time=None, cpus=1, gpus=0, vram=None)
    fixed.update(peak_vram=None, exit=None, signal=11, job=None, cost=None)
    assert {key: attempt[key] for key in fixed} == fixed
    assert attempt.keys() >= {"peak_mem", "elapsed_s", "cpu_s", "host", "tier"}

    table = snug("status", "--csv").stdout
    assert table == snug.read("snug-run/run_status.csv")
    assert table.splitlines()[0] == HEADER
    for row, task in zip(rows(table), tasks, strict=True):
        (attempt,) = task["attempts"]
        assert (row["id"], row["status"]) == (task["id"], task["status"])
        assert (row["detail"], row["next"]) == (task["detail"] or "", task["next"] or "")
        assert (row["attempts"], row["mem"], row["time"]) == ("1", str(64 * MIB), "")
        assert float(row["elapsed_s"]) == attempt["elapsed_s"]
        assert int(row["peak_mem"]) == attempt["peak_mem"]


def test_failures_are_grouped_by_cause_with_an_example_each(snug):
    for text in mixed_run(snug).stderr, snug("status").stdout:
        assert "2 ok, 1 crashed, 4 error (of 7)" in text
        assert re.search(r"3  error .*ValueError: no cell in bad1.*\n +'bad1' and 2 more\n", text)
        assert re.search(r"1  error .*KeyError.*\n +'key'\n", text)
        assert re.search(r"1  crashed .*SIGSEGV.*\n +'segv'\n", text)
        assert "  snug explain bad1 -d " in text


@pytest.mark.parametrize("cap", [[], ["--max-mem=24M"]])
def test_the_last_line_is_a_command_that_finishes_the_run(snug, cap):
    command = ["--", "hog", "touch={}", "sleep=0.3", ":::", "1M", "28M"]
    snug("run", "--rerun", "--mem", "24M", "--time", "1h", *cap, *command, expect=1)
    text = snug("status").stdout
    assert re.search(r"to retry 1 task with --max-mem \S+ \(at most 1(\.0\d)? core-hour", text)
    (line,) = text.splitlines()[-1:]
    assert line.count("--max-mem") == 1
    snug.write("elsewhere/empty")
    away = last_line(snug("status", "-d", "../snug-run", cwd="elsewhere"))
    snug.shell(away, cwd="elsewhere")
    tasks = snug.tasks()
    assert (tasks["28M"]["status"], len(tasks["1M"]["attempts"])) == ("ok", 1)
    assert "snug resume" not in snug("status").stdout


def test_a_command_from_a_file_gives_its_flags_to_one_campaign(snug):
    one = "{list: [words], command: 'test -e go # {}'}"
    snug.write("words", "w\n")
    snug.write("snug.yaml", f"campaigns:\n  a: {one}\n  b: {one}\n")
    snug("run", expect=1)
    snug.write("go")
    snug.shell(last_line(snug("status")))
    assert [task["status"] for task in snug.json("status", "--json")] == ["error", "ok"]


def test_a_python_run_is_resumed_with_its_words(snug):
    snug("run", "--python", "os:stat", ":::", "later", expect=1)
    assert last_line(snug("status")) == f"  snug resume --retry-failed -d {snug.dir}/snug-run"
    assert "1 error" in snug("resume", "--retry-failed", expect=1).stderr
    assert len(snug.tasks()["later"]["attempts"]) == 2


def test_a_cap_that_was_raised_since_is_not_proposed_again(snug):
    command = ["--mem", "24M", "--", "hog", "touch={}", "sleep=0.3", ":::", "1M", "28M"]
    snug("run", *command, expect=1)
    snug("run", "--max-mem", "1G", "--only", "1M", *command)
    assert last_line(snug("status")) == f"  snug resume -d {snug.dir}/snug-run"
    snug("resume")


def test_a_proposed_budget_covers_all_the_tasks_that_are_left(snug, skips_time):
    command = ["-j1", "--time", "40s", "--", "hog skip=10 # {}", ":::", "a", "b", "c", "d", "e"]
    snug("run", "--budget", "core-hours=0.012", *command, expect=1)
    snug.shell(last_line(snug("status")))
    assert set(snug.statuses().values()) == {"ok"}


def test_what_was_learned_about_memory_is_shown(snug):
    for size in range(1, 25):
        snug.write(f"in/{size}M", "x" * size * 100)
    snug("run", "--max-mem", "1G", "in", "--", "hog", "touch={/}")
    assert "learned from 24 tasks: --mem " in snug("status").stdout


def test_shards_that_never_ran_are_named(snug):
    words = [str(i) for i in range(40)]
    for shard in "1/6", "5/6":
        snug("run", "--shard", shard, "--", "true", ":::", *words)
    result = snug("status")
    assert "shards 0, 2-4 of 6 never ran" in result.stdout
    snug.shell(last_line(result))
    assert "shards 2-4 of 6 never ran" in snug("status").stdout


def test_a_live_run_is_shown_and_watched_to_its_end(snug):
    run = snug.start("run", "-j1", "--", "hog", "mark={}", "await=go", ":::", "a", "b")
    wait_for((snug.dir / "a").exists)
    text = snug("status").stdout
    assert "running on" in text and "1 running, 1 pending" in text and "snug resume" not in text
    watch = snug.start("status", "--watch")
    assert "running" in watch.stdout.readline()
    snug.write("go")
    assert (run.wait(60), watch.wait(60)) == (0, 0)
    assert watch.stdout.read().splitlines()[-1] == "  2 ok"


def test_a_killed_run_says_how_to_go_on(snug):
    run = snug.start("run", "-j1", "--", "hog", "mark={}", "await=go", ":::", "a", "b")
    wait_for((snug.dir / "a").exists)
    run.kill()
    run.wait()
    result = snug("status")
    assert "not finished" in result.stdout and "to run the 2 tasks left" in result.stdout
    snug.write("go")
    snug.shell(last_line(result))
    assert snug.statuses() == {"a": "ok", "b": "ok"}


def test_every_campaign_is_covered_but_cat_takes_the_latest(snug):
    for name in "second", "first":
        snug("run", "--name", name, "--", "echo", name, ":::", "x")
    assert [task["campaign"] for task in snug.json("status", "--json")] == ["second", "first"]
    assert snug("explain", "x").stdout.count("attempt 1: ok") == 2
    assert snug("cat").stdout == "first x\n"
    assert snug("cat", "--name", "second").stdout == "second x\n"
    assert "did you mean --name first?" in snug("status", "--name", "frist", expect=2).stderr


@pytest.mark.parametrize("command", [["status"], ["cat"], ["explain", "x"], ["merge"], ["report"]])
def test_no_run_is_an_error_that_creates_nothing(snug, command):
    assert "no run in 'snug-run'" in snug(*command, expect=2).stderr
    assert not os.listdir(snug.dir)


def test_reading_needs_no_write_permission(snug):
    mixed_run(snug)
    snug.shell("chmod -R a-w snug-run")
    for command in ["status"], ["cat"], ["explain", "key"], ["report", "-o", "here.html"]:
        assert snug(*command).stdout
    assert "cannot write" in snug("merge", expect=3).stderr
    snug.shell("chmod -R u+w snug-run")


def test_damage_is_reported_with_its_line_and_costs_only_that_record(snug):
    snug("run", "--name", "n", "-j1", "--", "true", ":::", "a", "b", "c")
    (journal,) = (snug.dir / "snug-run/n/journal").glob("*.jsonl")
    lines = journal.read_bytes().split(b"\n")
    at = max(i for i, line in enumerate(lines) if b'"id":"b"' in line)
    lines[at] = b"#" + lines[at][1:]
    journal.write_bytes(b"\n".join(lines))
    result = snug("status")
    assert f"{journal.name}:{at + 1}" in result.stderr and "2 ok" in result.stdout


def test_control_characters_never_reach_the_terminal(snug):
    name = os.fsdecode(b"-a\033[2J\n\xc2\x9b\xff\r")
    script = r"printf 'bad \033]0;title\007 \302\233 %s.\n' {} >&2; exit 1"
    texts = [snug("run", "--", script, ":::", name, expect=1).stderr]
    for command in ["status"], ["status", "--json"], ["explain", "--", name]:
        texts.append(snug(*command).stdout)
    texts += [snug("cat").stderr, snug("explain", "x" + name, expect=2).stderr]
    assert not [text for text in texts if CONTROL.search(text)]
    (hint,) = [line for line in texts[1].split("\n") if "snug explain" in line]
    assert snug.call(["bash", "-c", hint]).stdout == texts[3]
    assert snug("explain", "--", texts[3].split(" in ")[0]).stdout == texts[3]


def test_cat_prints_results_in_input_order_and_errors_on_request(snug):
    mixed_run(snug)
    result = snug("cat")
    assert result.stdout == "result of z\nresult of a\n"
    assert "left out 5 tasks that are not ok" in result.stderr
    assert snug("cat", "--tag", "a", "z").stdout == "z\tresult of z\na\tresult of a\n"
    assert snug("cat", "--stderr", "key").stdout == "KeyError: 'x'\n"


def test_cat_streams_large_and_binary_output(snug):
    small, large = bytes(range(256)), os.urandom(MIB) * 48
    snug.write("small", small)
    snug.write("large", large)
    snug("run", "--quiet", "small", "large", "--", "cat")
    cat = snug.start("cat", binary=True)
    start = cat.stdout.read(40 * MIB)
    with open(f"/proc/{cat.pid}/status") as status:
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
    assert start + cat.stdout.read() == small + large
    assert peak_kib < 32 * 1024
    with open("/dev/full", "w") as full:
        assert "No space left" in snug("cat", stdout=full, expect=3).stderr


def test_a_task_is_found_by_any_path_to_it(snug):
    snug.write("in/sample.txt", "text\n")
    snug("run", "in", "--", "cat")
    for path in "./in//sample.txt", snug.dir / "in/sample.txt":
        assert snug("cat", path).stdout == "text\n"
    assert snug("cat", "-d", "../snug-run", "sample.txt", cwd="in").stdout == "text\n"
    for slip in "in/smaple.txt", "sample":
        assert "did you mean 'in/sample.txt'?" in snug("explain", slip, expect=2).stderr


def test_explain_tells_each_attempt(snug):
    limits = ["--mem", "24M", "--max-mem", "200M", "--grow", "4", "--no-stretch"]
    script = "printf '%s\\n' a b c 'try {attempt}' >&2; hog touch={} sleep=0.3"
    snug("run", *limits, "--", script, ":::", "60M")
    _, first, second, _ = snug("explain", "60M").stdout.split("\n\n")
    assert first.startswith("attempt 1: out_of_memory") and "| try 1" in first
    assert re.search(r"request +mem 24 MiB", first) and "  cause " in first
    assert second.startswith("attempt 2: ok") and "| try 2" in second
    assert "grows from 24 MiB to 96 MiB" in first and re.search(r"request +mem 96 MiB", second)
    assert snug.shell(re.search(r"(snug cat .*)", first)[1]).stdout == "a\nb\nc\ntry 1\n"
    assert json.loads(snug("explain", "--json", "60M").stdout) == snug.tasks()["60M"]


@pytest.mark.parametrize("options, out", [([], "{out}"), (["--cd-out"], ".")])
def test_the_command_to_repeat_by_hand_works_and_spares_the_evidence(snug, options, out):
    snug.write("it's $(x).txt", "old")
    script = f'cat {{}} > {out}/copy; echo "$SNUG_ID $SNUG_CPUS" > {out}/seen; exit 1'
    snug("run", *options, "it's $(x).txt", "--", script, expect=1)
    snug.write("it's $(x).txt", "new")
    snug.shell(last_line(snug("explain", "it's $(x).txt")), expect=None, stderr=subprocess.STDOUT)
    assert snug.read("snug-by-hand/copy") == "new"
    assert snug.read("snug-by-hand/seen") == "it's $(x).txt 1\n"
    assert [path.read_text() for path in (snug.dir / "snug-run").rglob("copy")] == ["old"]


def test_spending_that_is_shown_is_what_the_budget_enforces(snug):
    """An attempt whose end nobody saw is charged until its next heartbeat was due, 30 s later."""
    command = ["--time", "60s", "--", "touch began; exec sleep 50 # {}", ":::", "a"]
    process = snug.start("run", "--budget", "core-hours=0.02", *command)
    wait_for((snug.dir / "began").exists)
    process.kill()
    process.wait()
    assert "budget: 30 core-seconds spent" in snug("status").stdout
    snug("run", *command, expect=1)
    assert "--budget core-hours=0.025" in snug("status").stdout
