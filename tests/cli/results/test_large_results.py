"""A large result costs snug no memory beyond page cache."""

import json
import resource

import pytest

from harness import MIB, SANITIZED

SIZE = 40 * MIB
TEXTS = {
    "one value": ("json", '{"values":[', "0.12345678901234567890,", "1]}"),
    "one row from a file": ("json:r", '{"values":[', "0.12345678901234567890,", "1]}"),
    "lines": ("json", "", '{"s":"' + "x" * 200 + '"}\n', ""),
    "table": ("csv", "n,s\n", "1," + "x" * 200 + "\n", ""),
}


def limit_heap():
    """Files that are mapped for reading do not count."""
    resource.setrlimit(resource.RLIMIT_DATA, (SIZE * 3 // 4, SIZE * 3 // 4))


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory fits no cap")
@pytest.mark.parametrize("form, start, unit, end", TEXTS.values(), ids=TEXTS)
def test_a_result_larger_than_the_heap_is_collected(snug, form, start, unit, end):
    count = SIZE // len(unit)
    snug.write("f", start + unit * count + end)
    script = "cp {} {out}/r" if ":" in form else "cat {}"
    run = ["run", "-j1", "--name", "c", "--collect", form, "f", "--", script]
    for line in run, ["merge", "--split"]:
        snug(*line, preexec_fn=limit_heap)
    record = json.loads(snug.read("snug-run/c.json"))["f"]
    assert len(record["values"][:-1] if end else record) == count
    for table, header in ("c.csv", 1), ("c.jsonl", 0):
        assert snug.read(f"snug-run/{table}").count("\n") == header + (1 if end else count)


def test_one_text_past_its_limit_costs_only_that_result(snug):
    snug.write("big", json.dumps({"s": "x" * 16 * MIB}))
    snug.write("small", "1")
    snug("run", "--name", "c", "--collect", "json", "big", "small", "--", "cat", expect=1)
    assert snug.statuses() == {"big": "incomplete", "small": "ok"}
    assert "limit of 16 MiB" in snug.tasks()["big"]["detail"]


@pytest.mark.slow
def test_a_workers_answer_past_its_limit_costs_only_that_result(snug):
    snug.write("m.py", "def f(word):\n    return ['x' * 2**20] * int(word)\n")
    snug("run", "-j1", "--python", "m:f", ":::", "65", "1", expect=1)
    assert snug.statuses() == {"65": "error", "1": "ok"}
    assert "limit of 64 MiB" in snug.tasks()["65"]["detail"]
