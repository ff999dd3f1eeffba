"""Commands that write to the files that they name run once, and stay `ok`."""

import re

import pytest

# Each runs over in/a.txt, in/b.txt and in/c.txt. An inner shell hides a redirection from snug, as
# any program does that opens its own output.
TOOL = """#!/bin/sh
case $1 in
copy) cat "$2" > "$3" ;;
append) cat "$2" >> "$3" ;;
index) [ -e "$2.fai" ] || wc -c < "$2" > "$2.fai" ;;
reindex) echo $$ > "$2.fai" ;;
esac
"""
COMMANDS = {
    "beside the input": "wc -c < {} > {.}.count",
    "beside the input, by the program": "cp {} {}.bak",
    "beside it, and read again": "cp {} {.}.tmp && wc -c {.}.tmp > {out}/n && rm {.}.tmp",
    "in place": "sed -i s/line/edited/ {}",
    "in place, with a backup": "sed -i.orig s/line/edited/ {}",
    "in place, without a change": "sed -i s/absent/edited/ {}",
    "in place, for some inputs only": "sed -i s/line.b/edited/ {}",
    "in place, through a new file": "sort -r {} > {}.new && mv {}.new {}",
    "in place, by an option": "sort -r -o {} {}",
    "in place, by perl": "perl -pi -e s/line/edited/ {}",
    "appended to": "echo more >> {}",
    "appended to, by the program": "./tool append ref.fa {}",
    "emptied": "truncate -s 0 {}",
    "touched": "touch {}",
    "given a mode": "chmod 600 {}",
    "a script made executable": "chmod $(stat -c %a own.sh) own.sh && sh own.sh {}",
    "a reference linked for a while": "ln own.sh {/}.link && rm {/}.link",
    "linked": "ln {} results/{/}",
    "packed": "gzip {}",
    "packed and kept": "gzip -k {}",
    "packed and unpacked": "gzip {} && gunzip {}.gz",
    "moved away": "mv {} results/",
    "renamed": "mv {} {.}.done",
    "removed": "rm {}",
    "a shared log": "wc -c {} >> all.log",
    "a shared log that was there": "wc -c {} >> old.log",
    "a shared log, by tee": "wc -c {} | tee -a old.log",
    "a shared table, by tee": "wc -c {} | tee -a old.tsv",
    "a shared log, by the program": "./tool append {} old.log",
    "a new shared file, by the program": "./tool append {} summary.tsv",
    "a shared file, overwritten": "wc -c {} > last.tsv",
    "a shared archive": "flock lock tar -rf all.tar {}",
    "an index of the input": "./tool index {}",
    "an index of the reference": "./tool index ref.fa && cat {}",
    "an index that is always rebuilt": "./tool reindex ref.fa && cat {}",
    "results/": "wc -c {} > results/{/.}.count",
    "results/, by the program": "./tool copy {} results/{/}",
    "results/, as a folder": "cp {} results",
    "results/, in a folder each": "mkdir -p results/{/.} && cp {} results/{/.}/copy",
    "results/, over earlier ones": "./tool copy {} earlier/{/}",
    "results/, as --out=FILE": "sort --output=results/{/} {}",
    "results/, as of=FILE": "dd if={} of=earlier/{/} status=none",
}
WAYS = {
    "files": lambda names: (names, []),
    "words": lambda names: ([], [":::", *names]),
}


def make_project(snug):
    snug.write("tool", TOOL, executable=True)
    for name in "ref.fa", "old.log", "old.tsv", "results/README":
        snug.write(name, "first\n")
    for letter in "abcd":
        snug.write(f"in/{letter}.txt", f"line {letter}\nsecond\n")
        snug.write(f"earlier/{letter}.txt", "from last week\n")
    if snug.dir.stat().st_mode & 0o002:  # the files must be the user's own, for chmod and ln
        snug.shell("cp -r in own && rm -r in && mv own in")
    snug.shell("echo : > own.sh")


def attempts(snug):
    return {id: (task["status"], len(task["attempts"])) for id, task in snug.tasks().items()}


@pytest.mark.parametrize("way, jobs", [("files", 1), ("words", 2)])
@pytest.mark.parametrize("kind", COMMANDS)
def test_an_unchanged_task_runs_once_and_stays_ok(snug, kind, way, jobs):
    def run(letters):
        names = [f"in/{letter}.txt" for letter in letters]
        before, after = WAYS[way]([n for n in names if way == "words" or (snug.dir / n).exists()])
        said = snug("run", "-j", jobs, *before, "--", COMMANDS[kind], *after).stderr
        assert not re.search("stale|changed|withdrew|withdrawn", said)
        assert attempts(snug) == dict.fromkeys(names, ("ok", 1))

    make_project(snug)
    run("abc")
    run("abcd")
    if way == "words" or (snug.dir / "in/a.txt").exists():
        run("abcd")


@pytest.mark.parametrize(
    "command",
    [
        "ls {} > {}/listing",
        "cd {} && cp reads copy",
        "mkdir {}/result && cp {}/reads {}/result/",
        "gzip {}/reads",
        "tar -cf {}.tar {}",
    ],
)
def test_a_task_may_write_in_its_own_folder(snug, command):
    for sample in "abc":
        snug.write(f"samples/{sample}/reads", sample)
    for _ in range(2):
        snug("run", "--dirs", *(f"samples/{sample}" for sample in "abc"), "--", command)
    assert set(attempts(snug).values()) == {("ok", 1)}


def test_a_column_may_name_the_result(snug):
    make_project(snug)
    rows = "".join(f"{x},in/{x}.txt,results/{x}.txt\n" for x in "abc")
    snug.write("s.csv", "id,reads,result\n" + rows)
    for _ in range(2):
        snug("run", "--table", "s.csv", "--", "./tool copy {reads} {result}")
        snug.write("results/a.txt", "annotated by hand\n")
    assert set(attempts(snug).values()) == {("ok", 1)}


def test_a_later_stage_may_index_an_earlier_result(snug):
    make_project(snug)
    snug.write(
        "snug.yaml",
        """\
defaults: {inputs: [in/]}
campaigns:
  one: {command: "cp {} {out}/x.fa"}
  two: {after: one, command: "./tool index {one.out}/x.fa"}
  three: {after: [one, two], command: "cat {one.out}/x.fa.fai"}
""",
    )
    for _ in range(2):
        snug("run")
    tasks = snug.json("status", "--json")
    assert [(task["status"], len(task["attempts"])) for task in tasks] == [("ok", 1)] * 12
