"""Each limit that the manual states is reached, then passed, under a cap on memory and CPU time."""

import json
import shlex

import pytest

from harness import GIB, MIB, SANITIZED

WORD = ["--", "echo", ":::", "a"]


def capped(snug, *args, **options):
    """A sanitizer's own address space and time fit no cap."""
    caps = "" if SANITIZED else "ulimit -v 600000; ulimit -t 20;"
    return snug.call(["sh", "-c", caps + 'exec snug "$@"', "sh", *args], **options)


def campaign(keys, size=0):
    text = f"campaigns: {{c: {{command: echo, inputs: [f], {keys}}}}}\n#"
    return ["-f", "f"], text.ljust(size, "x")


def table(*cells):
    header = ",".join(f"c{i}" for i in range(len(cells)))
    return ["--table", "f", "--id", "c0", "--", "true"], f"{header}\n{','.join(cells)}\n"


def let(formula):
    return ["--let", f"x={formula}", *WORD], ""


def script(text, shells=1):
    for _ in range(shells - 1):
        text = f"sh -c {shlex.quote(text)}"
    return ["--", text, ":::", "a"], ""


def site(count):
    tiers = [{"name": f"t{i}", "cpus": 1, "mem": "1G"} for i in range(count)]
    return ["--site", "f", *WORD], json.dumps({"tiers": tiers})


# The most, a plan and a file with so many, and what the refusal names.
LIMITS = {
    "yaml": (4 * MIB, lambda n: campaign("cpus: 1", n), "4 MiB"),
    "keys": (1000, lambda n: campaign(f"env: { {f'K{i}': 'v' for i in range(n)} }"), "1000 keys"),
    "word": (102400, lambda n: (["--list", "f", "--", "echo"], "x" * n), "100 KiB"),
    "cell": (MIB, lambda n: table("1", "x" * n), "1 MiB"),
    "columns": (20000, lambda n: table(*"1" * n), "20,000"),
    "placeholders": (4096, lambda n: script("echo" + " {}" * n), "4096"),
    "shells": (4, lambda n: script("echo {}", n), "read twice"),
    "expansions": (31, lambda n: script("echo " + "$(echo " * n + "{}" + ")" * n), "64 levels"),
    "formula": (16384, lambda n: let("1" + "+1".rjust(n - 1)), "16,384"),
    "brackets": (100, lambda n: let("(" * n + "1" + ")" * n), "100 levels"),
    "arguments": (100, lambda n: let(f"max({','.join('1' * n)})"), "100 arguments"),
    "chain": (1000, lambda n: let("+".join("1" * n)), "1,000"),
    "lets": (1000, lambda n: ([*(f"--let=x{i}=1" for i in range(n)), *WORD], ""), "1,000"),
    "tiers": (256, site, "256"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_reached_but_not_passed(snug, name):
    most, make, named = LIMITS[name]
    for count, expect in ((most, 0), (most + 1, 2)):
        args, text = make(count)
        snug.write("f", text)
        said = capped(snug, "plan", *args, expect=expect).stderr
    assert named in said


def sparse(snug, size):
    with snug.write("f").open("wb") as file:
        file.truncate(size)


@pytest.mark.parametrize("flag", ["--list", "--table"])
def test_a_file_past_its_limit_is_refused_unread(snug, flag):
    sparse(snug, GIB + 1)
    assert "limit of 1 GiB" in capped(snug, "plan", flag, "f", "--", "echo", expect=2).stderr


def test_too_many_combinations_are_refused_unmade(snug):
    line = ["plan", "--vary", "a=1..5000", "--vary", "b=1..4001", "--", "echo {a} {b}"]
    assert "20,000,000" in capped(snug, *line, expect=2).stderr


def test_a_result_past_its_limit_is_incomplete(snug):
    sparse(snug, 256 * MIB + 1)
    line = ["run", "--collect", "json:r", "--", "ln -s $PWD/{} {out}/r", ":::", "f"]
    assert "limit of 256 MiB" in capped(snug, *line, expect=1).stderr


def written(form, rows):
    if form == "csv":
        return "n,s\n" + "".join(f"{row['n']},{row['s']}\n" for row in rows)
    return json.dumps(rows, indent=1) if form == "list" else "\n".join(map(json.dumps, rows))


def collect(snug, form, text, expect=0):
    snug.write("f", text)
    flags = ["--name", "c", "--collect", "csv" if form == "csv" else "json"]
    return snug("run", *flags, "f", "--", "cat", expect=expect)


@pytest.mark.parametrize("form", ["csv", "lines", "list"])
@pytest.mark.parametrize("count, width", [(1, 300_000), (2, 300_000), (3, 300_000), (700, 1000)])
def test_a_result_in_pieces_reads_as_a_whole(snug, form, count, width):
    rows = [{"n": n, "s": "x" * width} for n in range(count)]
    collect(snug, form, written(form, rows))
    whole = rows[0] if count == 1 and form != "list" else rows
    assert json.loads(snug.read("snug-run/c.json")) == {"f": whole}
    lines = snug.read("snug-run/c.csv").splitlines()
    assert lines == ["id,status,n,s", *(f"f,ok,{row['n']},{row['s']}" for row in rows)]


@pytest.mark.parametrize("form, end", [("csv", "3\n"), ("lines", "\n3"), ("list", "]")])
def test_a_fault_in_the_last_piece_is_found(snug, form, end):
    rows = [{"n": n, "s": "x" * 1000} for n in range(700)]
    assert "the result is not" in collect(snug, form, written(form, rows) + end, expect=1).stderr


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("form", ["csv", "lines", "list"])
def test_many_rows_are_not_held_at_once(snug, form):
    snug.write("f", written(form, [{"n": 1, "s": "x"}] * 100_000))
    run = ["snug", "run", "--collect", "csv" if form == "csv" else "json", "f", "--", "cat"]
    snug("exec", "--mem", "50M", "--", *run)
