"""--gather: one last step over the current results of other campaigns."""

import csv
import json

import pytest

from clusters import both, slow
from harness import MIB, wait_for

SHEET = "id,patient,text\na1,a,one\nb1,b,two\na2,a,three\n"
WRITE = "test {text} != bad; echo {text} > {out}/x"
JOIN = "echo {id} >> runs; cat {map.out}/x"


def run_map(snug, sheet=SHEET, *flags, command=WRITE, **options):
    snug.write("s.csv", sheet)
    return snug("run", "--name", "map", "--table", "s.csv", *flags, "--", command, **options)


def gather(snug, *flags, command=JOIN, **options):
    return snug("run", "--name", "sum", "--gather", "map", *flags, "--", command, **options)


def runs(snug):
    """The gathers that ran since the last call."""
    path = snug.dir / "runs"
    ran = sorted(path.read_text().split()) if path.exists() else []
    path.unlink(missing_ok=True)
    return ran


def task(snug, id="all"):
    return snug.tasks("--name", "sum")[id]


def test_a_gather_is_redone_exactly_when_a_member_is_added_changed_or_withdrawn(snug):
    run_map(snug)
    assert gather(snug).stdout == "one\ntwo\nthree\n"
    assert runs(snug) == ["all"]
    for sheet, flags, joined in [
        (SHEET, [], None),
        (SHEET, ["--rerun"], None),
        (SHEET + "c1,c,four\n", [], "one two three four"),
        (SHEET.replace("two", "zwei") + "c1,c,four\n", [], "one zwei three four"),
        (SHEET.replace("b1,b,two\n", ""), [], "one three"),
    ]:
        run_map(snug, sheet, *flags)
        assert task(snug)["status"] == ("stale" if joined else "ok")
        printed = gather(snug).stdout
        assert runs(snug) == (["all"] if joined else [])
        assert not joined or sorted(printed.split()) == sorted(joined.split())


def test_a_changed_result_redoes_it_and_an_equal_one_does_not(snug):
    snug.write("in/a", "x 1")
    line = ["run", "--name", "map", "in", "--", "cut -c1 {} > {out}/x"]
    for text, expected in [("x 1", ["all"]), ("x 2", []), ("y 2", ["all"])]:
        snug.write("in/a", text)
        snug(*line)
        gather(snug)
        assert runs(snug) == expected


def test_by_makes_a_task_for_each_value_and_redoes_only_that(snug):
    command = "echo {id} >> runs; echo {by} {patient} --t={text} $(cat {map.out}/x) > {out}/{by}"
    run_map(snug)
    gather(snug, "--by", "{patient}", command=command)
    assert runs(snug) == ["a", "b"]
    assert snug.read("snug-run/sum/out/a/a") == "a a --t=one --t=three one three\n"
    run_map(snug, SHEET.replace("b1,b,two", "c1,c,two").replace("three", "drei"))
    assert snug.statuses("--name", "sum") == {"a": "stale", "b": "withdrawn"}
    gather(snug, "--by", "{patient}", command=command)
    assert runs(snug) == ["a", "c"]
    assert snug("run", "--name", "top", "--gather", "sum", "--", "echo {}").stdout == "a c\n"


def test_by_may_be_a_let_of_the_members_paths(snug):
    for name in ("s1_L1", "s2_L1", "s1_L2"):
        snug.write(f"in/{name}")
    snug("run", "--name", "map", "in", "--", "true")
    let = "sample=sub(basename(input), '_L.*', '')"
    done = gather(snug, "-k", "--let", let, "--by", "{sample}", command="echo {sample}: {/}")
    assert done.stdout == "s1: s1_L1 s1_L2\ns2: s2_L1\n"


def test_a_gather_says_which_members_it_waits_for_and_partial_goes_on(snug):
    run_map(snug, SHEET.replace("two", "bad"), expect=1)
    said = "waits for 1 of 3 members: 'b1' (error in 'map')"
    assert said in snug("plan", "--name", "sum", "--gather", "map", "--", JOIN).stderr
    assert said in gather(snug, expect=1).stderr
    assert task(snug)["status"] == "pending" and said in task(snug)["detail"]
    assert said in snug("status", "--name", "sum").stdout
    assert runs(snug) == []
    done = gather(snug, "--partial")
    assert done.stdout == "one\nthree\n" and "leaves out 1 member" in done.stderr
    run_map(snug)
    assert gather(snug, "--partial").stdout == "one\ntwo\nthree\n"
    run_map(snug, SHEET.replace("one", "bad"), expect=1)
    gather(snug, expect=1)
    assert task(snug)["status"] == "stale" and "'a1'" in task(snug)["detail"]


def test_a_gather_asks_once_about_tasks_that_are_no_longer_listed(snug):
    def feed(*words):
        snug("run", "--name", "map", "--", "echo {} > {out}/x", ":::", *words)

    feed("a")
    gather(snug)
    feed("b")
    said = gather(snug, expect=1).stderr
    assert "no longer listed: 'a'" in said and "--keep-results" in said
    assert gather(snug, "--keep-results").stdout == "a\nb\n"
    feed("b", "c")
    assert gather(snug).stdout == "a\nb\nc\n"
    feed("c")
    assert "1 member is no longer listed: 'b'" in gather(snug, expect=1).stderr
    snug("run", "--name", "map", "--withdraw-unlisted", "--", "echo {} > {out}/x", ":::", "c")
    assert gather(snug).stdout == "c\n"


def test_keep_results_accepts_new_members_and_then_tracks_them(snug):
    run_map(snug)
    gather(snug)
    run_map(snug, SHEET + "c1,c,four\n")
    gather(snug, "--keep-results")
    assert runs(snug) == ["all"] and task(snug)["status"] == "ok"
    snug.write("snug-run/map/out/c1/x", "a longer text")
    assert task(snug)["status"] == "stale"


def test_size_is_that_of_all_the_results(snug):
    snug("run", "--name", "map", "--", "head -c {}M /dev/zero > {out}/x", ":::", 1, 2)
    gather(snug, "--mem", "100M + 2 * size")
    assert task(snug)["attempts"][0]["mem"] == 106 * MIB


def test_a_gather_gets_the_table_and_the_list_of_members(snug):
    run_map(snug, SHEET, "--collect", "json", command="""echo '{"t": "{text}"}'; : {out}""")
    printed = gather(snug, command="echo >> runs all; cat {map.table}").stdout
    assert [row["t"] for row in csv.DictReader(printed.splitlines())] == ["one", "two", "three"]
    gather(snug, command="echo >> runs all; cat {map.table}")
    assert runs(snug) == ["all"]
    listed = snug("run", "--gather", "map", "--", "cat", "{members}").stdout
    assert listed.split() == [f"{snug.dir}/snug-run/map/out/{id}" for id in ("a1", "b1", "a2")]


def test_a_gather_takes_several_campaigns_and_a_shared_result(snug):
    snug("run", "--name", "p", "--", "echo p{} > {out}/x", ":::", 1, 2)
    snug("run", "--name", "q", "--batch", 2, "--", "echo q{} > {out}/x", ":::", 2, 3, 4)
    both_of_them = ["run", "--gather", "p", "--gather", "q", "--"]
    assert snug(*both_of_them, "cat", "{p.out}/x", "{q.out}/x").stdout == "p1\np2\nq2 q3\nq4\n"
    assert snug(*both_of_them, "wc -l < {members}").stdout == "4\n"


def test_a_batch_that_spans_two_values_is_not_given_whole_to_both(snug):
    snug.write("s.csv", "id,p,v\na,x,1\nb,y,2\nc,x,3\n")
    script = "for v in {v}; do echo $v | tee $TMPDIR/$v; done > {out}/all; cp $TMPDIR/? {out}"
    first = ["run", "--table", "s.csv", "--name", "q", "--batch", 3]
    snug(*first, "--", script)
    each = ["run", "--gather", "q", "--by", "{p}", "-k", "--"]
    for command in [["cat", "{q.out}/all"], ["cat {q.out}/* | sort"], ["cat", "{members}"]]:
        assert "'x' and 'y' have members in one batch" in snug(*each, *command, expect=2).stderr
    assert snug(*each, "awk 1 {q.out}/{v} | cat").stdout == "1\n3\n2\n"
    snug(*first, "--by", "{p}", "--rerun", "--", script)
    assert snug(*each, "cat", "{q.out}/all").stdout == "1\n3\n2\n"


def test_pieces_are_gathered_in_order_and_old_ones_are_not(snug):
    for lines, size in ((8, 2), (3, 1), (3, 2)):
        snug.write("n.txt", text := "".join(f"{i}\n" for i in range(lines)))
        snug("run", "--name", "map", "n.txt", "--chunk", size, "--", "cat {} > {out}/x")
        assert gather(snug).stdout == text


@pytest.mark.parametrize(
    "flags, command, said",
    [
        ([], "cat < {map.out}/x", "cannot be used in a redirection"),
        ([], "d={map.out}; ls $d", "in an assignment"),
        ([], "true; sh -c 'ls {map.out}'", "in a script within the script"),
        ([], "cat {}", "which is a row"),
        ([], "cat {map.table}", "collects no table"),
        (["--env", "D={map.out}"], "true", "--env takes one value"),
        (["--by", "{patinet}"], "true", "patient"),
        (["--by", "patient"], "true", "in braces"),
        (["s.csv"], "true", "takes no inputs"),
        (["--gather", "nothing"], "true", "has never run"),
    ],
)
def test_a_gather_that_cannot_work_is_refused_before_it_starts(snug, flags, command, said):
    run_map(snug)
    assert said in gather(snug, *flags, command=command, expect=2).stderr
    assert not (snug.dir / "snug-run/sum").exists()


PIPELINE = """
defaults: {words: [a, b, c], mem: 100M, time: 2min}
campaigns:
  sum: {gather: map, command: 'cat {map.out}/x; wc -l < {members}'}
  map: {command: 'echo {} > {out}/x'}
"""


def test_a_file_runs_it_last_and_after_shards(snug):
    snug.write("snug.yaml", PIPELINE)
    assert "is planned once 'map' has ended" in snug("plan").stderr
    snug("run", "map", "--shard", "0/2")
    assert "pending in 'map'" in snug("run", "sum", expect=1).stderr
    snug("run", "map", "--shard", "1/2")
    assert snug("run").stdout == "a\nb\nc\n3\n"


def test_a_bad_gather_is_refused_before_the_first_stage_runs(snug):
    snug.write("snug.yaml", PIPELINE.replace("cat {", "cat < {"))
    assert "in a redirection" in snug("run", expect=2).stderr
    assert not (snug.dir / "snug-run").exists()


def write_stages(snug, **last):
    """The last gathers a gather, and so has the table's columns."""
    snug.write("s.csv", SHEET)
    stages = {
        "map": {"table": "s.csv", "command": WRITE},
        "sum": {"gather": "map", "by": "{patient}", "command": "cat {map.out}/x > {out}/x"},
        "last": {"gather": "sum", "command": "cat {sum.out}/x", **last},
    }
    snug.write("snug.yaml", json.dumps({"campaigns": stages}))


@pytest.mark.parametrize("verb", ["run", "plan"])
@pytest.mark.parametrize(
    "last, said",
    [
        ({"command": "cat {sun.out}/x"}, "did you mean {sum.out}?"),
        ({"command": "cat {map.out}/x"}, "add --after map"),
        ({"command": "echo {patent}"}, "did you mean {patient}?"),
        ({"command": "cat {sum.table}"}, "'sum' collects no table"),
        ({"mem": "nothing * 2M"}, "unknown name 'nothing'"),
    ],
)
def test_a_later_gathers_names_are_checked_before_the_first_stage_runs(snug, verb, last, said):
    write_stages(snug, **last)
    assert said in snug(verb, expect=2).stderr
    assert not (snug.dir / "snug-run").exists()


def test_a_later_gather_may_name_columns_and_lets(snug):
    write_stages(snug, let={"n": 7}, command="echo {n} {patient}")
    assert snug("run").stdout == "7 a b\n"


@slow
@both
def test_a_gather_runs_last_in_a_detached_run(cluster):
    snug = cluster.snug
    held = "until test -e go; do sleep 0.1; done; echo {}"
    snug.write("snug.yaml", PIPELINE.replace("echo {}", held))
    assert "starts by itself" in snug("run", "--on", cluster.on, "--detach", timeout=170).stderr
    snug.write("go")
    wait_for(lambda: snug("cat", "--name", "sum", expect=None).stdout == "a\nb\nc\n3\n", 170)


@slow
def test_more_members_than_a_command_holds_are_pointed_to_the_members_file(snug):
    words = [f"{i:0200}" for i in range(800)]
    snug("run", "--name", "map", "--", "touch", "{out}/x", "{out}/{}", ":::", *words)
    assert "{members} is a file" in gather(snug, expect=2).stderr
    assert gather(snug, command="wc -l < {members}").stdout == "800\n"
