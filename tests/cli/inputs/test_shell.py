"""A one-word command fails when any part of it does, with two exceptions."""

import json
import shlex
import shutil

import pytest

from clusters import both

FILES = {
    "harmless.sh": "false\nls /nowhere 2>/dev/null | cat\nX=set\n",
    "ends-in-test.sh": "X=set\n[ -f /nowhere ] && . /nowhere\n",
    "relaxes.sh": "set +e +o pipefail\n",
    "refuses.sh": "[ -d /nowhere ] || return 4\n",
    "defines.sh": "steps() { false; echo late; }\n",
    "waits.sh": "wait\n",
    "pipes.sh": "if yes | grep -q y; then X=set; fi\n",
}
MODULE = '() { false; [ "$2" = good ] || return 5; X=set; }'
ENDED = "while [ -e /proc/$! ]; do :; done"  # goes on once the last background job has ended
FUNCTIONS = {"BASH_FUNC_module%%": MODULE, "BASH_FUNC_conda%%": MODULE}


def run(snug, script, *flags, **options):
    for name, text in FILES.items():
        snug.write(name, text)
    snug.write("one.csv", "id\nw\n")
    options.setdefault("env", FUNCTIONS)
    return snug("run", "--table", "one.csv", *flags, "--", script, **options)


@pytest.mark.parametrize(
    "script, printed",
    [
        # A reader that has had enough.
        ("yes | head -1 > a && cat a", "y"),
        ("yes | cat | cat | head -1; echo ${PIPESTATUS[@]}", "y 0 0 0 0"),
        ("x=$(yes | head -1); y=`yes n | head -1`; echo $x \"$(yes $y | head -1)\"", "y n"),
        ("while :; do echo y; done | head -1", "y"),
        ("while :; do /bin/echo y; done | head -1", "y"),
        ("for ((;;)); do seq 3; done | head -1", "1"),
        ("printf '%s\\n' {1..99999} | head -1", "1"),
        ("{ yes; yes | cat; touch b; } | head -1; ls b", "y b"),
        ("f() { yes; touch b; }; f | head -1; ls b", "y b"),
        ("f() { yes | head -1; }; export -f f; bash -o pipefail -c f", "y"),
        ("(yes | (cat | head -2) | head -1) && echo on", "y on"),
        ("if yes | grep -q y; then echo found; fi; ! yes | grep -q y || echo too", "found too"),
        ("time -p yes 2>/dev/null | head -1", "y"),
        ("sh -c 'yes >&2' |& head -1; sh -c 'echo e >&2' >f |& cat; cat f", "y e"),
        ("yes | while read -r line; do echo $line; break; done", "y"),
        ("yes |\n  # it's a comment\n  head -1 # and | another", "y"),
        ("yes | head -1 & wait $!", "y"),
        ("set -euo pipefail; A=1 yes | head -1; . ./harmless.sh", "y"),
        ("cat <(yes | head -1; echo on)", "y on"),
        # What is set up.
        (". ./harmless.sh; source ./ends-in-test.sh && echo $X", "set"),
        (". ./pipes.sh; echo $X", "set"),
        ("module load good; conda activate good; echo $X", "set"),
        ('eval "$(echo false\\; X=set # conda\n)"; echo $X', "set"),
        # Syntax that only looks like a pipeline, and state that must survive.
        ("case b in a|b) echo 1 | cat;& (c|d) echo 2;; *) echo 3; esac | cat", "1 2"),
        ("[[ b =~ ^(a|b)$ || a < b ]] && ((1 | 2)) && echo $((1 | 2)) 'a|b' >| f; cat f", "3 a|b"),
        ("shopt -s extglob\na=(x @(one|two).csv); echo ${a[1]//|/} | cat", "one.csv"),
        ("cat <<E | tr a b\na | a\nE\nx=$(cat <<E | tr a c\na\nE\n); echo $x", "b | b c"),
        ("echo a; cat <<E\nb", "a b"),
        ("function f { echo $1; }; g() (f 1 | cat); g;", "1"),
        ("coproc C { read -r x; echo $x; }; echo 1 >&${C[1]}; wait; echo 2 | cat", "2"),
        ("(exit 3) || echo $? | cat; (exit 4) || { echo $?; } | cat", "3 4"),
        ("set +e; (exit 3) | (exit 4); echo ${PIPESTATUS[@]} | cat; false; echo on", "3 4 on"),
        ("set +o pipefail; false | cat; { false; } | cat; echo on", "on"),
        ("false || echo or; if false; then :; fi; false && :; false | cat || echo on", "or on"),
        ("sh -c 'echo o; echo e >&2' &> f; cat f", "o e"),
        ("n=$LINENO; : | cat\necho $((LINENO - n))", "1"),
        ("sh -c 'false | cat; false; echo as written'", "as written"),
        # Failures that the script provides for.
        ("[ -f no ] && rm no; grep -q z one.csv && rm no; cat no 2>/dev/null && rm no; :", ""),
        ("for i in 1 2; do cat no && break; done; cat no && ok=1; ! cat no && echo a; :", "a"),
        ("f() { [ -f no ]; }; f && rm no; v=false; $v && rm no; cat no && rm no || echo a", "a"),
        ("f() { cat no && rm no; echo $?; }; f || :; set +e; f; echo $(cat no)", "1 1"),
        ("echo $(grep -c z one.csv) $(cat no || echo a) $(cat no 2>/dev/null | wc -l)", "0 a 0"),
        ('[ -z "$(cat no)" ] && echo a; x=$(cat no; cat no) || echo $(<one.csv)', "a id w"),
        ("cat no >/dev/null 2>&1 && rm no; cat no &>/dev/null && rm no; echo a", "a"),
        ("x=$(grep z one.csv | head -1) && rm no; compgen -G 'z*' && rm no; echo a", "a"),
        ("awk 'END {exit NR < 9}' one.csv && rm no; echo $(ls one.csv | xargs grep -c z)", "0"),
        ("cat no && rm no; echo $?; x=$(cat no; echo $?); echo $x", "1 1"),
        ("echo $(sh -c 'echo v1 >&2; exit 1' 2>&1 | grep v) $(time echo a | cat)", "v1 a"),
        ("no-such-tool >/dev/null 2>&1 && rm no; echo a", "a"),
        ("f() { [ -f no ] && echo no; }; echo a$(f)", "a"),
        ("mkdir -p q/r && cd $_ && basename $PWD; : | cat && echo ${PIPESTATUS[@]}; :", "r 0 0"),
        ("f() { x=1; }; (f; echo $x; [ -f no ] && rm no) & wait", "1"),
        ("head -1 <(yes); echo $(yes | head -1) `echo n`", "y y n"),
        ("sleep 60 & kill $!; wait; cat no & wait $! || echo a", "a"),
        (f"grep z one.csv & {ENDED}; cat no 2>/dev/null & {ENDED}; echo a; exit", "a"),
        (f"[ -f no ] && cat no & {ENDED}; cat no || true & {ENDED}; (exit) && echo a", "a"),
        ("set -u; true & true & . ./waits.sh; case a in a) true & ;; esac; echo a; (: &) &", "a"),
        ("cat no & wait -n || echo a", "a"),
        ("cat <<'E'; cat <<E\n$(no)\nE\n\\$(no) ' \" $(yes | head -1)\nE", "$(no) $(no) ' \" y"),
        ("cat <<E || :\n$(cat no)\nE\ncat <<-E\n\t`echo a | cat` $(grep -c z one.csv)\n\tE", "a 0"),
        ("f() { cat no; echo a; }; g() { f; }; if g; then echo $(g 2>/dev/null); fi", "a a"),
        ("f() { grep z one.csv; cat no || :; mkdir q && cd $_; echo a; }; echo $(f)", "a"),
        ("f() { cat no | grep x && rm no; }; f || echo a; cat no | grep x && rm no || :", "a"),
        ("yes | grep -q n -m0 && rm no; cat no 2>&1 | grep -q z && rm no; echo a", "a"),
        ("f() { cat no 2>&1 | grep -c no; }; echo $(f)", "1"),
        # A question that the end of a pipeline answers.
        ("if diff one.csv - </dev/null | grep -q w; then echo a; fi", "a"),
        ("if ! diff one.csv /dev/null | grep w; then echo no; fi", "< w"),
        ("if cat no 2>&1 | grep no >/dev/null; then echo a; fi", "a"),
        ("if (echo w; exit 3) | grep -q w; then :; else echo failed; fi", "failed"),
        ("cat one.csv no | grep -q w || echo failed", "failed"),
        ("cat no 2>&1 | grep -qi NO && echo a; cat no 2>&1 | cat | grep -q no || echo no", "a"),
        ("if cat one.csv no | grep -v id; then :; else echo failed; fi", "w failed"),
        ("cat one.csv no | cat || echo failed", "id w failed"),
        # An optional step that was skipped, and a counter that was 0.
        ("for i in 1 2; do [[ $i = 1 ]] && echo $i; done | cat", "1"),
        ("seq 2 | while read i; do [ -d . ] && ! [ $i = 2 ] &&\n echo $i && echo a\ndone", "1 a"),
        ("x=$([ -f no ] && echo a); y=`test -d . && echo b | cat`; echo $x $y", "b"),
        ("i=0; ((i++)); j=0; let j++; f() { (( k++ )); }; f; echo $i $j $k", "1 1 1"),
        ("f() { for i in 1; do [ -f no ] && echo a; done; }; if f; then :; else echo n; fi", "n"),
        ("set +e; x=$([ -f no ] && echo a); echo $?; i=0; ((i++)) || echo zero", "1 zero"),
        ("yes | tee /dev/null | head -1; seq 99999 | tee -p f | head -1; wc -l <f", "y 1 99999"),
    ],
)
def test_harmless_statuses_in_a_script_do_not_fail_the_task(snug, script, printed):
    assert run(snug, script).stdout.split() == printed.split()
    assert "Broken pipe" not in snug("explain", "w").stdout


@pytest.mark.parametrize(
    "script, code, part",
    [
        ("ls /nowhere | cat; echo late", 2, "ls /nowhere"),
        ("true | ls /nowhere/{id} | cat", 2, "ls /nowhere/{id}"),
        ("true\nfalse\necho late", 1, "false"),
        ("true && false && echo late", 1, "false"),
        ("false | cat && echo late", 1, "false"),
        ("cp nowhere x &> log; echo late", 1, "cp nowhere x &> log"),
        ("{ false; echo late; } | cat", 1, "{ false; echo late; }"),
        ("f() { false; echo late; }; f | cat", 1, "f"),
        (". ./defines.sh; steps | cat", 1, "steps"),
        ("for i in 1 2; do test $i = 2; done; echo late", 1, "test $i = 2"),
        ("x=$(false | cat); echo late", 1, "x=$(false | cat)"),
        ("trap 'rm -f x' EXIT; true; false; echo late", 1, "false"),
        ("yes | false", 1, "false"),
        ("sh -c 'kill -PIPE $$' | cat >/dev/null", 141, "sh -c 'kill -PIPE $$'"),
        ("sh -c 'kill -SEGV $$' | grep x", 139, "sh -c 'kill -SEGV $$'"),
        (". ./nowhere.sh; echo late", 1, ". ./nowhere.sh"),
        (". ./refuses.sh; echo late", 4, ". ./refuses.sh"),
        ("module load bad; echo late", 5, "module load bad"),
        (". ./relaxes.sh; false | cat; echo late", 1, "false"),
        # What set -e alone would hide.
        ("cd no && true; echo late", 1, "cd no"),
        ("[ -d . ] && cat no | wc -l && true\necho late", 1, "cat no"),
        ("for i in 1 2; do cat no && true; echo late; done", 1, "cat no"),
        ("{ cat no; echo late; } && true", 1, "cat no"),
        ("true $(cat no | wc -l)", 1, "cat no"),
        ('export x="$(true | cat no)"; echo late', 1, "cat no"),
        ("x=`cat no; true`; echo late", 1, "cat no"),
        ("for i in $(grep x no); do :; done; echo late", 1, "grep x no"),
        ("cat <(cat no) <(cat no)", 1, "cat no"),
        ("while read -r x; do :; done < <(cat no); echo late", 1, "cat no"),
        ("seq 999999 > >(cat no - >/dev/null); echo", None, "cat no - >/dev/null"),
        ("for i in 1; do [ -d . ] && cat no; done; echo late", 1, "cat no"),
        ("for i in 1 2; do [ -f no ] && break; done", 1, "[ -f no ]"),
        ("x=$([ -d . ] && cat no); echo late", 1, "x=$([ -d . ] && cat no)"),
        ("x=$([ -f no ] && echo a) && echo late", 1, "x=$([ -f no ] && echo a)"),
        ("f() { cd no; echo late; }; f & wait; echo late", 1, "f"),
        ("x=$(cat no) && true; echo late", 1, "x=$(cat no)"),
        ("cat no & true & wait; echo late", 1, "cat no"),
        ("trap 'rm -f x' EXIT; cat no & wait; echo late", 1, "cat no"),
        (f"cat no & {ENDED}; true & true", 1, "cat no"),
        (f"true | no-such-tool & {ENDED}; exit 0", 127, "no-such-tool"),
        (f"cat no | cat & {ENDED}; true", 1, "cat no"),
        (f"f() {{ cat no; echo late; }}; f & {ENDED}; true &", 1, "f"),
        ("cat >f <<E\n$(cat no)\nE\necho late", 1, "cat no"),
        ("cat <<E\n$(echo `cat no`)\nE", 1, "cat no"),
        ("f() { cat no; true; }; x=$(f); echo late", 1, "cat no"),
        ("f() { x=$(cat no); true; }; g() { f; true; }; cat <(g); echo late", 1, "cat no"),
        ("f() { eval cat no; true; }; x=$(f); echo late", 1, "eval cat no"),
        ("cat no | grep x && rm no; echo late", 1, "cat no"),
        ("cat one.csv no | grep -q w && echo late; echo late", 1, "cat one.csv no"),
        ("cat one.csv no | grep -q w && echo late", 1, "cat one.csv no"),
        ("cat no 2>&1 | grep -v WARN >&2 && rm no; echo late", 1, "cat no 2>&1"),
        (": $(cat no 2>&1 | grep -v WARN); echo late", 1, "cat no 2>&1"),
        ("for i in 1; do cat no | grep -q x && rm no; done; echo late", 1, "cat no"),
        ("seq 999999 | tee f | head -1; echo late", 141, "tee f"),
    ],
)
def test_what_fails_is_named(snug, script, code, part):
    done = run(snug, script, expect=1)
    task = snug.tasks()["w"]
    assert "late" not in done.stdout and "failed in part" not in done.stderr
    assert code in (None, task["attempts"][-1]["exit"]) and f"; in '{part}'" in task["detail"]


@pytest.mark.parametrize(
    "script, hint",
    [
        ("echo a | grep b | wc -l", "grep exits 1 when it finds nothing"),
        ("n=$(grep -c b one.csv); echo $n", "grep exits 1 when it finds nothing"),
        ("echo a; [ -f no ] && rm no", "if it guards an optional step"),
        ("python3 -c 'while True: print(1)' | head -1", "SIG_DFL"),
    ],
)
def test_the_usual_surprises_get_a_hint(snug, script, hint):
    run(snug, script, expect=1)
    assert hint in snug.tasks()["w"]["detail"]


def test_a_shortage_of_memory_early_in_a_pipeline_is_retried(snug):
    run(snug, "hog touch=40M sleep=1 | cat", "--mem", "20M", "--max-mem", "1G", "--no-stretch")
    assert snug.tasks()["w"]["attempts"][0]["status"] == "out_of_memory"


def test_the_shell_handles_no_signal_so_that_of_warn_passes_it_by(snug):
    masks = run(snug, "{ grep SigCgt /proc/$$/status /proc/$BASHPID/status; } | cut -f2").stdout
    assert [int(mask, 16) & (1 << 9 | 1 << 11 | 1 << 14) for mask in masks.split()] == [0, 0]


def test_start_up_files_do_not_fail_the_task(snug):
    snug.write(".bashrc", "echo bashrc\n")
    snug.write("env.sh", "false\ngreet() { echo hello; }\n")
    env = {"BASH_ENV": str(snug.dir / "env.sh"), "SSH_CLIENT": "a 1 2"}
    assert run(snug, "greet | cat", env=env).stdout == "hello\n"


def test_the_line_to_run_by_hand_behaves_as_the_task_did(snug):
    run(snug, "yes {id} | head -1; false | cat; echo late", expect=1)
    [line] = [line for line in snug("explain", "w").stdout.splitlines() if "SNUG_ID=" in line]
    assert snug.shell(line, expect=1).stdout == "w\n"


def test_a_check_and_a_probe_are_read_in_the_same_way(snug):
    run(snug, "true", "--name", "a", "--check", "false | cat", expect=1)
    assert "in 'false'" in snug.tasks()["w"]["detail"]
    assert "in 'false'" in run(snug, "echo {n}", "--probe", "n=false | wc -l", expect=2).stderr
    early = "yes 7 | head -1"
    assert run(snug, "echo {n}", "--probe", f"n={early}", "--check", early).stdout == "7\n"


def test_shell_sh_is_plain_sh(snug):
    hidden = "false | cat; false; echo $0"
    flags = ["--shell", "sh", "--check", hidden, "--probe", f"n={hidden}"]
    assert run(snug, hidden + " {n}", *flags).stdout == "/bin/sh /bin/sh\n"
    settings = {"shell": "sh", "words": ["w"], "command": hidden + " {}"}
    snug.write("snug.yaml", json.dumps({"campaigns": {"c": settings}}))
    assert snug("run").stdout == "/bin/sh w\n"


def test_another_shell_is_the_same_campaign(snug):
    run(snug, "echo ran | cat")
    run(snug, "echo ran | cat", "--shell", "sh")
    assert len(snug.tasks()["w"]["attempts"]) == 1


@pytest.mark.parametrize("script", ["cat one.csv | cat", "cat a; cat b", "cat a &> log"])
def test_without_bash_what_sh_would_hide_is_refused(snug, script):
    (snug.dir / "tools").mkdir()
    (snug.dir / "tools/cat").symlink_to(shutil.which("cat"))
    env = {"PATH": str(snug.dir / "tools")}
    for command, flags in [(script, []), ("cat", ["--check", script])]:
        said = run(snug, command, *flags, env=env, expect=2).stderr
        assert "no bash" in said and "--shell sh" in said
    assert run(snug, "cat one.csv > x && echo $0", env=env).stdout == "/bin/sh\n"
    run(snug, f"echo {shlex.quote(script)} | cat", "--shell", "sh", env=env)


@both
def test_a_job_uses_the_same_shell(cluster):
    command = "yes | head -1 && test {} = a | cat"
    cluster.run(command=command, words="ab", expect=1)
    tasks = cluster.snug.tasks()
    assert tasks["a"]["status"] == "ok" and "in 'test {} = a'" in tasks["b"]["detail"]
    cluster.run("--shell", "sh", "--retry-failed", command=command, words="ab")
