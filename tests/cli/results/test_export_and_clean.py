"""Getting results out of the run directory, and freeing its disk space."""

import os
import re

import pytest

from harness import wait_for

COPY = ["run", "--name", "c", "in", "--", "mkdir {out}/sub; cp {} {out}/r; echo x > {out}/sub/s"]
SECOND_TRY = "echo try {attempt} >&2; seq 9999 > {out}/r; test {attempt}{} = 2a"


def files(snug, folder):
    root = snug.dir / folder
    return {str(p.relative_to(root)) for p in root.rglob("[!.]*") if p.is_file()}


@pytest.fixture
def done(snug):
    snug.shell("mkdir in; echo 1 > in/a.txt; echo 2 > in/b.txt")
    snug(*COPY)
    return snug


def test_export_follows_the_results_and_deletes_nothing(done):
    done("export", "x")
    assert files(done, "x") == {f"in/{n}.txt/{f}" for n in "ab" for f in ("r", "sub/s")}
    assert "0 new" in done("export", "x").stderr
    done.write("in/a.txt", "changed")
    assert "'x/in/a.txt/r' is an earlier copy" in done("export", "x").stderr
    assert done.read("x/in/a.txt/r") == "1\n"
    done("resume")
    assert "earlier copy" not in done("export", "x").stderr
    assert done.read("x/in/a.txt/r") == "changed"


def test_export_copies_standard_output_where_there_is_no_out(snug):
    snug.shell("mkdir in; echo 1 > in/short; seq 20000 > in/long; touch in/silent")
    snug("run", "in", "--", "cat")
    snug("export", "--as", "{/}.txt", "--link", "x")
    assert files(snug, "x") == {"short.txt", "long.txt"}
    assert [snug.read(f"x/{n}.txt") for n in ("short", "long")] == ["1\n", snug.read("in/long")]
    snug.write("in/short", "2\n")
    snug("resume")
    assert "1 new" in snug("export", "--as", "{/}.txt", "x").stderr
    assert snug.read("x/short.txt") == "2\n"
    snug("export", "y")
    assert files(snug, "y") == {"in/short/stdout", "in/long/stdout"}


def test_export_copies_tables_with_only_current_results(snug):
    snug.shell("mkdir in; echo 1 > in/a; echo 2 > in/b")
    snug("run", "--name", "c", "--collect", "json", "in", "--", "cat")
    snug.write("in/b", "33\n")
    snug("export", "x")
    assert files(snug, "x") == {"c.csv", "c.json", "c.jsonl"}
    assert snug.read("x/c.csv") == "id,status,result\nin/a,ok,1\nin/b,stale,\n"


def test_an_exported_table_is_new_only_if_it_changed(snug):
    snug.write("a", "1\n")
    snug("run", "--collect", "json", "a", "--name", "c", "--", "cat")
    assert "; 3 new" in snug("export", "x").stderr
    assert "; 0 new" in snug("export", "x").stderr
    snug.write("a", "2\n")
    snug("resume")
    assert "; 3 new" in snug("export", "x").stderr
    assert snug.read("x/c.csv") == "id,status,result\na,ok,2\n"


def test_export_refuses_a_folder_among_the_results(done):
    assert "own folder" in done("export", "snug-run/c/out/in/a.txt/new", expect=2).stderr


def test_clean_counts_the_results_in_the_whole(snug):
    snug("run", "--", "head -c {} /dev/urandom > {out}/r", ":::", "3M")
    assert re.search(r" 3(\.\d+)? MiB  everything", snug("clean").stdout)


def test_export_renames_by_a_template_and_can_link(done):
    done("export", "--as", "{/.}.{file}", "--link", "x")
    assert files(done, "x") == {"a.r", "b.r", "a.sub/s", "b.sub/s"}
    assert os.path.samefile(done.dir / "x/a.r", done.dir / "snug-run/c/out/in/a.txt/r")


@pytest.mark.parametrize(
    "name, why",
    [("{file}", "two files"), ("../{id}/{file}", "inside"), ("{mem}{file}", "cannot use")],
)
def test_export_refuses_names_that_cannot_work(done, name, why):
    assert why in done("export", "--as", name, "x", expect=2).stderr
    assert not (done.dir / "x").exists()


@pytest.mark.parametrize("exported", [False, True])
def test_export_replaces_no_file_of_the_users(done, exported):
    if exported:
        done("export", "x")
    done.shell("mkdir -p x/in/b.txt; echo mine > x/in/b.txt/r")
    assert "in the way" in done("export", "x", expect=2).stderr
    assert done.read("x/in/b.txt/r") == "mine\n"


def test_clean_frees_failed_attempts_and_keeps_their_logs(snug):
    snug("run", "--name", "c", "--", SECOND_TRY, ":::", "a", "b", expect=1)
    snug("resume", "--retry-failed", expect=1)
    assert "clean --failed" in snug("status").stdout and "KiB" in snug("clean").stdout
    assert len(files(snug, "snug-run/c/attempts")) == 3
    snug("clean", "--failed")
    assert not files(snug, "snug-run/c/attempts") and "clean" not in snug("status").stdout
    assert snug.statuses() == {"a": "ok", "b": "error"} and snug("logs", "b").stdout == "try 2\n"


def test_clean_keeps_checkpoints_that_are_needed(snug):
    snug("run", "--name", "c", "--checkpoint", "r", "--", SECOND_TRY, ":::", "b", expect=1)
    snug("clean", "--failed")
    assert "b/1/out/r" in files(snug, "snug-run/c/attempts")


def test_clean_frees_withdrawn_results(done):
    done.shell("rm in/b.txt")
    done("resume", "--withdraw-unlisted")
    done("clean", "--withdrawn")
    assert files(done, "snug-run/c/out") == {"in/a.txt/r", "in/a.txt/sub/s"}


def test_clean_all_takes_one_named_campaign_and_only_its_own_files(done):
    done.write("r.json", '{"x": 1}')
    for name in "d", "d.e":
        done("run", "--name", name, "--collect", "json", "--", "cat", ":::", "r.json")
    done("clean", "--all", expect=2)
    done("clean", "--all", "--name", "d")
    left = {name for name in os.listdir(done.dir / "snug-run") if name.startswith("d")}
    assert left == {"d.e", "d.e.csv", "d.e.json", "d.e.jsonl"}
    assert "\nd," not in done.read("snug-run/run_status.csv")
    done.shell("echo mine > snug-run/c/notes")
    done("clean", "--all", "--name", "c")
    assert files(done, "snug-run/c") == {"notes"}


def test_clean_all_refuses_a_live_campaign(snug):
    snug.start("run", "--name", "c", "--", "touch on; sleep 99; : {}", ":::", "a")
    wait_for((snug.dir / "on").exists)
    assert "is running" in snug("clean", "--all", "--name", "c", expect=2).stderr


def test_clean_all_leaves_nothing_of_a_campaign_with_env_values_and_failures(snug):
    flags = ["--name", "c", "--env", "KEY=x", "--collect", "json"]
    snug("run", *flags, "--", f"seq 99999 >&2; {SECOND_TRY}", ":::", "a", "b", expect=1)
    snug("resume", "--retry-failed", expect=1)
    snug("clean", "--all", "--name", "c")
    assert not os.listdir(snug.dir / "snug-run")


def test_clean_all_keeps_what_the_user_added_to_an_older_result_or_a_table(snug):
    snug("run", "--name", "c", "--collect", "json", "--", "echo {} | tee {out}/r", ":::", "1", "2")
    snug.shell("echo mine > snug-run/c/out/1/notes")
    snug("resume", "--rerun")
    snug.shell("echo mine > snug-run/c/attempts/1/todo; echo 3,ok,3 >> snug-run/c.csv")
    assert "c.csv' stays" in snug("clean", "--all", "--name", "c").stderr
    kept = {f"c/attempts/1/{name}" for name in ("todo", "1/partial/notes", "1/partial/r")}
    assert files(snug, "snug-run") == kept | {"c.csv"}


@pytest.mark.parametrize("is_killed", [False, True])
def test_clean_keeps_an_input_that_a_failed_attempt_took(snug, is_killed):
    snug.write("in/a", "the only copy")
    ending = "touch on; sleep 99" if is_killed else "false"
    run = snug.start("run", "in", "--name", "c", "--", f"mv {{}} {{out}}/x; {ending}")
    if is_killed:
        wait_for((snug.dir / "on").exists)
        run.kill()
    run.wait()
    wait_for(lambda: snug.statuses()["in/a"] != "running")
    assert "clean --failed" not in snug("status").stdout
    snug("clean", "--failed")
    assert snug.read("snug-run/c/attempts/in/a/1/out/x") == "the only copy"
    snug.write("in/a", "the only copy")
    snug("clean", "--failed")
    assert not (snug.dir / "snug-run/c/attempts/in/a/1/out").exists()


def test_export_follows_links_to_folders_of_results_only(snug):
    snug.write("db/big")
    snug("run", "--name", "one", "--", "echo {} > {out}/r", ":::", "a")
    script = (
        "cd {out}; mkdir d; echo {} > d/r; ln -s d latest; ln -s .. d/up; ln -s $HOME/db db; "
        "ln -s $HOME/snug-run/one/out/a earlier"
    )
    snug("run", "--name", "two", "--", script, ":::", "a")
    assert "a/db', which is a link to a folder" in snug("export", "x").stderr
    assert files(snug, "x") == {"a/d/r", "a/latest/r", "a/earlier/r"}


def test_a_moved_project_is_read_from_anywhere(snug):
    snug.shell("mkdir -p old/in; echo 1 > raw; ln -s ../../raw old/in/a")
    snug("run", "in", "--", "cat", cwd="old")
    snug.shell("mv old 'new one'")
    assert snug("logs", "-d", "new one/snug-run", "new one/in/a").stdout == "1\n"
    by_hand = snug("explain", "-d", "new one/snug-run", "in/a").stdout.splitlines()[-1]
    assert snug.shell(by_hand).stdout == "1\n"
