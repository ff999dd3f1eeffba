"""What a second run does, and what it leaves alone."""

import os

import pytest

SCRIPT = '#!/bin/sh\necho "$1" >> ran\n! grep -q bad "$1" && cat "$1"\n'


@pytest.fixture
def project(snug):
    snug.write("job.sh", SCRIPT, executable=True)
    snug.write("in/a", "one\n")
    snug.write("in/b", "two\n")
    return snug


def run(snug, *flags, command=("./job.sh", "{}"), inputs=("in",), **options):
    """The result, with `ran`: the inputs that this call started."""
    snug.write("ran")
    done = snug("run", "-k", *flags, *inputs, "--", *command, **options)
    done.ran = sorted(snug.read("ran").split())
    return done


def test_a_finished_run_starts_nothing_and_prints_it_all(project):
    run(project)
    again = run(project)
    assert (again.ran, again.stdout) == ([], "one\ntwo\n")
    assert "2 " in again.stderr
    assert len(os.listdir(next(project.dir.glob("snug-run/*/tasks")))) == 1


def test_only_new_and_changed_inputs_run(project):
    run(project)
    os.utime(project.dir / "in/a", (1, 1))
    project.write("in/b", "TWO\n")
    project.write("in/c", "three\n")
    again = run(project)
    assert (again.ran, again.stdout) == (["in/b", "in/c"], "one\nTWO\nthree\n")
    assert run(project).ran == []


def test_keep_results_keeps_those_of_changed_inputs(project):
    run(project)
    project.write("in/b", "changed\n")
    assert run(project, "--keep-results").stdout == "one\ntwo\n"


def test_a_changed_row_runs_again(snug):
    def table(text):
        snug.write("t.csv", text)
        return run(snug, "--table", "t.csv", command=["echo {id} >> ran; echo {x}"], inputs=[])

    table("id,x\na,1\nb,2\n")
    again = table("id,x\nb,3\na,1\n")
    assert (again.ran, again.stdout) == (["b"], "3\n1\n")


def test_failures_run_again_only_when_asked_or_fixed(project):
    project.write("in/b", "bad\n")
    run(project, expect=1)
    again = run(project, expect=1)
    assert again.ran == [] and "--retry-failed" in again.stderr
    assert run(project, "--retry-failed", expect=1).ran == ["in/b"]
    assert run(project, "--rerun", expect=1).ran == ["in/a", "in/b"]
    project.write("in/b", "fixed\n")
    assert run(project).ran == ["in/b"]


def test_the_exit_status_is_of_this_calls_inputs(project):
    project.write("in/b", "bad\n")
    run(project, expect=1)
    run(project, inputs=["./in//a"])
    assert project.statuses() == {"in/a": "ok", "in/b": "error"}


def test_a_changed_request_reruns_nothing_that_is_ok(project):
    run(project, "--mem", "100M")
    assert run(project, "--mem", "200M", "--time", "1h", "--max-mem", "1G", "-j", "1").ran == []


def test_a_raised_request_reruns_what_it_helps(snug):
    line = ["--", "hog", "touch={}", "sleep=0.3", ":::", "1M", "60M"]
    snug("run", "--mem", "30M", *line, expect=1)
    snug("run", "--mem", "30M", *line, expect=1)
    snug("run", "--mem", "120M", *line)
    attempts = {id: [a["status"] for a in task["attempts"]] for id, task in snug.tasks().items()}
    assert attempts == {"1M": ["ok"], "60M": ["out_of_memory", "ok"]}


def test_another_command_is_another_campaign(project):
    run(project)
    assert run(project, command=["sh", "job.sh", "{}"]).ran == ["in/a", "in/b"]
    names = {task["campaign"] for task in project.json("status", "--json")}
    assert len(names) == 2 and all(name.startswith("job") for name in names)


def test_a_changed_command_under_one_name_must_be_explained(project):
    run(project, "--name", "c")
    changed = {"command": ["./job.sh", "{}", "--fast"]}
    refusal = run(project, "--name", "c", expect=2, **changed)
    assert refusal.ran == []
    assert all(text in refusal.stderr for text in ("--fast", "--rerun", "--keep-results"))
    assert run(project, "--name", "c", "--keep-results", **changed).ran == []
    assert run(project, "--name", "c", **changed).ran == []
    assert run(project, "--name", "c", "--rerun").ran == ["in/a", "in/b"]


def test_a_changed_env_is_a_changed_command(project):
    run(project, "--name", "c", "--env", "MODE=1")
    assert "MODE" in run(project, "--name", "c", "--env", "MODE=2", expect=2).stderr


def test_an_edited_script_redoes_cheap_tasks(project):
    run(project)
    project.write("job.sh", SCRIPT + "# edited\n", executable=True)
    again = run(project)
    assert again.ran == ["in/a", "in/b"] and "'job.sh' changed" in again.stderr
    assert run(project).ran == []


@pytest.mark.parametrize("run_dir", ["snug-run", "../snug-run"])
def test_another_working_directory_is_refused(snug, run_dir):
    snug.write("one/in/a", "one")
    snug.write("two/in/a", "two")
    snug("run", "-d", run_dir, "in", "--", "cat", cwd="one")
    there = os.path.relpath(snug.dir / "one" / run_dir, snug.dir / "two")
    assert (
        str(snug.dir / "one")
        in snug("run", "-d", there, "in", "--", "cat", cwd="two", expect=2).stderr
    )


@pytest.mark.parametrize("run_dir", ["snug-run", "../runs"])
def test_a_project_moved_as_a_whole_resumes(snug, run_dir):
    snug.write("old/work/in/a", "one")
    line = ["run", "-d", run_dir, "in", "--", "echo {} >> ran; cat {}"]
    snug(*line, cwd="old/work")
    (snug.dir / "old").rename(snug.dir / "new")
    assert snug(*line, cwd="new/work").stdout == "one"
    assert snug.read("new/work/ran") == "in/a\n"


def test_a_project_moves_away_from_a_run_directory_on_scratch(snug):
    snug.write("old/in/a", "one")
    line = ["run", "-d", "../scratch", "in", "--", "echo {} >> ran"]
    snug(*line, cwd="old")
    (snug.dir / "old").rename(snug.dir / "new")
    snug.write("other/in/a", "one")
    assert "another directory" in snug(*line, cwd="other", expect=2).stderr
    snug(*line, cwd="new")
    assert snug.read("new/ran") == "in/a\n"
