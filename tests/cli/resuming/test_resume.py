"""snug resume: the recorded command line, from anywhere, for its owner; and a live run."""

import os
import re
import shutil

import pytest

from harness import wait_for

UNLESS_FIXED = "test -e fixed; echo {}"
WAIT_FOR_GO = "until test -e go; do sleep 0.05; done"


def offered(text, purpose):
    return re.search(f"{purpose}.*:\n  (.*)", text)[1]


def attempts(snug, *args):
    return {id: len(task["attempts"]) for id, task in snug.tasks(*args).items()}


@pytest.mark.parametrize(
    "line, count",
    [
        ("snug run in/* --halt never -- 'T'", 120),
        ("seq 3 | snug run -- 'T'", 3),
        ("printf 'a\\nb\\0c' | snug run -0 -- 'T'", 2),
        ("seq 2 | snug run --vary x=1,2 -- 'T {x}'", 4),
        ("printf 'id,x\\na,1\\n' | snug run --table - -- 'test -e fixed; echo {x}'", 1),
        ("snug run in/7 --list <(seq 2) -- 'T'", 3),
    ],
)
def test_the_advice_is_short_and_brings_the_inputs_back(snug, line, count):
    for i in range(120):
        snug.write(f"in/{i}", "x")
    line = line.replace("'T", "'" + UNLESS_FIXED)
    said = snug.call(["bash", "-c", line], expect=1).stderr
    assert offered(said, "to retry") == f"snug resume --retry-failed -d {snug.dir}/snug-run"
    snug("resume", expect=1)
    snug.write("fixed")
    snug.shell(offered(said, "to retry"), cwd="/")
    assert list(snug.statuses().values()) == ["ok"] * count


def test_from_elsewhere_it_has_the_directory_and_the_variables(snug):
    script = 'test -e fixed; echo "$KEY" {} $PWD >> seen'
    snug.shell("mkdir project other")
    snug("run", "--env", "KEY=s3 cret", "--", script, ":::", "a", "b", cwd="project", expect=1)
    advice = offered(snug("status", "-d", "project/snug-run").stdout, "to retry")
    assert "cret" not in advice
    again = offered(snug.shell(advice, cwd="other", expect=1).stderr, "to retry")
    snug.write("project/fixed")
    snug.shell(again, cwd="other")
    assert f"s3 cret a {snug.dir}/project\n" in snug.read("project/seen")
    assert not os.listdir(snug.dir / "other")
    assert all("cret" not in p.read_text() for p in snug.dir.glob("project/*/*/journal/*"))
    assert snug.statuses("-d", "project/snug-run") == {"a": "ok", "b": "ok"}


def test_a_lost_variable_is_asked_for(snug):
    snug("run", "--name", "c", "--env", "KEY=1", "--", "echo $KEY {}", ":::", "a")
    shutil.rmtree(snug.dir / "snug-run/c/jobs")
    assert "--env KEY=VALUE" in snug("resume", expect=2).stderr
    assert snug("resume", "--env", "KEY=1", "--rerun").stdout == "1 a\n"


def test_a_copy_of_the_project_goes_on_in_the_copy(snug):
    snug.shell(f"mkdir a; cd a; snug run -- '{UNLESS_FIXED}' ::: x; cd ..; cp -r a b")
    snug.write("b/fixed")
    snug("resume", "-d", "b/snug-run", "--retry-failed")
    assert snug.statuses("-d", "a/snug-run") == {"x": "error"}


def test_added_options_stay_but_for_those_of_one_call(snug):
    snug("run", "--rerun", "--only", "a", "--mem", "50M", "--", "true", ":::", "a", "b")
    snug("resume", "--mem", "60M")
    assert attempts(snug) == {"a": 1, "b": 1}
    snug("resume", "--rerun", "--only", "a", "--mem", "70M")
    snug("resume", "--rerun")
    snug("resume")
    given = {id: [a["mem"] >> 20 for a in t["attempts"]] for id, t in snug.tasks().items()}
    assert given == {"a": [50, 70, 60], "b": [60, 60]}


def test_inputs_that_their_tasks_consumed_are_not_missed(snug):
    snug.shell("touch a.x b.x; snug run *.x -- 'test {} = a.x || test -e fixed; rm {}'", expect=1)
    snug.write("fixed")
    snug("resume", "--retry-failed")
    assert "nothing is left" in snug("resume").stderr
    assert snug.statuses() == {"a.x": "ok", "b.x": "ok"}


def test_advice_reaches_a_task_that_only_an_earlier_run_had(snug):
    for word in "a", "b":
        snug("run", "--", "test {} = b || test -e fixed", ":::", word, expect=None)
    snug.write("fixed")
    snug.shell(offered(snug("status").stdout, "to retry"))
    assert snug.statuses() == {"a": "ok", "b": "ok"}


def test_options_for_one_stage_leave_the_others_alone_and_let_them_follow(snug):
    first = "first: {words: [a], mem: 50M, command: 'test {mem_mb} = 60; : {}'}"
    second = "second: {words: [a], mem: 40M, after: first, command: 'echo {} {mem_mb}'}"
    snug.write("snug.yaml", f"campaigns:\n  {first}\n  {second}\n")
    assert "--name first" in offered(snug("run", expect=1).stderr, "to retry")
    snug("resume", "--name", "first", "--mem", "60M", "--retry-failed", "--rerun")
    assert snug("cat", "--name", "second").stdout == "a 40\n"
    snug("resume", "--rerun")
    assert "no" in snug("run", "--set", "frist:mem=1G", expect=2).stderr


@pytest.mark.parametrize("path", ["", "c", "c/journal", "c/journal/1.jsonl", "c/tasks"])
def test_nothing_is_run_from_a_directory_that_others_can_alter(snug, path):
    snug("run", "--name", "c", "--", "echo {} >> ran", ":::", "a")
    (snug.dir / "snug-run" / path).chmod(0o757)
    said = snug("resume", "--rerun", expect=2).stderr
    assert "other users can write" in said and snug.read("ran") == "a\n"
    snug.shell(re.search("chmod .*", said)[0])
    snug("resume", "--rerun")


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a file away")
def test_only_the_owner_may(snug):
    snug("run", "--name", "c", "--", "true", ":::", "a")
    os.chown(snug.dir / "snug-run/c/journal/1.jsonl", 1, 1)
    assert "belongs to another user" in snug("resume", "--rerun", expect=2).stderr


def test_a_live_run_takes_a_cap_and_retries(snug):
    grows = "test {mem_mb} -gt 50 || { echo MemoryError >&2; exit 1; }"
    script = f"case {{}} in big) {grows};; bad) test -e fixed;; *) {WAIT_FOR_GO};; esac; echo {{}}"
    limits = ["-k", "-j", "3", "--mem", "50M", "--max-mem", "50M"]
    run = snug.start("run", *limits, "--", script, ":::", "big", "bad", "slow")
    wait_for(lambda: snug("status", "--csv", expect=None).stdout.count("would") == 2)
    assert "--mem cannot change" in snug("resume", "--mem", "1G", expect=2).stderr
    assert "already running" in snug("resume", expect=2).stderr
    assert "time" in snug("resume", "--budget", "core-hours=1", expect=2).stderr
    assert "retries 1 task" in snug("resume", "--max-mem", "100M").stderr
    wait_for(lambda: snug.statuses()["big"] == "ok")
    snug.write("fixed")
    snug("resume", "--retry-failed")
    snug.write("go")
    assert sorted(run.communicate()[0].split()) == ["bad", "big", "slow"] and run.returncode == 0
    snug("resume", "--rerun")  # the cap stays
    assert set(snug.statuses().values()) == {"ok"}


def test_a_live_run_takes_more_at_once(snug):
    run = snug.start("run", "-j", "1", "--", f"touch {{}}.on; {WAIT_FOR_GO}", ":::", *"abc")
    wait_for((snug.dir / "a.on").exists)
    snug("resume", "-j", "3")
    wait_for((snug.dir / "c.on").exists)
    snug.write("go")
    assert run.wait() == 0


def test_a_live_run_takes_a_larger_budget(snug):
    limits = ["-j2", "--time", 'if(input == "a", 1h, 10h)', "--budget", "core-hours=2"]
    run = snug.start("run", *limits, "--", f"touch {{}}.on; {WAIT_FOR_GO}", ":::", "a", "b")
    wait_for(lambda: "--budget" in snug("status", expect=None).stdout)
    snug("resume", "--budget", "core-hours=20")
    wait_for((snug.dir / "b.on").exists)
    assert "of 20 core-hours" in snug("status").stdout
    snug.write("go")
    assert run.wait() == 0


def test_a_shortage_with_no_request_is_answered_with_a_cap(snug):
    script = 'test "${SNUG_MEM:-0}" -gt 0 || { echo MemoryError >&2; exit 1; }; : {}'
    said = snug("run", "--", script, ":::", "a", expect=1).stderr
    snug.shell(offered(said, "with --max-mem"))


def test_a_stage_whose_tasks_are_ready_gets_a_command(snug):
    first = ["run", "--name", "first", "--", UNLESS_FIXED, ":::", "a"]
    snug(*first, expect=1)
    snug("run", "--name", "second", "--after", "first", "--", "echo", ":::", "a", expect=1)
    assert "--name second" not in snug("status").stdout
    snug.write("fixed")
    snug("resume", "--name", "first", "--retry-failed")
    snug.shell(offered(snug("status").stdout, "second: to run"))
    assert snug.statuses("--name", "second") == {"a": "ok"}


def test_the_stated_cost_allows_for_raising_the_limit_to_the_cap(snug):
    said = snug("run", "--time", "1s", "--", "sleep 99; : {}", ":::", "a", expect=1).stderr
    cap, cost = re.search(r"--max-time (\d+)s \(at most ([\d.]+) core-seconds", said).groups()
    assert float(cost) >= int(cap)


def test_a_gather_flag_beside_inputs_is_refused_also_with_an_override(snug):
    snug.write("snug.yaml", "campaigns:\n  c: {words: [a], command: echo}\n")
    said = snug("run", "--gather", "g", "--set", "c:mem=1G", expect=2).stderr
    assert "takes no inputs" in said
