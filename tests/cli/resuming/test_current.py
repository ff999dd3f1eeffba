"""A result is ok only while the files that it came from are what they were."""

import json
import os
import shutil

import pytest

from harness import GIB, sealed, wait_for

# It says that it has begun, and waits until it is let go.
GATE = 'touch "$HOME/began"; until ls "$HOME" | grep -x go > /dev/null; do sleep 0.02; done'


def attempts(snug, *args):
    return {id: len(task["attempts"]) for id, task in snug.tasks(*args).items()}


def result(snug, id, campaign="c"):
    return snug.read(f"snug-run/{campaign}/out/{id}/r")


def inputs(snug, names="ab"):
    for name in names:
        snug.write(f"in/{name}", name + "\n")
    snug.write("ref.fa", "old\n")
    return ["run", "in", "--name", "c"]


def make_costly(snug):
    """Rewrites the journals so that each attempt took an hour. No record moves."""
    for path in snug.dir.glob("snug-run/c/journal/*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text(
            "".join(sealed({**r, "elapsed": 3600} if r["e"] == "end" else r) for r in records)
        )


def edit_while_running(snug, line, edit):
    snug.write("gate.sh", GATE)
    process = snug.start(*line)
    wait_for((snug.dir / "began").exists)
    edit()
    snug.write("go")
    said = process.communicate()[1]
    return process.returncode, said


NAMED = {
    "word": (["--", "cat ref.fa {} > {out}/r"], "ref.fa"),
    "option": (["--", "dd if=ref.fa of={out}/r; : {}"], "ref.fa"),
    "stdin": (["--", "cat - {} < ref.fa > {out}/r"], "ref.fa"),
    "variable": (["--", 'cat "$HOME/ref.fa" {} > {out}/r'], "ref.fa"),
    "env": (["--env", "R=ref.fa", "--", 'cat "$R" {} > {out}/r'], "ref.fa"),
    "second shell": (["--", "sh", "-c", "cat ref.fa {} > {out}/r"], "ref.fa"),
    "let": (["--let", 'x="ref.fa"', "--", "cat {x} {} > {out}/r"], "ref.fa"),
    "index": (["--", ": ref.fa; cat $(echo ref.fa).fai {} > {out}/r"], "ref.fa.fai"),
    "prefix": (["--", ": -x hg; cat $(echo hg).1.bt2 {} > {out}/r"], "hg.1.bt2"),
    "pattern": (["--", "cat refs/*.fa {} > {out}/r"], "refs/x.fa"),
    "directory": (["--depends", "db", "--", "cat $(find db -type f) {} > {out}/r"], "db/x/y"),
    "glob": (["--depends", "*.txt", "--", "cat $(echo k).txt {} > {out}/r"], "k.txt"),
}


@pytest.mark.parametrize("options, path", NAMED.values(), ids=NAMED)
def test_a_shared_file_is_found_and_its_change_is_seen(snug, options, path):
    line = inputs(snug) + options
    snug.write(path, "old\n")
    snug(*line)
    os.utime(snug.dir / path, (1, 1))
    assert set(snug.statuses().values()) == {"ok"}
    snug.write(path, "new\n")
    os.utime(snug.dir / path, (1, 1))
    assert set(snug.statuses().values()) == {"stale"}
    for _ in range(2):
        snug(*line)
    assert result(snug, "in/a").startswith("new\n") and set(attempts(snug).values()) == {2}


def test_only_the_task_whose_cell_or_row_changed_is_redone(snug):
    inputs(snug, "abc")
    snug.write("s.csv", "id,reads,k\nA,in/a,1\nB,in/b,1\nC,in/c,1\n")
    line = ["run", "--table", "s.csv", "--name", "c", "--", "cat {reads} > {out}/r"]
    snug(*line)
    make_costly(snug)
    snug.write("in/a", "z\n")
    snug.write("s.csv", "id,reads,k\nA,in/a,1\nB,in/b,2\nC,in/c,1\n")
    details = {id: task["detail"] for id, task in snug.tasks().items()}
    assert details == {"A": "'in/a' changed", "B": "its row changed", "C": None}
    assert {t["id"]: t["stale"] for t in snug.json("plan", "--json", *line[1:])} == {
        id: details[id] for id in "AB"
    }
    snug(*line)
    assert attempts(snug) == {"A": 2, "B": 2, "C": 1} and result(snug, "A") == "z\n"


def test_a_word_that_is_a_link_depends_on_its_target_and_a_number_on_nothing(snug):
    snug.write("target", "1")
    snug.write("7", "1")
    (snug.dir / "link").symlink_to("target")
    line = ["run", "--", "cat", ":::", "link", "7"]
    snug(*line)
    snug.write("target", "2")
    snug.write("7", "2")
    assert snug.statuses() == {"link": "stale", "7": "ok"}


def test_links_in_a_directory_count(snug):
    snug.write("raw", "1")
    snug.write("d/notes")
    (snug.dir / "d/lane").symlink_to("../raw")
    snug("run", "--dirs", "d", "--", "cat {}/lane")
    snug.write("raw", "2")
    assert snug.statuses() == {"d": "stale"}


@pytest.mark.parametrize("vary", [[], ["--vary", "k=1"]])
def test_a_new_column_does_not_redo_costly_rows_unasked(snug, vary):
    def run(*flags, **options):
        line = ["--name", "c", "--table", "t.csv", *vary, *flags, "--", "echo", "{sample_name}"]
        return snug("run", *line, **options)

    snug.write("t.csv", "Sample Name,out\na,1\nb,2\n")
    run()
    make_costly(snug)
    snug.write("t.csv", "Sample Name,note,out\na,x,1\nb,,2\nc,y,3\n")
    template = "{Sample Name},{col.out}"
    for count in 2, 3:
        said = run(expect=2).stderr
        assert f"the id of {count} finished tasks" in said and f"add --id '{template}'" in said
        run("--id", template)
        assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1, 1]
    run("--rerun-stale")
    assert sorted(snug.statuses().values()) == ["ok"] * 3 + ["withdrawn"] * 3
    snug.write("t.csv", "Sample Name,note,out,more\na,x,1,4\n")  # this redo is cheap
    assert run().stdout == "a\n"


def test_a_costly_redo_is_asked_about(snug):
    line = inputs(snug) + ["--collect", "json", "--", "cat ref.fa {} | wc -c"]
    snug(*line)
    make_costly(snug)
    snug.write("ref.fa", "newer\n")
    snug.write("in/c", "c\n")
    said = snug(*line, expect=1).stderr
    assert "2 stale tasks, since 'ref.fa' changed (about 2 core-hours)" in said
    assert "--rerun-stale" in said and "--keep-results" in said and "--writes" not in said
    assert snug.statuses() == {"in/a": "stale", "in/b": "stale", "in/c": "ok"}
    assert snug("cat", expect=None).stdout == "8\n"
    assert json.loads(snug.read("snug-run/c.json")) == {"in/c": 8}
    assert "in/a,stale,\n" in snug.read("snug-run/c.csv")
    assert "ref.fa (changed)" in snug("explain", "in/a").stdout

    snug("run", "--keep-results", "--only", "a", *line[1:])
    snug("run", "--rerun-stale", *line[1:])
    assert attempts(snug) == {"in/a": 1, "in/b": 2, "in/c": 1}
    assert json.loads(snug.read("snug-run/c.json")) == {"in/a": 6, "in/b": 8, "in/c": 8}


def test_a_missing_dependency_is_no_change_but_another_file_of_its_name_is(snug):
    line = ["run", "--name", "c", "--", "cat ref.fa {} && rm {}", ":::", "in/a"]
    inputs(snug)
    snug(*line)
    (snug.dir / "ref.fa").unlink()
    snug(*line)
    assert attempts(snug) == {"in/a": 1}
    snug.write("in/a", "another\n")
    assert snug.statuses() == {"in/a": "stale"}


@pytest.mark.parametrize("path, word", [("in/a", "'{}'"), ("ref.fa", "ref.fa")])
def test_a_change_while_the_task_runs_is_asked_about(snug, path, word):
    line = inputs(snug, "a") + ["--", "cat ref.fa {} > {out}/r; sh gate.sh"]
    status, said = edit_while_running(snug, line, lambda: snug.write(path, "other\n"))
    assert status == 1 and f"--writes {word}" in said
    snug(*line, expect=1)
    assert snug.tasks()["in/a"]["detail"] == f"'{path}' changed while the task ran"
    snug("run", "--writes", word.strip("'"), *line[1:])
    assert snug.statuses() == {"in/a": "ok"} and attempts(snug) == {"in/a": 1}


PUT_BACK = {
    "written": "cp $F keep; echo other > $F; cat keep > $F",
    "with its timestamp": "cp -p $F keep; echo other > $F; cp -p keep $F",
    "moved aside": "mv $F keep; echo other > $F; mv keep $F",
    "as a new file": "cp $F keep; rm $F; echo other > $F; rm $F; cp keep $F",
}
HARMLESS = {
    "touched": "touch $F; cat $F",
    "given a mode": "chmod 640 $F; chmod 644 $F",
    "linked": "ln $F link; rm link",
}
CASES = [(kind, path) for kind in [*PUT_BACK, *HARMLESS] for path in ["in/a", "ref.fa", "dir/x"]]
CASES.remove(("linked", "dir/x"))  # a directory's watch is not told of that


@pytest.mark.parametrize("kind, path", CASES)
def test_an_edit_that_is_undone_while_the_task_runs_is_asked_about(snug, kind, path):
    # The pause is longer than a tick of the file system's clock.
    snug.shell("mkdir in dir; for f in in/a ref.fa dir/x; do echo old > $f; done; sleep 0.02")
    line = ["run", "in", "--depends", "dir", "--", ": ref.fa {}; sh gate.sh"]
    script = f"F={path}; {({**PUT_BACK, **HARMLESS})[kind]}"
    status, said = edit_while_running(snug, line, lambda: snug.shell(script))
    asks = kind in PUT_BACK
    assert (status, "put back while the task ran" in said) == (int(asks), asks)
    if kind == "written":
        snug("run", "--keep-results", *line[1:])
        snug(*line)


DETOURS = {
    "link": ("ref", "ln -sfn v2/x ref; ln -sfn v1/x ref", True),
    "renamed link": ("ref", "mv ref keep; ln -s v2/x ref; mv keep ref", True),
    "link behind a link": ("chain", "ln -sfn v2 now; ln -sfn v1 now", True),
    "linked folder": ("$HOME/now/x", "ln -sfn v2 now; ln -sfn v1 now", True),
    "folder": ("v1/x", "mv v1 keep; mv v2 v1; mv v1 v2; mv keep v1", True),
    "link in a declared folder": ("", "ln -sfn ../v2/x dir/x; ln -sfn ../v1/x dir/x", True),
    "files beside it": ("chain", "mkdir v1/new; touch v1/y other", False),
    "modes": ("chain", "chmod -R go-r v1; touch other", False),
    "the same modes": ("chain", "chmod -R u+r v1; touch other", False),
    "another link": ("ref", "ln -sfn v2 now", False),
}


@pytest.mark.parametrize("kind", DETOURS)
def test_a_path_that_led_elsewhere_while_the_task_ran_is_asked_about(snug, kind):
    word, edit, asks = DETOURS[kind]
    # The pauses are longer than a tick of the file system's clock.
    snug.shell(
        "mkdir v1 v2 dir; echo 1 > v1/x; echo 2 > v2/x; ln -s v1/x ref; ln -s v1 now; "
        "ln -s now/x chain; ln -s ../v1/x dir/x; sleep 0.02"
    )
    flags = [] if word else ["--depends", "dir"]
    line = ["run", *flags, "--", f": {word} {{}}; sh gate.sh", ":::", "a"]
    status, said = edit_while_running(snug, line, lambda: snug.shell(f"sleep 0.02; {edit}"))
    assert (status, "put back while the task ran" in said) == (int(asks), asks)


def test_many_writes_to_one_file_cast_no_doubt_on_another(snug):
    """They are more than the kernel will queue."""
    inputs(snug, "a")
    snug.write("fill.sh", 'exec 3>"$1/x" 4>"$1/y"; for i in $(seq 9000); do echo>&3; echo>&4; done')
    snug.shell("mkdir d; echo > d/first")
    snug("run", "--dirs", "d", "--", "sh fill.sh {} ref.fa")


def test_tasks_may_each_write_a_shared_file_as_it_was(snug):
    line = inputs(snug) + ["-j", 1, "--", "cp ref.fa work.fa; : {}"]
    snug.write("work.fa", "old\n")
    snug(*line)


def test_files_that_are_being_copied_in_do_not_pass_for_edited(snug):
    line = inputs(snug) + ["-j", 2, "--", "cat {} > {out}/r; touch {/}.began; sh gate.sh"]

    def copy_on():
        for name in "ab":
            wait_for((snug.dir / f"{name}.began").exists)
            with open(snug.dir / "in" / name, "a") as file:
                file.write("more\n")

    assert edit_while_running(snug, line, copy_on)[0] == 1
    assert set(snug.statuses().values()) == {"stale"}


@pytest.mark.parametrize(
    "command",
    ["sed -i s/^/x/ {}", "echo x >> {}", "sh append.sh {}", "cat {} >> all", "gzip -k {}; rm {}"],
)
def test_an_edit_is_not_applied_twice_for_a_shared_files_sake(snug, command):
    inputs(snug)
    snug.write("append.sh", 'echo x >> "$1"')
    line = ["run", "-j", 1, "--", f": ref.fa; {command}", ":::", "in/a", "in/b"]
    snug(*line)
    snug(*line)
    snug.write("ref.fa", "new\n")
    assert "--rerun-stale" in snug(*line, expect=1).stderr
    assert set(attempts(snug).values()) == {1}


def test_what_tasks_create_is_no_dependency(snug):
    snug.write("tool.sh", 'cp "$1" "$2"; echo "$1" >> "$3"')
    line = inputs(snug, "abc") + ["--", "sh", "tool.sh", "{}", "{/}.copy", "history"]
    snug(*line)
    snug.write("a.copy", "edited")
    snug.write("in/b", "new")
    snug(*line)
    snug(*line)
    assert attempts(snug) == {"in/a": 1, "in/b": 2, "in/c": 1}


@pytest.mark.parametrize(
    "command", ["cp {} {/}.tmp; ls *.tmp", "cat {} > {/}.tmp; cat *.tmp", "rm -f *.tmp; : {}"]
)
def test_a_pattern_that_matches_what_tasks_write_is_no_dependency(snug, command):
    snug.write("old.tmp")
    line = inputs(snug, "abc") + ["--", command]
    for _ in range(2):
        snug(*line)
    assert set(attempts(snug).values()) == {1}


def test_what_a_killed_attempt_created_is_no_dependency(snug):
    snug.write("tool.sh", f'echo $$ > "$1"; echo $$ >> "$2"; {GATE}')
    line = inputs(snug, "a") + ["--", "sh", "tool.sh", "{/}.copy", "history"]
    killed = snug.start(*line)
    wait_for((snug.dir / "began").exists)
    killed.kill()
    killed.wait()
    snug.write("go")
    snug(*line)
    assert attempts(snug) == {"in/a": 2}


def test_a_lost_result_is_made_again_and_an_added_file_is_not_lost(snug):
    line = inputs(snug, "abcd") + ["--", "cp {} {out}/r"]
    snug(*line)
    out = snug.dir / "snug-run/c/out/in"
    shutil.rmtree(out / "a")
    (out / "b/r").write_text("")
    (out / "c/notes").write_text("mine")
    assert list(snug.statuses().values()) == ["stale", "stale", "ok", "ok"]
    snug.write("in/c", "new")
    assert "'in/c') had files added" in snug(*line).stderr
    assert list(attempts(snug).values()) == [2, 2, 2, 1]
    assert snug.read("snug-run/c/attempts/in/c/1/partial/notes") == "mine"


def test_a_new_check_is_applied_to_old_results(snug):
    command = ["--", "cp {} {out}/r; echo 1 > {out}/x.json; echo 2 > {out}/y.json"]
    line = inputs(snug)
    snug(*line, "--collect", "json:x.json", *command)
    snug(*line, "--collect", "json:y.json", "--expect", "r", *command)
    assert json.loads(snug.read("snug-run/c.json")) == {"in/a": 2, "in/b": 2}
    make_costly(snug)
    snug(*line, "--check", "grep -q a {out}/r", *command, expect=1)
    assert snug.statuses() == {"in/a": "ok", "in/b": "stale"}
    snug(*line, *command)
    assert set(attempts(snug).values()) == {1}


def test_an_edited_check_script_is_run_again_on_old_results(snug):
    snug.write("check.sh", 'echo >> checked; . ./limits; grep -q "$WANTED" "$1"')
    snug.write("limits", "WANTED=.")
    line = inputs(snug) + ["--check", "sh check.sh {out}/r", "--", "cp {} {out}/r"]
    snug(*line)
    make_costly(snug)

    def checks_run(expect):
        snug.write("checked")
        snug(*line, expect=expect)
        return len(snug.read("checked"))

    os.utime(snug.dir / "check.sh")
    assert checks_run(0) == 0
    snug.write("limits", "WANTED=a")
    assert [checks_run(1), checks_run(1)] == [2, 0]
    assert snug.statuses() == {"in/a": "ok", "in/b": "stale"}
    snug.write("check.sh", "echo >> checked")
    assert [checks_run(0), checks_run(0)] == [2, 0]
    (snug.dir / "check.sh").unlink()
    assert checks_run(0) == 0 and set(attempts(snug).values()) == {1}


@pytest.mark.parametrize("edited", ["check.sh", "wanted"])
def test_results_are_stale_until_an_edited_check_has_passed_them(snug, edited):
    snug.write("check.sh", 'grep -q -f "$1" "$2"\n')
    snug.write("wanted", ".\n")
    check = ["--collect", "json", "--check", "sh check.sh wanted {out}/r"]
    snug(*inputs(snug), *check, "--", "cp {} {out}/r; echo 1")
    snug.write(edited, snug.read(edited) * 2)
    assert snug.statuses() == {"in/a": "stale", "in/b": "stale"}
    said = snug("status").stdout
    assert f"'{edited}' changed since --check" in said and "to check 2 results again" in said
    snug("merge")
    assert snug("cat", expect=None).stdout == "" and json.loads(snug.read("snug-run/c.json")) == {}
    snug("resume")
    assert json.loads(snug.read("snug-run/c.json")) == {"in/a": 1, "in/b": 1}
    assert set(snug.statuses().values()) == {"ok"} and set(attempts(snug).values()) == {1}


def test_a_check_that_is_edited_during_the_run_is_run_again(snug):
    snug.write("check.sh", "true")
    line = inputs(snug, "a") + ["--check", "sh check.sh", "--", "sh gate.sh; cat {}"]
    status, said = edit_while_running(snug, line, lambda: snug.write("check.sh", "exit 0"))
    assert status == 1 and "to check 1 result again" in said
    snug("resume")
    assert snug.statuses() == {"in/a": "ok"} and attempts(snug) == {"in/a": 1}


@pytest.mark.parametrize("at_first", [True, False])
def test_a_file_that_the_check_writes_makes_nothing_stale(snug, at_first):
    snug.write("check.sh", 'echo >> "$1"')
    snug.write("seen")
    line, check = inputs(snug), ["--check", "sh check.sh seen"]
    snug(*line, *check * at_first, "--", "cat {}")
    for _ in range(2):
        assert set(snug.statuses().values()) == {"ok"}
        snug(*line, *check, "--", "cat {}")
    assert set(snug.statuses().values()) == {"ok"} and set(attempts(snug).values()) == {1}


def test_an_edit_to_a_check_that_is_no_longer_used_makes_nothing_stale(snug):
    snug.write("check.sh", "true")
    snug(*inputs(snug), "--check", "sh check.sh", "--", "cat {}")
    snug("run", "in", "--name", "c", "--", "cat {}")
    snug.write("check.sh", "false")
    assert set(snug.statuses().values()) == {"ok"}


def test_a_task_that_failed_its_check_runs_again_when_that_is_mended(snug):
    snug.write("check.sh", "false")
    line = inputs(snug, "a") + ["--check", "sh check.sh", "--", "cat {}"]
    snug(*line, expect=1)
    snug.write("check.sh", "true")
    snug(*line)


def test_a_failed_redo_moves_the_older_result_and_a_fix_runs_it_again(snug):
    line = inputs(snug, "a") + ["--", "grep -f ref.fa {} > {out}/r"]
    snug.write("ref.fa", "a\n")
    snug(*line)
    snug.write("in/a", "b\n")
    for _ in range(2):
        snug(*line, expect=1)
    assert not (snug.dir / "snug-run/c/out/in/a").exists()
    assert snug.read("snug-run/c/attempts/in/a/1/out/r") == "a\n"
    snug.write("ref.fa", "b\n")
    snug(*line)
    assert attempts(snug) == {"in/a": 3}


@pytest.mark.parametrize(
    "line", [["--table", "s.csv", "--", "cat {f}"], ["--", "cat", ":::", "a.fq"]]
)
def test_a_failure_runs_again_when_its_missing_file_appears(snug, line):
    snug.write("s.csv", "id,f\nA,a.fq\n")
    for _ in range(2):
        snug("run", *line, expect=1)
    snug.write("a.fq")
    assert "'a.fq' has appeared" in snug("run", *line).stderr
    assert list(attempts(snug).values()) == [2]


def test_a_declared_file_that_appears_is_a_change(snug):
    snug("run", "--depends", "extra/*", "--", "echo", ":::", "a")
    snug.write("extra/x")
    assert snug.statuses() == {"a": "stale"}


def test_a_file_too_large_to_hash_is_asked_about(snug):
    with open(snug.dir / "big", "wb") as file:
        file.truncate(4 * GIB)
    line = ["run", "big", "--", "head -c 1 {} | wc -c"]
    snug(*line)
    with open(snug.dir / "big", "r+b") as file:
        file.seek(70000)
        file.write(b"x")
    assert "too large to compare" in snug(*line, expect=1).stderr
    snug("run", "--keep-results", *line[1:])
    snug(*line)


def test_a_large_file_may_get_a_new_mode_or_link_but_not_a_hidden_edit(snug):
    snug.shell("mkdir d; truncate -s 2G big d/big")
    line = ["run", "--depends", "d", "--", "head -c 1 big; : {}", ":::", "a"]
    snug(*line)
    for change in "chmod 600 big d/big", "ln big one; ln d/big two":
        snug.shell(change)
        assert snug.statuses() == {"a": "ok"}
    snug(*line)
    edit = "echo x | dd of=big bs=1 seek=70000 conv=notrunc"
    snug.shell(f"sleep 0.02; touch -r big then; {edit}; touch -r then big")  # a tick later
    assert snug.statuses() == {"a": "stale"}


def test_a_copy_of_the_project_is_current_and_tracks_its_own_files(snug):
    for name in ("in/a", "ref.fa"):
        snug.write(f"p/{name}", "x")
    line = ["run", "in", "--", "cat ref.fa {} > {out}/r"]
    snug(*line, cwd="p")
    snug.shell("cp -r p q")
    assert snug.statuses("-d", "q/snug-run") == {"in/a": "ok"}
    snug.write("q/ref.fa", "y")
    assert snug.statuses("-d", "q/snug-run") == {"in/a": "stale"}
    assert snug.statuses("-d", "p/snug-run") == {"in/a": "ok"}


@pytest.mark.parametrize("module", ["helper.py", "pkg/deep.py", "lib/far.py", "late.py"])
def test_imported_modules_count(snug, module):
    for name in ("helper.py", "pkg/deep.py", "lib/far.py", "late.py"):
        snug.write(name, "K = 1\n")
    snug.write("pkg/__init__.py", "from . import deep\n")
    snug.write(
        "an.py",
        "import sys, helper as h\nsys.path.insert(0, 'lib')\nfrom pkg import (\n deep)\n"
        "def f(x):\n    from far import K\n    "
        "return K + h.K + deep.K + __import__('late').K\n",
    )
    line = ["run", "--name", "c", "--python", "an.py:f", ":::", "a"]
    snug(*line)
    snug.write(module, "K = 200\n")
    snug(*line)
    assert json.loads(snug.read("snug-run/c.json")) == {"a": 203}


def test_a_module_counts_even_if_another_was_unloaded_meanwhile(snug):
    snug.write("late.py", "K = 1\n")
    snug.write("spare.py", "")
    snug.write(
        "an.py",
        "import sys, spare\ndef f(x):\n    if x == 'b':\n        sys.modules.pop('spare')\n"
        "        return __import__('late').K\n    return 0\n",
    )
    line = ["run", "--name", "c", "-j", 1, "--python", "an.py:f", ":::", "a", "b"]
    snug(*line)
    snug.write("late.py", "K = 200\n")
    snug(*line)
    assert json.loads(snug.read("snug-run/c.json"))["b"] == 200


def test_a_worker_that_loaded_an_older_script_gets_no_further_task(snug):
    source = "import os\ndef f(x):\n    os.system('sh gate.sh')\n    return %s\n"
    snug.write("an.py", source % 1)
    line = ["run", "--name", "c", "-j", 1, "--python", "an.py:f", ":::", "a", "b"]
    edit_while_running(snug, line, lambda: snug.write("an.py", source % 200))
    assert json.loads(snug.read("snug-run/c.json")) == {"b": 200}


STAGES = """
defaults: {inputs: [in/]}
campaigns:
  one:
    command: grep -v bad {} | cut -c1 > {out}/r
  two:
    after: one
    command: cat {one.out}/r > {out}/r
"""


def test_a_later_stage_follows_the_earlier(snug):
    inputs(snug, "abcd")
    snug.write("snug.yaml", STAGES)
    snug("run")
    for name, text in dict(a="z\n", b="b, and the same result\n", c="bad\n").items():
        snug.write(f"in/{name}", text)
    (snug.dir / "in/d").rename(snug.dir / "in/e")
    assert set(snug.statuses("--name", "two").values()) == {"stale", "ok"}
    snug("run", expect=1)
    assert snug.statuses("--name", "two") == {
        "in/a": "ok",
        "in/b": "ok",
        "in/c": "stale",
        "in/d": "withdrawn",
        "in/e": "ok",
    }
    assert result(snug, "in/a", "two") == "z\n"


def test_a_later_task_is_current_again_if_the_earlier_result_is_the_same(snug):
    snug.write("in/a", "a\n")
    snug.write("s.csv", "id,reads\nA,in/a\n")
    stages = STAGES.replace("inputs: [in/]", "table: s.csv").replace("{} |", "{reads} |")
    snug.write("snug.yaml", stages)
    snug("run")
    snug.write("in/a", "again\n")
    assert snug.statuses("--name", "two") == {"A": "stale"}
    snug("run")
    assert attempts(snug, "--name", "one") == {"A": 2}
    assert attempts(snug, "--name", "two") == {"A": 1}


def test_a_removed_row_is_withdrawn_and_comes_back(snug):
    line = ["run", "--table", "s.csv", "--name", "c", "--collect", "json", "--", "echo {dose}"]
    snug.write("s.csv", "id,dose\nA,1\nB,2\n")
    snug(*line)
    snug.write("s.csv", "id,dose\nA,1\n")
    snug("run", "--only", "A", *line[1:])
    assert snug.statuses()["B"] == "ok"
    assert "1 task is withdrawn" in snug(*line).stderr
    assert snug.statuses() == {"A": "ok", "B": "withdrawn"}
    assert "B" not in snug.read("snug-run/c.csv") + snug.read("snug-run/c.json")
    assert "c,B,withdrawn" in snug.read("snug-run/run_status.csv")
    snug.write("s.csv", "id,dose\nA,1\nB,2\n")
    snug(*line)
    assert snug.statuses()["B"] == "ok" and attempts(snug) == {"A": 1, "B": 1}


def test_readers_see_the_table_as_it_is_now(snug):
    snug.write("s.csv", "id,dose\nA,1\nB,2\nC,3\n")
    line = ["run", "--table", "s.csv", "--name", "c", "--collect", "json", "--"]
    snug(*line, "echo {dose} | tee {out}/r")
    gather = ["run", "--gather", "c", "--name", "all", "--", "cat {c.out}/r"]
    assert snug(*gather).stdout.split() == ["1", "2", "3"]
    snug.write("s.csv", "id,dose\nA,1\nC,4\n")
    assert snug.statuses("--name", "c") == {"A": "ok", "B": "withdrawn", "C": "stale"}
    assert set(snug.statuses("--name", "all").values()) == {"stale"}
    assert snug("cat", "--name", "c", expect=None).stdout == "1\n"
    snug("merge")
    assert json.loads(snug.read("snug-run/c.json")) == {"A": 1}
    snug.write("s.csv", "id,dose\nA,1\nC,3\n")
    assert snug(*gather).stdout.split() == ["1", "3"]
    snug.write("s.csv", 'id,dose\n"A,1\n')  # a table that cannot be read shows no change
    assert set(snug.statuses("--name", "c").values()) == {"ok"}
    snug.write("s.csv", "id,dose\nA,1\n")
    snug(*line, "echo {dose} | tee {out}/r")
    snug.write("s.csv", "id,dose\nA,1\nB,2\n")
    assert snug(*gather).stdout.split() == ["1", "2"]


def test_a_table_that_is_edited_as_the_run_starts_is_not_taken_for_the_one_that_ran(snug):
    snug.write("s.csv", "id,dose\nA,1\nB,2\n")
    probe = "p=sleep 0.02; printf 'id,dose\\nA,5\\n' > s.csv; echo 1"  # a tick after the listing
    snug("run", "--table", "s.csv", "-j", 1, "--probe", probe, "--", "echo {dose} {p}")
    assert snug.statuses() == {"A": "stale", "B": "withdrawn"}


def test_other_unlisted_tasks_stay_until_they_are_withdrawn(snug):
    snug.write("x.csv", "id,v\nA,1\n")
    snug.write("y.csv", "id,v\nB,1\n")
    line = ["--name", "c", "--", "echo {v}"]
    snug("run", "--table", "x.csv", *line)
    assert "1 earlier task is no longer listed" in snug("run", "--table", "y.csv", *line).stderr
    assert snug.statuses() == {"A": "ok", "B": "ok"}
    snug("run", "--table", "y.csv", "--withdraw-unlisted", *line)
    assert snug.statuses() == {"A": "withdrawn", "B": "ok"}


def test_a_touch_is_hashed_once(snug):
    line = inputs(snug) + ["--", "cat ref.fa {}"]
    snug(*line)
    snug.shell("touch ref.fa in/a; sleep 0.05")  # longer than a tick of the file system's clock
    snug(*line)
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    trace = ["strace", "-fy", "-o", "trace", "-e", "trace=pread64", snug.bin / "snug", *line]
    snug.call(trace, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert "1.jsonl>" in snug.read("trace")
    assert "ref.fa>" not in snug.read("trace") and "in/a>" not in snug.read("trace")


def test_a_checkpoint_from_another_reference_is_not_resumed(snug):
    command = "test -e {out}/ck || cp ref.fa {out}/ck; cp {out}/ck {out}/r; ls | grep -x go; : {}"
    line = inputs(snug, "a") + ["--checkpoint", "ck", "--", command]
    snug(*line, expect=1)
    make_costly(snug)
    snug.write("ref.fa", "new\n")
    snug.write("go")
    snug("run", "--retry-failed", *line[1:])
    assert result(snug, "in/a") == "new\n"
