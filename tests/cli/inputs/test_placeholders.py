"""What each placeholder stands for, and which other braces are refused."""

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
def test_placeholders_give_the_parts_of_a_path(snug, path, parts):
    snug.write(path)
    assert output(snug, path, "--", "echo", "{.}", "{//}", "{/}", "{/.}") == [parts]


def test_placeholders_give_the_request(snug):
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


def test_mem_gb_is_never_zero(snug):
    assert output(snug, "--mem", "300M", "--", "echo", "{mem_gb}", "{}", ":::", "w") == ["1 w"]


WORDS, TABLE = [":::", "w"], ["--table", "t.csv"]


def run_braces(snug, inputs, command, **options):
    snug.write("t.csv", "sample,reads\ns1,a.fq\n")
    before, after = ([], inputs) if inputs is WORDS else (inputs, [])
    return snug("run", *before, "--", *command, *after, **options)


@pytest.mark.parametrize(
    "inputs, command, advice",
    [
        (WORDS, ["echo", "{cpu}"], "did you mean {cpus}?"),
        (WORDS, ["echo {} > {OUT}/x"], "did you mean {out}?"),
        (WORDS, ["cat {input} | wc"], "did you mean {}?"),
        (WORDS, ["echo", "{1}"], "did you mean {}?"),
        (WORDS, ["echo '{1}' | cat"], "did you mean {}?"),
        (WORDS, ["echo {} > {out}/{1/.}.txt"], "did you mean {/.}?"),
        (WORDS, ["echo", "--in={1}"], "did you mean {}?"),
        (WORDS, ["echo {} out_{1}.txt"], "did you mean {}?"),
        (WORDS, ["echo", "{}", "{2}"], "--vary"),
        (WORDS, ["echo {} log{#}"], "{id}"),
        (WORDS, ["CUDA_VISIBLE_DEVICES={%} echo {}"], "--gpus"),
        (WORDS, ["cat {align.out}/x"], "--after align"),
        (WORDS, ["bash", "-c", "x=$(cat {1}); echo $x"], "did you mean {}?"),
        (TABLE, ["echo", "{2}"], "did you mean {reads}?"),
        (TABLE, ["echo", "{sampel}"], "did you mean {sample}?"),
        (TABLE, ["echo {reads} '@RG\\tSM:{sampel}'"], "did you mean {sample}?"),
        (TABLE, ["python3", "-c", "print('{smaple}')"], "did you mean {sample}?"),
        (TABLE, ["echo {sample} $HOME/{genome}.fa"], "{sample}, {reads}"),
        (TABLE, ['echo "{sample} of {condition}"'], "{sample}, {reads}"),
        (TABLE + ["--env", "R={raeds}"], ["true"], "did you mean {reads}?"),
        (TABLE + ["--check", "test -s {raeds}"], ["true"], "did you mean {reads}?"),
        (TABLE + ["--probe", "n=wc -l < {raeds}"], ["true"], "did you mean {reads}?"),
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_refused(snug, inputs, command, advice):
    said = run_braces(snug, inputs, command, expect=2).stderr
    assert "is not a placeholder" in said and advice in said.split("help:")[1]
    assert not (snug.dir / "snug-run").exists()


@pytest.mark.parametrize(
    "script, printed",
    [
        ("echo {sample} | awk '{print}'", "s1"),
        ("echo {sample}2 | grep -E '[0-9]{2}' | grep -E s{1} | sed -E 's/ {2}|-{3}//'", "s12"),
        ("f() { echo ${1} ${#}; }; sampel=x; f ${sampel}", "x 1"),
        ("echo {sample} | sed -n {p}", "s1"),
        ("echo {sample} | xargs -I {file} echo {file}", "s1"),
        ("echo %{http_code} @{u} {a..c} {x,y}", "%{http_code} @{u} a b c x y"),
        ("""python3 -c 'samples = 2; print(f"{samples}", "{0}{1}".format(3, 4))'""", "2 34"),
        ("echo x | perl -ne '$h{key} = 1; print $h{key}'", "1"),
        ("cat <<E\n{genome} {2}\nE", "{genome} {2}"),
        ("echo {sample} # {genome}", "s1"),
        ("echo {{genome}} {{sampel}} {{1}} {{#}}", "{genome} {sampel} {1} {#}"),
    ],
)
def test_the_braces_of_other_programs_stay_beside_a_table(snug, script, printed):
    assert run_braces(snug, TABLE, [script]).stdout.strip() == printed


def test_a_near_miss_in_code_is_warned_of_once(snug):
    done = snug("run", "-k", "--", "echo", "f({cpu})", ":::", "a", "b")
    assert done.stdout == "f({cpu}) a\nf({cpu}) b\n"
    assert done.stderr.count("did you mean {cpus}?") == 1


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


def test_a_column_is_found_in_any_case_and_by_col_where_it_clashes(snug):
    snug.write("t.csv", " Seed ,Sample Name,time\n007,a b,noon\n")
    command = ["echo", "{seed}", "{SEED}", "{sample_name}", "{Sample Name}", "{col.time}", "{time}"]
    done = snug("run", "--table", "t.csv", "--time", "900s", "--", *command)
    assert done.stdout == "007 007 a b a b noon 900\n"
    assert "{col.time}" in done.stderr


def test_a_column_that_one_of_snug_s_own_names_would_hide_is_refused(snug):
    snug.write("t.csv", "id,row,cpus\nw,B,1\n")
    run = ["run", "--table", "t.csv"]
    assert "write {col.row}" in snug(*run, "--", "echo", "{row}", expect=2).stderr
    assert '"B"' in snug(*run, "--let", "column=col.row", "--", "echo", "{row}").stdout
    assert snug(*run, "--cpus", "col.cpus", "--", "echo", "{cpus}").stdout == "1\n"


def test_a_table_whose_columns_are_named_is_refused_as_a_plain_input(snug):
    snug.write("t.csv", "id,seed\nw,1\n")
    assert "write --table t.csv" in snug("run", "t.csv", "--", "echo", "{seed}", expect=2).stderr
    assert snug("run", "--", "echo", "{seed}", ":::", "t.csv").stdout == "{seed} t.csv\n"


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
