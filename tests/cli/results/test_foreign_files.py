"""snug never replaces or removes a file that it did not write."""

import json
import shutil

import pytest

from harness import ROOT

RUN = ["run", "-d", "mine", "--name", "t", "--collect", "json"]
TASK = ["--", "touch ran {out}/r; echo {}", ":::", "1"]


def files(top):
    return {path: path.read_bytes() for path in top.rglob("*") if path.is_file()}


def assert_refused(snug, name, *line, expect=2):
    before = files(snug.dir)
    said = snug(*line, expect=expect).stderr
    assert f"{name}' would be replaced, but snug did not write it" in said
    assert files(snug.dir) == before


@pytest.mark.parametrize(
    "name, text",
    [
        ("t.csv", "id,dose\n1,5\n"),
        ("t.csv", "id,status,notes\n1,ok,like one of snug's\n"),
        ("t.jsonl", '{"id":"1","status":"ok"}\n'),
        ("t.json", '[{"id": 1}]'),
        ("t.json", '{"id": 1}\n{"id": 2}\n'),
        ("run_status.csv", "run,status\n1,done\n"),
        ("t/out/1/plot.png", "a plot"),
        ("t/attempts/1/1/notes", "notes"),
        ("t/jobs/1.env", "A=b"),
        ("t/merged", "all samples"),
        ("t/learned", "a model"),
    ],
)
def test_a_run_is_refused_before_anything_starts(snug, name, text):
    snug.write(f"mine/{name}", text)
    assert_refused(snug, f"mine/{name}", *RUN, *TASK)
    assert_refused(snug, f"mine/{name}", "plan", *RUN[1:], *TASK)


def test_a_link_under_a_tables_name_is_left_alone(snug):
    snug.write("mine/sheet.csv", "id\n1\n")
    (snug.dir / "mine/t.csv").symlink_to("sheet.csv")
    assert_refused(snug, "mine/t.csv", *RUN, *TASK)
    assert (snug.dir / "mine/t.csv").is_symlink()


def test_files_that_are_in_no_danger_stop_nothing(snug):
    for name in "t.csv", "t/notes.txt", "report.html":
        snug.write(f"mine/{name}", "id,status\n1,ok\n")
    before = files(snug.dir)
    snug(*RUN[:-2], *TASK)
    snug("merge", "-d", "mine")
    assert before.items() <= files(snug.dir).items()
    assert_refused(snug, "mine/t.csv", *RUN, *TASK)


def test_every_stage_is_checked_before_the_first_starts(snug):
    first = {"command": "touch ran {out}/{}", "inputs": ["snug.yaml"]}
    second = {**first, "command": "echo 1; : {a.out}", "after": ["a"], "collect": "json"}
    snug.write("snug.yaml", json.dumps({"campaigns": {"a": first, "b": second}}))
    snug.write("snug-run/b.csv", "mine")
    assert_refused(snug, "snug-run/b.csv", "run")


def test_a_folder_in_the_place_of_a_new_result_is_refused(snug):
    snug(*RUN, *TASK)
    snug.write("mine/t/out/2/by-hand", "mine")
    assert_refused(snug, "mine/t/out/2/by-hand", *RUN, *TASK, "2")


def test_a_file_that_appears_during_the_run_is_kept(snug):
    said = snug(*RUN, "--", "echo mine > mine/t.csv; echo {}", ":::", "1", expect=3).stderr
    assert "'mine/t.csv' would be replaced" in said and snug.read("mine/t.csv") == "mine\n"
    (snug.dir / "mine/t.csv").unlink()
    snug("merge", "-d", "mine")
    assert snug.read("mine/t.csv") == "id,status,result\n1,ok,1\n"


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.k.csv", "t.k.json", "run_status.csv"])
def test_merge_replaces_only_tables(snug, name):
    snug(*RUN, "--", """echo '{"k": 1}'; : {}""", ":::", "1")
    snug.write(f"mine/{name}", "id,status\n1,treated\n")
    assert f"'mine/{name}'" in snug("merge", "-d", "mine", "--split", expect=3).stderr
    assert snug.read(f"mine/{name}") == "id,status\n1,treated\n"


def test_split_leaves_another_campaigns_table_alone(snug):
    snug(*RUN, "--", """echo '{"k": 1}'; : {}""", ":::", "1")
    snug("run", "-d", "mine", "--name", "t.k", "--collect", "json", "--", "echo", ":::", "2")
    split = snug("merge", "-d", "mine", "--name", "t", "--split").stdout.split()[-2]
    assert snug.read(split) == "id,status,k\n1,ok,1\n"
    assert snug.read("mine/t.k.csv") == "id,status,result\n2,ok,2\n"


def test_a_table_that_was_edited_is_moved_aside(snug):
    snug(*RUN, *TASK)
    snug.write("mine/t.csv", edited := "id,status,result,notes\n1,ok,1,checked by hand\n")
    assert "mine/t.csv.old" in snug(*RUN, *TASK, "2").stderr
    snug(*RUN, *TASK, "2", "3")
    assert [path.read_text() for path in snug.dir.glob("mine/*.old*")] == [edited]


@pytest.mark.parametrize("id, copies", [("1", 1), ("other", 0)])
def test_another_programs_records_are_never_lost(snug, id, copies):
    snug.write("mine/t.json", text := json.dumps({id: "a year of work"}))
    snug(*RUN, *TASK)
    snug("merge", "-d", "mine")
    assert json.loads(snug.read("mine/t.json")) == {id: "a year of work", "1": 1}
    assert [path.read_text() for path in snug.dir.glob("mine/*.old*")] == [text] * copies


@pytest.mark.parametrize("lost", ["mine/t", "mine/t/written"])
def test_snugs_own_tables_are_known_without_its_notes(snug, lost):
    snug(*RUN, *TASK)
    snug.shell(f"rm -r {lost}")
    snug(*RUN, *TASK, "2")
    assert snug.read("mine/t.csv") == "id,status,result\n1,ok,1\n2,ok,2\n"
    assert not list(snug.dir.glob("mine/*.old*"))


def test_format_1s_run_status_is_known(snug):
    shutil.copy(ROOT / "tests/fixtures/format1/snug-run/run_status.csv", snug.dir)
    snug("run", "-d", ".", "--name", "t", "--", "echo", ":::", "1")
    assert "\nt,1,ok," in snug.read("run_status.csv")


@pytest.mark.parametrize(
    "name, line",
    [
        ("mine/report.html", ["report", "-d", "mine"]),
        ("thesis.html", ["report", "-d", "mine", "-o", "thesis.html"]),
        ("thesis.html", ["report", "-d", "mine", "-o", "link"]),
        ("used.json", ["exec", "--record", "used.json", "--", "true"]),
    ],
)
def test_a_report_or_record_replaces_only_its_like(snug, name, line):
    snug(*RUN, *TASK)
    (snug.dir / "link").symlink_to("thesis.html")
    snug.write(name, "<!doctype html>\n<title>mine</title>")
    assert_refused(snug, name, *line)
    snug.write(name, "")  # as mktemp leaves it
    snug(*line)
    snug(*line)
    assert snug.read(name)
