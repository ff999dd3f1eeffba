"""A value in an interpreter's code stays text, or its task does not run."""

import pytest


@pytest.mark.parametrize(
    "command, harmless, unsafe",
    [
        (["python3", "-c", "print('{}')"], 'a "$b', ["it's", "a\\tb", "'+'"]),
        (["env python3 -uc \"print(f'{}')\" | cat"], "a b", ["{0}"]),
        (["python3", "-c", "# it's\nprint(r'''{}''')"], "it's\\d", ["a'"]),
        (["perl", "-le", 'print "{}"'], "it's", ["a@b", "a$b"]),
        (["awk -v n=1 'BEGIN { print \"{}\" }'"], "it's", ['a"b', "a\\tb"]),
        (["awk", 'BEGIN { gsub(/"/, "", x); n = 4 / 2; print "{}" } /"/'], "(a)", ['a"b']),
        (["awk", 'BEGIN { n = (4) / 2; print "{}"; n = n / 2 }'], "(a)", ['a"b']),
        (["perl", "-le", '@a = split /\\/"/; tr/a/\'/; print "{}" unless /"/'], "(a)", ['a"b']),
        (["python3", "-c", "print({})"], "12", []),
        (["python3", "-c", "import sys; print(sys.argv[1])", "{}"], "'\"\\", []),
    ],
)
def test_a_value_that_would_change_the_code_is_not_run(snug, command, harmless, unsafe):
    done = snug("run", "--", *command, ":::", *unsafe, harmless, expect=int(bool(unsafe)))
    assert done.stdout == harmless + "\n"
    tasks = snug.tasks()
    assert tasks[harmless]["status"] == "ok"
    for word in unsafe:
        assert tasks[word]["status"] == "error"
        assert "pass it as an argument" in tasks[word]["detail"]


# Like ssh, it joins the words after the host and hands them to a shell, but on this machine.
SSH = """#!/bin/sh
while getopts o:p:t option; do :; done
shift $OPTIND
exec sh -c "${*:-sh}"
"""
RUNS = "$(>ran)"


def run(snug, command, words, *flags, **options):
    snug.write("f", "NAME\n")
    snug.write("mocks/ssh", SSH)
    (snug.dir / "mocks/ssh").chmod(0o755)
    env = {"PATH": f"{snug.dir}/mocks:{snug.env['PATH']}"}
    command = [command] if isinstance(command, str) else command
    return snug("run", "-k", *flags, "--", *command, ":::", *words, env=env, **options)


def assert_refused(snug, words, program):
    tasks = snug.tasks()
    for word in words:
        assert tasks[word]["status"] == "error"
        assert "the value of {}" in tasks[word]["detail"]
        assert f" for {program}; " in tasks[word]["detail"]
    assert not (snug.dir / "ran").exists()


@pytest.mark.parametrize(
    "program, command, harmless, unsafe",
    [
        ("sed", ["sed", "s/NAME/{}/", "f"], "a.b *|$", ["R&D", "a/b", "a\\1", "a\nb"]),
        ("sed", "env A=1 sed f -ne '/[/]/d; s|NAME|{}|gp'", "a/b", ["a|b"]),
        ("sed", "sed -e '1c\\' -e 'same: {}' f | cut -c7-", "a/b&", ["a\\tb"]),
        ("sed", "printf '%s\\n' {} a-b+ | sed -n '/^{}$/p'", "a.b+", ["a*", "a[1]", "a/b"]),
        ("sed", "echo {} | sed -nE '\\,{},p'", "a/b", ["a+", "(a)", "a,b"]),
        ("perl", "perl -pe 's/NAME/{}/' f", "R&D", ["a@b", "a/b"]),
        ("perl", "echo {} | perl -ne 'print if s/(\\Q{}\\E)/$1/'", "a.b*", ["$b"]),
        ("printf", ["printf", "{}\\n"], "a b", ["5%d", "a\\tb"]),
        ("ssh", ["ssh", "-p", "22", "host", "echo"], "a=#~{1}", ["a b", RUNS, "*", "{a,b}", "#a"]),
        ("ssh", "timeout -s INT 60 nice -n 1 ssh host \"echo '{}'\"", RUNS, ["it's"]),
        ("ssh", ["ssh", "host", 'cd . && echo "{}"'], "it's a", [RUNS, 'a"']),
        ("ssh", ["ssh", "host", "sh", "-c", "'echo {}'"], "a", ["a b", "it's"]),
        ("sed", ["ssh", "host", "sed 's/NAME/{}/' f"], "a b", ["R&D"]),
        ("ssh", "echo echo {} | ssh host", "a", [RUNS]),
        ("sh", "echo echo {} | ssh host sh -s", "a", [RUNS]),
        ("flock", ["flock", "f", "-c", "echo {}"], "a", ["a;>ran"]),
        ("sh", "echo echo {} | sh", "a", ["a  b", RUNS]),
        ("bash", "bash -es a <<< \"echo '{}'\"", "a  b", ["'"]),
        ("sh", "printf '%s \"%s\"\\n' : a echo {} | cat | sh", "a  b", [RUNS]),
        ("sh", "for i in 1; do echo \"echo '{}'\"; echo :; done | sh", RUNS, ["'"]),
        ("python", "echo 'print(\"{}\")' | python3 -", "it's", ['"']),
        ("bash", "n={}; echo $(( (1) * n ))", "12", ["a[$(>ran)]", "a[`>ran`]"]),
        ("bash", "for n in {}; do [[ $n -gt 1 ]]; echo $n; done", "12", ["a[$(>ran)]"]),
    ],
)
def test_a_value_stays_text_for_other_programs(snug, program, command, harmless, unsafe):
    assert run(snug, command, [*unsafe, harmless], expect=1).stdout == harmless + "\n"
    assert_refused(snug, unsafe, program)


@pytest.mark.parametrize(
    "command, harmless, unsafe",
    [
        (["jq", "-r", "--arg", "a", "{}", '"{}"'], "it's", 'a"'),
        (["sqlite3", "-csv", "db", "select 1; -- it's\nselect '\\', '{}'"], 'a\\"', "it's"),
        (["psql", "db", "-Atc", "select '{}'"], "a\\", "it's"),
        (["mysql", "-pe", "--execute=select '{}'"], "a b", "a\\"),
        (["gnuplot", "-persist", "-e", "set title '{}'"], "a\\", "it's"),
        (["octave", "--eval", "x'; disp('{}')"], "a\\", "it's"),
        (["matlab", "-nodisplay", "-batch", 'disp("{}")'], "it's", 'a"'),
        (["R", "--vanilla", "-e", 'cat("{}")'], "it's", "a\\"),
        (["sbatch", "-p", "a", "--wrap=wc {}"], "a", "a b"),
        (["su", "-", "user", "-c", "wc {}"], "a", "a b"),
        (["script", "-qc", "wc {}", "log"], "a", "a b"),
        (["watch", "-n", "1", "wc"], "a", "a b"),
        (["parallel", "--joblog", "log", "wc", "{}"], "a", "a b"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_code_is_found_among_a_program_s_arguments(snug, command, harmless, unsafe):
    """Stand-ins that do nothing take the place of these programs, and of the wrappers."""
    for name in command[0], "srun", "apptainer":
        snug.write(f"mocks/{name}", "#!/bin/sh\n")
        (snug.dir / "mocks" / name).chmod(0o755)
    wrappers = ["srun", "-p", "parallel", "-c", "{cpus}", "apptainer", "exec", "--nv", "a.sif"]
    run(snug, wrappers + command, [harmless, unsafe], expect=1)
    assert snug.statuses()[harmless] == "ok"
    assert_refused(snug, [unsafe], command[0])


@pytest.mark.parametrize(
    "command, word, printed",
    [
        ("echo {} | sh", "echo a | tr a b", "b"),
        (["ssh", "host"], "echo a; echo b", "a\nb"),
        (["ssh", "host", "cd . && nice {}"], "echo 'a'", "a"),
        (["sed", "-e", "{}", "f"], "s/N/&&/", "NNAME"),
        (["sed", "-n", "{}p", "f"], "/N/", "NAME"),
        ('re={}; sed -n "/$re/p" f', "^N.*E$", "NAME"),
        (["printf", "{}\\n", "3"], "%03d", "003"),
        ("ssh {} echo a", "my host", "a"),
        ("echo {} | ssh host cat", RUNS, RUNS),
        ("echo {} | sh -c cat", RUNS, RUNS),
        ("echo ssh host {} sed s/a/{}/", "a &", "ssh host a & sed s/a/a &/"),
        ("basename -a sed a/{}", "b.c*", "sed\nb.c*"),
        ("cp f {}; sed ./{} -e s/N/n/", "b.c*", "nAME"),
        ("nice basename -a watch {}", "a b", "watch\na b"),
        ('f={}; echo $(( $(echo "$f" | wc -l) + ${#f} )) "$f"', "a[1]", "5 a[1]"),
        ('f={}; [[ $(echo "$f" | wc -l) -gt 0 ]]; echo "$f"', "$a[1]", "$a[1]"),
        ("printf 'echo %q\\n' {} | bash", RUNS, RUNS),
    ],
)
def test_a_value_that_is_meant_as_code_or_is_no_code_is_passed_on(snug, command, word, printed):
    assert run(snug, command, [word]).stdout == printed + "\n"


@pytest.mark.parametrize(
    "command, advice, advised",
    [
        ("ssh host echo {}", '"$(printf %q {})"', "ssh host printf %s @; echo"),
        ("sed s/NAME/{}/ f", "perl -pe 's/old/$ENV{VAR}/'", "echo old | @"),
        (
            "sqlite3 db \"select '{}'\"",
            '$(printf %s {} | sed "s/\'/&&/g")',
            "python3 -c 'import sqlite3, sys; print(*next(sqlite3.connect(\"\").execute("
            "sys.argv[1])))' \"select '@'\"",
        ),
    ],
    ids=["ssh", "sed", "SQL"],
)
def test_the_advice_works(snug, command, advice, advised):
    word = "R&D's  a/b\\1 " + RUNS
    run(snug, ": ; " + command, [word], "--name", "a", expect=1)
    detail = snug.tasks()[word]["detail"]
    assert advice in detail and f" in '{word}', the value of {{}}" in detail
    done = run(snug, advised.replace("@", advice), [word], "--name", "b", "--env", "VAR={}")
    assert done.stdout == word + "\n"


def test_a_file_s_name_is_never_a_command_line(snug):
    snug.write("a;>ran")
    snug("run", "a;>ran", "--", "echo {} | sh", expect=1)
    assert_refused(snug, ["a;>ran"], "sh")


def test_a_file_in_a_pattern_is_still_a_dependency(snug):
    snug.write("a.txt", "1")
    snug.write("t.csv", "id,file\nx,a.txt\n")
    done = snug("run", "--table", "t.csv", "--", "echo a.tx''t aXtxt | sed 's/{file}/_/g'")
    assert done.stdout == "_ aXtxt\n"
    snug.write("a.txt", "22")
    assert snug.statuses() == {"x": "stale"}
