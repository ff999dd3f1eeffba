"""Any file name reaches the command byte for byte, in every form of quoting, and runs nothing."""

import os
import shlex
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

# Each form prints its arguments, every one followed by NUL. In what it must print, @ is the name.
PRINT = r"printf '%s\0'"
FORMS = {
    "bare": ("p {}", "@"),
    "joined": ("p a{}b{}", "a@b@"),
    "single": ("p '{}' 'a {} b'", "@\0a @ b"),
    "double": ('p "{}" "a {} b"', "@\0a @ b"),
    "single in double": ("""p "it's '{}'" """, "it's '@'"),
    "double in single": ("""p '"{}"'""", '"@"'),
    "after escaped quotes": (r"""p \'{}\" "\"{}" """, "'@\"\0\"@"),
    "after a backslash": (r'p \{} "\{}" \\{}', "@\0\\@\0\\@"),
    "after a variable": ('v=1; p $v{} "$v{}"', "1@\0" "1@"),
    "assignment": ('v={} w="{}"; p "$v" "$w"', "@\0@"),
    "substitution": ("""p "$(printf %s. {} '{}' "{}")" """, "@.@.@."),
    "nested substitution": ("""p "$(printf %s "$(printf %s. '{}')"){}" """, "@.@"),
    "backticks": ("""v=`printf %s. {} '{}' "{}"`; p "$v" """, "@.@.@."),
    "backticks in double": (r"""p "`printf %s. \"{}\" '{}'`" """, "@.@."),
    "nested backticks": (r"""v=`w=\`printf %s. '{}'\`; printf %s "$w"`; p "$v" """, "@."),
    "default": ("""p ${no:-{}} "${no:-{}}" "${no:-"{}"}" ${no:-'{}'}""", "@\0@\0@\0@"),
    "quote in a default": ("""p "${no:-'{}'}" """, "'@'"),
    "pattern": ('v={}x; p "${v#{}}"', "x"),
    "case": ("""p "$(case {} in {}) printf %s. '{}';; esac){}" """, "@.@"),
    "comment": ("# it's {}\np {} # \"{}", "@"),
    "hash in a word": ("p a#'{}'", "a#@"),
    "after a here-document": ("cat <<-'E' >/dev/null\n\tit's\n\tE\np {}", "@"),
    "after arithmetic": ("p $((1 << (2))) {}", "4\0@"),
    "redirection": ("cat < {} && p {}", "@"),
    "subshell, loop": ('(for v in {}; do p "$v"; done)', "@"),
    "eval": ("""eval "p {} '{}'" \\"{}\\" """, "@\0@\0@"),
    "trap": ("""(trap 'p {} "{}"' EXIT)""", "@\0@"),
    "second shell": (f'sh -c "{PRINT} {{}} \'{{}}\' \\"{{}}\\" # {{}}"', "@\0@\0@"),
    "clean second shell": ("env -i sh -ec " + shlex.quote(PRINT + ' "a {}"'), "a @"),
    "third shell": ("sh -c " + shlex.quote("bash -c " + shlex.quote(PRINT + " '{}'")), "@"),
    "second shell's argument": ("sh -c " + shlex.quote(PRINT + ' "$1"') + " sh {}", "@"),
}
BASH_FORMS = {
    "dollar quotes": (r"p $'\'{}\t{}' $'{}'", "'@\t@\0@"),
    "array": ('a=({} "{}"); p "${a[@]}"', "@\0@"),
    "test": ("[[ -e {} && {} == '{}' ]] && p {}", "@"),
    "process substitution": ("cat <(p '{}')", "@"),
    "here-string": ('p "$(cat <<< {}.)"', "@."),
    "replacement": ('v=a; p "${v/a/{}}"', "@"),
    "exported function": ("f() { p {}; }; export -f f p; bash -c f", "@"),
}
SHELLS = {
    "one word": ([], {**FORMS, **BASH_FORMS}),
    "dash": (["env", "A=1", "dash", "-ec"], FORMS),
    "zsh": (["zsh", "-fc"], FORMS),
    "bash": (["env", "-i", "/bin/bash", "--norc", "-o", "pipefail", "-c", "--"],
             {**FORMS, **BASH_FORMS}),
}

PIECES = [
    *(bytes([byte]) for byte in b"'\"`\\$ \t\n;&|<>(){}[]*?!#~=%-,\x01\x7f\x81\xff"),
    *b"$(>ran) `>ran` ;>ran; '$(>ran)' a[$(>ran)] {} {out} $HOME \\x41 -n \xc3\xa9".split(),
]
names = (
    st.lists(st.sampled_from(PIECES) | st.binary(min_size=1, max_size=3), min_size=1, max_size=12)
    .map(lambda pieces: b"".join(pieces).replace(b"/", b"_").replace(b"\0", b"_"))
    .filter(lambda name: name not in (b".", b"..", b"ran", b"snug-run"))
)
CLASSICS = [b"$(>ran)", b"';>ran;'", b'";>ran;"', b"\n>ran\n", b"-n", b"-", b"\xff" * 255, b"a  *"]


def run_over(snug, files, command):
    """Returns what each file must be called, and what the tasks printed."""
    shutil.rmtree(snug.dir)
    snug.dir.mkdir()
    for name in files:
        snug.write(name)
    given_as = [b"./" + name for name in files]
    done = snug("run", "-k", *given_as, "--", *command, binary=True)
    assert set(os.listdir(bytes(snug.dir))) == {*files, b"snug-run"}
    return [b"./" + name if name.startswith(b"-") else name for name in files], done.stdout


@pytest.mark.parametrize("shell", SHELLS)
@settings(max_examples=8)
@given(files=st.lists(names, min_size=3, max_size=5, unique=True))
@example(files=CLASSICS)
def test_a_name_is_data_in_every_form_of_quoting(snug, shell, files):
    if shell == "zsh" and not shutil.which("zsh", path=snug.env["PATH"]):
        pytest.skip("zsh is not installed")
    words, forms = SHELLS[shell]
    script = f'p() {{ {PRINT} "$@"; }}\n'
    script += "".join(f"{form}\nprintf /\\\\0/\n" for form, _ in forms.values())
    called, printed = run_over(snug, files, [*words, script])
    parts = iter(printed.split(b"/\0/"))
    for name in called:
        for why, (_, want) in forms.items():
            assert next(parts) == want.encode().replace(b"@", name) + b"\0", why


@pytest.mark.parametrize(
    "command", [["printf", r"%s\0", "{}"], ["printf", r"%s\0"], [PRINT]],
    ids=["direct", "appended", "appended to a script"],
)
@settings(max_examples=5)
@given(files=st.lists(names, min_size=3, max_size=5, unique=True))
@example(files=CLASSICS)
def test_a_name_is_one_argument(snug, command, files):
    called, printed = run_over(snug, files, command)
    assert printed.split(b"\0")[:-1] == called


def test_a_cell_is_data_too(snug):
    snug.write("t.csv", "id,note\n1,\"$(>ran) '\"\"; >ran\"\n")
    done = snug("run", "--table", "t.csv", "--", "echo '{note}' | cat")
    assert done.stdout == "$(>ran) '\"; >ran\n"
    assert not (snug.dir / "ran").exists()


def test_a_word_is_never_the_script(snug):
    snug("run", "--", "sh", "-c", "{}", ":::", "true >ran", expect=1)
    assert not (snug.dir / "ran").exists()


@pytest.mark.parametrize(
    "script, place",
    [
        ("echo $(( {} + 1 ))", "arithmetic"),
        ('echo "$(( (1) + $(echo {}) ))"', "arithmetic"),
        ("(( {} > 1 ))", "arithmetic"),
        ("for ((i = 0; i < {}; i++)); do :; done", "arithmetic"),
        ("echo $[{}]", "arithmetic"),
        ("let x={}", "arithmetic"),
        ("[[ -n a && {} -gt 1 ]]", "arithmetic"),
        ("a[{}]=1", "arithmetic"),
        ("a=(x [{}]=1)", "arithmetic"),
        ("echo ${a[{}]}", "index"),
        ("echo ${a:1:{}}", "range"),
        ("declare -i n={}", "builtin"),
        ("printf -v {} x", "builtin"),
        ("read -r {}", "builtin"),
        ("mapfile -t {} < /dev/null", "builtin"),
        ("echo >&{}", ">&"),
        ("cat <<E\n{}\nE", "here-document"),
        ("cat <<'E' | cat <<F\nE\n{}\nF", "here-document"),
        ("sh -c 'echo $(({}))'", "arithmetic"),
        ('sh -c "echo $(basename {})"', "read twice"),
        ("eval 'echo `echo {}`'", "read twice"),
        ("tcsh -c 'echo {}'", "tcsh"),
        ("echo " + "$(" * 5000 + "{}" + ")" * 5000, "nesting"),
    ],
    ids=lambda text: text[:30],
)
def test_a_place_where_a_value_could_run_is_refused(snug, script, place):
    done = snug("run", "--", "bash", "-c", script, ":::", "a[$(>ran)]", expect=2)
    assert "{} cannot be used" in done.stderr and place in done.stderr and "help:" in done.stderr
    assert not (snug.dir / "ran").exists()


def test_a_range_that_would_not_expand_is_refused(snug):
    def run(script, **options):
        return snug("run", "--", "bash", "-c", script, ":::", "3", **options)

    assert "$(seq" in run("for i in {1..{}}; do echo $i; done", expect=2).stderr
    assert run("echo '{1..{}}' {1..2}{} {a,{}}").stdout == "{1..3} 13 23 a 3\n"


# Each word, and what it must give for each member.
LIST_FORMS = {
    "p {}": "@",
    "p a{}b{}": "a@b@",
    "p 'a {} b'": "a @ b",
    'p "a {} b"': "a @ b",
    """p "it's '{}'" """: "it's '@'",
    r'p \{}"\{}"': "@\\@",
    'p "${no:-{}}"': "@",
    'p {}"$(printf %s. {})"': "@@.",
    "(p --in={}) | cat # {}": "--in=@",
    'for v in {}; do p "$v"; done': "@",
}


@pytest.mark.parametrize("shell", ["one word", "dash"])
@pytest.mark.parametrize("flags", [["--batch", "9"], ["--gather", "each"]], ids=lambda f: f[0])
@settings(max_examples=3)
@given(files=st.lists(names, min_size=3, max_size=5, unique=True))
@example(files=CLASSICS)
def test_a_list_of_names_is_data_too(snug, shell, flags, files):
    script = f'p() {{ {PRINT} "$@"; }}\n' + "".join(f"{form}\n" for form in LIST_FORMS)
    called, _ = run_over(snug, files, ["true"])
    given_as = [b"./" + name for name in files]
    if "--gather" in flags:
        snug("run", "--name", "each", *given_as, "--", "true")
        given_as = []
    for command, wants in [
        ([*SHELLS[shell][0], script], LIST_FORMS.values()),
        (["printf", r"%s\0", "--in={}"], ["--in=@"]),
    ]:
        printed = snug("run", *flags, *given_as, "--", *command, binary=True).stdout
        words = [want.encode().replace(b"@", name) for want in wants for name in called]
        assert printed.split(b"\0")[:-1] == words
    assert not (snug.dir / "ran").exists()
