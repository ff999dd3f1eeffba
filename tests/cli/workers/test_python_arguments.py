"""What a --python function gets for its parameters."""

import json

import pytest

HELPERS = """
def reads_of(s): return s["reads"]
def both(sample, reads): return [sample, reads]
def shout(text): return text.upper()
"""


def result(snug, source, *args):
    snug.write("m.py", HELPERS + source + "\n")
    snug("run", "--name", "t", "--python", "m.py:f", *args)
    return list(json.loads(snug.read("snug-run/t.json")).values())


@pytest.mark.parametrize(
    "source, expected",
    [
        ("def f(reads, sample): return sample + reads", "annx.fq"),
        ("def f(sample): return shout(sample[:2] + sample[0])", "ANA"),
        ("def f(*, sample): return shout(sample)", "ANN"),
        ("def f(sample, cpus, steps=5): return [sample, cpus, steps]", ["ann", 1, 5]),
        ("def f(cells, sample): return cells['reads'] + sample", "x.fqann"),
        ("def f(sample): return sample['reads']", "x.fq"),
        ("def f(sample): return [sample[k] for k in sample]", ["ann", "x.fq"]),
        ("def f(sample): return sample.get('reads')", "x.fq"),
        ("def f(sample): return reads_of(sample)", "x.fq"),
        ("def f(sample): return both(**sample)", ["ann", "x.fq"]),
        ("def f(sample: dict): return len(sample)", 2),
    ],
)
def test_the_first_parameter_is_a_column_or_the_row(snug, source, expected):
    snug.write("t.csv", "sample,reads\nann,x.fq\n")
    assert result(snug, source, "--table", "t.csv") == [expected]


@pytest.mark.parametrize(
    "values, expected",
    [
        ("1..2", "1 2"),
        ("0..0.5..0.5", "0.0 0.5"),
        ("1..1,10", "1 10"),
        ("01..02", "'01' '02'"),
        ("1.10,2", "'1.10' '2'"),
        ("1..1,auto", "'1' 'auto'"),
    ],
)
def test_ranges_give_numbers(snug, values, expected):
    source = "def f(beta, seed): return repr(beta) * seed"
    assert result(snug, source, "--vary", f"beta={values}", "--vary=seed=1..1") == expected.split()


def test_text_stays_in_the_row_and_where_it_is_asked_for(snug):
    source = "def f(word, n, m: str, row): return [word, n, m, row]"
    got = result(snug, source, "--vary=n=1..1", "--vary=m=2..2", ":::", "w")
    assert got == [["w", 1, "2", {"n": "1", "m": "2"}]]
