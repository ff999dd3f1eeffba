"""The command line: its forms, its refusals, and the help."""

import re

import pytest

# The public flags of `run`. One may be added here, but none is ever removed.
PUBLIC = """-d --dir --name -j --jobs --on --site --shard --mem --time --cpus --gpus --vram --let
--probe --require --spill --infeasible --max-mem --max-time --max-vram --attempts --grow --budget
--shrink --no-stretch --expect --check --collect --stall --checkpoint --checkpoint-check --warn
--retry-failed --rerun --keep-results --only --after --canary --halt --worker --python --recycle
--merge-every --partition --queue --account -A --project --select --pack --submit-arg --setup
--detach --dirs --list -0 --table --id --vary --env --cd-out --quiet -k --keep-order --tag -f
--dry-run --probe-time --rules""".split()
ECHO = ["--", "echo", ":::", "a"]


def test_help_lists_every_public_flag_after_its_examples(snug):
    text = snug("run", "--help").stdout
    assert set(PUBLIC) <= set(re.findall(r"(?<= )--?[\w-]+", text[text.index("Usage:") :]))
    assert text.index("Examples:") < text.index("Usage:")
    assert snug("help", "run").stdout == snug("run", "x", "-h").stdout == text


def test_every_command_has_help_that_fits_a_terminal(snug):
    overview = snug("--help").stdout
    assert overview.index("Examples:") < overview.index("Commands:")
    commands = re.findall(r"^  (\w+)  ", overview, re.M)
    assert {"run", "plan", "status", "explain", "cat", "exec", "doctor"} <= set(commands)
    for command in commands:
        text = snug(command, "--help").stdout
        assert f"snug {command}" in text and max(map(len, text.splitlines())) <= 100
    assert snug(expect=2).stderr == overview
    assert re.fullmatch(r"snug \d+\.\d+\.\d+\n", snug("--version").stdout)


@pytest.mark.parametrize("redirect", [">/dev/full", ">&-"])
def test_output_that_cannot_be_written_is_reported(snug, redirect):
    assert "standard output" in snug.shell(f"snug --help {redirect}", expect=3).stderr


def test_a_closed_standard_output_is_not_taken_by_the_journal(snug):
    snug.shell("snug run -- echo ::: marker >&-", expect=None)
    assert snug("run", "--", "echo", ":::", "marker").stdout == "marker\n"


@pytest.mark.parametrize(
    "words",
    [
        "a b --mem 64M -j 1 -k",
        "--mem=64M a -j1 b --keep-order",
        "--mem 1G -kj 1 a b --mem 64M",
        "-kj=1 --quiet --quiet=false --mem 64M a b",
    ],
)
def test_each_way_to_write_an_option_is_accepted(snug, words):
    snug.write("a"), snug.write("b")
    done = snug("run", *words.split(), "--", "echo", "{}", "{mem_mb}", "--help")
    assert done.stdout == "a 64 --help\nb 64 --help\n"


def test_words_are_taken_as_written(snug):
    done = snug("run", "-k", "--", "printf", "[%s]", ":::", "-j", "--", "a b")
    assert done.stdout == "[-j][--][a b]"


@pytest.mark.parametrize(
    "args, says",
    [
        (["stauts"], "did you mean 'snug status'"),
        (["run", "--max-mme", "1G", *ECHO], "did you mean '--max-mem'"),
        (["run", "--max_mem=1G", *ECHO], "did you mean '--max-mem'"),
        (["run", "--timeout", "1h", *ECHO], "did you mean '--time'"),
        (["run", "-dirs", *ECHO], "did you mean '--dirs'"),
        (["run", ".", "wc", "-l"], "snug run . -- wc -l"),
        (["run", "echo", ":::", "a"], "snug run -- echo ::: a"),
        (["exec", "--mem", "1G", "ls"], "snug exec --mem 1G -- ls"),
        (["run", "x.yaml"], "-f x.yaml"),
        (["run", ".", "--"], "no command after '--'"),
        (["run", "--mem", *ECHO], "--mem needs a value"),
        (["run", "--name", "--rerun", *ECHO], "--name needs a value"),
        (["run", *ECHO, ":::", "b"], "only once"),
        (["run", "--", "echo", "::::", "file"], "--list FILE"),
        (["run", "--rerun", "--keep-results", *ECHO], "--rerun and --keep-results"),
        (["run", "--python", "m:f", *ECHO], "a command and --python"),
        (["run", "-f", "x.yaml", *ECHO], "cannot be given together"),
        (["run", "--check", "a", "--check", "b", *ECHO], "--check is given twice"),
        (["run", "--vary", "a=1", "--vary", "a=2", *ECHO], "--vary a is given twice"),
        (["run", "--json", *ECHO], "snug plan"),
        (["run", "--max-mem", "4000", *ECHO], "4000M"),
        (["run", "--max-time", "10:00", *ECHO], "in --max-time"),
        (["run", "-j", "-1", *ECHO], "not a whole number"),
        (["run", "--attempts", "9" * 30, *ECHO], "not a whole number"),
        (["run", "--grow", "1", *ECHO], "above 1"),
        (["run", "--grow", "nan", *ECHO], "above 1"),
        (["run", "--budget", "corehours=1", *ECHO], "did you mean 'core-hours'"),
        (["run", "--budget", "cost=-1", *ECHO], "0 or more"),
        (["run", "--on", "slrum", *ECHO], "did you mean 'slurm'"),
        (["run", "--collect", "r.json", *ECHO], "json:r.json"),
        (["run", "--warn", "KILL@1min", *ECHO], "cannot catch"),
        (["run", "--env", "A", *ECHO], "NAME=VALUE"),
        (["run", "--let", "2x=1", *ECHO], "cannot be a name"),
        (["run", "--shard", "4/4", *ECHO], "the last is 3/4"),
        (["run", "--shard", "slurm/4", *ECHO], "SLURM_ARRAY_TASK_ID"),
        (["run", "--id", "c", *ECHO], "--table"),
        (["run", "--detach", *ECHO], "--on slurm"),
        (["run", "--select", "mem=4gb", *ECHO], "use --mem"),
        (["status", "--mem", "1G"], "it is an option of: run"),
        (["status", "--json", "--csv"], "cannot be given together"),
        (["status", "elsewhere"], "-d DIR"),
        (["explain"], "needs a TASK"),
    ],
)
def test_a_bad_command_line_is_refused_and_leaves_nothing(snug, args, says):
    done = snug(*args, expect=2)
    assert says in done.stderr and not done.stdout
    assert not list(snug.dir.iterdir())


@pytest.mark.parametrize(
    "name", ["", "..", "a/b", ".x", "run_status", "a.csv", "a\x1b[2J", "x" * 200]
)
def test_a_name_that_cannot_be_a_directory_and_a_table(snug, name):
    error = snug("run", f"--name={name}", *ECHO, expect=2).stderr
    assert "cannot be named" in error and "\x1b" not in error


@pytest.mark.parametrize(
    "on, args, instead",
    [
        ("slurm", ["--mem=4G"], "--mem"),
        ("slurm", ["--qos=x", "-t", "10"], "--time"),
        ("slurm", ["--cpus-per=2"], "--cpus"),
        ("slurm", ["--gres", "gpu:1"], "--gpus"),
        ("pbs", ["-l", "place=excl,walltime=1:00:00"], "--time"),
        ("pbs", ["-lselect=1:ncpus=2"], "--select"),
    ],
)
def test_submit_arg_is_not_for_what_snug_sets(snug, on, args, instead):
    flags = [f"--submit-arg={arg}" for arg in args]
    assert instead in snug("run", "--on", on, *flags, *ECHO, expect=2).stderr.split("help:")[1]


@pytest.mark.parametrize(
    "on, args", [("slurm", ["--qos=long", "--gres=scratch:1"]), ("pbs", ["-lplace=excl", "-ta"])]
)
def test_other_submit_args_pass(snug, on, args):
    snug.write("site.yaml", "tiers: [{name: n, cpus: 4, mem: 8G}]")
    flags = [f"--submit-arg={arg}" for arg in args] + ["--mem=1G", "--time=1h"]
    snug("plan", "--site", "site.yaml", "--on", on, *flags, *ECHO)


@pytest.mark.parametrize(
    "shard, variable", [("slurm/3", "SLURM_ARRAY_TASK_ID"), ("pbs/3", "PBS_ARRAY_INDEX")]
)
def test_an_array_index_picks_the_shard_modulo_n(snug, shard, variable):
    def ids(shard, **env):
        tasks = snug.json("plan", "--json", "--shard", shard, *ECHO, *range(30), env=env)
        return [task["id"] for task in tasks]

    assert ids(shard, **{variable: "7"}) == ids("1/3") != ids("0/3")
