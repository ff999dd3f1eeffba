"""What snug says on the way through a real job: its advice works as pasted, and slips are named."""

import re

import pytest

from clusters import Cluster


@pytest.fixture
def pbs(scratch, programs):
    cluster = Cluster(scratch, programs)
    yield cluster
    cluster.close()


def offered(text, purpose):
    """The command beneath the line that holds `purpose`."""
    return re.search(f"{purpose}.*:\n  (.*)", text)[1]


@pytest.mark.parametrize("source", ["flag", "file"])
def test_by_hand_sets_the_users_variables(snug, source):
    script = 'echo "$MODE" "$OMP_NUM_THREADS" {}; exit 1'
    if source == "flag":
        variables = ["--env", "MODE=it's $fast", "--env", "OMP_NUM_THREADS=3"]
        snug("run", *variables, "--", script, ":::", "a", expect=1)
    else:
        variables = '{MODE: "it\'s $fast", OMP_NUM_THREADS: 3}'
        campaign = f"words: [a], env: {variables}, command: '{script}'"
        snug.write("snug.yaml", f"campaigns:\n  c: {{{campaign}}}\n")
        snug("run", expect=1)
    command = offered(snug("explain", "a").stdout, "by hand, with no limits")
    assert snug.shell(command, expect=1).stdout == "it's $fast 3 a\n"


def test_by_hand_names_the_variables_that_it_cannot_set(snug):
    snug("run", "--env", "A=x{id}", "--env", "B=secret", "--", "echo $A $B {}", ":::", "a")
    said = snug("explain", "a").stdout
    assert "once you have set A:\n" in said
    assert snug.shell(offered(said, "in the foreground")).stdout == "xa secret a\n"
    for jobs in snug.dir.glob("snug-run/*/jobs/*"):
        jobs.chmod(0)  # as they are for another user
    said = snug("explain", "a").stdout
    assert "once you have set A, B:\n" in said and "=secret" not in said


@pytest.mark.parametrize("options, out", [([], "{out}"), (["--cd-out"], ".")])
@pytest.mark.usefixtures("skips_time")
def test_a_timeout_with_a_checkpoint_can_go_on_and_be_repeated_by_hand(snug, options, out):
    first = f"echo half > {out}/a.ckpt; hog skip=20 sleep=600"
    script = f'if test -n "{{checkpoint}}"; then cat {{checkpoint}}; exit 3; fi; : {{}}; {first}'
    limits = ["--time", "20s", "--checkpoint", "*.ckpt", *options]
    said = snug("run", *limits, "--", script, ":::", "a", expect=1).stderr
    snug.shell(offered(said, "to go on from checkpoints"), expect=1)
    assert [(a["time"], a["exit"]) for a in snug.tasks()["a"]["attempts"]][1:] == [(20, 3)]
    command = offered(snug("explain", "a").stdout, "by hand")
    assert snug.shell(command, expect=3).stdout == "half\n"


def test_by_hand_sources_the_setup_of_a_job(pbs):
    pbs.run("--setup", "export TOOL=loaded", command="echo $TOOL {}", words="a")
    command = offered(pbs.snug("explain", "a").stdout, "by hand")
    assert pbs.snug.shell(command + '; echo "[$TOOL]"').stdout == "loaded a\n[]\n"


def test_a_function_that_failed_on_a_cluster_is_repeated_on_this_terminal(pbs):
    pbs.snug.write("f.py", "import os\ndef f(x):\n    assert 'PBS_JOBID' not in os.environ\n")
    where = ["--on", "pbs", "-j", "2", "--mem", "100M", "--time", "3min", "--detach"]
    said = pbs.snug("run", *where, "--python", "f.py:f", "--vary", "n=1", expect=None).stderr
    assert "1 task to run on PBS\n" in said
    pbs.await_statuses({"n=1": "error"})
    pbs.snug("status", "--watch")
    pbs.snug.shell(offered(pbs.snug("explain", "n=1").stdout, "in the foreground"))
    assert pbs.snug.statuses() == {"n=1": "ok"}


@pytest.mark.parametrize("task", ["a[1].txt", "a1.txt", "*.txt", "sub/a1.txt"])
def test_the_command_for_one_task_runs_no_other(snug, task):
    names = ["a[1].txt", "a1.txt", "*.txt", "sub/a1.txt"]
    for name in names:
        snug.write(name, "x")
    snug.write("f.py", "def f(path):\n    return 1\n")
    snug("run", ".", "sub", "--only", "*.txt", "--python", "f.py:f")
    snug.shell(offered(snug("explain", task).stdout, "in the foreground"))
    assert [id for id, row in snug.tasks().items() if len(row["attempts"]) > 1] == [task]


def test_advice_for_an_array_points_at_its_script(snug):
    for index in "01":
        job = {"SLURM_JOB_ID": f"7{index}", "SLURM_ARRAY_TASK_ID": index}
        said = snug("run", "--shard", "slurm/2", "--", "false", ":::", *"abcdef", env=job, expect=1)
        assert f"--shard {index}/2" in offered(said.stderr, "to the array script")
    assert "--shard" not in offered(snug("status").stdout, "here or by adding that to the array")


def test_an_edited_script_leaves_no_result_of_its_older_version(snug):
    snug.write("fit.sh", "echo 1")
    snug("run", "--", "sh", "fit.sh", ":::", "a", "b")
    snug.write("fit.sh", "echo 2")
    assert "'fit.sh' changed" in snug("status").stdout
    said = snug("run", "--", "sh", "fit.sh", ":::", "a", "b", "c").stderr
    assert said.count("'fit.sh' changed (2 tasks)") == 1
    assert snug("cat").stdout == "2\n2\n2\n"


def test_settings_stand_under_their_campaigns_name(snug):
    said = snug("run", "--name", "c", "--mem", "50M", "--", "true", ":::", "a", "b").stderr
    assert said.startswith("c: 2 tasks to run\n  mem = 50M")


@pytest.mark.parametrize(
    "line, warning",
    [
        ("cells.csv -- wc -l {} '>' {.}.n", "'>' reaches wc as an argument"),
        ("cells.csv -- cat {} '|' wc", "one pair of quotes"),
        ("-- expr {} '>' 2 ::: 3", None),
        ("-- echo 'of {1}' ::: a", "did you mean {}?"),
        ("-- grep -E 'a{1}' ::: a", None),
        ("cells.csv -- python3 -c 'print(f\"{seed}\")'", None),
        ("cells.csv -- 'echo {id} ${seed}'", None),
        ("cells.csv -- awk '{print}'", None),
        ("cells.csv --partition gpu -- cat", "add --on slurm or --on pbs"),
        ("cells.csv -A lab -- cat", "--account is for a cluster"),
        ("cells.csv -A lab --on local -- cat", None),
        ("cells.csv --setup 'export A=b' -- cat", None),
    ],
)
def test_a_likely_mistake_gets_a_warning(snug, line, warning):
    snug.write("cells.csv", "id,seed\na,1\n")
    snug.write("simulate", "#!/bin/sh\n", executable=True)
    said = snug.shell(f"PATH=$PATH:$PWD snug plan {line}").stderr
    assert warning in said if warning else "warning" not in said


@pytest.mark.parametrize("verb", ["run", "plan"])
def test_a_quoted_redirection_into_out_is_refused(snug, verb):
    said = snug(verb, "--", "echo", "{}", ">", "{out}/r", ":::", "a", expect=2).stderr
    assert "nothing would be saved in {out}/r" in said and "one pair of quotes" in said
    snug(verb, "--", "echo", "{}", ">", "2", "{out}/r", ":::", "a")


@pytest.mark.parametrize(
    "line, advice",
    [
        ("exec --mem size*3 -- true", "--input FILE"),
        ("retry", "snug resume --retry-failed"),
        ("run -N2 -- true", "--batch N"),
        ("run -X -- true", "--batch N"),
        ("run --pipe -- true", "--chunk N"),
        ("run --line-buffer -- true", "snug logs -f"),
        ("run --mail-type=END -- true", "--on-end"),
        ("run -n1 -- true", "--batch N"),
        ("run -n 2 -- true", "--batch N"),
        ("run --ntasks=4 -- true", "--ranks N"),
        ("run -n -- true", "--dry-run"),
        ("run -I{} -- true", "no option is needed"),
        ("run --qos=long -- true", "--submit-arg=--qos"),
        ("run --output=x.log -- true", "snug logs TASK"),
        ("run -P 4 -- true ::: a", "write -j 4"),
        ("tail", "snug logs -f"),
        ("run --expect r.txt -- true ::: a", "missing from {out}"),
        ("run --python json:lods --vary n=1", "no attribute 'lods'"),
    ],
)
def test_a_first_mistake_is_answered_once_with_its_remedy(snug, line, advice):
    assert snug(*line.split(), expect=None).stderr.count(advice) == 1


def test_an_edited_setup_file_redoes_the_tasks(snug):
    for version in "12":
        snug.write("env.sh", f"export TOOL={version}")
        said = snug("run", "--setup", "env.sh", "--", "true", ":::", "a").stderr
    assert "'env.sh' changed (1 task)" in said and "1 ok in" in said


def test_a_later_stage_is_redone_only_if_an_earlier_result_differs(snug):
    first = ["run", "--name", "first", "--", "echo {} $V > {out}/x", ":::", "a", "b"]
    second = ["run", "--after", "first", "--", "cat {first.out}/x; : {}", ":::", "a", "b"]
    snug(*first)
    snug(*second)
    snug("run", "--rerun", "--only", "b", *first[1:])
    assert "skipped 2 already ok" in snug(*second).stderr
    snug("run", "--rerun", "--only", "b", *first[1:], env={"V": "new"})
    done = snug(*second)
    assert "skipped 1 already ok" in done.stderr and "b new" in done.stdout


def test_explain_does_not_give_the_cause_again_as_evidence(snug):
    snug("run", "--", "echo ValueError: bad {} >&2; exit 1", ":::", "a", expect=1)
    said = snug("explain", "a").stdout
    assert re.search("cause +exit 1: ValueError: bad a", said) and "evidence" not in said


def test_a_shortage_with_no_decision_yet_is_not_called_a_fault_to_fix(snug):
    run = ["run", "--name", "c", "--mem", "30M", "--", "hog touch={} sleep=30", ":::", "90M"]
    snug(*run, expect=1)
    journal = snug.read("snug-run/c/journal/1.jsonl")
    snug.write("snug-run/c/journal/1.jsonl", journal[: journal.index('{"e":"decision"')])
    said = snug("status").stdout
    assert "  snug resume -d " in said and "--retry-failed" not in said
    snug(*run, expect=1)
    assert "--max-mem" in offered(snug("status").stdout, "to retry 1 task")


def test_jobs_in_the_queue_are_not_called_running(pbs):
    pbs.run("--detach", pbs.hold_option(), words="a")
    assert pbs.snug("status").stdout.startswith("c: waiting for the scheduler, with 2 jobs\n")


def test_attempts_that_did_not_retry_an_error_lead_to_retries(snug):
    third_time = "test {attempt}{} = 3a"
    said = snug("run", "--attempts", "3", "--", third_time, ":::", "a", expect=1).stderr
    snug.shell(offered(said, "--attempts does not retry an error"), cwd="/")
    assert [a["status"] for a in snug.tasks()["a"]["attempts"]] == ["error", "error", "ok"]


def test_retry_failed_is_not_advised_for_what_ran_out_of_memory_at_the_cap(snug):
    command = "test {} = big && hog touch=100M await=never"
    run = ["run", "--mem", "30M", "--max-mem", "30M", "--", command, ":::", "big"]
    snug(*run, expect=1)
    said = snug(*run, expect=1).stderr
    assert "skipped 1 that ran out of memory or time before\n" in said
    assert "--retry-failed" not in said and "--max-mem" in offered(said, "to retry 1 task")
    snug(*run, "bad", expect=1)
    said = snug(*run, "bad", expect=1).stderr
    assert re.search(r"skipped 1 that failed before \(.*\), 1 that ran out of memory", said)


def test_a_command_within_a_sentence_names_an_unusual_run_directory(snug):
    run = ["run", "-d", "elsewhere", "--", "test -e fixed; : {}", ":::", "a"]
    snug(*run, expect=1)
    said = snug(*run, expect=1).stderr
    snug.write("fixed")
    snug.shell(re.search(r"failed before \('(.*)' runs", said)[1])
    assert snug.statuses("-d", "elsewhere") == {"a": "ok"}


@pytest.mark.parametrize("cwd, options", [("p/data", []), (".", ["-d", "p"])])
def test_a_run_directory_that_was_just_missed_is_named(snug, cwd, options):
    snug.shell("mkdir -p p/data && cd p && snug run -- true ::: a")
    said = snug("status", *options, cwd=cwd, expect=2).stderr
    assert said.endswith(f"give -d {snug.dir}/p/snug-run\n")
