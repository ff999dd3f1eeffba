"""Which results stand when an input is cut again, or named in another way."""

import csv
import gzip
import io

import pytest

COUNT = "--collect", "json", "--", "echo {id} >> ran; grep -c '>' {}"


def fasta(count, first="A"):
    return "".join(f">s{i}\n{first if i == 0 else 'A'}\n" for i in range(count))


def run(snug, *args, **options):
    """The numbers of the pieces that ran."""
    snug.write("ran").chmod(0o666)
    snug("run", "--name", "t", "--writes", "ran", *args, *COUNT, **options)
    return sorted(int(id.partition("#")[2] or 0) for id in snug.read("ran").split())


def total(snug):
    snug("merge")
    rows = csv.DictReader(io.StringIO(snug.read("snug-run/t.csv")))
    return sum(int(row.get("result") or 0) for row in rows)


def test_an_edit_redoes_only_the_pieces_that_it_reaches(snug):
    snug.write("x.fa", fasta(5))
    assert run(snug, "x.fa", "--chunk", 2) == [1, 2, 3]
    snug.write("x.fa", fasta(5))
    assert run(snug, "x.fa", "--chunk", 2) == []
    snug.write("x.fa", fasta(5, first="ACGT"))
    assert list(snug.statuses().values()) == ["stale", "ok", "ok"]
    assert total(snug) == 3
    assert run(snug, "x.fa", "--chunk", 2) == [1]
    snug.write("x.fa", fasta(7, first="ACGT"))
    assert run(snug, "x.fa", "--chunk", 2) == [3, 4]
    assert total(snug) == 7
    (snug.dir / "x.fa").unlink()
    assert set(snug.statuses().values()) == {"ok"}


def test_a_shorter_input_leaves_no_old_piece(snug):
    snug.write("x.fa.gz", gzip.compress(fasta(80).encode()))
    run(snug, "x.fa.gz", "--chunk", 20)
    snug.write("x.fa.gz", gzip.compress(fasta(30).encode()))
    assert list(snug.statuses().values()) == ["ok", "stale", "withdrawn", "withdrawn"]
    assert run(snug, "x.fa.gz", "--chunk", 20) == [2]
    assert total(snug) == 30
    snug.write("x.fa.gz", gzip.compress(fasta(80).encode()))
    assert run(snug, "x.fa.gz", "--chunk", 20) == [2]
    assert total(snug) == 80


def test_each_record_counts_once_however_it_is_cut_or_named(snug):
    snug.write("x.fa", fasta(6))
    for args in [
        ["--chunk", 2],
        ["--chunk", 5],
        [],
        ["--chunk", "20B"],
        ["--chunk", "20B", "--id", "{/.}"],
        ["--id", "{/.}"],
        [],
    ]:
        run(snug, "x.fa", *args)
        assert total(snug) == 6, args


def test_shards_leave_no_old_piece_either(snug):
    snug.write("x.fa.gz", gzip.compress(fasta(12).encode()))
    for size in 2, 5:
        for shard in "0/2", "1/2":
            run(snug, "x.fa.gz", "--chunk", size, "--shard", shard)
        assert total(snug) == 12
    assert not (snug.dir / "snug-run/t/pieces").exists()


def test_files_that_were_fed_earlier_stay_unless_they_were_renamed(snug):
    snug.write("a.fa", fasta(3))
    snug.write("b.fa", fasta(4, first="C"))
    run(snug, "a.fa", "--chunk", 2)
    run(snug, "b.fa", "--chunk", 3)
    assert total(snug) == 7
    (snug.dir / "b.fa").rename(snug.dir / "c.fa")
    run(snug, "c.fa", "--chunk", 3)
    assert total(snug) == 7
    snug.write("a.fa", fasta(3, first="G"))
    assert total(snug) == 5


def test_a_piece_that_changes_before_its_task_starts_is_not_used(snug):
    snug.write("x.txt", "a\nb\n").chmod(0o666)
    args = "run", "x.txt", "--chunk", 1, "-j", 1, "--writes", "x.txt", "--"
    args += ("cat {}; printf 'a\\nc\\n' > x.txt",)
    first = snug(*args, expect=1)
    assert first.stdout == "a\n" and "changed since it was cut" in first.stderr
    assert snug(*args).stdout == "a\nc\n"


def test_changed_pieces_can_be_kept(snug):
    snug.write("x.fa", fasta(2))
    run(snug, "x.fa", "--chunk", 1)
    snug.write("x.fa", fasta(2, first="T"))
    assert run(snug, "x.fa", "--chunk", 1, "--keep-results") == []
    assert run(snug, "x.fa", "--chunk", 1) == []


@pytest.mark.parametrize("are_files", [True, False])
@pytest.mark.parametrize(
    "answer, result", [("--rerun-stale", "v2/s\n"), ("--keep-results", "v1/s\n")]
)
def test_an_id_that_goes_to_another_input_is_asked_about(snug, are_files, answer, result):
    def again(version, *args, **options):
        if are_files and not (snug.dir / version).exists():
            snug.write(f"{version}/s", version)
        words = "--", "echo", ":::", f"{version}/s"
        return snug("run", "--name", "t", "--id", "{/}", *args, *words, **options)

    again("v1")
    assert "another input, 'v2/s'" in again("v2", expect=1).stderr
    assert snug.statuses() == {"s": "stale"}
    assert again("v2", answer).stdout == result
    assert again("v2").stdout == result
    assert snug.statuses() == {"s": "ok"}


def test_a_changed_row_is_seen_under_its_template_id(snug):
    snug.write("t.csv", "patient,lane,dose\nann,1,5\nann,2,5\n")
    snug("run", "--table", "t.csv", "--id", "{patient}-{lane}", "--", "echo", "{dose}")
    snug.write("t.csv", "patient,lane,dose\nann,1,5\nann,2,60\n")
    assert snug.statuses() == {"ann-1": "ok", "ann-2": "stale"}
