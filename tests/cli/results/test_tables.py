"""--collect and merge: the tables of results."""

import csv
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import wait_for

BIG = "123456789012345678901234567890"


def collect(snug, results, *options, form="json", expect=0):
    """Runs a campaign `t` whose tasks print the given texts."""
    for name, text in results.items():
        snug.write(name, text)
    snug("run", "--name", "t", "--collect", form, *options, *results, "--", "cat", expect=expect)


def table(snug, name="t.csv"):
    with open(snug.dir / "snug-run" / name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def records(snug):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(snug.read("snug-run/t.json"), parse_constant=refuse)


def test_every_input_has_a_row_and_numbers_keep_their_text(snug):
    first = f'{{"e": -1.50, "cell": {{"a": 1E5, "n": {BIG}}}, "xs": [1, NaN], "r": NaN}}'
    collect(snug, {"a": first, "b": "Done.", "c": '{"late": true, "e": null}', "d": ""}, expect=1)
    assert table(snug) == [
        ["id", "status", "e", "cell.a", "cell.n", "xs", "r", "late"],
        ["a", "ok", "-1.50", "1E5", BIG, "[1,null]", "NaN", ""],
        ["b", "incomplete", "", "", "", "", "", ""],
        ["c", "ok", "", "", "", "", "", "true"],
        ["d", "incomplete", "", "", "", "", "", ""],
    ]
    assert records(snug) == {
        "a": {"e": -1.5, "cell": {"a": 1e5, "n": int(BIG)}, "xs": [1, None], "r": None},
        "c": {"late": True, "e": None},
    }
    assert "-1.50" in snug.read("snug-run/t.json")
    assert "Done." in snug.tasks()["b"]["detail"]


@pytest.mark.parametrize(
    "form, text",
    [
        ("json", '[{"n": 1, "s": "x"}, {"n": 2.0, "s": "y"}]'),
        ("json", '{"n": 1, "s": "x"}\n{"n": 2.0, "s": "y"}\n'),
        ("csv", "\ufeffn,s\r\n1,x\r\n2.0,y\r\n"),
        ("tsv", "n\ts\n1\tx\n2.0\ty"),
    ],
)
def test_a_result_with_several_rows_gives_several_rows(snug, form, text):
    collect(snug, {"a": text}, form=form)
    assert table(snug)[1:] == [["a", "ok", "1", "x"], ["a", "ok", "2.0", "y"]]
    assert records(snug) == {"a": [{"n": 1, "s": "x"}, {"n": 2.0, "s": "y"}]}


def test_a_result_can_come_from_a_file(snug):
    script = "echo chatter; test {} = none || echo {} > {out}/r.json"
    options = ["--name", "t", "--collect", "json:r.json"]
    snug("run", *options, "--", script, ":::", "7", "none", expect=1)
    assert table(snug) == [["id", "status", "result"], ["7", "ok", "7"], ["none", "incomplete", ""]]


def test_no_column_hides_another(snug):
    snug.write("rows.csv", "id,status,seed\nr1,new,4\n")
    snug.write("result", '{"id": 1, "status": 2, "seed": 3, "a.b": 4, "a": {"b": 5}}')
    snug("run", "--name", "t", "--collect", "json", "--table", "rows.csv", "--", "cat", "result")
    assert list(zip(*table(snug))) == [
        ("id", "r1"),
        ("status", "ok"),
        ("col.status", "new"),
        ("seed", "4"),
        ("result.id", "1"),
        ("result.status", "2"),
        ("result.seed", "3"),
        ("a.b", "4"),
        ("a.b_2", "5"),
    ]


def test_formulas_are_disarmed_and_numbers_spared(snug):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-1e", '=a,"b"']
    harmless = ["-1.5e-3", "+2", "-", "-Infinity", "a=b"]
    values = {f"k{i}": text for i, text in enumerate(formulas + harmless)}
    collect(snug, {"=id": json.dumps({"=key": -3, **values})})
    header, row = table(snug)
    assert header[2] == "'=key" and row[0] == table(snug, "run_status.csv")[1][1] == "'=id"
    assert row[2:] == ["-3"] + ["'" + text for text in formulas] + harmless
    assert records(snug) == {"=id": {"=key": -3, **values}}


def lines(snug):
    return [json.loads(line) for line in snug.read("snug-run/t.jsonl").split("\n")[:-1]]


def test_json_lines_have_the_rows_of_the_csv_with_exact_values(snug):
    first = f'{{"aln": "-AC-G", "=k": "\\u001b\\r", "c": {{"n": {BIG}}}, "xs": [1.50, NaN]}}'
    second = '[{"aln": "007"}, {"status": true, "errors": {"rdf": "=none"}}]'
    collect(snug, {"=a": first, "b": second, "c": "?"}, expect=1)
    rows = lines(snug)
    assert [list(row) for row in rows] == [[key.lstrip("'") for key in table(snug)[0]]] * 4
    assert [{key: value for key, value in row.items() if value is not None} for row in rows] == [
        {"id": "=a", "status": "ok", "aln": "-AC-G", "=k": "\x1b\r", "c.n": int(BIG)}
        | {"xs": [1.5, None]},
        {"id": "b", "status": "ok", "aln": "007"},
        {"id": "b", "status": "ok", "result.status": True, "analysis_errors": "rdf: =none"},
        {"id": "c", "status": "incomplete"},
    ]
    assert "[1.50,null]" in snug.read("snug-run/t.jsonl")


@pytest.mark.parametrize(
    "name, text, cells",
    [
        ("in.csv", "id,n,s\nr,007,-x\n", {"n": "007", "s": "-x"}),
        ("in.jsonl", f'{{"id": "r", "n": {BIG}, "s": "1"}}', {"n": int(BIG), "s": "1"}),
    ],
)
def test_json_lines_have_the_cells_of_the_input_as_they_were(snug, name, text, cells):
    snug.write(name, text)
    snug("run", "--name", "t", "--collect", "json", "--table", name, "--", "echo 1; : {n}")
    assert lines(snug) == [{"id": "r", "status": "ok", **cells, "result": 1}]


@pytest.mark.parametrize("source", ["json", "json:r"])
def test_a_long_list_stays_one_cell(snug, source):
    value = {"first": 1, "xs": [{"q": 'a"b'}, *range(300_000)], "last": "z"}
    snug.write("f", json.dumps(value))
    snug("run", "--name", "t", "--collect", source, "f", "--", "tee {out}/r < {}")
    snug("merge")
    csv.field_size_limit(2**30)
    *before, cell, last = table(snug)[1]
    assert (before, json.loads(cell), last) == (["f", "ok", "1"], value["xs"], "z")
    assert records(snug) == {"f": value} and lines(snug) == [{"id": "f", "status": "ok", **value}]


def test_errors_become_analysis_errors(snug):
    collect(snug, {"a": '{"errors": {"rdf": "no cell"}, "x": 1}', "b": '{"y": 2, "errors": {}}'})
    assert table(snug) == [
        ["id", "status", "x", "y", "analysis_errors"],
        ["a", "ok", "1", "", "rdf: no cell"],
        ["b", "ok", "", "2", ""],
    ]
    assert [row[5] for row in table(snug, "run_status.csv")[1:]] == ["rdf: no cell", ""]
    assert "1 ok task reported analysis errors" in snug("status").stdout


def test_split_writes_a_table_per_key_inside_the_run_directory(snug):
    first = '{"pores": {"d": 4.2}, "sites": [{"x": 1}, {"x": 2}], "../n": 3}'
    collect(snug, {"a": first, "b": '{"pores": {"v": 9}}', "c": "?"}, expect=1)
    paths = snug("merge", "--split").stdout.split()
    assert paths[3] == "snug-run/t.jsonl"
    keys = "pores", "sites", "%2E%2E%2Fn"
    assert paths[4:] == [f"snug-run/t.{key}.{kind}" for key in keys for kind in ("csv", "json")]
    assert json.loads(snug.read("snug-run/t.pores.json")) == {"a": {"d": 4.2}, "b": {"v": 9}}
    assert json.loads(snug.read("snug-run/t.sites.json")) == {"a": [{"x": 1}, {"x": 2}]}
    assert table(snug, "t.pores.csv") == [
        ["id", "status", "d", "v"],
        ["a", "ok", "4.2", ""],
        ["b", "ok", "", "9"],
        ["c", "incomplete", "", ""],
    ]
    assert [row[2] for row in table(snug, "t.sites.csv")] == ["x", "1", "2", "", ""]
    assert [row[2] for row in table(snug, "t.%2E%2E%2Fn.csv")] == ["../n", "3", "", ""]


def test_split_json_lists_a_keys_values_where_the_result_is_rows(snug):
    collect(snug, {"a": '[{"x": 1, "y": [2]}, {"x": 3}]', "b": '{"x": 4}', "c": '[{"x": 5}]'})
    for _ in range(2):
        snug("merge", "--split")
        assert json.loads(snug.read("snug-run/t.x.json")) == {"a": [1, 3], "b": 4, "c": [5]}
        assert json.loads(snug.read("snug-run/t.y.json")) == {"a": [[2]]}


def test_other_records_in_the_json_table_are_kept(snug):
    old = {"a": "stale", "b": [1], 'caf\u00e9 "}': {"s": "}\\" * 90000, "n": int(BIG)}, "z": 0}
    snug.write("snug-run/t.json", json.dumps({**old, "nan": float("nan")}, indent=2))
    collect(snug, {"a": "1", "b": "?"}, expect=1)
    assert records(snug) == {**old, "a": 1, "nan": None}
    before = snug.read("snug-run/t.json")
    snug("merge")
    assert snug.read("snug-run/t.json") == before


def test_an_unreadable_json_table_is_moved_aside_and_a_link_is_not_followed(snug):
    collect(snug, {"a": "1"})
    path = snug.dir / "snug-run/t.json"
    path.write_text('{"x": 1, "torn": [')
    assert "t.json.old" in snug("merge").stderr
    assert snug.read("snug-run/t.json.old") == '{"x": 1, "torn": ['
    path.unlink()
    path.symlink_to(snug.write("private.json", '{"secret": 1}'))
    snug("merge")
    assert records(snug) == {"a": 1}
    assert snug.read("private.json") == '{"secret": 1}'


def test_tables_are_replaced_by_rename_under_the_umask(snug):
    collect(snug, {"a": "1"})
    paths = [snug.dir / "snug-run" / name for name in ("t.csv", "t.json", "run_status.csv")]
    with open(paths[0]) as reader:
        snug("merge", umask=0o007)
        assert not os.path.samestat(os.fstat(reader.fileno()), paths[0].stat())
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o660] * 3
    assert not list((snug.dir / "snug-run").glob(".*"))


def test_a_run_rebuilds_only_its_own_tables_and_only_when_they_are_stale(snug):
    collect(snug, {"a": "1"})
    path = snug.dir / "snug-run/t.csv"
    built = path.stat().st_mtime_ns
    snug("run", "--name", "u", "--collect", "json", "a", "--", "wc -c < {}")
    snug("run", "--name", "t", "--collect", "json", "a", "--", "cat")
    assert path.stat().st_mtime_ns == built
    assert [row[:2] for row in table(snug, "run_status.csv")[1:]] == [["t", "a"], ["u", "a"]]
    for lost in path, snug.dir / "snug-run/run_status.csv":
        text = lost.read_text()
        lost.unlink()
        snug("run", "--name", "t", "--collect", "json", "a", "--", "cat")
        assert lost.read_text() == text
    collect(snug, {"a": "22"})
    assert table(snug)[1] == ["a", "ok", "22"]


def test_tables_are_built_while_a_run_is_live(snug):
    options = ["--name", "t", "-j1", "--collect", "json", "--merge-every", "1s"]
    script = "test {} = 1 || hog await=go; echo {}"
    run = snug.start("run", *options, "--", script, ":::", "1", "2", "3")
    so_far = [["1", "ok", "1"], ["2", "running", ""], ["3", "pending", ""]]
    wait_for(lambda: (snug.dir / "snug-run/t.csv").exists() and table(snug)[1:] == so_far)
    snug("merge")
    snug("run", "--name", "other", "--", "true", ":::", "x")
    statuses = [row[2] for row in table(snug, "run_status.csv")[1:]]
    assert statuses == ["ok", "running", "pending", "ok"]
    snug.write("go")
    assert run.wait(60) == 0
    assert [row[2] for row in table(snug, "run_status.csv")[1:]] == ["ok"] * 4
    assert records(snug) == {"1": 1, "2": 2, "3": 3}


def test_campaigns_that_end_together_are_all_in_run_status(snug):
    names = list("abcdef")
    command = ["--", "hog", "mark={}", "await=go", ":::"]
    runs = [snug.start("run", "--name", name, *command, name) for name in names]
    wait_for(lambda: all((snug.dir / name).exists() for name in names))
    snug.write("go")
    assert [run.wait(60) for run in runs] == [0] * 6
    found = sorted((row[0], row[2]) for row in table(snug, "run_status.csv")[1:])
    assert found == [(name, "ok") for name in names]


TEXT = st.text(st.characters(blacklist_categories=["Cs"], blacklist_characters="\0"), max_size=6)
FINITE = st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | FINITE | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_values_come_back_unchanged_in_a_rectangular_table(snug, values):
    shutil.rmtree(snug.dir / "snug-run", ignore_errors=True)
    results = {f"v{i}": value for i, value in enumerate(values)}
    collect(snug, {name: json.dumps(value) for name, value in results.items()})
    assert records(snug) == results
    header, *body = table(snug)
    assert [(len(row), row["id"]) for row in lines(snug)] == [(len(header), r[0]) for r in body]
    assert {len(row) for row in body} == {len(header)} and {row[0] for row in body} == set(results)


AWKWARD = {"text": 'a,"b"\nc \u00e5\u4e2d', "path": "C:\\x41", "e": -1.25e-7, "n": 42}


def awkward_run(snug):
    first = json.dumps({**AWKWARD, "r": float("nan")})
    collect(snug, {"007": first, 'q"u,o': '{"r": -Infinity}', "z": ""}, expect=1)


def test_pandas_reads_the_tables_as_written(snug):
    pandas = pytest.importorskip("pandas")
    awkward_run(snug)
    frame = pandas.read_csv(snug.dir / "snug-run/t.csv", dtype={"id": str}).set_index("id")
    assert {key: frame.loc["007", key] for key in AWKWARD} == AWKWARD
    assert list(frame.r.isna()) == [True, False, True] and frame.r['q"u,o'] == float("-inf")
    status = pandas.read_csv(snug.dir / "snug-run/run_status.csv", dtype={"id": str})
    assert list(status.join(frame, on="id", rsuffix="_t").status_t) == ["ok", "ok", "incomplete"]
    keyed = pandas.read_json(snug.dir / "snug-run/t.json", orient="index", convert_axes=False)
    assert keyed.text["007"] == AWKWARD["text"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_reads_the_tables_as_written(snug):
    awkward_run(snug)
    script = r"""
    t <- read.csv("snug-run/t.csv", colClasses = c(id = "character"))
    s <- read.csv("snug-run/run_status.csv", colClasses = c(id = "character"))
    stopifnot(identical(t$id, c("007", "q\"u,o", "z")), identical(s$id, t$id),
              t$text[1] == "a,\"b\"\nc \u00e5\u4e2d", t$path[1] == "C:\\x41",
              t$e[1] == -1.25e-7, identical(t$n, c(42L, NA, NA)), identical(t$r, c(NaN, -Inf, NA)))
    """
    snug.call([shutil.which("Rscript"), snug.write("check.R", script)])


@pytest.mark.parametrize(
    "text, cells",
    [
        ('k\tq\n1\t"IIF\n2\tFF\n3\tAB"\n', ['"IIF', "FF", 'AB"']),
        ('k\tq\n1\t"IIF\n2\t"a ""b"""\n', ['"IIF', 'a "b"']),
        ('k\tq\n1\t"two\nlines"\n2\t"a\tb"\n', ["two\nlines", "a\tb"]),
    ],
    ids=["no quoting", "some", "quoting that is needed"],
)
def test_a_quote_in_tsv_swallows_no_rows(snug, text, cells):
    snug.write("r", text)
    snug("run", "--name", "n", "--collect", "tsv", "--", "cat", ":::", "r")
    assert [row["q"] for row in json.loads(snug.read("snug-run/n.json"))["r"]] == cells
