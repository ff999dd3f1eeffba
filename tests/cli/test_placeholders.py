"""What each placeholder stands for, and when the input is appended."""

import json

import pytest


def output(snug, *args, **options):
    return snug("run", "-k", *args, **options).stdout.splitlines()


@pytest.mark.parametrize(
    "path, parts",
    [
        ("d/e/a.tar.gz", "d/e/a.tar d/e a.tar.gz a.tar"),
        ("a", "a . a a"),
        ("v1.2/README", "v1.2/README v1.2 README README"),
        ("d/.profile", "d/.profile d .profile .profile"),
    ],
)
def test_parts_of_a_path(snug, path, parts):
    snug.write(path)
    assert output(snug, path, "--", "echo", "{.}", "{//}", "{/}", "{/.}") == [parts]


def test_the_request(snug):
    limits = ["--mem", "1535M", "--time", "2min", "--cpus", "1"]
    command = "echo {id} {attempt} {mem} {mem_mb} {mem_gb} {time} {cpus} [{checkpoint}]".split()
    assert output(snug, *limits, "--", *command, ":::", "w") == [
        f"w 1 {1535 * 2**20} 1535 1 120 1 []"
    ]


@pytest.mark.parametrize("name, flag", [("mem", "--mem"), ("mem_gb", "--mem"), ("time", "--time")])
def test_a_limit_that_is_not_set_is_refused_before_anything_runs(snug, name, flag):
    done = snug("run", "--", f"touch ran {{{name}}}", ":::", "w", expect=2)
    assert f"{{{name}}} has no value" in done.stderr and flag in done.stderr
    assert not (snug.dir / "ran").exists()


def test_other_braces_stay(snug):
    words = ["{print}", "${out}", "{a,b}", "{{cpus}}", "{{}}", "{{x}}", '{"n":{cpus}}', "{", "}"]
    done = snug("run", "--", "echo", *words, "{}", ":::", "w")
    assert done.stdout == '{print} ${out} {a,b} {cpus} {} {{x}} {"n":1} { } w\n'
    assert "warning" not in done.stderr


@pytest.mark.parametrize("slip, meant", [("cpu", "cpus"), ("OUT", "out"), ("input", "")])
def test_a_near_miss_is_warned_of_once(snug, slip, meant):
    done = snug("run", "-k", "--", "echo", f"{{{slip}}}", ":::", "a", "b")
    assert done.stdout == f"{{{slip}}} a\n{{{slip}}} b\n"
    assert done.stderr.count(f"did you mean {{{meant}}}?") == 1


@pytest.mark.parametrize(
    "command, printed",
    [
        (["echo"], "w"),
        (["echo", "{/}"], "w"),
        (["echo", "{id}"], "w"),
        (["true && echo a\n"], "a w"),
        (["sh", "-c", 'echo "$1"', "sh"], "w"),
        (["echo a # {}"], "a"),
    ],
)
def test_the_input_is_appended_unless_mentioned(snug, command, printed):
    assert output(snug, "--", *command, ":::", "w") == [printed]


@pytest.mark.parametrize(
    "script", ["echo $1;", "echo $1 # note", "for x in $1; do echo $x; done", "echo $1 & wait"]
)
def test_an_input_that_cannot_follow_the_script_is_its_argument(snug, script):
    done = snug("run", "--", script, ":::", "date")
    assert done.stdout == "date\n" and '"$1"' in done.stderr


def test_an_input_can_be_the_program(snug):
    snug.write("job.sh", "#!/bin/sh\necho ran\n", executable=True)
    assert output(snug, "./job.sh", "--", "{}") == ["ran"]


@pytest.mark.parametrize(
    "command", [["./copy.sh", "{}"], ["./copy.sh {} && true"], ["sh", "copy.sh"]]
)
def test_cd_out_makes_paths_absolute(snug, command):
    snug.write("in/a", "text")
    snug.write("copy.sh", '#!/bin/sh\ncp "$1" copy\n', executable=True)
    snug("run", "--cd-out", "--name", "c", "in", "--", *command)
    assert snug.read("snug-run/c/out/in/a/copy") == "text"


def test_env_takes_placeholders_and_no_shell_reads_it(snug):
    setting = "NOTE={/.} $HOME '{cpus}'"
    assert output(snug, "--env", setting, "--", 'echo "$NOTE" # {}', ":::", "d/a.b") == [
        "a $HOME '1'"
    ]


def test_columns_in_any_case_and_ones_that_clash(snug):
    snug.write("t.csv", " Seed ,Sample Name,time\n007,a b,noon\n")
    command = ["echo", "{seed}", "{SEED}", "{sample_name}", "{Sample Name}", "{col.time}", "{time}"]
    done = snug("run", "--table", "t.csv", "--time", "9s", "--", *command)
    assert done.stdout == "007 007 a b a b noon 9\n"
    assert "{col.time}" in done.stderr


def test_a_row_is_never_appended_and_has_no_input(snug):
    snug.write("t.csv", "seed\n1\n")
    assert output(snug, "--table", "t.csv", "--", "echo", "a") == ["a"]
    assert "{seed}" in snug("run", "--table", "t.csv", "--", "echo", "{}", expect=2).stderr


def test_row_keeps_the_types_of_a_json_table(snug):
    row = {"id": "007", "n": 10**30, "on": True, "no": None, "deep": {"a": [1.5, "x \" y}"]}}
    snug.write("t.json", json.dumps([row], indent=2))
    [line] = output(snug, "--table", "t.json", "--vary", "k=2", "--", "echo", "{row}")
    assert json.loads(line) == {**row, "k": "2"}


def test_row_of_a_csv_table_is_text(snug):
    snug.write("t.csv", 'id,n\n007,"1 ""2"""\n')
    [line] = output(snug, "--table", "t.csv", "--", "echo", "{row}")
    assert json.loads(line) == {"id": "007", "n": '1 "2"'}
