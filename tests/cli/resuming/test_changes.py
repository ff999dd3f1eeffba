"""What counts as a changed input, and as a changed command."""

import os

import pytest


def ran(snug):
    path = snug.dir / "ran"
    names = sorted(path.read_text().split()) if path.exists() else []
    path.unlink(missing_ok=True)
    return names


def with_inputs(snug):
    for name in "abc":
        snug.write(f"in/{name}", name + "\n")
    return ("run", "in", "-k", "--name", "n")


def test_a_task_that_edits_its_own_input_is_not_repeated(snug):
    run = with_inputs(snug)
    for _ in range(2):
        snug(*run, "--", "echo more >> {}")
    assert snug.read("in/a") == "a\nmore\n"


def test_a_changed_directory_runs_again(snug):
    snug.write("cells/one/POSCAR", "1")
    snug.write("cells/two/POSCAR", "2")
    run = ("run", "cells/one", "cells/two", "--dirs", "--", "echo {} >> ran")
    snug(*run)
    ran(snug)
    os.utime(snug.dir / "cells/one/POSCAR", (1, 1))
    snug.write("cells/two/POSCAR", "3")
    snug(*run)
    assert ran(snug) == ["cells/two"]


def test_a_run_directory_inside_an_input_is_no_change(snug):
    snug.write("cell/POSCAR", "1")
    (snug.dir / "cell/runs").mkdir()
    probe = ("--probe", "n=echo probe >> ran; echo 1; : {}", "--cpus", "n")
    run = ("run", "cell", "--dirs", "-d", "cell/runs", *probe, "--", "echo {} >> ran")
    snug(*run)
    assert ran(snug) == ["cell", "probe"]
    snug(*run)
    snug("run", "--rerun", *run[1:])
    assert ran(snug) == ["cell"]
    snug.write("cell/POSCAR", "2")
    snug(*run)
    assert ran(snug) == ["cell", "probe"]


def test_a_changed_row_runs_again_but_a_moved_column_does_not(snug):
    run = ("run", "--table", "t.csv", "--", "echo {id}{x} >> ran")
    snug.write("t.csv", "id,x\na,1\nb,2\n")
    snug(*run)
    ran(snug)
    snug.write("t.csv", "X,id\n1,a\n3,b\n")
    snug(*run)
    assert ran(snug) == ["b3"]


@pytest.mark.parametrize("options", [[], ["--batch", 2]])
def test_an_added_column_redoes_nothing(snug, options):
    run = ("run", "--table", "t.csv", *options, "--", "printf '%s\\n' {x} >> ran")
    snug.write("t.csv", "id,x\na,1\nb,2\n")
    snug(*run)
    ran(snug)
    for table in "id,note,x\na,,1\nb,old,2\n", "id,note,x,y\na,,1,7\nb,old,2,8\n":
        snug.write("t.csv", table)
        assert set(snug.statuses().values()) == {"ok"}
        snug(*run)
    snug.write("t.csv", "id,note,x,y,z\na,,1,7,0\nb,old,3,8,0\n")
    snug(*run)
    assert sorted(ran(snug)) == (["1", "3"] if options else ["3"])


def test_an_added_column_counts_for_a_command_that_may_use_it(snug):
    snug.write("t.csv", "id,x\na,1\n")
    for name, command in ("whole", "echo {row}"), ("later", "echo {x}"):
        snug("run", "--table", "t.csv", "--name", name, "--", command)
    snug.write("t.csv", "id,x,y\na,1,2\n")
    assert snug.statuses("--name", "whole") == {"a": "stale"}
    snug("run", "--table", "t.csv", "--name", "later", "--keep-results", "--", "echo {x} {y}")
    assert snug.statuses("--name", "later") == {"a": "ok"}
    snug.write("t.csv", "id,x,y\na,1,3\n")
    assert snug.statuses("--name", "later") == {"a": "stale"}


def test_env_and_the_lets_that_reach_the_command_are_part_of_it(snug):
    def run(env="1", base="2", unused="3", expect=0):
        lets = ("--let", f"base={base}", "--let", "x=base*2", "--let", f"unused={unused}")
        options = ("--name", "n", "--env", f"E={env}", *lets)
        return snug("run", *options, "--", "echo", "{x}", ":::", "a", expect=expect).stderr

    run()
    run(unused="4")
    assert "--env E" in run(env="2", expect=2)
    assert "--let base" in run(base="5", expect=2)


def test_a_rebuilt_program_is_noticed_behind_a_launcher(snug):
    line = ("run", "--", "nice", "./simulate", ":::", "a")
    snug.shell("cp $(which hog) simulate && cp $(which env) next")
    snug(*line, expect=None)
    assert "changed" not in snug(*line, expect=None).stderr
    snug.shell("mv next simulate")
    assert "'simulate' changed" in snug(*line, expect=None).stderr


def test_a_change_to_an_installed_program_is_only_noted(snug):
    snug.write("bin/tool", "#!/bin/sh\necho $1 >> ../ran\n", executable=True)
    snug.write("project/notes")
    options = dict(cwd="project", env={"PATH": f"{snug.dir}/bin:{snug.env['PATH']}"})
    snug("run", "--", "tool", ":::", "a", **options)
    snug.write("bin/tool", "#!/bin/sh\necho new $1 >> ../ran\n", executable=True)
    assert "older version" in snug("run", "--", "tool", ":::", "a", **options).stderr
    assert ran(snug) == ["a"]
