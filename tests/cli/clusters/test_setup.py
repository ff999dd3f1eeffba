"""--setup prepares tasks and probes, on a cluster and on this machine."""

import json

import pytest

from clusters import COUNT, on

SETUP = "echo noise; echo once >> sourced; PATH=$PWD/tools:$PATH; export A=setup B='x\ny'; unset C"


def install(snug):
    snug.write("tools/tool", "#!/bin/sh\necho 70\n", executable=True)
    snug.write("env.sh", SETUP)


def test_local_tasks_probes_and_checks_get_the_setup(snug):
    install(snug)
    options = ["--setup", "env.sh", "--probe", "n=tool", "--check", "tool", "--env", "A=mine"]
    command = 'echo {} {n} $(tool) $A "$B" ${C-gone}'
    done = snug("run", "-k", *options, "--", command, ":::", "a", "b", env={"C": "set"})
    assert done.stdout == "".join(f"{word} 70 70 mine x\ny gone\n" for word in "ab")
    assert snug.read("sourced") == "once\n" and "noise" not in done.stderr
    assert snug("exec", "--setup", "env.sh", "--", "tool").stdout == "70\n"


def test_each_campaign_gets_only_its_own_setup(snug):
    command = {"command": "echo {n}:$A:$B", "vary": {"n": [1]}}
    campaigns = {"a": {**command, "setup": "export A=1"}, "b": {**command, "setup": "export B=2"}}
    snug.write("snug.yaml", json.dumps({"campaigns": {**campaigns, "c": command}}))
    assert snug("run").stdout.split() == ["1:1:", "1::2", "1::"]


@pytest.mark.parametrize(
    "setup, said",
    [("echo no such module >&2; false", "no such module"), ("exit 0;", "exit"), ("no.sh", "no.sh")],
)
def test_a_setup_that_fails_is_refused_before_any_task(snug, setup, said):
    done = snug("run", "--setup", setup, "--", "touch", ":::", "ran", expect=2)
    assert said in done.stderr and "--setup" in done.stderr and not (snug.dir / "ran").exists()


@on("pbs")
def test_a_probe_for_a_cluster_gets_the_setup_and_is_run_again_when_it_changes(cluster):
    install(cluster.snug)
    options = ["--setup", "env.sh", "--probe", "n=tool", "--mem", "n * 1M"]
    cluster.run(*options, words="a")
    assert cluster.attempts("a", "mem") == [70 << 20]
    cluster.snug.write("newer/tool", "#!/bin/sh\necho 90\n", executable=True)
    cluster.snug.write("env.sh", "PATH=$PWD/newer:$PATH")
    line = cluster.args([*options, "--rerun"], COUNT, "a")[1:]
    (task,) = cluster.snug.json("plan", "--json", *line)
    assert task["mem"] == 90 << 20
