"""The tables hold snug's current records and other programs' records, and no others."""

import json
import shutil

import pytest

IDS = ["plain", 'a,"b"', "=1+1", "two\nlines", "caf\u00e9"]
THEIRS = {"theirs": {"v": "kept"}}


def run(snug, ids, value, *flags, expect=0, collect=("--collect", "json")):
    """With `bad` there, every task fails."""
    command = f"test ! -e bad && echo '{{\"{value}\": 1}}' # {{}}"
    return snug("run", "--name", "t", *collect, *flags, "--", command, ":::", *ids, expect=expect)


def records(snug):
    return json.loads(snug.read("snug-run/t.json"))


def tables(snug):
    return {path.name: path.read_text() for path in snug.dir.glob("snug-run/t.*")}


def add_theirs(snug, how, more=THEIRS):
    text = snug.read("snug-run/t.json")
    if how == "inserted":
        text = "{\n" + json.dumps(more)[1:-1] + "," * (text != "{}\n") + text[1:]
    else:
        layout = {"indent": 0, "separators": (", ", ": ")} if how == "a line each" else {}
        text = json.dumps({**json.loads(text), **more}, **layout)
    snug.write("snug-run/t.json", text)


def delete_campaign(snug):
    shutil.rmtree(snug.dir / "snug-run/t")


@pytest.mark.parametrize("how", ["inserted", "rewritten", "a line each"])
def test_the_record_of_a_task_that_has_since_failed_goes(snug, how):
    run(snug, IDS, "old")
    add_theirs(snug, how)
    snug.write("bad")
    run(snug, IDS[1:], "old", "--rerun", expect=1)
    assert records(snug) == {"plain": {"old": 1}, **THEIRS}
    add_theirs(snug, how, by_hand := {IDS[1]: "filled in by hand"})
    for _ in range(2):
        snug("merge")
        assert records(snug) == {"plain": {"old": 1}, **THEIRS, **by_hand}


def test_a_failed_tasks_record_that_the_first_release_kept_goes(snug):
    run(snug, ["a"], "old")
    snug.write("bad")
    run(snug, ["a", "b"], "old", "--rerun", expect=1)
    (snug.dir / "snug-run/t.jsonl").unlink()
    snug.write("snug-run/t.json", '{\n"a": {"old":1},\n"b": "theirs"\n}\n')
    snug("merge")
    assert records(snug) == {"b": "theirs"}


@pytest.mark.parametrize("how", [None, "inserted", "rewritten"])
def test_a_name_that_is_used_again_brings_back_no_record(snug, how):
    run(snug, IDS, "old")
    if how:
        add_theirs(snug, how)
    delete_campaign(snug)
    snug("plan", "--name", "t", "--collect", "json", "--", "echo", ":::", "1")
    assert "plain" in records(snug)
    assert "warning" not in run(snug, ["other"], "new").stderr
    assert records(snug) == {"other": {"new": 1}, **(THEIRS if how else {})}
    assert sorted(tables(snug)) == ["t.csv", "t.json", "t.jsonl"]
    assert "old" not in "".join(tables(snug).values())
    assert "plain" not in snug.read("snug-run/run_status.csv")


@pytest.mark.parametrize("also", [[], ["t.csv"], ["t.csv", "t.jsonl"], ["t.json"]])
@pytest.mark.parametrize("between", [False, True])
def test_no_record_comes_back_if_more_was_deleted_or_another_campaign_ran_between(
    snug, also, between
):
    run(snug, ["a", "b"], "old")
    delete_campaign(snug)
    for name in also:
        (snug.dir / "snug-run" / name).unlink()
    if between:
        snug("run", "--name", "u", "--", "echo", ":::", "1")
    snug.write("bad")
    if between and also == ["t.json"]:  # nothing is left to show that the tables are snug's
        assert "t.csv" in run(snug, ["a"], "new", expect=2).stderr
        return
    run(snug, ["a"], "new", expect=1)
    assert records(snug) == {}
    assert not [name for name, text in tables(snug).items() if ("old" in text) > ("old" in name)]


def test_tables_that_the_new_campaign_does_not_replace_are_moved_aside(snug):
    run(snug, ["a"], "k")
    snug("merge", "--split")
    shutil.copy(snug.dir / "snug-run/t.csv", snug.dir / "snug-run/t.backup.csv")
    before = tables(snug)
    delete_campaign(snug)
    assert "t.k.csv.old" in run(snug, ["a"], "new", collect=()).stderr
    moved = {name + ".old" * ("backup" not in name): text for name, text in before.items()}
    assert tables(snug) == moved


def test_an_edited_table_of_a_deleted_campaign_is_moved_aside(snug):
    run(snug, ["a"], "old")
    delete_campaign(snug)
    snug.write("snug-run/t.csv", edited := snug.read("snug-run/t.csv") + "my,notes,\n")
    snug.shell("touch -d '1 hour' snug-run/t.csv")
    run(snug, ["a"], "new")
    assert snug.read("snug-run/t.csv.old") == edited
