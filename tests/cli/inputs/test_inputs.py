"""Files, directories, globs, lists and --vary, and the ids that they give."""

import os
import pty

import pytest


def ids(snug, *args, command=("true",), **options):
    return [task["id"] for task in snug.json("plan", "--json", *args, "--", *command, **options)]


def refusal(snug, *args, **options):
    return snug("run", *args, "--", "true", expect=2, **options).stderr


@pytest.fixture
def tree(snug):
    for name in "d/b.fa d/a.fa d/B.txt d/.hidden d/s/c.fa d/s/t/e.fa d/.git/f.fa x[1].fa".split():
        snug.write(name)
    (snug.dir / "d/s/loop").symlink_to("..")
    os.mkfifo(snug.dir / "d/pipe")
    return snug


@pytest.mark.parametrize(
    "args, want",
    [
        ("d", "d/B.txt d/a.fa d/b.fa"),
        ("d/b.fa d", "d/b.fa d/B.txt d/a.fa"),
        ("./d//a.fa d/s/../a.fa d/a.fa", "d/a.fa"),
        ("d/s/loop/../x[1].fa", "d/s/loop/../x[1].fa"),
        ("x[1].fa", "x[1].fa"),
        ("d/?.fa", "d/a.fa d/b.fa"),
        ("d/*.{txt,fa}", "d/B.txt d/a.fa d/b.fa"),
        ("d/.h*", "d/.hidden"),
        ("**/*.fa", "d/a.fa d/b.fa d/s/c.fa d/s/t/e.fa x[1].fa"),
        ("d/s/**", "d/s/c.fa d/s/t/e.fa"),
        ("d/**/**/t/*", "d/s/t/e.fa"),
        ("*/s/c.fa", "d/s/c.fa"),
        ("d/*/", "d/s/c.fa"),
        ("~/d/a.fa", "d/a.fa"),
        ("--dirs d/ d/s", "d d/s"),
        ("--dirs d/*/", "d/s"),
        ("d --only *.fa", "d/a.fa d/b.fa"),
        ("d --only a.fa --only ./d/B.txt", "d/B.txt d/a.fa"),
    ],
)
def test_an_input_argument_expands_to_its_tasks(tree, args, want):
    assert ids(tree, *args.split()) == want.split()


def test_an_id_is_relative_only_beneath_the_working_directory(tree):
    here = tree.dir / "d"
    (tree.dir / "link").symlink_to("d")
    inputs = [here / "a.fa", "../d/b.fa", tree.dir / "link/B.txt", "../x[1].fa"]
    got = ids(tree, *inputs, "/bin/sh", cwd="d", env={"PWD": str(tree.dir / "link")})
    assert got == ["a.fa", "b.fa", "B.txt", "../x[1].fa", "/bin/sh"]
    assert tree("run", here / "a.fa", "--", "echo").stdout == f"{here}/a.fa\n"


def test_the_run_directory_is_matched_only_by_name(snug):
    snug.write("a.txt")
    snug("run", "--name", "one", "a.txt", "--", "cp {} {out}/b.txt")
    assert ids(snug, "**") == ids(snug, "**/*.txt") == ["a.txt"]
    assert "matches no file" in refusal(snug, "*/one/out/*/*.txt")
    assert ids(snug, "snug-run/**/*.txt") == ["snug-run/one/out/a.txt/b.txt"]


@pytest.mark.parametrize("input", [".", "*.csv", "./*", "**", "**/*.csv"])
def test_a_run_in_the_working_directory_does_not_feed_on_itself(snug, input):
    snug.write("a.csv", "x\n1\n")
    line = ["-d", ".", "--name", "v1.2", "--collect", "csv", input, "--", "tee {out}/b.csv < {}"]
    snug("run", *line)
    snug("report", "-d", ".")
    snug("merge", "-d", ".", "--split")
    snug.write("v1.2.jan.csv", "x\n2\n")
    snug("run", *line)
    assert snug.statuses("-d", ".") == {"a.csv": "ok", "v1.2.jan.csv": "ok"}


def test_a_broken_link_in_a_directory_fails_in_plain_sight(snug):
    snug.write("d/a")
    (snug.dir / "d/gone").symlink_to("nowhere")
    snug("run", "d", "--", "cat", expect=1)
    assert snug.statuses() == {"d/a": "ok", "d/gone": "error"}


@pytest.mark.parametrize(
    "args, words",
    [
        ("d d/a.fq", "did you mean 'd/a.fa'"),
        ("d/*.bam", "'d/*.bam' matches no file"),
        ("d/s/t*", "--dirs"),
        ("d/pipe", "neither a file nor a directory"),
        ("--list missing", "cannot read the list 'missing'"),
        ("--list d/a.fa", "no task"),
        ("", "no task"),
        ("d --only nothing", "matches no task"),
        ("d --id name", "no table"),
        ("d --table t.csv", "cannot be combined"),
        ("--vary x=0.1..0.5", "needs a step"),
        ("--vary x=1..999999999999", "limit"),
        ("--vary x=1..99999 --vary y=1..99999", "limit"),
    ],
)
def test_bad_inputs_are_refused(tree, args, words):
    assert words in refusal(tree, *args.split())
    assert not (tree.dir / "snug-run").exists()


def test_a_directory_that_cannot_be_listed_is_an_error(tree):
    (tree.dir / "d/s/t").chmod(0)
    message = refusal(tree, "**/*.fa")
    (tree.dir / "d/s/t").chmod(0o755)
    assert "cannot list the directory 'd/s/t/'" in message


def test_words_are_taken_as_written(snug):
    words = ["./a//b", "-n", "*", " x ", "007"]
    done = snug("run", "-k", "--", "printf", r"%s\n", ":::", *words, "007")
    assert done.stdout.splitlines() == words


@pytest.mark.parametrize(
    "content",
    [
        "a b\né\n".encode(),
        "a b\n\né".encode(),
        "a b\r\né\r\n\r\n".encode("utf-8-sig"),
        "a b\ré\r".encode(),
        "a b\r\né\r\n".encode("utf-16"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(snug, content):
    snug.write("list", content)
    assert ids(snug, "--list", "list") == ["a b", "é"]


def test_standard_input_and_nul_separated_words(snug):
    assert ids(snug, input="a\nb\n") == ["a", "b"]
    assert ids(snug, "-0", input="a\nb\0c\r\0") == ["a\nb", "c\r"]
    assert "-0" in refusal(snug, input="a\0b\0")


def test_a_terminal_is_not_waited_for(snug):
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs):
        assert "terminal" in refusal(snug, stdin=theirs)


@pytest.mark.parametrize(
    "text, want",
    [
        ("a,b, c,a", "a b c"),
        ("1..3,7", "1 2 3 7"),
        ("1..-1", "1 0 -1"),
        ("08..10", "08 09 10"),
        ("0..25..10", "0 10 20"),
        ("../a,1e5", "../a 1e5"),
    ],
)
def test_vary_expands_its_lists_and_ranges(snug, text, want):
    done = snug("run", "-k", "--vary", f"x={text}", "--", "echo", "{x}")
    assert done.stdout.split() == want.split()


def test_vary_multiplies_inputs_under_ids_that_ignore_the_order_of_flags(snug):
    snug.write("f")
    one = ids(snug, "f", "--vary", "n=1,2", "--vary", "m=a,b")
    assert one == ["f,m=a,n=1", "f,m=b,n=1", "f,m=a,n=2", "f,m=b,n=2"]
    assert sorted(ids(snug, "f", "--vary", "m=b,a", "--vary", "n=1..2")) == sorted(one)
    assert ids(snug, "--vary", "n=1", command=["echo", "{}"], input="w\n") == ["w,n=1"]
