"""A campaign whose inputs change from run to run: what is stored, and what readers make of it."""

import json
import random

import pytest

from harness import sealed

# Lists every task and runs none.
LIST_ONLY = ("run", "--name", "c", "--shard", "999998/1000000")


def stored_bytes(snug):
    return sum(p.stat().st_size for p in snug.dir.glob("snug-run/c/*/*") if p.is_file())


def list_files(snug):
    """In the order of the runs."""
    journals = sorted(snug.dir.glob("snug-run/c/journal/*.jsonl"), key=lambda p: int(p.stem))
    digests = [json.loads(path.read_text().split("\n")[0])["tasks"] for path in journals]
    return [snug.dir / f"snug-run/c/tasks/{digest}.jsonl" for digest in digests]


def give(snug, words):
    return snug(*LIST_ONLY, "--", "echo", ":::", *words)


@pytest.mark.parametrize("way", ["list", "table", "words", "files", "./files", "secret"])
def test_one_more_input_is_stored_in_little_space(snug, way):
    names = [f"sample_{n:04}.fq" for n in range(0, 2000, 2)]
    sizes = []
    for new in (None, "sample_0501.fq", "sample_9999.fq", "sample_0001.fq"):
        names = sorted(names + [new] * bool(new))
        for name in ([new] if new else names) if "files" in way else []:
            snug.write(name)
        snug.write("l.csv", "id\n" * (way == "table") + "\n".join(names) + "\n")
        arguments = {
            "list": ["--list", "l.csv", "--", "echo"],
            "table": ["--table", "l.csv", "--", "echo {id}"],
            "words": ["--", "echo", ":::", *names],
            "files": [*names, "--", "echo"],
            "./files": [*(f"./{name}" for name in names), "--", "echo"],
            "secret": ["--env", "KEY=1", "--", "echo", ":::", *names],
        }
        snug(*LIST_ONLY, *arguments[way])
        sizes.append(stored_bytes(snug))
        assert list(snug.tasks()) == names
    assert sizes[-1] - sizes[0] < 3 * 3000


def merged_order(old, new):
    """A list with every task sets the order. Otherwise a new task goes before the next old one."""
    if set(old) <= set(new):
        return list(new)
    order, waiting = list(old), []
    for id in new:
        if id in old:
            at = order.index(id)
            order[at:at], waiting = waiting, []
        else:
            waiting.append(id)
    return order + waiting


@pytest.mark.parametrize("seed", range(3))
def test_readers_see_every_task_as_it_was_last_given(snug, seed):
    rng = random.Random(seed)
    rows = [(f"s{n}", "0") for n in range(100)]
    history, latest = [], {}
    for step in range(14):
        rows = list(rng.choice(history) if history and rng.random() < 0.2 else rows)
        for edit in range(rng.randrange(4)):
            at, kind = rng.randrange(len(rows)), rng.choice("add drop change move".split())
            row = (f"n{step}.{edit}", "0") if kind == "add" else rows.pop(at)
            if kind != "drop":
                place = rng.randrange(len(rows)) if kind == "move" else at
                rows.insert(place, (row[0], str(step)) if kind == "change" else row)
        history = [earlier for earlier in history if earlier != rows] + [rows]
        latest.update(rows)
        snug.write(f"s{step}.csv", "id,dose\n" + "".join(f"{id},{dose}\n" for id, dose in rows))
        snug(*LIST_ONLY, "--table", f"s{step}.csv", "--collect", "json", "--", "echo {dose}")
    order = []
    for given in history:
        order = merged_order(order, [id for id, _ in given])
    table = [json.loads(line) for line in snug.read("snug-run/c.jsonl").splitlines()]
    assert [(row["id"], row["dose"]) for row in table] == [(id, latest[id]) for id in order]
    assert sum('"base"' in path.read_text() for path in list_files(snug)) > 5


@pytest.mark.parametrize("form", ["{}", "./{}/"])
def test_a_long_command_line_is_repeated_as_it_was_given(snug, form):
    for n in range(150):
        snug.write(f"d{n:03}/file")
    given = [form.format(f"d{n:03}") for n in range(150)]
    limits = ("--mem", "20M", "--max-mem", "20M", "--only", "d007", "--env", "KEY=1")
    snug("run", *limits, "--dirs", *given, "--", "hog touch=90M # {}", expect=1)
    assert "d149" not in snug.read(next(snug.dir.glob("snug-run/*/journal/1.jsonl")))
    snug("resume", "--only", "d149", expect=1)
    assert snug.statuses()["d149"] == "out_of_memory"
    assert len(list(snug.dir.glob("snug-run/*/tasks/*"))) == 1


def test_a_damaged_base_loses_only_its_line_and_is_written_again(snug):
    words = [f"w{n}" for n in range(100)]
    give(snug, words)
    give(snug, words + ["x"])
    base, difference = list_files(snug)
    base.write_text(base.read_text().replace('"w5"', '"w?"'))
    assert f"{base.name}:7" in snug("status").stderr
    assert list(snug.tasks()) == words[:5] + words[6:] + ["x"]
    base.unlink()
    give(snug, words + ["x"])
    assert '"base"' not in difference.read_text()
    assert list(snug.tasks()) == words + ["x"]


@pytest.mark.parametrize("fault", ["circle", "past the end", "twice"])
def test_a_list_that_copies_what_it_cannot_loses_no_task(snug, fault):
    words = [f"w{n}" for n in range(100)]
    give(snug, words)
    give(snug, words + ["x"])
    _, difference = list_files(snug)
    head, copy, task = map(json.loads, difference.read_text().splitlines())
    lines = {
        "circle": [{**head, "base": difference.stem}, copy, task],
        "past the end": [head, {**copy, "from": 2**32 - 1}, task],
        "twice": [head, *[{**copy, "count": 50}] * 1000, task],
    }
    difference.write_text("".join(map(sealed, lines[fault])))
    assert sorted(snug.tasks()) == sorted(words + ["x"])


def test_rows_are_withdrawn_from_lists_that_only_hold_differences(snug):
    ids = [f"s{n}" for n in range(70)]
    line = ["run", "--name", "c", "--table", "s.csv"]

    def write_table(gone):
        snug.write("s.csv", "id\n" + "".join(f"{id}\n" for id in ids if id not in gone))

    def withdrawn():
        return {id for id, status in snug.statuses().items() if status == "withdrawn"}

    for gone in {"s69"}, {"s3"}:
        write_table(gone)
        snug(*line, "--only", "s0", "--", "echo {id}")
    assert '"base"' in list_files(snug)[-1].read_text()
    gone = {"s3", "s40", "s69"}
    write_table(gone)
    assert withdrawn() == gone
    assert "3 tasks are withdrawn" in snug(*line, "--", "echo {id}").stderr
    assert withdrawn() == gone
    rows = [row.split(",")[1:3] for row in snug.read("snug-run/run_status.csv").splitlines()[1:]]
    assert rows == [[id, "withdrawn" if id in gone else "ok"] for id in ids]
