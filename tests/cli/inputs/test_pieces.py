"""--chunk: what the pieces hold, and what a task is told of its own."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import pytest
from harness import wait_for

PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
KEEP = "--", "cp {} {out}/piece"


def pieces(snug, *args):
    """The content of each piece, in order."""
    snug("run", "--name", "t", *args, *KEEP)
    tasks = [task for task in snug.tasks().values() if task["status"] != "withdrawn"]
    return [(snug.dir / task["out"] / "piece").read_bytes() for task in tasks]


def letters(rng, alphabet, most):
    return "".join(rng.choices(alphabet, k=rng.randint(0, most)))


def wrapped(text, width, end):
    return "".join(text[at : at + width] + end for at in range(0, len(text), width))


def fasta_record(rng, end):
    return f">s {letters(rng, 'a>@', 5)}{end}" + wrapped(letters(rng, "ACGT", 90), 20, end)


def fastq_record(rng, end):
    bases = "A" + letters(rng, "ACGT", 40)
    quality = "".join(rng.choices("@@+I>", k=len(bases)))
    width = rng.choice([7, 100])
    return f"@r{end}{wrapped(bases, width, end)}+{end}{wrapped(quality, width, end)}"


def row(delimiter):
    def make(rng, end):
        out = io.StringIO()
        cells = [rng.randint(0, 99)] + [letters(rng, 'ab ,\t"\n', 9) for _ in range(2)]
        csv.writer(out, delimiter=delimiter, lineterminator=end).writerow(cells)
        return out.getvalue()

    return make


FORMATS = {
    "fa": ("", fasta_record),
    "fastq": ("", fastq_record),
    "reads": ("", fastq_record),
    "csv": ("id,name,text", row(",")),
    "tsv": ("id\tname\ttext", row("\t")),
    "txt": ("", lambda rng, end: "x" + letters(rng, 'a",> \xe9', 30) + end),
}


def group(header, records, most_records=0, most_bytes=0):
    """The pieces that the manual promises."""
    groups = [[]]
    for record in records:
        too_large = most_bytes and len(header + b"".join(groups[-1]) + record) > most_bytes
        if groups[-1] and (too_large or len(groups[-1]) == most_records):
            groups.append([])
        groups[-1].append(record)
    return [header + b"".join(members) for members in groups]


@pytest.mark.parametrize("seed", range(4))
def test_pieces_are_whole_records_and_join_to_the_input(snug, seed):
    rng = random.Random(seed)
    size = {"most_bytes": rng.randint(60, 400)} if seed % 2 else {"most_records": rng.randint(2, 7)}
    expected = []
    for suffix, (header, make) in sorted(FORMATS.items()):
        end, packing = rng.choice(["\n", "\r\n"]), rng.choice(list(PACKERS))
        records = [make(rng, end).encode("latin-1") for _ in range(rng.randint(1, 20))]
        if rng.random() < 0.5:
            records[-1] = records[-1][: -len(end)]
        header = (header and header + end).encode()
        snug.write(f"in/x.{suffix}{packing}", PACKERS[packing](header + b"".join(records)))
        expected += group(header, records, **size)
    chunk = f"{size['most_bytes']}B" if seed % 2 else size["most_records"]
    assert pieces(snug, "in", "--chunk", chunk) == expected
    assert not (snug.dir / "snug-run/t/pieces").exists()


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_records_that_are_longer_than_a_read(snug, packing):
    lengths = 10, 2**20 - 17, 3 * 2**20, 10, 10, 2**21
    records = [b">s\n" + b"A" * length + b"\n" for length in lengths]
    snug.write(f"x.fa{packing}", PACKERS[packing](b"".join(records)))
    got = pieces(snug, f"x.fa{packing}", "--chunk", "2.5M")
    assert got == group(b"", records, most_bytes=5 * 2**19)


def test_a_quoted_cell_that_spans_two_reads(snug):
    rows = [b'%d,"%s"\n' % (i, b"line\n" * 60000) for i in range(8)]
    snug.write("x.csv", b"id,text\n" + b"".join(rows))
    assert pieces(snug, "x.csv", "--chunk", 3) == group(b"id,text\n", rows, most_records=3)


@pytest.mark.parametrize(
    "name, args, expected",
    [
        ("x.csv", [], ["\ufeff# note\nid,n\na,1\n", "\ufeff# note\nid,n\nb,2\n"]),
        ("x.csv", [], ["id;n\ra;1\r", "id;n\rb;2\r"]),
        ("x.tsv", [], ['id\tsize\na\t"5 inch\n', 'id\tsize\nb\t6" nail\n']),
        ("x.csv", ["--table-columns", "a,b"], ["1,2\n", "3,4\n"]),
        ("x.csv", [], ["id,n\n"]),
        ("x.fa", [], [""]),
        ("x.fa", [], ["\ufeff;note\n>a\nAC\n\n", ">b\nGT"]),
        ("x.txt", [], ["@ann\n", "@bob\n", "\n"]),
    ],
)
def test_a_file_is_cut_however_it_was_saved(snug, name, args, expected):
    header = expected[0].rpartition("a")[0] if "id" in expected[0] else ""
    snug.write(name, expected[0] + "".join(piece[len(header) :] for piece in expected[1:]))
    assert pieces(snug, name, "--chunk", 1, *args) == [piece.encode() for piece in expected]


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("x.fq", b"@a\nAC\n+\nIII\n@b\n", "on line 4, a FASTQ record's quality"),
        ("x.fq", b"@a\nAC\n+\nII\n@b\nAC\n", "ends in the middle"),
        ("x.fq.gz", gzip.compress(b"@a\nAC\n+\nII\n")[:-9], "cut short"),
        ("x.bam", gzip.compress(b"BAM\1\0\0"), "not text"),
        ("x.csv", b"1,2\n3,4\n", "--table-columns"),
    ],
    ids=range(5),
)
def test_inputs_that_cannot_be_cut_are_refused(snug, name, content, words):
    snug.write(name, content)
    error = snug("run", name, "--chunk", 1, "--", "cat", expect=2).stderr
    assert f"cannot cut '{name}'" in error and words in error
    assert [path.name for path in snug.dir.iterdir()] == [name]


def test_only_files_are_cut(snug):
    snug.write("d/t.csv", "id,n\na,1\n")
    for args, words in [
        (["--table", "d/t.csv"], "these tasks are rows"),
        (["--dirs", "d"], "not a regular file"),
    ]:
        assert words in snug("run", *args, "--chunk", 1, "--", "true", expect=2).stderr


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_a_task_sees_only_its_piece(snug, packing):
    snug.write(f"d/x.fa{packing}", PACKERS[packing](b">a\nAAC\n>b\nA\nC\n>c\nGG\n"))
    lets = "s=size", "r=records", "l=lines", "n=residues", 'a=count("A")', "w=records(input)"
    script = 'test {//} = "$TMPDIR"; echo {id} {/} {s} {r} {l} {n} {a} {w} {p}'
    args = ["d", "--id", "x{/}", "--chunk", 2, "-k", "--probe", "p=tail -n1 {}"]
    args += [f"--let={let}" for let in lets] + ["--check", "test -s {}", "--", script]
    snug("plan", *args)
    assert not (snug.dir / "snug-run").exists()
    assert snug("run", *args).stdout.splitlines() == [
        f"xx.fa{packing}#000001 x.000001.fa 14 2 5 5 3 3 C",
        f"xx.fa{packing}#000002 x.000002.fa 6 1 2 2 0 3 GG",
    ]


@pytest.mark.parametrize(
    "script, status",
    [
        ("wc {} > {.}.n", 2),
        ("sort {} -o '{}.sorted'", 2),
        ("sort {} --output={//}/sorted", 2),
        ("wc {} > {.}.n && cat {.}.n", 0),
        ("gzip {} && cp {}.gz {out}", 0),
    ],
)
def test_a_result_beside_the_piece_is_refused(snug, script, status):
    snug.write("x.txt", "a\n")
    said = snug("run", "x.txt", "--chunk", 1, "--", script, expect=status).stderr
    assert ("would be lost" in said) == bool(status)


def test_explain_shows_how_to_run_a_piece_by_hand(snug):
    snug.write("my data.csv.gz", gzip.compress(b"id,n\na,1\nb,2\nc,3\n"))
    snug("run", "my data.csv.gz", "--chunk", 1, "--", "cat {}; false", expect=1)
    line = snug("explain", "my data.csv.gz#000002").stdout.splitlines()[-1]
    assert snug.shell(line, expect=1).stdout == "id,n\nb,2\n"


def test_a_python_function_gets_its_piece(snug):
    snug.write("x.txt", "a\nb\nc\n")
    snug.write(
        "m.py",
        "import os, tempfile\n"
        "def f(path): return [open(path).read(), os.path.dirname(path) == tempfile.gettempdir()]",
    )
    snug("run", "x.txt", "--name", "t", "--chunk", 2, "-j", 1, "--python", "m.py:f")
    assert json.loads(snug.read("snug-run/t.json")) == {
        "x.txt#000001": ["a\nb\n", True],
        "x.txt#000002": ["c\n", True],
    }


def test_no_piece_is_left_behind_even_after_a_kill(snug):
    snug.write("x.txt", "a\nb\n")
    snug.shell("mkdir tmp")
    script = "test $(cat {}) = a || { touch started; sleep 600; }"
    env = {"TMPDIR": str(snug.dir / "tmp")}
    run = snug.start("run", "x.txt", "--chunk", 1, "-j", 1, "--", script, env=env)
    wait_for((snug.dir / "started").exists)
    assert [path.name for path in snug.dir.glob("tmp/**/*.txt")] == ["x.000002.txt"]
    run.kill()
    wait_for(lambda: not list((snug.dir / "tmp").iterdir()))


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_an_input_is_read_once_and_not_again_on_resume(snug, packing):
    """The kernel adds what each process read to its parent's count, once it is reaped."""
    content = PACKERS[packing](random.Random(1).randbytes(2**21).hex("\n", 32).encode())
    snug.write(f"x.txt{packing}", content)
    snug.write("count", '"$@" >&2; sed -n "s/^rchar: //p" /proc/$$/io')

    def passes(verb):
        args = verb, f"x.txt{packing}", "--chunk", "128K", "--", "true"
        return int(snug.call(["sh", "count", "snug", *args]).stdout) / len(content)

    assert 1 <= passes("plan") < 1.5
    assert passes("run") < 4  # each piece is copied too, and a packed one twice
    assert passes("run") < 0.5
    assert passes("plan") < 0.5
