"""Files that a command names indirectly, and what must not be redone or kept unasked."""

import os

import pytest

IMPORTS = "import helper\n"


@pytest.mark.parametrize(
    "command, changed",
    [
        ("cat {}_R{1,2}.fq", "a_R2.fq"),
        ("cat {}_R[12].fq", "a_R2.fq"),
        ("cat {}_{R{1,2}.fq,R1.fq}", "a_R2.fq"),
        ("cat chr{08..10}.txt; : {}", "chr09.txt"),
        ("cd sub && sh s.sh {}", "sub/s.sh"),
        ("(cd sub/; ./s.sh {})", "sub/s.sh"),
        ("cd sub; cat {}.txt", "sub/a.txt"),
        ("python3 -m pkg", "helper.py"),
        ("python3 -B -m pkg.part", "pkg/part.py"),
        ("./tool", "helper.py"),
        ("python3 -c 'import sys, helper; print(sys.argv)' {}", "helper.py"),
        ("""python3 -c 'from pkg import part; print("{}")'""", "pkg/part.py"),
        ("cd pkg && python3 -c 'import part' {}", "pkg/part.py"),
        ("PYTHONPATH=none:pkg python3 -m part {}", "pkg/part.py"),
        ("export PYTHONPATH=pkg; python3 uses_part.py {}", "pkg/part.py"),
    ],
)
def test_a_change_to_a_named_file_is_noticed(snug, command, changed):
    for name in "a_R1.fq a_R2.fq chr08.txt chr09.txt chr10.txt sub/a.txt helper.py".split():
        snug.write(name, "1\n")
    snug.write("sub/s.sh", "#!/bin/sh\n", executable=True)
    snug.write("pkg/__main__.py", IMPORTS)
    snug.write("pkg/part.py", "1\n")
    snug.write("uses_part.py", "import part\n")
    snug.write("tool", "#!/usr/bin/env python3\n" + IMPORTS, executable=True)
    snug("run", "--", command, ":::", "a")
    assert snug.statuses() == {"a": "ok"}
    snug.write(changed, "22\n")
    assert snug.statuses() == {"a": "stale"}


LIBRARIES = ["lib.sh", "settings", "bin/near.sh", "helper.py", "step.py", "util.R", "util.pl"]


@pytest.mark.parametrize(
    "script, text, loaded",
    [
        ("main.sh", "source lib.sh", {"lib.sh", "settings"}),
        ("main.sh", 'if true; then . "$PWD/settings"; fi', {"settings"}),
        ("main.sh", '. "$(dirname "$0")/near.sh"', {"bin/near.sh"}),
        ("main.sh", 'D=${0%/*}; "$D"/near.sh; . $D/../settings', {"bin/near.sh", "settings"}),
        ("main.sh", "x=$(python3 step.py $1)", {"step.py", "helper.py"}),
        ("main.sh", "python3 - <<END\nimport helper\nEND", {"helper.py"}),
        ("main", "#!/bin/bash\nRscript util.R", {"util.R"}),
        ("main.sh", '# . lib.sh\necho "see step.py"; cat settings; : > util.R; R util.R', set()),
        ("main.sh", ". bin/../bin/main.sh; . ~/.bashrc", set()),
        ("main.R", 'source(file.path(here, "util.R")) # source("step.py")', {"util.R"}),
        ("main.pl", 'require "./util.pl";', {"util.pl"}),
    ],
)
def test_the_code_that_a_script_loads_counts(snug, script, text, loaded):
    for name in LIBRARIES + [".bashrc"]:
        snug.write(name)
    snug.write("lib.sh", ". ./settings\n")
    snug.write("step.py", IMPORTS)
    snug.write(f"bin/{script}", text + "\n")
    snug("run", "--", f": bin/{script} {{}}", ":::", "a", env={"PWD": str(snug.dir)})
    for name in LIBRARIES + [".bashrc"]:
        snug.write(name, "changed\n")
    lines = snug("explain", "a").stdout.splitlines()
    changed = {os.path.normpath(line.split()[-2]) for line in lines if line.endswith("(changed)")}
    assert changed == loaded


@pytest.mark.parametrize(
    "command", ["cd sub; echo {} >> all; wc all", "touch {}.{x,y}", "cd sub; date +%N > {}; cat {}"]
)
def test_what_is_written_there_is_no_dependency(snug, command):
    snug.write("sub/all", "old\n")
    for _ in range(2):
        snug("run", "--", command, ":::", "a", "b")
    assert [len(record["attempts"]) for record in snug.tasks().values()] == [1, 1]


def test_an_edit_is_not_repeated_for_another_of_its_files(snug):
    for name in ["in/a", "in/b", "a.mate", "b.mate"]:
        snug.write(name, "1\n")
    command = ["run", "in", "--", "sed -i s/$/X/ {}; cat {/}.mate"]
    snug(*command)
    snug.write("a.mate", "22\n")
    assert "--rerun-stale" in snug(*command, expect=1).stderr
    assert snug.read("in/a") == "1X\n"
    snug.write("in/a", "new\n")
    snug(*command)
    assert (snug.read("in/a"), snug.read("in/b")) == ("newX\n", "1X\n")


def test_an_edit_is_not_repeated_for_a_changed_row(snug):
    snug.write("a.txt", "1\n")
    snug.write("b.txt", "1\n")
    command = ["run", "--table", "s.csv", "--id", "name", "--", "sed", "-i", "s/$/{tag}/", "{file}"]
    snug.write("s.csv", "name,file,tag\na,a.txt,X\nb,b.txt,X\n")
    snug(*command)
    snug.write("s.csv", "name,file,tag\na,a.txt,Y\nb,b.txt,X\n")
    assert "--rerun-stale" in snug(*command, expect=1).stderr
    assert snug.read("a.txt") == "1X\n"


@pytest.mark.parametrize("name", ["a", "c"])
def test_a_cells_file_is_tracked_from_where_its_task_left_it(snug, name):
    for file, text in [("a", "1\n"), ("b", "2\n"), ("c", "no digit\n")]:
        snug.write(file, text)
    snug.write("s.csv", "id,file\nA,a\nB,b\nC,c\n")
    command = ["run", "--table", "s.csv", "--", "sed", "-i", "s/[0-9]/&X/", "{file}"]
    snug(*command)
    snug.write(name, "33\n")
    snug(*command)
    snug(*command)
    assert (snug.read(name), snug.read("b")) == ("3X3\n", "2X\n")


def test_a_run_asks_where_a_cells_file_may_be_a_result(snug):
    for name in ["a", "b", "c", "a.out", "b.out", "c.out"]:
        snug.write(name, name)
    snug.write("s.csv", "id,file,result\nA,a,a.out\nB,b,b.out\nC,c,c.out\n")
    command = ["run", "--table", "s.csv", "--", "cp", "{file}", "{result}"]
    snug(*command)
    snug.write("a.out", "annotated")
    assert "'a.out' changed, and a redo would write to it" in snug(*command, expect=1).stderr
    snug("run", "--keep-results", *command[1:])
    snug(*command)
    assert snug.read("a.out") == "annotated"


def test_a_run_takes_what_it_outdates_out_of_a_later_stages_table(snug):
    snug.write("in/a", "1\n")
    snug.write("in/b", "2\n")
    first = ["run", "in", "--name", "one", "--", "cp {} {out}/x"]
    snug(*first)
    second = ["run", "in", "--name", "two", "--after", "one"]
    snug(*second, "--collect", "json", "--", "cat {one.out}/x")
    snug.write("in/a", "33\n")
    snug(*first)
    assert snug.read("snug-run/two.csv").split()[1:] == ["in/a,stale,", "in/b,ok,2"]


def test_a_script_that_a_script_makes_is_no_dependency(snug):
    snug.write("main.sh", 'echo "echo $$" | dd of=job.sh; sh job.sh')
    for options in [], ["--rerun"]:
        snug("run", *options, "--", "sh", "main.sh", ":::", "a")
