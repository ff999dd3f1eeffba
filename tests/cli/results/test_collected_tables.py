"""--collect csv and tsv read what real tools print, or the task is incomplete with the cause."""

import json

import pytest

ROWS = [{"name": "chr1", "depth": 1.5}, {"name": "chr2", "depth": 20}]
HEADER, BODY = "name\tdepth\n", "chr1\t1.5\nchr2\t20\n"


def commas(text):
    return text.replace("\t", ",")


def run(snug, text, *args, expect=0):
    snug.write("r", text)
    return snug("run", "--name", "n", *args, "r", "--", "cat", expect=expect)


def collect(snug, text, *args):
    run(snug, text, *args)
    return json.loads(snug.read("snug-run/n.json"))["r"]


PRINTED = {
    "tabs": HEADER + BODY,
    "commas": commas(HEADER + BODY),
    "samtools coverage": f"#{HEADER}{BODY}",
    "numpy": "# name depth\nchr1 1.5\nchr2 20\n",
    "featureCounts": f'# Program:counts v2; Command:"counts" "-a", "x\n{HEADER}{BODY}',
    "VCF": '##INFO=<ID=DP,Description="a, b">\n' * 200 + f"#{HEADER}{BODY}",
    "BLAST 7": f"# BLASTN\n# Fields: name, depth\n# 2 hits found\n{BODY}# BLAST processed 1\n",
    "aligned": "name   depth\nchr1     1.5\nchr2      20\n",
    "a rule": f"{HEADER}----\t-----\n{BODY}",
    "units": f"{HEADER}-\t(x)\n{BODY}",
    "units beneath a marked header": f"#{HEADER}\t-\n{BODY}",
    "padding": (HEADER + BODY + "\t\n").replace("\n", "\t\n"),
    "QIIME": f"{HEADER}#q2:types\tnumeric\n{BODY}",
    "comments between": commas(f"{HEADER}# now, the rows\n{BODY}# done\n"),
    "a word above": commas(f"Loading\n{HEADER}{BODY}"),
    "log lines above": f"Loading r\n[main] 2 sequences read\n\n{HEADER}{BODY}",
    "a log line above a marked header": f"Loading r\n#{HEADER}{BODY}",
    "a log line as wide as the header": commas(f"Loading r, please wait\n{HEADER}{BODY}"),
    "a log line wider than the header": commas(f"Loaded a, b, c\n{HEADER}{BODY}"),
    "Python's logging": commas("2024-03-01 10:00:00,123 INFO start\n" * 2 + HEADER + BODY),
    "a header for each row": f"#{HEADER}chr1\t1.5\n#{HEADER}chr2\t20\n",
}


@pytest.mark.parametrize("form", ["csv", "tsv"])
@pytest.mark.parametrize("tool", PRINTED)
def test_tables_are_collected_as_common_tools_print_them(snug, tool, form):
    assert collect(snug, PRINTED[tool], "--collect", form) == ROWS


@pytest.mark.parametrize(
    "text, want",
    [
        ("Loading r\nenergy\n1.5\n", {"energy": 1.5}),
        ("Loading r\nStill loading\nspecies\nmouse\n", {"species": "mouse"}),
        ("# energy\n1.5\n", {"energy": 1.5}),
        ("free energy\nNaN\n1.5\n", [{"free energy": "NaN"}, {"free energy": 1.5}]),
        ("author\nSmith, J\n", {"author": "Smith, J"}),
        ("Assembly\tr\n# contigs\t12\n", {"Assembly": "# contigs", "r": 12}),
        ("tag\tn\n#snug\t1\n", {"tag": "#snug", "n": 1}),
        ("f  n      max\nr  9,000  3,000\n", {"f": "r", "n": "9,000", "max": "3,000"}),
        (
            "k\tn\na\t1\nb\t2\ntotal\t3\n",
            [{"k": k, "n": n} for n, k in enumerate(["a", "b", "total"], 1)],
        ),
        ("a, b\nx, y\n", {"a": "x", "b": "y"}),
        ("a\tb\n-\t-\nx\t1\n", [{"a": "-", "b": "-"}, {"a": "x", "b": 1}]),
        ('#a\tb\n"two\nlines"\t1\n', {"a": "two\nlines", "b": 1}),
        (f"#{HEADER}", []),
        (f"Loading r\n{HEADER}", []),
        ("# BLASTN\n# 0 hits found\n", []),
    ],
)
def test_a_result_loses_no_row_and_gains_none(snug, text, want):
    assert collect(snug, text, "--collect", "tsv") == want


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        commas(BODY),
        "chr1\t5\n",
        "q1\tchr1\n",
        "q1\tchr1\nq2\tchrM\n",
        f"Loading r\n{BODY}",
        "1.5\n2.5\n",
        "# nothing\n",
    ],
)
def test_a_result_with_no_header_names_the_flag(snug, text):
    run(snug, text, "--collect", "tsv", expect=1)
    task = snug.tasks()["r"]
    assert task["status"] == "incomplete" and "--collect-columns" in task["detail"]


@pytest.mark.parametrize(
    "text, want",
    [
        (BODY, ROWS),
        (commas(BODY), ROWS),
        (f"Loading r\n# a comment\n{BODY}", ROWS),
        (HEADER + BODY, ROWS),
        ("chr1  1.5\n", ROWS[0]),
        ("", []),
    ],
)
def test_collect_columns_names_them(snug, text, want):
    assert collect(snug, text, "--collect", "tsv", "--collect-columns", "name,depth") == want
    (snug.dir / "snug-run/n.json").unlink()
    snug("merge")
    assert json.loads(snug.read("snug-run/n.json")) == {"r": want}


def test_collect_columns_that_do_not_fit_are_reported(snug):
    run(snug, BODY, "--collect", "tsv", "--collect-columns", "a,b,c", expect=1)
    assert "line 1 has 2 cells, but --collect-columns names 3" in snug.tasks()["r"]["detail"]
    done = run(snug, BODY, "--collect", "json", "--collect-columns", "a", expect=2)
    assert "add --collect csv" in done.stderr


@pytest.mark.parametrize("text", ["liver,pass\n", "liver,pass\nlung,fail\n"])
def test_plain_words_are_no_header_unless_the_command_has_them(snug, text):
    snug.write("in", text)
    run = ["run", "in", "--collect", "csv", "--name"]
    snug(*run, "a", "--", "cat", expect=1)
    assert "--collect-columns" in snug.tasks()["in"]["detail"]
    snug(*run, "b", "--collect-columns", "organ,verdict", "--", "cat")
    snug(*run, "c", "--", "echo organ,verdict; cat {}")
    rows = "".join(f"in,ok,{row}\n" for row in text.split())
    for name in "bc":
        assert snug.read(f"snug-run/{name}.csv") == "id,status,organ,verdict\n" + rows
