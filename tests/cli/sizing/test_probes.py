"""--probe: a feature of each input, from the user's own command."""

import pytest

from harness import MIB


def test_a_probe_feeds_formulas_and_is_remembered(snug):
    snug.write("in/a", "3\n")
    snug.write("in/b", "5\n")
    options = ("in", "--probe", "atoms=echo {} >> probed; cat {}", "--mem", "atoms^2 * 2M")
    command = ("--", "echo {atoms} {mem_mb}; false {}")
    snug("run", *options, *command, expect=1)
    assert [task["attempts"][0]["mem"] for task in snug.tasks().values()] == [18 * MIB, 50 * MIB]
    snug.write("in/b", "10\n")
    plan = snug.json("plan", "--json", "--rerun", *options, *command)
    assert [task["mem"] for task in plan] == [18 * MIB, 200 * MIB]
    assert sorted(snug.read("probed").split()) == ["in/a", "in/b", "in/b"]


def test_a_failing_probe_names_its_task_unless_default_covers_it(snug):
    probe = ("--probe", "n=[ {} = a ] || { echo unreadable >&2; exit 4; }; echo 2")
    command = ("--", "true", ":::", "a", "b")
    refusal = snug("run", *probe, "--mem", "n * 1G", *command, expect=2).stderr
    assert "'b'" in refusal and "exited 4: unreadable" in refusal
    plan = snug.json("plan", "--json", *probe, "--mem", "default(n, 1) * 1M", *command)
    assert [task["mem"] for task in plan] == [2 * MIB, MIB]


def test_a_probe_has_a_time_limit(snug):
    options = ("--probe", "n=sleep", "--probe-time", "1s", "--mem", "n * 1G")
    assert "--probe-time" in snug("plan", *options, "--", "true", ":::", 60, expect=2).stderr


@pytest.mark.parametrize(
    "inputs, path", [("--list list", "{}"), ("--table table", "{path}"), ("--dirs in", "{}/a")]
)
def test_a_probe_runs_again_when_the_file_that_it_reads_has_changed(snug, inputs, path):
    snug.write("list", "in/a\n")
    snug.write("table", "path\nin/a\n")
    probe = ("--probe", f"n=echo >> probed; cat {path}")
    line = ("run", "--rerun", *inputs.split(), *probe, "--", "echo {n} {id}")
    snug.write("in/a", "3\n")
    assert [snug(*line).stdout.split()[0] for _ in range(2)] == ["3", "3"]
    snug.write("in/a", "10\n")
    assert snug(*line).stdout.split()[0] == "10"
    assert snug.read("probed") == "\n\n"


@pytest.mark.parametrize("name", ["measures.cache", "probes.cache", "learned"])
@pytest.mark.parametrize("make", ["mkfifo", "ln -s ../../pipe", "ln -s ../../kept"])
def test_a_cache_that_is_no_plain_file_is_neither_read_nor_written(snug, name, make):
    snug.write("a", "3\n")
    snug.write("kept", "mine\n")
    snug.shell(f"mkfifo pipe && mkdir -p snug-run/c && {make} snug-run/c/{name}")
    options = ("--name", "c", "--probe", "n=cat", "--mem", "n * lines * 10M")
    assert snug("run", "a", *options, "--", "echo {mem_mb} {}").stdout == "30 a\n"
    assert snug.read("kept") == "mine\n"


def test_a_probe_gets_env_but_nothing_of_an_attempt(snug):
    snug.write("tools/atoms", "#!/bin/sh\necho $N\n", executable=True)
    command = ("--", "/bin/echo", "{n}", "{}", ":::", "a")
    for n in "12":
        env = ("--env", "PATH=tools", "--env", f"N={n}")
        assert snug("run", "--rerun", *env, "--probe", "n=atoms", *command).stdout == f"{n} a\n"
    refusal = snug("run", "--probe", "n=ls {out}", *command, expect=2).stderr
    assert "before tasks are sized" in refusal


def test_a_probe_cannot_use_a_let(snug):
    line = ("--let", "mate=input", "--probe", "n=cat {mate}", "--", "echo", "{n}", ":::", "a")
    assert "{mate} has no value" in snug("plan", *line, expect=2).stderr
