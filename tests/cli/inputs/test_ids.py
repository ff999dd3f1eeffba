"""--id templates, the functions on text, and ranges."""

import pytest


def ids(snug, *args):
    snug("run", "--name", "t", *args, "--", ": {id}")
    return list(snug.tasks())


def test_a_template_names_folders_for_data_outside_the_project(snug):
    for name in "liver.fq", "lung.fq":
        snug.write(f"data/{name}", name)
    snug.shell("mkdir project")
    run = "run", snug.dir / "data", "--name", "t", "--id", "{/.}", "--", "cp {} {out}/{id}.copy"
    snug(*run, cwd="project")
    assert snug.read("project/snug-run/t/out/liver/liver.copy") == "liver.fq"
    assert snug.read("project/snug-run/t/out/lung/lung.copy") == "lung.fq"
    snug(*run, cwd="project")
    tasks = snug.tasks("-d", "project/snug-run")
    assert [len(task["attempts"]) for task in tasks.values()] == [1, 1]


@pytest.mark.parametrize(
    "args, expected",
    [
        (["--id", "{patient}-{lane}"], ["ann-1", "ann-2"]),
        (["--id", "{id}.{lane}"], ["s.1", "s.2"]),
        (["--id", "L{lane}", "--vary", "z=1", "--vary", "k=5"], ["L1,k=5,z=1", "L2,k=5,z=1"]),
        (["--id", "{k}/{lane}", "--vary", "k=5,7"], ["5/1", "7/1", "5/2", "7/2"]),
        (["--id", "{n}", "--let", "n=m + 1", "--let", "m=lane * k", "--vary", "k=5"], ["6", "11"]),
    ],
)
def test_id_names_rows_by_a_column_or_a_template(snug, args, expected):
    snug.write("t.csv", "id,patient,lane\ns,ann,1\ns,ann,2\n")
    assert ids(snug, "--table", "t.csv", *args) == expected


@pytest.mark.parametrize(
    "args, words",
    [
        (["--id", "{/.}"], "'a/x.fa' and 'b/x.fa' have the same id, 'x'"),
        (["--id", "{sample}"], "{sample}"),
        (["--id", "{out}"], "cannot use {out}"),
        (["--id", "{n}", "--let", "n=size"], "depends on size"),
        (["--id", "{n}", "--let", "n=lines(input)"], "a file's content"),
        (["--id", "{n}", "--let", "n=n"], "itself"),
        (["--id", "{n}", "--let", 'n=sub(input, ".*", "")'], "empty id"),
        (["--let", 'n=sub(input, "(", "")'], "bad pattern"),
        (["--id", "{n}", "--let", 'n=sub(input, "x", "$3")'], "first group"),
    ],
)
def test_bad_ids_are_refused(snug, args, words):
    snug.write("a/x.fa")
    snug.write("b/x.fa")
    assert words in snug("run", "a", "b", *args, "--", "true", expect=2).stderr
    assert not (snug.dir / "snug-run").exists()


def test_rows_with_one_id_are_named_by_their_lines(snug):
    snug.write("t.csv", "patient,lane\nann,1\nann,2\n")
    error = snug("run", "--table", "t.csv", "--id", "{patient}", "--", "true", expect=2).stderr
    assert "the row on line 2 and the row on line 3 have the same id, 'ann'" in error


def test_text_functions_take_a_path_apart(snug):
    cases = {
        "basename(input)": "s1_R1.fq.gz",
        "dirname(input)": "runs/007",
        "basename(dirname(input))": "007",
        'basename("a/b/")': "b",
        'dirname("a")': ".",
        r'sub(input, "\.fq(\.gz)?$", "")': "runs/007/s1_R1",
        r'sub(input, ".*/(\w+)_R(\d).*", "\2-$1")': "1-s1",
        'sub(input, "[0-9]", "$$")': "runs/$$$/s$_R$.fq.gz",
        'sub(input, "none", "x")': "runs/007/s1_R1.fq.gz",
    }
    lets = [f"--let=v{i}={formula}" for i, formula in enumerate(cases)]
    words = [f"{{v{i}}}" for i in range(len(cases))]
    out = snug("run", *lets, "--", "echo", *words, ":::", "runs/007/s1_R1.fq.gz").stdout
    assert out.split() == list(cases.values())


@pytest.mark.parametrize(
    "text, values",
    [
        ("0.1..0.5..0.1", "0.1 0.2 0.3 0.4 0.5"),
        ("0.1..0.3..0.05", "0.1 0.15 0.2 0.25 0.3"),
        ("0.10..0.2..0.05", "0.10 0.15 0.20"),
        ("0.5..2..0.5", "0.5 1.0 1.5 2.0"),
        ("0..1..0.4", "0 0.4 0.8"),
        ("0.2..-0.2..0.2", "0.2 0.0 -0.2"),
        ("-01..01,2.5..3..0.5", "-01 000 001 2.5 3.0"),
        ("1.00000000000000001..1.00000000000000002..1", "1.00000000000000001"),
    ],
)
def test_ranges_are_exact(snug, text, values):
    assert ids(snug, f"--vary=x={text}") == [f"x={value}" for value in values.split()]


@pytest.mark.parametrize("text", [".1...5...1", "0.1..0.5..0.0", "1.2.3..4", "0.1..1" + "0" * 17])
def test_bad_ranges_are_refused(snug, text):
    assert f"'{text}'" in snug("run", f"--vary=x={text}", "--", "true", expect=2).stderr
