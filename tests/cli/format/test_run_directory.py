"""The run directory as docs/format.md describes it, and as data that others may have touched."""

import json
import re

import pytest

from harness import ROOT, sealed

LINE = ["run", "--name", "c", "--", "echo {} > {out}/r; echo {}", ":::", "a", "b"]
JOURNAL = "snug-run/c/journal/1.jsonl"


def records(snug):
    return [json.loads(line) for line in snug.read(JOURNAL).splitlines()]


def rewrite(snug, changed):
    snug.write(JOURNAL, "".join(map(sealed, changed)))


def tree(path):
    return {str(p.relative_to(path)): p.read_bytes() for p in path.rglob("*") if p.is_file()}


def test_every_line_is_json_with_its_checksum_and_documented_fields(snug):
    snug(*LINE)
    assert "".join(map(sealed, records(snug))) == snug.read(JOURNAL)
    source = (ROOT / "src/store/record.c").read_text()
    keys = set(re.findall(r'(?:IS\(|FILES\(|REQUEST\(|OF\(\w+, )"(\w+)"', source))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/format.md").read_text()))
    assert {key for record in records(snug) for key in record} - {"e", "crc"} <= keys <= documented


def test_small_tasks_leave_no_file_each(snug):
    snug("run", "--name", "c", "--", "echo {}; echo {} >&2", ":::", *range(100))
    assert len(list((snug.dir / "snug-run").rglob("*"))) < 10


def test_results_mirror_inputs_and_successes_leave_no_attempt(snug):
    for name in ("in/a b.cif", "in/deep/é.cif"):
        snug.write(name, name)
    snug("run", "--name", "c", "in/**/*.cif", "--", "cp {} {out}/copy")
    assert tree(snug.dir / "snug-run/c/out") == {
        f"{name}/copy": name.encode() for name in ("in/a b.cif", "in/deep/é.cif")
    }
    assert not list(snug.dir.glob("snug-run/c/attempts/*"))


def test_no_id_leaves_or_shares_its_directory(snug):
    words = ["a/b", "a", "../../../up", "/abs", ".", "..", "x" * 300, "x" * 301, "a%2Fb", "n\nl"]
    for count in (1, len(words)):
        snug("run", "--name", "c", "--", "printf %s {} > {out}/id", ":::", *words[:count])
    outs = {id: (snug.dir / task["out"]).resolve() for id, task in snug.tasks().items()}
    assert outs["a/b"] == snug.dir / "snug-run/c/out/a/b"
    for word in words:
        assert tree(outs[word]) == {"id": word.encode()}
        assert snug.dir / "snug-run/c/out" in outs[word].parents


def test_unknown_records_and_fields_are_ignored(snug):
    snug(*LINE)
    before = snug.tasks()
    later = [{**record, "added": {"x": [1, "}"]}} for record in records(snug)]
    rewrite(snug, [later[0], {"e": "invented", "id": "z"}, *later[1:]])
    assert snug("status").stderr == "" and snug.tasks() == before


@pytest.mark.parametrize("line", [LINE, ["status"], ["cat"], ["merge"], ["cancel"]])
def test_a_newer_format_is_refused_untouched(snug, line):
    snug(*LINE)
    snug.write(JOURNAL, snug.read(JOURNAL).replace('"format":2', '"format":3'))
    before = tree(snug.dir)
    assert "format 3" in snug(*line, expect=3 if line == ["merge"] else 2).stderr
    assert tree(snug.dir) == before


def test_damage_is_reported_and_costs_only_its_record(snug):
    snug(*LINE)
    lines = snug.read(JOURNAL).splitlines(keepends=True)
    at = next(i for i, line in enumerate(lines) if '"end"' in line and '"id":"a"' in line)
    lines[at] = lines[at].replace('"ok"', '"oK"')
    snug.write(JOURNAL, "".join(lines) + '{"e":"end","id":"b"\0\0\0')
    assert f"{JOURNAL}:{at + 1}" in snug("status").stderr
    assert snug.statuses() == {"a": "interrupted", "b": "ok"}
    assert f"{JOURNAL}:{at + 1}" in snug(*LINE).stderr
    assert {id: len(task["attempts"]) for id, task in snug.tasks().items()} == {"a": 2, "b": 1}


def test_a_damaged_header_loses_no_result(snug):
    snug(*LINE)
    snug.write(JOURNAL, "?" + snug.read(JOURNAL))
    snug.write(JOURNAL, snug.read(JOURNAL).replace('"runner"', '"rudder"'))
    assert sorted(snug(*LINE).stdout.split()) == ["a", "b"]
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1]


@pytest.mark.parametrize(
    "link", ["c", "c/journal", "c/tasks", "c/out", "c/attempts", "c/attempts/a", "c/jobs"]
)
def test_a_run_follows_no_link(snug, link):
    outside = snug.write("outside/1/out/mine", "kept").parents[2]
    path = snug.dir / "snug-run" / link
    path.parent.mkdir(parents=True)
    path.symlink_to(outside)
    done = snug("run", "--env", "A=b", *LINE[1:], expect=None)
    assert done.returncode != 0 and "symbolic link" in done.stderr
    assert tree(outside) == {"1/out/mine": b"kept"}


@pytest.mark.parametrize("link", ["out/a", "attempts/a/1"])
def test_a_link_in_place_of_a_result_is_replaced(snug, link):
    outside = snug.write("outside/mine", "kept").parent
    path = snug.dir / "snug-run/c" / link
    path.parent.mkdir(parents=True)
    path.symlink_to(outside)
    snug(*LINE)
    assert tree(outside) == {"mine": b"kept"}
    assert snug.read("snug-run/c/out/a/r") == "a\n"


def test_a_log_that_is_a_link_is_not_read(snug):
    snug("run", "--name", "c", "--quiet", "--", "hog", "print={}", ":::", "100K")
    log = snug.dir / "snug-run/c/attempts/100K/1/stdout"
    log.unlink()
    log.symlink_to(snug.write("private", "secret"))
    done = snug("cat", expect=3)
    assert done.stdout == "" and "symbolic link" in done.stderr


def test_the_run_directory_itself_may_be_a_link(snug):
    (snug.dir / "scratch").mkdir()
    (snug.dir / "snug-run").symlink_to("scratch")
    snug(*LINE)
    assert snug.read("scratch/c/out/a/r") == "a\n"


def test_reading_needs_no_write_permission(snug):
    snug(*LINE)
    snug.shell("chmod -R a-w snug-run")
    assert snug.statuses() == {"a": "ok", "b": "ok"} and snug("cat").stdout == "a\nb\n"
    assert "Permission denied" in snug("run", "--rerun", *LINE[1:], expect=2).stderr
    snug.shell("chmod -R u+w snug-run")


def test_a_result_that_its_task_made_read_only_is_published_and_replaced(snug):
    for flags in ([], ["--rerun"]):
        script = "mkdir {out}/d; echo {attempt} > {out}/d/r; chmod -R a-w {out}"
        snug("run", "--name", "c", *flags, "--", script + " # {}", ":::", "a")
    assert tree(snug.dir / "snug-run/c/out") == {"a/d/r": b"2\n"}
    assert not list(snug.dir.glob("snug-run/c/attempts/*"))
    snug.shell("chmod -R u+w snug-run")
