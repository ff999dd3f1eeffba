"""The manual's examples, and the ways in which people use GNU parallel, each given twice. The
second time must succeed and start nothing."""

import re
import shutil

import pytest

from harness import ROOT

# Stands before snug on PATH. It repeats each `snug run` that succeeds and asks for no redo.
TWICE = r"""#!/bin/bash
real=$REAL_SNUG
[[ $1 == run && ! " $* " =~ \ --(rerun|retry-failed|detach|shard) ]] || exec "$real" "$@"
starts() { find "$HOME" -path '*/journal/*.jsonl' -exec cat {} + | grep -c '^{"e":"start"'; }
input=$(mktemp) && trap 'rm "$input"' EXIT
cat > "$input"
"$real" "$@" < "$input" || exit
before=$(starts)
said=$("$real" "$@" < "$input" 2>&1 > /dev/null) && [[ $(starts) == "$before" ]] &&
    [[ ! $said =~ stale|changed ]] && verdict=same || verdict="FALSE ALARM: $* $said"
echo "$verdict" >> "$HOME/.twice/verdicts"
"""


def verdicts_of(snug, script, cwd="."):
    snug.write(".twice/snug", TWICE, executable=True)
    snug.write(".twice/verdicts")
    env = {"REAL_SNUG": str(snug.bin / "snug"), "PATH": f"{snug.dir}/.twice:{snug.env['PATH']}"}
    snug.call(["bash", "-e", "-o", "pipefail", "-c", script], env=env, cwd=cwd, timeout=400)
    return snug.read(".twice/verdicts").splitlines()


def examples_of(page):
    return "".join(re.findall(r"^ *```sh\n(.*?)^ *```\n", page.read_text(), re.S | re.M))


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "snug run" in examples_of(page)], ids=lambda page: page.name
)
def test_an_example_of_the_manual_redoes_nothing_when_run_again(snug, page):
    assert set(verdicts_of(snug, examples_of(page))) <= {"same"}


FILES = """\
mkdir -p work/{sub,done} && cd work
for n in 1 2 3; do
    echo "old text $n" | tee Note$n.txt sub/deep$n.txt frame$n.raw app.log.$n t$n.es.txt > t$n.txt
    gzip < Note$n.txt > packed$n.gz
    tar -czf bundle$n.tar.gz Note$n.txt
done
echo old > patterns
"""
IDIOMS = {
    "pack what find finds": "find . -name '*.txt' | snug run -- gzip -9",
    "replace text in a tree": "find sub -type f -print0 | snug run -0 -- perl -i -pe s/old/new/g",
    "pack a glob": "snug run -- gzip ::: *.txt",
    "convert to another suffix": "snug run -- sort {} -o {.}.sorted ::: *.raw",
    "convert into a folder": "find sub -type f | snug run -- sort {} -o done/{/.}.sorted",
    "convert under a prefix": "ls *.raw | snug run -- cp {} small_{}",
    "move into a folder": "ls *.raw | snug run -- mv {} done",
    "remove by number": "seq 3 | snug run -- rm frame{}.raw",
    "create by number": "seq 3 | snug run -- touch new{}.raw",
    "touch by number": "seq 3 | snug run -- touch frame{}.raw",
    "unpack by redirection": "snug run -- 'zcat {} > {.}' ::: *.gz",
    "count what each entry holds": "ls | snug run -- 'echo -n {}; ls {} | wc -l'",
    "and keep the count": "ls | snug run -- '(echo -n {}; ls {} | wc -l) > {}.count'",
    "work on the name": "find . | snug run -- 'a={}; echo \"${a##*/}\" | tr a-z A-Z'",
    "rename to lower case": "ls Note* | snug run -- 'mv {} \"$(echo {} | tr A-Z a-z)\"'",
    "look up a line of the list": "ls *.raw > list; snug run --list list -- grep -n {} list",
    "turn links into files": "cp -rs $PWD/sub m; find m -type l | snug run -- 'rm {} && touch {}'",
    "find what is missing": "snug run -- 'test -e {} || echo {}' ::: t1.txt t9.txt",
    "sort into folders": "snug run -- 'd=_$(echo {} | cut -c1); mkdir -p $d; mv {} $d' ::: *.txt",
    "call a function": "f() { cp $1 $1.2; }; export -f f; snug run -- 'f {};' ::: *.raw",
    "rotate logs": "printf 'a,b\\n3,4\\n2,3\\n1,2\\n' > r.csv\n"
    "snug run -j1 --table r.csv -- mv app.log.{a} app.log.{b}",
    "unpack into a folder each": "snug run -- 'mkdir {.}; cd {.}; tar -xf ../{}' ::: *.tar.gz",
    "unpack with -C": "snug run -- 'mkdir {.}; tar -C {.} -xf {}' ::: *.tar.gz",
    "pack anew and remove": "snug run -- 'zcat {} | bzip2 > {.}.bz2 && rm {}' ::: packed*",
    "a file for each combination": "snug run --vary x=1..2 --vary y=1..3 -- 'echo {x} > x{x}y{y}'",
    "join groups of files": "snug run -- 'cat t{}*.txt > joined{}' ::: 1 2 3",
    "two steps": "ls *.raw | snug run -- 'cp {} {.}.mid; sort -o {.} < {.}.mid'",
    "compare all pairs": "snug run --vary b=t1.txt,t2.txt -- 'comm {} {b} | wc -l' ::: t?.txt",
    "copy over a counterpart": "seq 3 | snug run -- cp t{}.es.txt t{}.txt",
    "copy over a file that differs": "seq 3 | snug run -- cp packed{}.gz t{}.txt",
    "columns for input and output": "printf 't1.txt\\ta\\nt2.txt\\tb\\n' > t.tsv\n"
    "snug run --table t.tsv --table-columns i,o -- sort -o {o} {i}",
    "search with a file of patterns": "snug run sub -- grep -H -f patterns",
    "mirror a tree": "find sub -type f | snug run -j1 -- cp --parents {} done/",
    "a file of commands": "printf 'cp t1.txt u1\\ngzip t2.txt\\n' | snug run -- 'c={}; eval $c'",
    "add to a zip file": "snug run -j1 -- zip -q all.zip ::: *.raw",
    # A file that all tasks name, and that was there before, looks like a reference that someone
    # else edits. So for these snug asks, and offers --writes.
    "take turns to edit one file": "seq 3 |\n"
    "snug run --writes patterns -- flock lock sed -i 1i{} patterns",
    "take turns in a database": "sqlite3 d.db 'create table t(x)'\n"
    "seq 3 | snug run -j1 --writes d.db -- sqlite3 d.db 'insert into t values({})'",
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_a_gnu_parallel_idiom_redoes_nothing_when_run_again(snug, idiom):
    for program in "sqlite3", "zip", "bzip2":
        if f" {program} " in IDIOMS[idiom] and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    assert verdicts_of(snug, FILES + IDIOMS[idiom]) == ["same"]
