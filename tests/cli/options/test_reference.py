"""What the build derives from the option table: the manual, completions and schemas."""

import json
import os
import re
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from harness import BUILD, ROOT

SHARE = BUILD / "share"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def output(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=True, **options)
    assert not done.stderr
    return done.stdout


def long_flags(snug, command):
    options = snug(command, "--help").stdout.split("Usage:")[1].split("Placeholders:")[0]
    labels = re.findall(r"^  (-[-\w]+(?:, [-\w]+)*)", options, re.M)
    return {flag for label in labels for flag in label.split(", ") if flag.startswith("--")}


def test_the_page_of_options_is_current(tmp_path):
    output(BUILD / "snug-reference", "options", tmp_path / "options.md")
    current = (tmp_path / "options.md").read_text() == (ROOT / "docs/options.md").read_text()
    assert current, "run `make docs`"


@needs("man")
@needs("groff")
def test_man_pages_render_cleanly_with_every_flag(snug):
    pages = {
        page.stem: output("man", "--warnings", "-l", page, env={**snug.env, "MANWIDTH": "120"})
        for page in SHARE.glob("man/*/*")
    }
    for command in re.findall(r"^  (\w+)  ", snug("--help").stdout, re.M):
        assert long_flags(snug, command) <= set(re.findall(r"--[\w-]+", pages[f"snug-{command}"]))
    assert "--mem 'size*3 + 2G'" in pages["snug"] and "max_mem" in pages["snug.yaml"]


def complete_in_bash(line, folder):
    script = '. "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _snug; echo "${COMPREPLY[@]}"'
    file = SHARE / "bash-completion/completions/snug"
    return output("bash", "-c", script, "bash", file, *line.split(" "), cwd=folder).split()


def complete_in_fish(line, folder):
    file = SHARE / "fish/vendor_completions.d/snug.fish"
    script = f"source '{file}'; complete -C '{line}'"
    lines = output("fish", "--no-config", "-c", script, cwd=folder).splitlines()
    return [line.split("\t")[0] for line in lines]


# zsh completes only on a terminal, so one is driven, and reports each candidate as it is added.
ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey -e"
zpty -w shell 'compadd() { local -a found; [[ " $* " == *" -"[ODA]" "* ]] ||
    { builtin compadd -O found "$@"; print -rl -- $found >>candidates }; builtin compadd "$@" }'
zpty -w shell "$2"$'\t\C-a\C-kexit'
while zpty -r shell line; do :; done
"""


def complete_in_zsh(line, folder):
    (folder / "candidates").write_text("")
    output("zsh", "-f", "-c", ZSH_DRIVER, "zsh", SHARE / "zsh/site-functions", line, cwd=folder)
    return (folder / "candidates").read_text().split()


@pytest.mark.parametrize(
    "complete",
    [
        complete_in_bash,
        pytest.param(complete_in_zsh, marks=[needs("zsh"), pytest.mark.slow]),
        pytest.param(complete_in_fish, marks=needs("fish")),
    ],
)
def test_shells_complete_commands_and_flags(snug, complete, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", snug.env["PATH"] + ":" + os.environ["PATH"])
    monkeypatch.setenv("HOME", str(tmp_path))
    assert set(complete("snug stat", tmp_path)) == {"status"}
    assert set(complete("snug run --on ", tmp_path)) == {"local", "slurm", "pbs", "kubernetes"}
    for command in ("run", "status"):
        offered = set(complete(f"snug {command} --", tmp_path)) - {"--help"}
        assert offered == long_flags(snug, command)
    assert "--max-mem" not in complete("snug run -- true --max", tmp_path)


def validator(name):
    schema = json.loads((SHARE / "snug" / name).read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_examples_fit_the_schemas():
    campaigns, site = validator("snug.schema.json"), validator("site.schema.json")
    # YAML 1.2, which editors use, reads the key `on` as text.
    texts = [path.read_text() for path in ROOT.glob("examples/**/*.yaml")]
    files = [yaml.safe_load(re.sub(r"\bon:", '"on":', text)) for text in texts]
    assert any("campaigns" in file for file in files) and any("tiers" in file for file in files)
    for file in files:
        if "campaigns" in file or "tiers" in file:
            (site if "tiers" in file else campaigns).validate(file)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_men": "1G"},
        {"on": "slrum"},
        {"mem": ["1G"]},
        {"quiet": "maybe"},
        {"on_gpu": {"attempts": 2}},
        {"let": {"a": {"b": 1}}},
    ],
)
def test_the_schema_and_snug_refuse_alike(snug, settings):
    for more, sound in [({}, True), (settings, False)]:
        file = {"campaigns": {"a": {"command": "echo", "words": ["x"], **more}}}
        snug.write("snug.yaml", json.dumps(file))
        snug("plan", expect=0 if sound else 2)
        assert validator("snug.schema.json").is_valid(file) == sound
