"""The README and the docs: their commands run, their flags exist, and their links lead somewhere.

Each page's `sh` blocks run in order in a fresh folder, so they must make their own inputs. A
`console` block is for a command that needs more: a cluster, a GPU or the checkout.
"""

import importlib.util
import re
import shlex
import shutil
import subprocess

import pytest

from clusters import Cluster, SlurmLab
from gpus import Nvidia, uuid
from harness import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("README.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
}
FENCE = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```\n", re.S | re.M)

# The kinds of block that hold no command, or that a test runs.
PLAIN_KINDS = {"text", "yaml", "json", "jsonl"}
RUN_HERE = {"sh", "console", "python", "r"}
RUN_ELSEWHERE = {("docs/large-runs.md", "bash"): "large-runs/test_large_runs.py"}
# The pages whose console blocks have snug commands that need more, and the tests that run them.
CONSOLES = {
    "README.md": "project/test_tutorial.py",
    "docs/tutorial.md": "project/test_tutorial.py",
    "docs/clusters.md": "project/test_manual.py",
    "docs/gpus.md": "project/test_manual.py",
    "docs/kubernetes.md": "kubernetes/on_lab_running.py",
}
# Its one command pulls from a public registry, so only its flags are checked.
NEEDS_A_REGISTRY = "docs/images.md"

# Commands for a checkout. Each row names a file, and the text there that does the same.
CHECKOUT = [
    (r"make( install)?|cmake .*", "tests/cli/install/test_install.py", '"make", "install"'),
    (r"make tarball", "tests/cli/install/test_install.py", '"packaging/tarball"'),
    (r"mkdir -p ~/.local && tar .*", "tests/cli/install/test_install.py", "--strip-components 1"),
    (r"make deb|apt install .*", "tests/cli/install/test_install.py", '"cpack"'),
    (r"make docs", "tests/cli/options/test_reference.py", '"snug-reference"'),
    (r"make demo", "tests/cli/project/test_examples.py", '"demo"'),
    (r"make zeolites", "tests/cli/project/test_examples.py", '"zeolites"'),
    (r"make (test|lint|fuzz)|python3 -m pytest .*|\.ci/run", ".ci/run", "make test"),
]
# No test runs these as written: whole benchmarks and rattler-build take too long.
NOT_RUN = r"make (bench|-j2|-rn?)|(python3 )?bench/.*|rattler-build .*"
FOR_A_CHECKOUT = r"make|(make |cmake |apt |rattler-build|python3 (-m|bench/)|\.ci/|bench/run).*"
# Other programs' flags, which the manual names on their own.
FOREIGN_FLAGS = """--array --colsep --constraint --dependency --exclude --gres --header --joblog
--memfree --memsuspend --pipe --results --resume --resume-failed --sshlogin --timeout
--version --cleanenv --compat --no-eval --exclusive --nv --rocm
--line-buffer --ntasks --mail-type
--pull-secret --priority-class --ephemeral-storage""".split()


def blocks(page, kind):
    return [text for label, text in FENCE.findall(PAGES[page]) if label == kind]


def prose(page):
    return FENCE.sub("", PAGES[page])


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def typed(page):
    """The commands of its console blocks, without their comments."""
    text = "".join(blocks(page, "console")).replace("\\\n", "")
    return [re.sub(r" +# .*", "", line) for line in re.findall(r"^\$ (.*)", text, re.M)]


def flags_in(text):
    return set(re.findall(r"(?<![\w=-])--[a-z][a-z-]*", text))


def flags_of(snug, command):
    more = flags_of(snug, "run") if command == "resume" else {"--help"}
    return flags_in(snug("help", command).stdout.split("Usage:")[1]) | more


def commands_of(snug):
    return re.findall(r"^  (\w+)  ", snug("--help").stdout.split("Commands:")[1], re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_examples_of_a_page_run(snug, page):
    script = "".join(blocks(page, "sh")).replace(" && ", "\n")  # -e ignores a failure before &&
    said = snug.call(["bash", "-e", "-o", "pipefail", "-xc", script], timeout=300).stderr
    assert "is not a placeholder" not in said and "\nerror: " not in said


@pytest.mark.parametrize("kind", ["python", "r"])
def test_the_lines_that_read_a_table_run(snug, kind):
    if not (importlib.util.find_spec("pandas") if kind == "python" else shutil.which("Rscript")):
        pytest.skip("pandas is not installed" if kind == "python" else "R is not installed")
    for page in filter(lambda page: blocks(page, kind), PAGES):
        snug.shell("".join(blocks(page, "sh")))
        for line in blocks(page, kind):
            in_python = ["python3", "-c", f"import pandas; print({line})"]
            read = snug.call(in_python if kind == "python" else ["Rscript", "-e", line])
            assert "status" in read.stdout


def test_no_block_is_left_out():
    for page, text in PAGES.items():
        for kind in {(label.split() or [""])[0] for label, _ in FENCE.findall(text)}:
            if test := RUN_ELSEWHERE.get((page, kind)):
                assert page in (ROOT / "tests/cli" / test).read_text()
            else:
                assert kind in PLAIN_KINDS | RUN_HERE, f"no test runs a '{kind}' block of {page}"
        if test := CONSOLES.get(page):
            assert page in (ROOT / "tests/cli" / test).read_text()
        for block in blocks(page, "text"):
            assert not re.search(r"^(\$ )?snug (run|plan|exec) ", block, re.M), page


def prepare_programs(snug):
    snug.write("seqs/a.fa", ">a\nACGT\n")
    for name in ("align", "embed", "module"):
        snug.write(f"own/{name}", f"#!/bin/sh\necho {name} >> ran\n", executable=True)
    snug.env["PATH"] += f":{snug.dir}/own"


@pytest.mark.slow
@pytest.mark.xdist_group("slurm")
def test_the_commands_for_a_cluster_run_on_slurm(scratch, programs):
    lab = SlurmLab()
    cluster = Cluster(scratch, programs, lab)
    try:
        snug = cluster.snug
        prepare_programs(snug)
        snug.write("site.yaml", "tiers: [{name: n, cpus: 4, mem: 4000M, partition: long}]")
        job = snug.shell("sbatch --parsable --mem 50M -W --wrap 'exit 3'", expect=3).stdout.strip()
        for line in typed("docs/clusters.md"):
            # The lab's nodes are small, and its account and job have other names.
            line = line.replace("--mem 4G", "--mem 1G").replace("mylab", "lab")
            snug.shell(re.sub(r"diagnose \d+", f"diagnose {job}", line), timeout=300)
        assert snug.read("ran") == "module\nalign\n"
    finally:
        cluster.close()
        lab.close()


def test_the_commands_for_a_gpu_run_on_the_stand_in(snug):
    prepare_programs(snug)
    Nvidia(snug)(f"{uuid('a')} total=15360")
    for line in typed("docs/gpus.md"):
        snug.shell(f"rm -rf snug-run; {line}")
    assert snug.read("ran") == "embed\n" * len(typed("docs/gpus.md"))


@pytest.mark.parametrize("page", PAGES)
def test_commands_for_a_checkout_are_run_by_another_test(snug, page):
    lines = [span for span in spans(page) if re.fullmatch(FOR_A_CHECKOUT, span)]
    for line in typed(page):
        if page not in CONSOLES or re.fullmatch(FOR_A_CHECKOUT, line):
            lines.append(line)
    for line in lines:
        if page == NEEDS_A_REGISTRY:
            assert line.startswith("snug run ") and flags_in(line) <= flags_of(snug, "run")
        elif line.startswith("snug "):
            snug.shell(line)
        elif not re.fullmatch(NOT_RUN, line):
            tests = [row[1:] for row in CHECKOUT if re.fullmatch(row[0], line)]
            assert tests, f"no test runs '{line}'"
            assert all(text in (ROOT / file).read_text() for file, text in tests), line
        if re.fullmatch(r"make( \w+)?", line):
            subprocess.run([*line.split(), "-n"], cwd=ROOT, check=True, capture_output=True)


def test_commands_in_running_text_exist_and_the_whole_ones_run(snug):
    snug.write("commands.txt", "echo one\n")
    snug("run", "--collect", "json", "--", "echo", ":::", "1")
    flags = {command: flags_of(snug, command) for command in commands_of(snug)}
    readers = "status|cat|merge|report|cancel|doctor|site"
    whole = rf"snug ({readers})( --[a-z]+)*|snug .* -- (?!.*\.\.\.).*"
    for span in {span for page in PAGES for span in spans(page) if span.startswith("snug ")}:
        words = shlex.split(span.split(" -- ")[0])
        assert words[1] in [*flags, "help", "--help", "--version"], span
        assert flags_in(" ".join(words[2:])) <= flags.get(words[1], set()), span
        if re.fullmatch(whole, span):
            snug.shell(span)


def test_every_flag_that_is_named_exists(snug):
    known = set(FOREIGN_FLAGS).union(*(flags_of(snug, name) for name in commands_of(snug)))
    for page in PAGES:
        named = {re.split("[ =,]", span)[0] for span in spans(page) if re.match(r"--\w", span)}
        assert named - known == set(), page


def test_the_examples_in_the_help_have_only_real_flags(snug):
    flags = {command: flags_of(snug, command) for command in commands_of(snug)}
    for words in [[], *([command] for command in flags)]:
        examples = snug("help", *words).stdout.split("Usage:")[0]
        for command, rest in re.findall(r"^  (?:.*\| )?snug (\w+)(.*)", examples, re.M):
            assert flags_in(rest.split(" -- ")[0]) <= flags[command], rest


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / name).resolve() if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(str(target.relative_to(ROOT))), link
    tops = "src|tests|bench|scripts|examples|packaging|docs"
    for path in re.findall(rf"(?:^| )((?:{tops})/[\w./*-]+)", "\n".join(spans(page)), re.M):
        assert any(ROOT.glob(path.rstrip("/"))), path


def test_the_readme_lists_every_page_and_none_is_unfinished():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(links("README.md"))
    for page, text in PAGES.items():
        assert not re.search(r"^(@\w+@|FIGURES)$|\bTODO\b", text, re.M), page
