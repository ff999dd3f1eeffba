"""--mem auto and --time auto, live and replayed."""

import csv
import gzip
import random
import re
import shlex
import shutil
from collections import defaultdict

import pytest

from harness import GIB, MIB, SANITIZED

HEADER = "group,input_bytes,peak_bytes,seconds,requested_bytes\n"


def made_up_trace(count=120):
    generator = random.Random(7)
    sizes = [generator.randrange(1, 1000) * MIB for _ in range(count)]
    peaks = [int((200 * MIB + 3 * size) * generator.lognormvariate(0, 0.05)) for size in sizes]
    return [["ab"[i % 2], sizes[i], peaks[i], 600, 8 * GIB] for i in range(count)]


def replay(snug, rows, parallel=1):
    snug.write("t.csv", HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows))
    requests = defaultdict(list)
    for line in csv.DictReader(snug("replay", "--parallel", parallel, "t.csv").stdout.split()):
        requests[int(line["row"])].append(int(line["request_bytes"]))
        assert int(line["attempt"]) == len(requests[int(line["row"])])
    return [requests[row] for row in range(len(rows))]


@pytest.mark.parametrize("parallel", [1, 8])
def test_replay_follows_the_protocol_and_learns(snug, parallel):
    rows = made_up_trace()
    attempts = replay(snug, rows, parallel)
    assert attempts[: 2 * parallel] == [[8 * GIB]] * (2 * parallel)
    for row, requests in zip(rows, attempts):
        assert [request >= row[2] for request in requests] == [False] * (len(requests) - 1) + [True]
    assert sum(map(sum, attempts[60:])) < 1.3 * sum(row[2] for row in rows[60:])


@pytest.mark.parametrize("parallel", [1, 8])
@pytest.mark.parametrize("cut", [0, 3, 25])
def test_replay_never_looks_ahead(snug, parallel, cut):
    """Outcomes from `cut` on are unknown to every task before cut + parallel, and to no other."""
    rows = [["a", *row[1:]] for row in made_up_trace(60)]
    changed = rows[:cut] + [[g, x, 2 * peak, 5 * t, r] for g, x, peak, t, r in rows[cut:]]
    first, second = ([a[0] for a in replay(snug, trace, parallel)] for trace in (rows, changed))
    assert first[: cut + parallel] == second[: cut + parallel]
    assert first[cut + parallel :] != second[cut + parallel :]


def test_peaks_that_hardly_vary_get_a_thin_margin(snug):
    rows = [["a", i, 2 * GIB + i % 5 * MIB, 600, 8 * GIB] for i in range(100)]
    assert all(len(a) == 1 and a[0] < 1.03 * 2 * GIB for a in replay(snug, rows)[30:])


def test_a_bad_trace_is_refused_with_its_line(snug):
    snug.write("t.csv", HEADER + "a,1,2,3,4\na,1,lots,3,4\n")
    assert "line 3: peak_bytes is 'lots'" in snug("replay", "t.csv", expect=2).stderr


def cells(needs):
    """The need is twice `atoms`; `seed` and the order say nothing about it."""
    generator = random.Random(0)
    rows = [f"c{i},{generator.randrange(1, 999)},{need // 2}" for i, need in enumerate(needs)]
    generator.shuffle(rows)
    return "".join(row + "\n" for row in rows)


TOUCH = ("--", "echo {id} >> order; n={atoms}; hog touch=$((2 * n))M sleep=0.3")
RUN = ("run", "--table", "t.csv", "--name", "n", "-j4", "--max-mem", "2G")
NEEDS = range(20, 116, 4)


def test_a_cap_alone_learns_from_the_column_that_predicts(snug):
    snug.write("t.csv", "id,seed,atoms\n" + cells(NEEDS))
    snug(*RUN, *TOUCH)
    attempts = [attempt for task in snug.tasks().values() for attempt in task["attempts"]]
    assert sum(a["peak_mem"] for a in attempts) > 0.6 * sum(a["mem"] for a in attempts)
    assert "by atoms" in snug("explain", snug.read("order").split()[-1]).stdout

    snug.write("t.csv", snug.read("t.csv") + "new,5,33\n")
    plan = ("plan", *RUN[1:])
    [learned] = snug.json(*plan, "--json", *TOUCH)
    assert 66 * MIB < learned["mem"] < 90 * MIB
    formula = re.search(r"--mem '(.*)'", snug("status").stdout)[1]
    assert formula in snug(*plan, *TOUCH).stdout
    [pasted] = snug.json(*plan, "--json", "--mem", formula, *TOUCH)
    assert 66 * MIB < pasted["mem"] < 90 * MIB


def test_warmup_tasks_span_the_sizes_and_then_long_tasks_go_first(snug):
    for size in range(1, 10):
        snug.write(f"in/{size}", "x" * size)
    snug("run", "in", "-j1", "--max-mem", "1G", "--", "echo {/} >> order; sleep 0.{/}")
    assert "".join(snug.read("order").split()) == "159876432"


def test_without_stretching_only_the_warmup_tasks_are_sized_blind(snug):
    command = ("--", "hog touch=20M sleep=0.5; : {}", ":::", *range(24))
    snug("run", "--name", "n", "-j24", "--max-mem", "200M", "--no-stretch", *command)
    firsts = [task["attempts"][0]["mem"] for task in snug.tasks().values()]
    assert max(firsts) == 200 * MIB and min(firsts) < 60 * MIB
    # Three, or six if those took over ten seconds.
    assert snug.read("snug-run/n/journal/1.jsonl").count("since few tasks have finished") in (3, 6)


def test_a_later_run_and_another_shard_start_from_what_was_learned(snug):
    options = (
        "--max-mem",
        "1G",
        "--no-stretch",
        "--",
        "hog touch=20M sleep=0.1; : {}",
        ":::",
        *range(16),
    )
    snug("run", "--shard", "0/2", *options)
    plan = snug.json("plan", "--json", "--shard", "1/2", *options)
    assert plan and all(20 * MIB < task["mem"] < 80 * MIB for task in plan)


@pytest.mark.parametrize("step, low, high", [("read", 0, 60), ("map", 200, 400)])
def test_page_cache_is_no_need_but_a_mapped_index_gets_room(snug, step, low, high):
    snug.write("index", bytes(200 * MIB))
    options = ("--max-mem", "1G", "--", f"hog {step}=index sleep=0.6; : {{}}", ":::", *range(5))
    snug("run", "-j5", *options)
    [task] = snug.json("plan", "--json", *options, "new")
    assert low * MIB < task["mem"] < high * MIB


def test_time_is_learned_too(snug):
    options = ("--time", "auto", "--max-time", "5h", "--", "sleep 0.1; : {}", ":::", *range(12))
    snug("run", "-j1", *options)
    limits = [task["attempts"][0]["time"] for task in snug.tasks().values()]
    assert max(limits) == 5 * 3600 and 10 <= min(limits) <= 60


def test_status_says_what_auto_would_have_saved(snug):
    snug("run", "--mem", "1G", "--", "hog touch=10M sleep=0.05; : {}", ":::", *range(30))
    assert int(re.search(r"auto would have saved (\d+)%", snug("status").stdout)[1]) > 50


def test_a_heap_that_follows_from_mem_is_not_sized_by_a_low_first_guess(snug):
    options = ("--max-mem", "1G", "--let", "heap=floor(mem * 0.8 / 1M)")
    assert snug("run", *options, "--", "echo {heap}; : {}", ":::", "a").stdout == "819\n"


def test_without_a_cap_no_task_dies_of_a_low_prediction(snug):
    needs = [10] * 14 + [18]
    words = [f"t{i}-{need}" for i, need in enumerate(needs)]
    command = "w={}; hog touch=${w#*-}M sleep=0.1"
    done = snug("run", "-j1", "--mem", "auto", "--", command, ":::", *words)
    assert "without --max-mem" in done.stderr
    limits = [task["attempts"][0]["mem"] for task in snug.tasks().values()]
    assert limits[:12] == [None] * 12
    assert all(20 * MIB < limit < 60 * MIB for limit in limits[12:])


def test_an_empty_cell_spoils_neither_the_column_nor_the_formula(snug):
    snug.write("t.csv", "id,seed,atoms\n" + cells(range(20, 68, 4)) + "gap,7,\nna,9,NA\n")
    command = ("--", 'n={atoms}; case $n in ""|NA) n=20;; esac; hog touch=$((2 * n))M sleep=0.3')
    snug(*RUN, *command)
    formula = re.search(r"--mem '(.*)'", snug("status").stdout)[1]
    assert re.fullmatch(r"default\(.* \* atoms, \d+M\)", formula)
    pasted = snug.json("plan", "--json", "--table", "t.csv", "--mem", formula, *command)
    assert all(task["mem"] > 40 * MIB for task in pasted[-2:])


@pytest.mark.parametrize(
    "column, unit, options, feature",
    [
        ("it's (total)", "", [], "col.\"it's (total)\""),
        ("time", "", [], "col.time"),
        ("n", "M", [], "(n/1M)"),
        ("n", "x", ["--probe", "p=echo {n} | tr -d x", "--let", "span=p * 1min"], "(span/1s)"),
    ],
)
def test_the_learned_formula_pastes_into_mem(snug, column, unit, options, feature):
    needs = range(10, 50, 5)
    snug.write("t.csv", f"id,{column}\n" + "".join(f"c{n},{n}{unit}\n" for n in needs))
    rest = ("--table", "t.csv", *options, "--", "i={id}; hog touch=${i#c}M sleep=0.3")
    snug("run", "-j8", "--mem", "100M", *rest)
    formula = shlex.split(re.search(r"tasks: --mem (.*)", snug("status").stdout)[1])[0]
    assert feature in formula
    pasted = snug.json("plan", "--json", "--rerun", "--mem", formula, *rest)
    assert len(pasted) == len(needs)
    assert all(n * MIB < task["mem"] < (n + 15) * MIB for n, task in zip(needs, pasted))


def test_the_last_allowed_attempt_gets_the_cap(snug):
    command = "case {} in z) hog touch=150M sleep=0.5;; *) hog touch=5M sleep=0.1;; esac"
    options = ("-j1", "--max-mem", "500M", "--attempts", "2", "--no-stretch")
    snug("run", *options, "--", command, ":::", *"abcdefz")
    first, last = (attempt["mem"] for attempt in snug.tasks()["z"]["attempts"])
    assert first < 150 * MIB and last == 500 * MIB


def test_a_worker_is_not_restarted_for_each_learned_request(snug):
    body = "def f(n):\n    block = b'x' * (int(n) << 20)\n    time.sleep(0.3)\n    return {}\n"
    snug.write("m.py", "import time\nopen('starts', 'a').write('x')\n" + body)
    snug("run", "-j1", "--max-mem", "1G", "--python", "m.py:f", ":::", *range(5, 45, 5))
    assert len({task["attempts"][0]["mem"] for task in snug.tasks().values()}) > 1
    assert len(snug.read("starts")) < 4


@pytest.mark.skipif(SANITIZED, reason="a brief task's peak hides below the sanitizer's own memory")
def test_many_brief_tasks_still_follow_their_feature(snug):
    snug.write("t.csv", "id,n\n" + "".join(f"t{i},{8000 + 60 * i}\n" for i in range(300)))
    options = ("--table", "t.csv", "--max-mem", "1G", "--", "hog", "touch={n}K")
    snug("run", "-j2", *options)
    snug.write("t.csv", snug.read("t.csv") + "small,9000\nlarge,25000\n")
    small, large = (task["mem"] for task in snug.json("plan", "--json", *options))
    assert 7 * MIB < small < 18 * MIB < large < 60 * MIB


def test_a_new_folder_learns_from_the_last_one_even_when_that_is_gone(snug):
    for folder, sizes in ("old", range(10, 50, 4)), ("new", range(11, 47)):
        for size in sizes:
            snug.write(f"{folder}/{size}", "x" * size)
    rest = ("--max-mem", "1G", "--", "hog", "touch={/}M", "sleep=0.1")
    snug("run", "old", "-j4", *rest)
    shutil.rmtree(snug.dir / "old")
    for task in snug.json("plan", "--json", "new", *rest):
        assert int(task["id"][4:]) < task["mem"] / MIB < 2 * int(task["id"][4:])
    snug("run", "new", "-j4", *rest)
    assert "learned from 36 tasks" in snug("status").stdout


def test_a_new_table_learns_from_the_last_one(snug):
    snug.write("t.csv", "id,seed,atoms\n" + cells(range(20, 60, 4)))
    snug(*RUN, *TOUCH)
    snug.write("t.csv", "Atoms,id\n12,small\n27,large\n")
    small, large = (task["mem"] for task in snug.json("plan", "--json", *RUN[1:], *TOUCH))
    assert 24 * MIB < small < 45 * MIB and 54 * MIB < large < 90 * MIB


@pytest.mark.parametrize("option", ["--mem", "--max-mem"])
def test_learning_unpacks_no_input(snug, option):
    """These are cut short, so their unpacked size cannot be had."""
    needs = range(10, 50, 5)
    for need in needs:
        snug.write(f"in/{need}.gz", gzip.compress(random.Random(0).randbytes(10**5))[: need * 1000])
    rest = ("in", "--", "hog", "touch={/.}M", "sleep=0.3")
    snug("run", "-j8", option, "100M", *rest)
    formula = re.search(r"--mem '(.*)'", snug("status").stdout)[1]
    assert "disk_size()" in formula
    pasted = snug.json("plan", "--json", "--rerun", "--mem", formula, *rest)
    assert len(pasted) == len(needs)
    assert all(n * MIB < task["mem"] < (n + 15) * MIB for n, task in zip(needs, pasted))


def test_no_limit_is_advised_that_was_seen_to_fail(snug):
    """The peak shows nothing of the need, as with files in tmpfs."""
    snug.write(
        "tool",
        '#!/bin/sh\n[ "$SNUG_MEM" -ge 100000000 ] || { echo MemoryError >&2; exit 1; }\n',
        executable=True,
    )
    command = ("--max-mem", "900M", "--no-stretch", "-j", 1, "--", "./tool", ":::")
    snug("run", *command, *"abcdefghijkl")
    snug("run", *command, *"abcdefghijklmnop")
    failed = 0
    for task in snug.tasks().values():
        assert task["attempts"][0]["mem"] > failed
        failed = max([failed] + [attempt["mem"] for attempt in task["attempts"][:-1]])
    assert failed > 32 * MIB
    advised = re.search(r"learned from \d+ tasks: --mem (\d+)M", snug("status").stdout)
    assert int(advised[1]) * MIB > failed


def test_the_formula_covers_a_task_that_was_killed(snug):
    script = "case {} in big) hog touch=200M sleep=5;; esac"
    snug("run", "--mem", "40M", "--", script, ":::", *"abcdef", "big", expect=1)
    advised = re.search(r"learned from \d+ tasks: --mem (\d+)M", snug("status").stdout)
    assert int(advised[1]) > 40


def test_a_retry_is_not_said_to_need_less_than_it_has_run_out_of(snug):
    command = "--", "hog touch=$(cat {})M sleep=0.3", ":::", "a", "b"
    snug.write("a", "060")
    snug.write("b", "400")
    snug("run", "-j1", "--max-mem", "256M", *command, expect=1)
    snug("resume", "--max-mem", "2G")
    said = snug("explain", "b").stdout.partition("attempt 2")[2]
    assert "since it has needed more than 256 MiB" in said and "should need about" not in said
