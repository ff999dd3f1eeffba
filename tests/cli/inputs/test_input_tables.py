"""A table reads the same however it was saved, or is refused with the cause."""

import json

import pytest

CLEAN = 'id,site,dose\n007,Zürich €,1.5\n1e5,"a, ""b""",1234.25\n'
SEMICOLONS = 'id;site;dose\n007;Zürich €;1,5\n1e5;"a, ""b""";1234,25\n'
ROWS = [
    {"id": "007", "site": "Zürich €", "dose": "1.5"},
    {"id": "1e5", "site": 'a, "b"', "dose": "1234.25"},
]
SAVED = {
    "clean": CLEAN,
    "no last newline": CLEAN.rstrip(),
    "CRLF and BOM": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "tabs": 'id\tsite\tdose\n007\tZürich €\t1.5\n1e5\ta, "b"\t1234.25\n',
    "semicolons": SEMICOLONS,
    "semicolons, thousands": SEMICOLONS.replace("1234,", "1.234,"),
    "semicolons, points": SEMICOLONS.replace("1,5", "1.5").replace("4,2", "4.2"),
    "sep=": "sep=;\r\n" + SEMICOLONS,
    "title": "Doses of March\n" + CLEAN,
    "padded title": "Doses,,\n,,\n" + CLEAN,
    "title with a comma": "Doses, March\n" + CLEAN,
    "title over semicolons": "Doses, March\n\n" + SEMICOLONS,
    "several titles": "Doses\nExported:,2024-03-01\nBy:,lab\n\n" + CLEAN,
    "comment": "# made by hand, with care, in March\n" + CLEAN,
    "comment at the end": CLEAN + "# end\n",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces": ' id , site,dose\n007 , Zürich €\u00a0, 1.5\n1e5, "a, ""b""" ,1234.25\n',
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "JSON Lines, commented": "# doses\n" + "".join(json.dumps(row) + ",\n" for row in ROWS),
    "two files joined": CLEAN + CLEAN,
    "JSON Lines": "\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"),
    "JSON list": json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-16"),
}


def run(snug, content, *args, **options):
    snug.write("table", content)
    return snug("run", "-k", "--table", "table", *args, **options)


def rows(snug, content):
    printed = run(snug, content, "--", "echo", "{row}").stdout
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(snug, form):
    assert rows(snug, SAVED[form]) == ROWS
    assert list(snug.tasks()) == ["007", "1e5"]


@pytest.mark.parametrize(
    "content, want",
    [
        ("name\nsp|P1|A\nsp|P2|B\n", [{"name": "sp|P1|A"}, {"name": "sp|P2|B"}]),
        ("name\n\na\nb\n", [{"name": "a"}, {"name": "b"}]),
        ("My seeds\n\nseed\n1\n", [{"seed": "1"}]),
        ("Protein id\nsp|P|A\nsp|Q|B\n", [{"Protein id": "sp|P|A"}, {"Protein id": "sp|Q|B"}]),
        ("Samples\nid\na\n", [{"id": "a"}]),
        ("Samples\nid,path\na,x\n", [{"id": "a", "path": "x"}]),
        ("Samples\nname\tpath\na\tx\n", [{"name": "a", "path": "x"}]),
        ("sep=;\ndose\n1,5\n", [{"dose": "1.5"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1.5", "b": "2.5"}]),
        ("a;b\nx;1,2\ny;1,2,3\n", [{"a": "x", "b": "1,2"}, {"a": "y", "b": "1,2,3"}]),
        ('a,b\n"1,5","x\r\ny"\n', [{"a": "1,5", "b": "x\ny"}]),
        ("f,n\na,1\nb,2\nsum,4\n", [{"f": f, "n": n} for f, n in zip(["a", "b", "sum"], "124")]),
        ("a,b\nx\n", [{"a": "x", "b": ""}]),
        (",a\n0,x\n", [{"column1": "0", "a": "x"}]),
        ("#CHROM\tPOS\nchr1\t5\n", [{"#CHROM": "chr1", "POS": "5"}]),
        ('[Na+],size\n1,5" disk\n', [{"[Na+]": "1", "size": '5" disk'}]),
    ],
)
def test_a_cell_that_only_looks_like_syntax_is_read_as_data(snug, content, want):
    assert rows(snug, content) == want


def test_a_decimal_comma_reaches_formulas(snug):
    done = run(snug, SEMICOLONS, "--let", "twice=dose * 2", "--", "echo", "{twice}")
    assert done.stdout.split() == ["3", "2468.5"]


def test_json_rows_may_differ_in_their_keys(snug):
    content = '{"a": 1.50}\n{"A": null, "b": [1, 2]}\n'
    assert run(snug, content, "--", "echo", "{a}|{b}").stdout == "1.50|\n|[1,2]\n"


@pytest.mark.parametrize(
    "args, want",
    [
        ([], ["a%2Cb,c", "a,b%2Cc"]),
        (["--id", "Y"], ["c", "b,c"]),
        (["--id", "y", "--vary", "n=1"], ["c,n=1", "b,c,n=1"]),
    ],
)
def test_different_rows_get_different_ids(snug, args, want):
    run(snug, 'x,y\n"a,b",c\na,"b,c"\n', *args, "--", "true")
    assert list(snug.tasks()) == want


def test_the_id_of_a_json_row_does_not_depend_on_other_rows(snug):
    run(snug, '{"a": 1, "b": 2, "c": 3}\n{"c": 4, "a": 5}\n', "--", "true")
    assert list(snug.tasks()) == ["1,2,3", "4,5"]


def test_a_table_on_standard_input(snug):
    assert snug("run", "--table", "-", "--", "echo", "{a}", input="a\n1\n").stdout == "1\n"


REFUSED = {
    "is empty": "\n,,\n",
    "no rows": "a,b\n",
    "no header": "1,2\n3,4\n",
    "lines 2 and 4 have the same id, 'a'": "id,n\na,1\nb,2\na,3\n",
    "line 3 has no id": "id,n\na,1\n,2\n",
    "both named 'N'": "n,N\n1,2\n",
    "line 3 has 3 cells": "a,b\nx,y\nx,y,z\n1,2\n",
    "line 2 is not closed": 'a,b\n1,"x\n2,y\n',
    "commas or semicolons": "a,b;c\nx,y;z\n",
    "a title or the header": "dose\n1,5\n2,5\n",
    "line 1 is ambiguous": "name\nSmith, J\nJones, K\n",
    "'1.234' on line 3": "a;b\nx;1,5\ny;1.234\n",
    "'1,234' on line 3": "a;b\nx;1.5\ny;1,234\n",
    "line 3 is not UTF-8": "a\né\n".encode() + b"\xe9\n",
    "line 4 looks like a row of totals": "id;n\na;1,5\nb;2\nTotal;3,5\n",
    "line 2 looks like a row of units": "id,dose\n-,(mg)\na,1\n",
    "line 4 looks like a note": "id,n\na,1\n\nExported on Monday\n",
    "NUL": "ab,c\n1,\0\n",
    "workbook": b"PK\x03\x04\x14\0",
    "limit of 1 MiB": "a\n" + "x" * (2**20 + 1),
    "limit of 20,000 cells": "a," * 20001,
    "row on line 2 has invalid JSON": '{"a": 1}\n{"a": one}\n',
    "cut short": '[{"a": 1},\n',
    "line 2 has something other than a JSON object": '[{"a": 1},\n2]',
    "NUL character": '{"a": "\\u0000"}',
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_table_is_refused(snug, cause):
    message = run(snug, REFUSED[cause], "--", "true", expect=2).stderr
    assert cause in message and "in table" in message


@pytest.mark.parametrize(
    "content",
    [
        "Full name\nSmith, J\nJones, K\n",
        "Full name\nSmith,J\nJones,K\nPlato\n",
        "My seeds\nseed\n1\n2\n",
        "Experiment 12, run 3\nname,n\nx,1\ny,2\n",
        "Experiment,March\nsample name,file\nx,u\n",
        "Samples\nname;path\na;x\n",
        "My samples\nSample Name\na\nb\n",
    ],
)
def test_a_line_that_may_be_a_title_is_not_guessed_at(snug, content):
    assert "ambiguous" in run(snug, content, "--", "echo", "{sample_name}", expect=2).stderr


def test_a_first_cell_may_be_the_name_of_a_placeholder(snug):
    assert run(snug, "bound\ncpus\n", "--", "echo", "{bound}", "{cpus}").stdout == "cpus 1\n"


def test_a_comma_between_tabs_stays_with_a_warning(snug):
    content = "id\tdose\na\t1,5\nb\t2\n"
    done = run(snug, content, "--", "echo", "{dose}")
    assert done.stdout == "1,5\n2\n" and "warning: '1,5' in the column 'dose'" in done.stderr
    assert "'1,5'" in run(snug, content, "--mem", "dose * 1G", "--", "true", expect=2).stderr


def test_an_unknown_id_column_or_a_vary_that_clashes(snug):
    assert "did you mean 'site'" in run(snug, CLEAN, "--id", "stie", "--", "true", expect=2).stderr
    assert "of a column" in run(snug, CLEAN, "--vary", "Dose=1", "--", "true", expect=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "# name\tpath\ns1\ta\ns2\tb\n",
        "# name, path\ns1, a\ns2, b\n",
        "# name,path,n\ns1,a,\ns2,b,5\n",
        "# exported by LIMS; do not edit\nname;path\ns1;a\ns2;b\n",
        "# made by hand\n# name,path\ns1,a\ns2,b\n",
        "# made on Monday, by hand\nname,path\ns1,a\ns2,b\n",
        "# run,three\nid,name,path\n1,s1,a\n2,s2,b\n",
        "# a,b,c\nname,path,n\ns1,a,1\ns2,b,2\n",
    ],
)
def test_a_header_may_look_like_a_comment_and_a_comment_like_a_header(snug, text):
    snug.write("t.txt", text)
    assert (
        snug("run", "-k", "--table", "t.txt", "--", "echo {name} {path}").stdout == "s1 a\ns2 b\n"
    )


def test_a_comment_that_could_be_the_header_is_refused(snug):
    snug.write("t.csv", "# cohort A,second batch\nname,path\ns1,a\n")
    done = snug("plan", "--table", "t.csv", "--", "echo {row}", expect=2)
    assert "line 1 is ambiguous" in done.stderr and "'#'" in done.stderr


def test_a_table_as_numpy_saves_it(snug):
    snug.write("t.csv", "# x, y\n1.5,2\n3,4\n")
    assert snug("run", "-k", "--table", "t.csv", "--", "echo {x} {y}").stdout == "1.5 2\n3 4\n"


def test_a_command_that_misses_every_column_is_refused(snug):
    snug.write("t.txt", "sample seed\n1\n")
    done = snug("plan", "--table", "t.txt", "--", "echo {seed}", expect=2)
    assert "the columns are {sample seed}" in done.stderr
    assert not snug("plan", "--table", "t.txt", "--", "awk '{print}' {sample_seed}").stderr
