"""--batch: several inputs in one run of the command, each still a task."""

import csv
import json
import os

import pytest

from clusters import both, slow
from harness import MIB, sealed, wait_for

# Notes each run, and fails on an input that says "bad".
TOOL = 'echo "$*" >> runs; ! grep -q bad "$@" && cat "$@"'


def make_inputs(snug, count, bad=()):
    snug.write("tool", TOOL)
    for i in range(count):
        snug.write(f"in/{i:02}", "bad\n" if i in bad else f"{i}\n")


def batch(snug, size, *flags, command=("sh", "tool", "{}"), **options):
    return snug("run", "--name", "b", "in", "--batch", size, *flags, "--", *command, **options)


def runs(snug):
    """The members of each run since the last call."""
    path = snug.dir / "runs"
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return sorted([int(os.path.basename(word)) for word in line.split()] for line in lines)


def test_members_are_tasks_that_share_an_attempt(snug):
    make_inputs(snug, 5)
    assert batch(snug, 2, "-k", command=["sh", "tool"]).stdout == "0\n1\n2\n3\n4\n"
    assert runs(snug) == [[0, 1], [2, 3], [4]]
    tasks = snug.tasks()
    assert [task["status"] for task in tasks.values()] == ["ok"] * 5
    assert tasks["in/03"]["attempts"] == tasks["in/02"]["attempts"]
    assert snug("cat").stdout == "0\n1\n2\n3\n4\n" and snug("cat", "in/03").stdout == "2\n3\n"
    batch(snug, 2, command=["sh", "tool"])
    assert runs(snug) == []


def test_one_bad_input_costs_one_result(snug):
    make_inputs(snug, 64, bad=[37])
    batch(snug, 16, expect=1)
    assert len(runs(snug)) == 12
    assert {id for id, status in snug.statuses().items() if status != "ok"} == {"in/37"}
    assert snug("cat").stdout.split() == [str(i) for i in range(64) if i != 37]
    batch(snug, 16, expect=1)
    assert runs(snug) == []


def test_a_batch_that_edits_its_inputs_is_not_halved(snug):
    make_inputs(snug, 4)
    snug.write("tool", 'echo "$*" >> runs; sed -i s/^/x/ "$1"; exit 1')
    for expected in ([[0, 1, 2, 3]], []):
        batch(snug, 4, expect=1)
        assert runs(snug) == expected
    assert snug.read("in/00") == "x0\n"
    assert all("not halved" in task["next"] for task in snug.tasks().values())


def test_an_edit_is_not_applied_twice_for_the_sake_of_another_member(snug):
    make_inputs(snug, 2)
    edit = {"command": ["sed", "-i", "s/^/x/", "{}"]}
    batch(snug, 2, "--writes", "{}", **edit)
    snug.write("in/01", "new\n")
    assert "--rerun-stale" in batch(snug, 2, "--writes", "{}", expect=1, **edit).stderr
    assert snug.read("in/00") == "x0\n"


def test_a_later_stage_follows_a_result_into_another_batch(snug):
    make_inputs(snug, 2)
    later = ["run", "in", "-k", "--name", "l", "--after", "b"]
    count = ["--", "wc -l < {b.out}/x"]
    for size, flags, printed in [(1, [], "1 1"), (2, [], "2 2"), (1, ["--keep-results"], "2 2")]:
        batch(snug, size, "--rerun", command=["cat {} > {out}/x"])
        assert snug(*later, *flags, *count).stdout.split() == printed.split()
        assert set(snug.statuses("--name", "l").values()) == {"ok"}


def test_a_batch_is_charged_once(snug):
    flags = ["--time", "9min", "--budget", "core-hours=0.5", "--batch", 2]
    snug("run", *flags, "--", "true", ":::", "a", "b")
    journal = next(snug.dir.glob("snug-run/*/journal/1.jsonl"))
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    for record in records:
        if record["e"] == "end":
            record["elapsed"] = 600
    journal.write_text("".join(map(sealed, records)))
    snug("run", *flags, "--", "true", ":::", *"abcd")


def test_a_new_input_redoes_no_other_and_a_changed_one_its_batch(snug):
    make_inputs(snug, 4)
    command = ["sh tool {} > {out}/x"]
    batch(snug, 2, command=command)
    runs(snug)
    snug.write("in/09", "9\n")
    (snug.dir / "in/01").touch()
    batch(snug, 2, command=command)
    assert runs(snug) == [[9]]
    snug.write("in/03", "three\n")
    assert [id for id, status in snug.statuses().items() if status == "stale"] == ["in/02", "in/03"]
    batch(snug, 2, command=command)
    assert runs(snug) == [[2, 3]]
    assert snug.read(snug.tasks()["in/03"]["out"] + "/x") == "2\nthree\n"
    (snug.dir / "in/00").unlink()
    batch(snug, 2, "--withdraw-unlisted", command=command)
    assert runs(snug) == [[1]]
    batch(snug, 9, "--rerun", command=command)
    assert sorted(os.listdir(snug.dir / "snug-run/b/out/in")) == ["00", "01"]


def test_a_changed_or_withdrawn_row_redoes_its_batch(snug):
    line = ["run", "--table", "t.csv", "--batch", 2, "--", "echo {v} >> runs"]
    for rows, expected in [
        ("a,1 b,2 c,3 d,4", [[1, 2], [3, 4]]),
        ("a,1 b,5 c,3 d,4", [[1, 5]]),
        ("a,1 b,5 d,4", [[4]]),
    ]:
        snug.write("t.csv", "id,v\n" + "\n".join(rows.split()) + "\n")
        snug(*line)
        assert runs(snug) == expected


def test_keep_results_keeps_a_batch(snug):
    make_inputs(snug, 2)
    batch(snug, 2)
    snug.write("in/01", "one\n")
    batch(snug, 2, "--keep-results")
    batch(snug, 2)
    assert runs(snug) == [[0, 1]]
    snug.write("in/01", "uno\n")
    assert set(snug.statuses().values()) == {"stale"}


def test_by_batches_only_inputs_with_the_same_value(snug):
    for i, size in enumerate([100, 3000, 200, 3100, 300]):
        snug.write(f"in/{i}", "x" * size)
    flags = ["-k", "--let", "k=bucket(size / 1B, 512, 4096)", "--by", "{k}"]
    done = batch(snug, 2, *flags, command=["echo", "{by}", "-k{k}", "--in={/}"])
    assert done.stdout == "512 -k512 --in=0 --in=2\n4096 -k4096 --in=1 --in=3\n512 -k512 --in=4\n"
    by_size = snug("run", "in", "-k", "--batch", "3300B", "--", "echo", "{/}")
    assert by_size.stdout == "0 1 2\n3\n4\n"


def test_the_request_is_the_largest_memory_and_the_sum_of_the_times(snug):
    snug.write("t.csv", "id,n\na,1\nb,3\nc,2\n")
    flags = ["--table", "t.csv", "--batch", 2, "--mem", "n * 100M", "--time", "n * 1min"]
    planned = snug.json("plan", "--json", *flags, "--", "echo {id}")
    expected = [(300 * MIB, 240), (300 * MIB, 240), (200 * MIB, 120)]
    assert [(task["mem"], task["time"]) for task in planned] == expected
    assert "3 tasks in 2 batches" in snug("plan", *flags, "--", "echo {id}").stdout
    snug("run", *flags, "--", "echo {id}")
    assert [(t["attempts"][0]["mem"], t["attempts"][0]["time"]) for t in snug.tasks().values()] == (
        expected
    )
    snug.write("site.yaml", "tiers: [{name: t, cpus: 1, mem: 1G, max_time: 200s}]")
    snug("plan", *flags, "--rerun", "--site", "site.yaml", "--", "echo {id}", expect=2)


def attempts_of(snug, id, key):
    return [(a["batch_size"], a[key], a["status"]) for a in snug.tasks()[id]["attempts"]]


def test_a_shortage_of_time_halves_before_time_grows(snug, skips_time):
    make_inputs(snug, 2)
    snug.write("tool", "test $# = 1 || exec hog skip=40 sleep=600")
    batch(snug, 2, "--time", "20s", "--max-time", "1h")
    assert attempts_of(snug, "in/01", "time") == [(2, 40, "timeout"), (1, 40, "ok")]


def test_a_shortage_of_memory_grows_to_the_cap_and_then_halves(snug):
    make_inputs(snug, 2)
    snug.write("tool", "test $# = 1 || exec hog touch=400M sleep=30")
    batch(snug, 2, "--mem", "100M", "--max-mem", "150M", "--no-stretch")
    assert attempts_of(snug, "in/01", "mem") == [
        (2, 100 * MIB, "out_of_memory"),
        (2, 150 * MIB, "out_of_memory"),
        (1, 150 * MIB, "ok"),
    ]


@pytest.mark.parametrize("command", [["printf", "%s\\n"], ["printf '%s\\n' {} | cat"]])
def test_no_batch_is_too_long_for_the_system(snug, command):
    words = [f"{i:04}" + "'" * 900 for i in range(2600 if len(command) > 1 else 200)]
    snug.write("list", "\n".join(words))
    done = snug("run", "--list", "list", "-k", "--batch", 100000, "--", *command)
    assert done.stdout.split() == words
    assert all(len(task["attempts"]) == 1 for task in snug.tasks().values())


def test_a_small_stack_and_a_large_environment_make_batches_smaller(snug):
    snug.write("list", "\n".join(f"{i:0100}" for i in range(2000)))
    line = f"snug run --list list --batch 9999 --env A={'x' * 20000} -- echo"
    assert len(snug.shell(f"ulimit -s 1024; {line}", env={"B": "y" * 60000}).stdout.split()) == 2000
    assert all(len(task["attempts"]) == 1 for task in snug.tasks().values())


def test_collected_rows_go_to_their_members(snug):
    script = "echo id,n; for x in {}; do test $x = c || echo $x,1; done; echo b,2; echo total,9"
    snug("run", "--name", "b", "--batch", 3, "--collect", "csv", "--", script, ":::", *"abc")
    rows = [(row["id"], row["n"]) for row in csv.DictReader(snug.read("snug-run/b.csv").split())]
    assert rows == [("", "9"), ("a", "1"), ("b", "1"), ("b", "2"), ("c", "")]
    keyed = json.loads(snug.read("snug-run/b.json"))
    assert (keyed["a"]["n"], len(keyed["b"]), keyed[""][0]["n"]) == (1, 2, 9)


def test_batches_work_with_pieces_expect_and_an_earlier_stage(snug):
    snug.write("n.txt", "1\n2\n3\n")
    cut = ["run", "n.txt", "--chunk", 1, "-k"]
    assert snug(*cut, "--batch", 2, "--", "xargs cat < {members} | xargs").stdout == "1 2\n3\n"
    snug(*cut, "--name", "p", "--", "cat {} > {out}/x")
    assert snug(*cut, "--after", "p", "--batch", 3, "--", "cat {p.out}/x | xargs").stdout == (
        "1 2 3\n"
    )
    make = "for x in {}; do test $x = b || echo > {out}/$x; done"
    snug("run", "--name", "e", "--batch", 4, "--expect", "{}", "--", make, ":::", *"abc", expect=1)
    assert snug.statuses("--name", "e") == {"a": "ok", "b": "incomplete", "c": "ok"}


@pytest.mark.parametrize(
    "command, said",
    [
        (["cp", "{}", "{.}.out"], "in a second word"),
        (["cp {} {.}.out"], "in a second word"),
        (["cat {} > {.}.out"], "in a redirection"),
        (["{}"], "as the program"),
        (["python3", "-c", "print('{}')"], "only the first would run"),
        (["X=1 perl -le 'print \"{}\"' | cat"], "only the first would run"),
        (["awk -F, 'END { print \"{}\" }' /dev/null"], "only the first would run"),
        (["env", "A=1", "python3", "-c", "print('{}')"], "only the first would run"),
        (["time timeout 9 python3 -W ignore -c 'f(\"{}\")'"], "only the first would run"),
        (["2>&1 awk -v n=1 'END { print \"{}\" }'"], "only the first would run"),
        (["./in-my-env", "perl", "-e", "print '{}'"], "only the first would run"),
        (["/bin/sh", "{}"], "only the first would run"),
        (["echo $SNUG_ID"], "write {id}"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_before_anything_starts(snug, command, said):
    make_inputs(snug, 2)
    assert said in batch(snug, 2, command=command, expect=2).stderr
    assert not (snug.dir / "snug-run").exists()


def test_members_may_follow_an_interpreter_s_name_or_code(snug):
    for command in ["echo", "python", "{}"], ["env", "sh", "-c", 'echo python "$@"', "sh", "{}"]:
        assert snug("run", "--batch", 2, "--", *command, ":::", *"ab").stdout == "python a b\n"


def test_a_journal_that_ends_at_any_line_loses_and_repeats_no_member(snug):
    make_inputs(snug, 4, bad=[2])
    batch(snug, 4, "-j", 1, expect=1)
    lines = snug.read("snug-run/b/journal/1.jsonl").splitlines(keepends=True)
    for cut in range(1, len(lines)):
        for later in (snug.dir / "snug-run/b/journal").glob("2*"):
            later.unlink()
        snug.write("snug-run/b/journal/1.jsonl", "".join(lines[:cut]))
        done = {int(id[3:]) for id, status in snug.statuses().items() if status == "ok"}
        runs(snug)
        batch(snug, 4, "-j", 1, expect=1)
        assert not done & {member for run in runs(snug) for member in run}
        assert snug("cat").stdout == "0\n1\n3\n"


def test_a_killed_run_goes_on(snug):
    make_inputs(snug, 4)
    snug.write("tool", TOOL + "; test $1 = in/00 -o -e go || { touch held; sleep 100; }")
    process = snug.start(*"run --name b in --batch 2 -j 1 -- sh tool {}".split())
    wait_for((snug.dir / "held").exists)
    assert list(snug.statuses().values()) == ["ok", "ok", "running", "running"]
    process.kill()
    process.wait()
    snug.write("go")
    assert batch(snug, 2, "-k").stdout == "0\n1\n2\n3\n"
    assert runs(snug) == [[0, 1], [2, 3], [2, 3]]


def cluster_line(cluster, *flags):
    line = ["run", "--name", "c", "in", "--batch", 2, "--on", cluster.on, "--mem", "100M"]
    return [*line, "--time", "1min", *flags, "--", "sh", "tool", "{}"]


@slow
@both
def test_a_batch_is_halved_on_a_cluster_also_after_detaching(cluster):
    snug = cluster.snug
    make_inputs(snug, 4, bad=[3])
    snug.write("tool", "until test -e go; do sleep 0.1; done; " + TOOL)
    snug(*cluster_line(cluster, "--detach"), timeout=170)
    snug.write("go")
    wait_for(lambda: list(snug.statuses().values()) == ["ok", "ok", "ok", "error"], 170)
    assert runs(snug) == [[0, 1], [2], [2, 3], [3]]


@slow
@both
def test_a_later_run_takes_over_a_queued_batch(cluster):
    snug = cluster.snug
    make_inputs(snug, 2)
    line = cluster_line(cluster, cluster.hold_option())
    first = snug.start(*line)
    job = cluster.submitted_id()
    assert set(snug.statuses().values()) == {"queued"}
    first.kill()
    first.wait()
    second = snug.start(*line)
    wait_for((snug.dir / "snug-run/c/journal/2.jsonl").exists)
    cluster.release(job)
    assert second.communicate(timeout=170)[0] == "0\n1\n" and second.returncode == 0
    assert runs(snug) == [[0, 1]]
