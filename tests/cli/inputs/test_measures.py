"""size, lines, records, residues and count, and how they are remembered."""

import bz2
import gzip
import lzma
import os
import random
import re
import shutil
import subprocess

import pytest

from harness import MIB, SANITIZED

FASTA = b">a one\nACGT\nAC\n\n>b\nGG TT\n"
FASTQ = b"@a\nACGT\n+\n@III\n@b\nAC\nG\n+b\n+I\nI\n"


def zstd(content, *flags):
    return subprocess.run(["zstd", *flags], input=content, capture_output=True, check=True).stdout


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


def measure(snug, path, *formulas):
    lets = [word for n, text in enumerate(formulas) for word in ("--let", f"v{n}={text}")]
    [task] = snug.json("plan", "--json", *lets, path, "--", "true")
    return [task["values"][f"v{n}"] for n in range(len(formulas))]


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
@pytest.mark.parametrize(
    "content, lines, records, residues",
    [
        (FASTA, 6, 2, 10),
        (FASTA.rstrip(), 6, 2, 10),
        (b"\xef\xbb\xbf" + FASTA.replace(b"\n", b"\r\n"), 6, 2, 10),
        (FASTA.replace(b"\n", b"\r"), 6, 2, 10),
        (FASTQ, 10, 2, 7),
        (b"@empty\n\n+\n\n" + FASTQ, 14, 3, 7),
        (b"", 0, 0, 0),
    ],
)
def test_size_lines_records_and_residues_are_counted(snug, name, content, lines, records, residues):
    members = gzip.compress(content[:9]) + gzip.compress(content[9:])
    snug.write(name, content if name == "plain" else members)
    got = measure(snug, name, "size", "lines", "records", "residues")
    assert got == [len(content), lines, records, residues]


def test_count_counts_matches_within_lines(snug):
    snug.write("f", b"ATOM C C\r\n\r\n\0 ATOM\xff\r\nATOM C")
    patterns = ["^ATOM", "ATOM", "C", "C$", "^$", "(?i)atom", "none"]
    assert measure(snug, "f", *(f'count("{p}")' for p in patterns)) == [2, 3, 3, 2, 1, 3, 0]


def test_a_file_of_one_huge_line_is_measured(snug):
    line = b"ACGTTGCAAGGCT" * MIB
    snug.write("f.gz", gzip.compress(b">chr\n" + line + b"\r\n", 1))
    patterns = ["^A", "T$", "GC+A+", "(?<=CT)AC", "T+"]
    want = [len(re.findall(pattern.encode(), line)) for pattern in patterns]
    got = measure(snug, "f.gz", "lines", "residues", *(f'count("{p}")' for p in patterns))
    assert got == [2, len(line), *want]
    done = snug("plan", "--let", 'n=count("^A.*")', "f.gz", "--", "true", expect=2)
    assert "limit of 1 MiB" in done.stderr


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory hides snug's")
@pytest.mark.skipif(not shutil.which("time"), reason="GNU time is not installed")
def test_memory_does_not_grow_with_the_line(snug):
    snug.write("f.gz", gzip.compress(b">chr\n") + gzip.compress(b"A" * MIB) * 200)
    plan = ["snug", "plan", "--let", 'n=residues + count("C")', "f.gz", "--", "true"]
    done = snug.call([shutil.which("time"), "-f", "%M", *plan])
    assert int(done.stderr.split()[-1]) * 1024 < 32 * MIB


def test_the_size_of_a_directory_is_that_of_its_files(snug):
    snug.write("d/a", "123")
    snug.write("d/s/b", "45")
    [task] = snug.json("plan", "--json", "--let", "n=size", "--dirs", "d", "--", "true")
    assert task["values"]["n"] == 5


@pytest.mark.parametrize(
    "content, formula, cause",
    [
        (gzip.compress(FASTA, mtime=0)[:-5], "lines", "cut short"),
        (gzip.compress(FASTA, mtime=0)[:-8] + bytes(8), "lines", "damaged"),
        (b"data_cif\n", "records", "neither FASTA nor FASTQ"),
        (FASTQ[:-2], "residues", "middle of a FASTQ record"),
        (b"@a\nAC\n+\nIII\n", "records", "quality"),
        (FASTA, 'count("(")', "closing parenthesis"),
        (FASTA, 'lines("other")', "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_measure_that_cannot_be_taken_is_refused_with_its_cause(snug, content, formula, cause):
    snug.write("f", content)
    assert cause in snug("plan", "--let", f"n={formula}", "f", "--", "true", expect=2).stderr


def test_a_file_is_read_again_only_when_it_changed(snug):
    def lines():
        args = ["--rerun", "--let", "n=lines", "f", "--", "echo {n} # {}"]
        return int(snug("run", *args).stdout)

    path = snug.write("f", "a\nb\n")
    before = path.stat().st_mtime_ns
    assert lines() == 2
    snug.write("f", "abc\n")
    os.utime(path, ns=(before, before))  # only a remembered measure can miss this edit
    assert lines() == 2
    [cache] = snug.dir.glob("snug-run/**/measures*")
    cache.write_bytes(b"\0{damaged\n")
    assert lines() == 1
    snug.write("f", "a\nb\nc\n")
    assert lines() == 3


def test_a_plain_size_is_not_remembered(snug):
    snug.write("f", "abc")
    assert snug("run", "--let", "n=size", "f", "--", "echo {n} # {}").stdout == "3\n"
    assert not list(snug.dir.glob("snug-run/**/measures*"))


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_measures_as_its_content(snug, suffix):
    pack = PACKERS[suffix]
    noise = b">noise\n" + random.Random(0).randbytes(200_000).hex().encode() + b"\n"
    snug.write(f"f.{suffix}", pack(b"") + pack(FASTA) + bytes(4) + pack(noise) + bytes(8))
    got = measure(snug, f"f.{suffix}", "size", "lines", "records", "disk_size() < size")
    assert got == [len(FASTA + noise), 8, 3, True]
    snug.write(f"EMPTY.{suffix.upper()}", pack(b""))
    assert measure(snug, f"EMPTY.{suffix.upper()}", "size") == [0]
    snug.write("unnamed", pack(FASTA))
    assert measure(snug, "unnamed", "lines") == [6]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_broken_packed_file_has_no_size(snug, suffix):
    whole = PACKERS[suffix](FASTA * 50)
    flipped = whole[:-3] + bytes([whole[-3] ^ 0xFF]) + whole[-2:]
    broken = [(whole[:-3], "cut short"), (flipped, "damaged"), (whole + FASTA, "damaged")]
    for content, cause in broken:
        snug.write(f"f.{suffix}", content)
        done = snug("plan", "--let", "n=size", f"f.{suffix}", "--", "true", expect=2)
        assert cause in done.stderr


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory hides snug's")
@pytest.mark.skipif(not shutil.which("time"), reason="GNU time is not installed")
@pytest.mark.parametrize("suffix", PACKERS)
def test_memory_does_not_grow_with_a_packed_file(snug, suffix):
    snug.write(f"f.{suffix}", PACKERS[suffix](b"A" * MIB) * 100)
    plan = ["snug", "plan", "--let", "n=size", f"f.{suffix}", "--", "true"]
    done = snug.call([shutil.which("time"), "-f", "%M", *plan])
    assert int(done.stderr.split()[-1]) * 1024 < 32 * MIB


def test_zstd_data_may_begin_with_a_frame_to_skip(snug):
    snug.write("f.zst", b"\x50\x2a\x4d\x18\4\0\0\0skip" + zstd(FASTA))
    assert measure(snug, "f.zst", "size") == [len(FASTA)]


def test_a_file_that_needs_too_much_memory_to_unpack_is_refused(snug):
    packed = bytearray(zstd(FASTA))
    packed[5] = (31 - 10) << 3  # the frame's window, 2 GiB
    snug.write("f.zst", bytes(packed))
    done = snug("plan", "--let", "n=size", "f.zst", "--", "true", expect=2)
    assert "limit of 256 MiB" in done.stderr


@pytest.mark.parametrize("name, start", [("lz4", b"\x04\x22\x4d\x18"), ("zip", b"PK\3\4")])
def test_bytes_packed_in_another_way_are_not_counted_as_lines(snug, name, start):
    snug.write("packed", start + b"line\n" * 1000)
    assert name in snug("plan", "packed", "--let", "n=lines", "--", "true", expect=2).stderr
    snug("plan", "packed", "--let", "n=size", "--", "true")
