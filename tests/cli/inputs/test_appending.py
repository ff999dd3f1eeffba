"""The input is appended only to one simple command that does not refer to it."""

import json
import shutil

import pytest
from harness import ROOT, sealed

STEM = 's=replace(input, ".txt", "")'


def run(snug, *args, **options):
    snug.write("a.txt", "12\n")
    return snug("run", "a.txt", *args, **options)


@pytest.mark.parametrize(
    "flags, command, printed",
    [
        ([], ["echo"], "a.txt"),
        ([], ["echo x;"], "x a.txt"),
        ([], ["echo x # a note"], "x a.txt"),
        ([], ["A=1 echo $(echo x | cat) 2>/dev/null\n"], "x a.txt"),
        ([], ["cat - <<E\nx\nE"], "x 12"),
        ([], ["awk '{print $1}'"], "12"),
        ([], ["sh", "-c", 'echo "$1" | cat', "sh"], "a.txt"),
        ([], ["exit 0"], ""),
        (["--vary", "k=1"], ["echo {k}"], "1 a.txt"),
        (["--let", "n=size/1B"], ["echo {n}"], "3 a.txt"),
        (["--let", STEM, "--let", 'n=size(replace(s, "a", "a.txt"))/1B'], ["echo {n}"], "3 a.txt"),
        (["--let", STEM, "--probe", "n=cat", "--env", "K={cpus}"], ["echo"], "a.txt"),
        # Each of these refers to it.
        ([], ["echo", "{/.}"], "a"),
        ([], ["echo", "{id}"], "a.txt"),
        ([], ["echo x # {}"], "x"),
        ([], ["echo $SNUG_ID"], "a.txt"),
        ([], ["echo ${SNUG_ID} | cat"], "a.txt"),
        (["--let", STEM], ["echo", "{s}"], "a"),
        (["--let", 't=replace(s, "a", "b")', "--let", STEM], ["echo {t} | cat"], "b"),
        (["--probe", "n=cat"], ["echo {n}"], "12"),
        (["--probe", "n=cat", "--let", "m=n+1"], ["echo {m}"], "13"),
        (["--env", "F={}"], ["printenv", "F"], "a.txt"),
        (["--let", STEM, "--env", "F={s}"], ["echo $F"], "a"),
    ],
)
def test_the_input_is_appended_to_a_command_that_does_not_name_it(snug, flags, command, printed):
    assert run(snug, *flags, "--", *command).stdout.split() == printed.split()


@pytest.mark.parametrize(
    "script, shown",
    [
        ("sort | uniq > {out}/x", "sort {} | uniq > {out}/x"),
        ("cd . && touch x && rm x", "cd . && touch x {} && rm x"),
        ("touch x\nrm x", "touch x {}"),
        ("(rm x)", "(rm x {})"),
        ("rm x &", "rm x {} &"),
        ("eval 'touch x; rm x'", "{}"),
        ("cp $1 x;", "write {} in its place"),
        ('for f in "$@"; do rm $f; done', "write {} in its place"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_pipeline_or_list_must_say_where_the_input_goes(snug, shell, script, shown):
    assert shown in run(snug, "--shell", shell, "--", script, expect=2).stderr.split("help:")[1]
    assert [path.name for path in snug.dir.iterdir()] == ["a.txt"]


def test_a_probe_or_checkpoint_check_that_is_a_pipeline_must_name_its_file(snug):
    said = run(snug, "--probe", "n=sort | wc -l", "--", "echo", expect=2).stderr
    assert "--probe" in said and "sort {} | wc -l" in said
    flags = ["--checkpoint", "*.c", "--checkpoint-check", "zcat | wc"]
    assert "zcat {checkpoint} | wc" in run(snug, *flags, "--", "echo", expect=2).stderr


def test_a_later_stage_leaves_the_raw_data_alone(snug):
    run(snug, "--name", "one", "--", "cp {} {out}/x")
    run(snug, "--name", "two", "--after", "one", "--", "cp {one.out}/x {out}/t && rm {out}/t")
    assert snug.read("a.txt") == "12\n"


def copy_released_run(snug):
    """Its campaigns were run by the first release, each with the arguments in its header."""
    shutil.copytree(ROOT / "tests/fixtures/format1-shell", snug.dir / "snug-run")
    calls = {}
    for path in snug.dir.glob("snug-run/*/journal/*"):
        header, *rest = path.read_text().splitlines(keepends=True)
        record = {**json.loads(header), "cwd": str(snug.dir), "run_dir": f"{snug.dir}/snug-run"}
        path.write_text("".join([sealed(record), *rest]))
        calls[record["settings"]["name"]] = record["command_line"][1:]
    for path in snug.dir.rglob("*"):
        path.chmod(0o777)
    return calls


def test_only_a_command_that_now_gets_other_arguments_has_changed(snug):
    calls = copy_released_run(snug)
    for name in "pipeline", "appended", "loop":
        snug(*calls[name])
        assert len(snug.tasks("--name", name)["w"]["attempts"]) == 1
    for name, printed in ("env", "w\n"), ("comment", "x w\n"):
        said = snug(*calls[name], expect=2).stderr
        assert f"the command of campaign '{name}' has changed" in said and "appended" in said
        assert snug("run", "--rerun", *calls[name][1:]).stdout == printed


@pytest.mark.parametrize("as_one_word", [False, True])
@pytest.mark.parametrize(
    "command",
    ["rm {out}/x", "mv a {out}/", "nice -n 5 /bin/cp -r a b", "tee {out}/x", "gzip -9 x", "uniq x"],
)
def test_the_input_is_not_appended_where_that_would_destroy_it(snug, command, as_one_word):
    words = [command] if as_one_word else command.split()
    assert "the input if that were appended" in run(snug, "--", *words, expect=2).stderr
    assert [path.name for path in snug.dir.iterdir()] == ["a.txt"]


@pytest.mark.parametrize(
    "command, left",
    [
        ("rm", []),
        ("rm -f 2> /dev/null", []),
        ("gzip -k", ["a.txt", "a.txt.gz"]),
        ("gzip -S .z", ["a.txt.z"]),
        ("mv -t {out}", []),
        ("shred -u -n 1", []),
    ],
)
def test_a_destructive_program_gets_the_input_as_its_only_file(snug, command, left):
    run(snug, "--", command)
    assert sorted(path.name for path in snug.dir.glob("a.*")) == left
