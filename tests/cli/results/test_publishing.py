"""Links and paths that a task wrote lead to the same things once its {out} is published."""

import json
import os

import pytest

LINKS = """
mkdir -p {out}/sub/deep; echo inner > {out}/r; cd {out}
ln -s {out}/r by-path; ln -s {out} sub/deep/top; ln -s "$(realpath r)" sub/by-real-path
ln -s ../r sub/relative; ln -s ../out/r round-trip; ln -s sub/deep/top/r through-a-link
ln -sr $HOME/data leaves; ln -sr $HOME/data sub/deep/leaves; ln -s $HOME/data absolute
ln -s ./sub/../leaves leaves-by-another; ln -s {out}/missing dangling; chmod a-w sub; : {}
"""
INNER = ["by-path", "sub/deep/top/r", "sub/by-real-path", "sub/relative", "round-trip"]
OUTER = ["leaves", "sub/deep/leaves", "leaves-by-another"]


@pytest.mark.parametrize("id", ["a", "x/y z/a", "/odd"])
def test_links_lead_to_the_same_files(snug, id):
    snug.write("project/data", "outer\n")
    (snug.dir / "project/disk/runs").mkdir(parents=True)
    (snug.dir / "project/snug-run").symlink_to("disk/runs")
    where = {"cwd": "project", "env": {"HOME": str(snug.dir / "project")}}
    snug("run", "--name", "c", "--", LINKS, ":::", id, **where)
    [task] = snug.json("status", "--json", **where)
    (snug.dir / "project").rename(snug.dir / "moved")
    out = snug.dir / "moved" / task["out"]
    assert {(out / name).read_text() for name in [*INNER, "through-a-link"]} == {"inner\n"}
    assert {(out / name).read_text() for name in OUTER} == {"outer\n"}
    assert os.readlink(out / "absolute") == str(snug.dir / "project/data")
    assert os.readlink(out / "sub/relative") == "../r"
    assert os.readlink(out / "dangling") == "missing"
    assert (out / "sub").stat().st_mode & 0o222 == 0


WRITER = """
import json, os, sys
path = sys.argv[1] + "/r"
open(path, "w").write("found")
row = {"path": path, "nested": [{path: os.path.relpath(path)}], "other": sys.argv[1] + ".log"}
print(json.dumps(row).replace("/", "\\\\/"))
"""


def test_paths_in_collected_json_are_the_published_ones(snug):
    snug.write("w.py", WRITER)
    snug("run", "--name", "c", "--collect", "json", "--", "python3 w.py {out} {}", ":::", "é/1")
    relative = "snug-run/c/out/é/1/r"
    path = str(snug.dir / relative)
    for _ in "run", "merge":
        record = json.loads(snug.read("snug-run/c.json"))["é/1"]
        assert record["path"] == path and record["nested"] == [{path: relative}]
        assert record["other"].endswith("/attempts/é/1/1/out.log")
        assert json.loads(snug.read("snug-run/c.jsonl")) == {"id": "é/1", "status": "ok", **record}
        assert f"ok,{path}," in snug.read("snug-run/c.csv") and snug.read(path) == "found"
        snug("merge")


def test_paths_in_a_collected_table_are_the_published_ones(snug):
    script = r"printf 'n,file\n{},%s\n' {out}/r > {out}/r"
    snug("run", "--name", "c", "--collect", "csv:r", "--", script, ":::", "1")
    assert snug.read("snug-run/c.csv").endswith(f"1,ok,1,{snug.dir}/snug-run/c/out/1/r\n")


@pytest.mark.parametrize("redirect", ["", "> {out}/list"])
def test_a_path_that_was_printed_or_saved_still_leads_to_the_file(snug, redirect):
    line = ["--name", "c", "--", f"echo {{}} > {{out}}/r; echo {{out}}/r {redirect}", ":::", "a/b"]
    for flags in [], ["--rerun"]:
        snug("run", *flags, *line)
        path = snug.read("snug-run/c/out/a/b/list") if redirect else snug("cat").stdout
        assert snug.read(path.strip()) == "a/b\n"


@pytest.mark.parametrize(
    "bulk", ["seq 300000 >> {out}/list", "for i in $(seq 24); do seq 99999 > {out}/$i; done"]
)
def test_so_does_one_in_a_large_result(snug, bulk):
    script = f"echo {{}} > {{out}}/r; echo {{out}}/r > {{out}}/list; {bulk}"
    snug("run", "--name", "c", "--", script, ":::", "a")
    assert snug.read(snug.read("snug-run/c/out/a/list").split()[0]) == "a\n"


def test_so_does_one_at_the_end_of_a_large_file(snug):
    script = "echo {} > {out}/r; { seq 300000; echo {out}/r; } > {out}/list"
    snug("run", "--name", "c", "--", script, ":::", "a")
    assert snug.read(snug.read("snug-run/c/out/a/list").split()[-1]) == "a\n"


def test_so_does_one_at_the_start_of_a_long_output(snug):
    snug("run", "--", "echo {} > {out}/r; echo {out}/r; seq 300000", ":::", "a")
    assert snug.read(snug("cat").stdout.split()[0]) == "a\n"


def test_the_link_that_keeps_such_a_path_is_no_result_to_recover(snug):
    line = ["run", "--name", "c", "--", "echo {} > {out}/r; echo {out}/r", ":::", "a"]
    snug(*line)
    journal = snug.dir / "snug-run/c/journal/1.jsonl"
    *lines, stop = journal.read_text().splitlines(keepends=True)
    assert '"stop"' in stop
    journal.write_text("".join(lines))  # as if it had been killed just before its end
    snug(*line)
    assert snug.read("snug-run/c/out/a/r") == "a\n"
