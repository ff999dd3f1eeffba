"""Formulas, routing, the feasibility check and the plan."""

import csv
import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import GIB, MIB

SITE = """tiers:
  - {name: large, cpus: 48, mem: 384G, gpus: 4, vram: 48G, price: 12, max_time: 2d}
  - {name: small, cpus: 4, mem: 16G, gpus: 1, vram: 3G, price: 0.25, max_time: 4h}
  - {name: plain, cpus: 8, mem: 32G, price: 0.5, max_time: 1d}
"""


@pytest.fixture
def site(snug):
    snug.env["SNUG_SITE"] = str(snug.write("site.yaml", SITE))


def plan(snug, *flags, words=("x",), expect=0):
    return snug.json("plan", "--json", *flags, "--", "echo", ":::", *words, expect=expect)


def refusal(snug, *flags, words=("x",)):
    """What `run` says as it refuses. Nothing may have started."""
    result = snug("run", *flags, "--", "touch", "ran", ":::", *words, expect=2)
    assert not (snug.dir / "ran").exists()
    return result.stderr


def test_a_request_is_rounded_up_and_its_parts_see_one_another(snug, site):
    flags = ["--mem", "cpus * 1G + 1B", "--cpus", "input / 2", "--time", "mem / 1G * 1s"]
    [task] = plan(snug, *flags, words=["5"])
    assert (task["cpus"], task["mem"], task["time"]) == (3, 3 * GIB + MIB, 4)


def test_plan_json_has_every_field(snug, site):
    flags = ["--name", "n", "--vram", "2G", "--let", "half=vram/2", "--let", 'word="a"']
    assert plan(snug, *flags, "--probe", "p=echo 1.5 # {}") == [
        {
            "campaign": "n",
            "command": "echo x",
            "id": "x",
            "mem": None,
            "time": None,
            "cpus": 1,
            "gpus": 1,
            "vram": 2 * GIB,
            "ranks": 1,
            "nodes": 1,
            "tiers": ["small"],
            "max_cost": None,
            "values": {"half": GIB, "word": "a"},
            "probes": {"p": 1.5},
            "feasible": True,
            "reason": None,
            "stale": None,
        }
    ]


def test_lower_case_m_follows_the_setting_in_cells_too(snug):
    [task] = plan(snug, "--mem", "input + 1m", "--time", "input + 1m", words=["30m"])
    assert (task["mem"], task["time"]) == (31 * MIB, 31 * 60)


def test_an_error_shows_the_formula_with_a_caret(snug):
    lines = refusal(snug, "--mem", "2GiB + 3 * szie").splitlines()
    assert lines == [
        "error: unknown name 'szie'",
        "  --mem",
        "    mem: 2GiB + 3 * szie",
        "                    ^^^^",
        "help: did you mean 'size'?",
    ]


@pytest.mark.parametrize(
    "flags, says",
    [
        (["--mem", "4000"], ["4000M", "4000B"]),
        (["--time", "60"], ["60s", "60min"]),
        (["--time", "10:00"], ["10min", "10h"]),
        (["--mem", "10min"], ["must be a size"]),
        (["--cpus", "size"], ["must be a plain number"]),
        (["--require", "size"], ["size < 1G"]),
        (["--mem", "1G - 1G"], ["zero", "none"]),
        (["--cpus", "auto"], ["only mem and time"]),
        (["--mem", "a", "--let", "a=b*2", "--let", "b=mem"], ["mem -> a -> b -> mem"]),
        (["--mem", "a", "--let", "a=default(gpu_memory, 1G)"], ["cannot depend on gpu_memory"]),
        (["--mem", "tier_vram"], ["cannot depend on tier_vram"]),
        (["--probe", "n=echo 12 {}", "--mem", "n * 1M"], ["'12 x' is text", "nothing else"]),
        (["--let", "size=1"], ["built-in"]),
        (["--let", "a=1", "--probe", "a=true"], ["'a'"]),
        (["--let", "batch=8", "--shrink", "bacth=1"], ["did you mean 'batch'"]),
        (["--let", "pool=8G", "--shrink", "pool=1"], ["floor is a plain number"]),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(snug, flags, says):
    message = refusal(snug, *flags)
    assert [text for text in says if text not in message] == [], message


@pytest.mark.parametrize(
    "formula, says",
    [
        ("(input - 3) * 1M", "negative"),
        ("(input - 2) * 1M", "zero"),
        ("1M / (input - 2)", "division by zero"),
        ("sqrt(input - 3) * 1M", "undefined"),
        ("input^70 * 1M", "too large"),
    ],
)
def test_a_bad_result_names_its_task(snug, formula, says):
    message = refusal(snug, "--mem", formula, words=["2"])
    assert "task '2'" in message and says in message and "input = 2" in message


@pytest.mark.parametrize("cell, says", [("", "empty"), ("many", "'many'"), ("2h", "2 h")])
def test_a_bad_cell_is_named_by_row_and_column(snug, cell, says):
    snug.write("t.csv", f"id,Atoms\nfirst,5\nsecond,{cell}\n")
    message = snug("plan", "--table", "t.csv", "--mem", "Atoms * 1M", "--", "true", expect=2).stderr
    assert "'second' (line 3 of t.csv)" in message and "Atoms" in message and says in message


def test_col_reaches_a_column_with_a_built_in_name(snug):
    snug.write("t.csv", "id,time,size\na,2h,3\n")
    command = ["plan", "--table", "t.csv", "--json", "--mem", "size * 1M", "--time"]
    [task] = snug.json(*command, "col.time", "--", "true")
    assert (task["time"], task["mem"]) == (7200, 3 * MIB)
    assert "write col.time" in snug(*command, "time", "--", "true", expect=2).stderr


def test_a_missing_let_matters_only_where_it_is_needed(snug):
    flags = ["--let", "n=lines", "--mem", "default(n * 1M, 7M)"]
    [task] = plan(snug, *flags, words=["no-file"])
    assert (task["mem"], task["values"]) == (7 * MIB, {"n": None})
    assert "no-file" in refusal(snug, *flags, "--env", "N={n}", words=["no-file"])


def test_measures_of_a_file_and_its_mate(snug):
    read = b"@r\nACGTA\n+\n@IIII\n"
    snug.write("s_R1.fq.gz", gzip.compress(read * 3))
    snug.write("s_R2.fq.gz", gzip.compress(read * 5))
    lets = {
        "mate": 'replace(input, "_R1", "_R2")',
        "a": "size + size(mate)",
        "b": "lines * 100 + records",
        "c": 'residues(mate) * 100 + count("^ACG")',
    }
    flags = [f"--let={name}={text}" for name, text in lets.items()]
    out = snug("run", "*_R1.fq.gz", *flags, "--", "echo {} {mate} {a} {b} {c}").stdout
    assert out == f"s_R1.fq.gz s_R2.fq.gz {8 * len(read)} 1203 2503\n"


def test_a_file_is_read_only_if_a_formula_needs_it(snug):
    snug.write("locked", "x\n").chmod(0)
    snug("plan", "locked", "--mem", "if(size > 1M, lines * 1K, 1M)", "--", "true")
    assert "locked" in snug("plan", "locked", "--mem", "lines * 1K", "--", "true", expect=2).stderr


def test_a_probe_sizes_each_task_and_default_covers_its_failure(snug):
    snug.write("in/a", "100\n")
    snug.write("in/b", "")
    command = ["plan", "in", "--json", "--probe", "atoms=grep . {}", "--mem"]
    tasks = snug.json(*command, "default(atoms^2 * 1K, 50M)", "--", "true")
    assert [task["mem"] for task in tasks] == [10 * MIB, 50 * MIB]
    assert "in/b" in snug(*command, "atoms^2 * 1K", "--", "true", expect=2).stderr


DECLARATIONS = [
    ["--mem", "base + cpus * per_core"],
    ["--cpus", "clamp(n / 2, 1, 4)"],
    ["--time", "1min * n * mem / 1G"],
    ["--let", "n=input + 1"],
    ["--let", "base=n^2 * 1M"],
    ["--let", "per_core=base / 5"],
    ["--let", "heap=floor(mem / 2M)"],
    ["--require", "heap < time / 1s * 9"],
]


@given(order=st.permutations(DECLARATIONS))
def test_the_order_of_declarations_never_matters(snug, site, order):
    [task] = plan(snug, *sum(order, []), words=["4"])
    assert (task["mem"], task["cpus"], task["time"]) == (40 * MIB, 3, 12)
    assert task["values"] == {"n": 5, "base": 25 * MIB, "per_core": 5 * MIB, "heap": 20}


@pytest.mark.parametrize(
    "flags, tiers, cost",
    [
        ("--mem 8G --time 2h", ["plain"], 0.5 * 2 / 4),
        ("--cpus 4 --mem 1G --time 1h", ["plain"], 0.5 / 2),
        ("--cpus 12 --time 1h", ["large"], 12 / 4),
        ("--mem 96G --time 1h", ["large"], 12 / 4),
        ("--time 2d", ["large"], 12),
        ("--gpus 1 --time 4h", ["small"], 1),
        ("--gpus 1 --time 5h", ["large"], 15),
        ("--gpus 2 --time 1h", ["large"], 6),
        ("--vram 3G --time 1h", ["small"], 0.25),
        ("--vram 3073M --time 1h", ["large"], 3),
        ("--vram 50G --mem 10G --spill 8G --time 1h", ["large"], 3),
        ("--vram 5G --max-vram 3G --mem 2G --spill 0 --time 1h", ["small"], 0.25),
        ("--vram 99G --gpus 0 --time 1h", ["plain"], 0.5 / 8),
    ],
)
def test_a_task_is_routed_to_the_tiers_that_hold_it(snug, site, flags, tiers, cost):
    [task] = plan(snug, *flags.split())
    assert (task["tiers"], task["max_cost"]) == (tiers, pytest.approx(cost))


@pytest.mark.parametrize(
    "flags",
    [
        "--cpus 49",
        "--mem 385G",
        "--time 49h",
        "--gpus 5",
        "--vram 49G",
        "--vram 4G --max-vram 3G",
        "--vram 50G --mem 10G --spill 9G",
        "--vram 50G --mem 10G --max-mem 9G --spill 8G",
    ],
)
def test_each_fix_that_a_refusal_offers_works(snug, site, flags):
    flags = flags.split()
    [task] = plan(snug, *flags, expect=2)
    assert not task["feasible"] and task["tiers"] == [] and task["reason"]
    advice = snug("plan", *flags, "--", "echo", ":::", "x", expect=2).stderr.split("help:")[1]
    fixes = re.findall(r"(?:raise|lower) (--[a-z-]+(?: and --[a-z]+)?) to (\w+)", advice)
    assert fixes
    for names, value in fixes:
        fixed = dict(zip(flags[::2], flags[1::2]), **dict.fromkeys(names.split(" and "), value))
        assert plan(snug, *sum(fixed.items(), ()))[0]["feasible"]


@given(
    rows=st.lists(
        st.tuples(st.integers(1, 60), st.integers(1, 450), st.integers(1, 120)),
        min_size=1,
        max_size=20,
        unique=True,
    )
)
def test_routing_and_the_check_never_disagree(snug, site, rows):
    snug.write("t.csv", "c,m,v\n" + "".join(f"{c},{m}G,{v}G\n" for c, m, v in rows))
    fits = [c <= 48 and m <= 384 and v <= 48 + max(0, m - 300) for c, m, v in rows]
    flags = "--table t.csv --cpus c --mem m --vram v --spill 300G --json -- true".split()
    tasks = snug.json("plan", *flags, expect=0 if all(fits) else 2)
    assert [task["feasible"] for task in tasks] == fits
    assert [bool(task["tiers"]) for task in tasks] == fits


def test_a_refusal_shows_the_worst_task_and_every_number(snug, site):
    flags = ["--let", "k=0.0045M", "--let", "safety=0.2", "--vram", "k * input^2"]
    flags += ["--mem", "safety * (60000M + k * input^2)", "--spill", "8000M"]
    words = ["100", "4608", "4096"]
    message = snug("plan", *flags, "--", "echo", ":::", *words, expect=2).stderr
    for text in [
        "2 of 3 tasks",
        "the worst is '4608'",
        "k = 0.0045 MiB",
        "safety = 0.2",
        "card +49152 MiB",
        "request +31111 MiB",
        "margin +8000 MiB",
        "budget +72263 MiB",
        "need +95552 MiB",
        r"raise --mem to 54400M \(--let k, safety\)",
        "--infeasible skip",
    ]:
        assert re.search(text, message), message


def test_require_refuses_and_names_the_furthest_task(snug):
    message = refusal(snug, "--require", "input <= 10", words=["11", "30", "5", "12"])
    assert "3 of 4 tasks" in message and "the worst is '30'" in message


def test_skipped_tasks_stay_in_the_tables_and_run_once_they_fit(snug):
    def run(limit, expect):
        flags = ["--require", f"input < {limit}", "--infeasible", "skip"]
        snug("run", *flags, "--", "echo {} >> ran", ":::", "1", "50", expect=expect)

    run(10, expect=1)
    rows = list(csv.DictReader(snug.read("snug-run/run_status.csv").splitlines()))
    assert [row["status"] for row in rows] == ["ok", "infeasible"]
    assert "input = 50" in rows[1]["detail"]
    run(99, expect=0)
    assert snug.read("ran") == "1\n50\n"


def test_infeasible_run_tries_anyway(snug):
    flags = ["--require", "input < 10", "--infeasible", "run"]
    assert snug("run", *flags, "--", "echo", ":::", "50").stdout == "50\n"


def test_a_requirement_guards_the_formulas(snug):
    flags = ["--require", "input > 0", "--mem", "1G / input", "--infeasible", "skip"]
    assert [task["feasible"] for task in plan(snug, *flags, words=["0", "8"])] == [False, True]


def test_a_first_request_is_lowered_to_its_cap_with_a_warning(snug, site):
    flags = ["--mem", "input * 1G", "--max-mem", "4G", "--max-time", "1h", "--let", "m=mem/1G"]
    tasks = plan(snug, *flags, words=["2", "9"])
    assert [(task["values"]["m"], task["time"]) for task in tasks] == [(2, 3600), (4, 3600)]
    warning = snug("plan", *flags, "--", "echo", ":::", "2", "9").stderr
    assert "warning: mem is lowered to the cap, --max-mem 4G, for 1 task ('9')" in warning


def test_a_cap_alone_may_exceed_the_site(snug, site):
    [task] = plan(snug, "--max-mem", "9T", "--max-time", "9d")
    assert task["feasible"] and task["mem"] <= 384 * GIB and task["time"] == 2 * 86400


def test_the_printed_plan_groups_tasks_by_request(snug, site):
    flags = ["--mem", "input * 1G", "--time", "2h", "--vram", "if(input > 4, 9G, 1G)"]
    out = snug("plan", *flags, "--", "echo", ":::", "1", "2", "2.0", "4", "11").stdout
    lines = [" ".join(line.split()) for line in out.splitlines()]
    for line in [
        "tasks mem time cpus gpus vram tier",
        "2 2 GiB 2 h 1 1 1 GiB small",
        "1 11 GiB 2 h 1 1 9 GiB large",
        "smallest 1 GiB 2 h 1 1 1 GiB",
        "median 2 GiB 2 h 1 1 1 GiB",
        "largest 11 GiB 2 h 1 1 9 GiB",
        "at most, for first attempts: 10 core-hours, 40 GiB-hours, 10 GPU-hours, cost 8.00",
        "against giving every task the largest request: "
        "110 GiB-hours (64% saved), cost 30.00 (73% saved)",
    ]:
        assert line in lines, out


def test_a_job_s_reserve_is_shown_and_counted(snug, site):
    flags = ["--mem", "32G", "--time", "1h"]
    assert plan(snug, *flags)[0]["tiers"] == ["plain"]
    (whole,) = plan(snug, *flags, "--on", "slurm")
    assert (whole["tiers"], whole["mem"]) == (["plain"], 32 * 2**30 - 64 * 2**20)
    assert plan(snug, "--mem", "33G", "--on", "slurm")[0]["tiers"] == ["large"]
    assert "reserve of" in snug("plan", *flags, "--on", "slurm", "--", "echo", ":::", "x").stdout


def test_many_different_requests_fit_a_screen(snug, site):
    out = snug("plan", "--vary", "n=1..5000", "--mem", "n * 10M", "--", "echo {n}").stdout
    counts = re.findall(r"^ +([\d,]+) .* (?:plain|large)$", out, re.M)
    assert len(counts) <= 16 and sum(int(count.replace(",", "")) for count in counts) == 5000


@pytest.mark.parametrize("command, stream", [("plan", "stdout"), ("run", "stderr")])
def test_each_setting_says_where_it_came_from_and_what_it_moves(snug, command, stream):
    snug.write(
        "snug.yaml",
        "campaigns:\n  c:\n    command: echo {n} {seed}\n    vary: {n: [1]}\n"
        "    let: {base: 50M, safety: 2, seed: 7, idle: 1}\n    mem: safety * base\n"
        "    time: mem / 1M * 1s\n    spill: base\n",
    )
    text = getattr(snug(command, "--let", "safety=3"), stream)
    for line in [
        r"base = 50M \(snug.yaml:5:\d+\): affects mem, time and the spill margin",
        r"safety = 3 \(--let\): affects mem and time",
        r"seed = 7 \(snug.yaml:5:\d+\): affects the command",
        r"idle = 1 \(snug.yaml:5:\d+\): affects no part of the request",
        r"mem = safety \* base \(snug.yaml:6:10\): affects mem and time",
    ]:
        assert re.search(f"^  {line}$", text, re.M), text


def test_the_task_learns_what_it_got(snug):
    flags = ["--mem", "input * 100M", "--time", "1min", "--env", "HEAP={heap}m"]
    flags += ["--let", "heap=mem * 0.8 / 1M", "--let", "batch=default(gpu_memory / 1M, 16)"]
    script = "echo {} $SNUG_MEM $SNUG_TIME $SNUG_CPUS $HEAP {batch}"
    assert snug("run", *flags, "--", script, ":::", "2").stdout == f"2 {200 * MIB} 60 1 160m 16\n"


def test_a_spilling_task_is_told_its_fraction_once(snug):
    snug.write("g.yaml", "tiers: [{name: g, cpus: 2, mem: 1G, gpus: 1, vram: 400M}]")
    flags = "--site g.yaml --mem 300M --vram 550M --spill 100M".split()
    script = "echo {} {gpu_memory} {spill_fraction} $SNUG_GPU_MEMORY; env | grep -E '^(XLA|TF)_'"
    env = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.9"}
    first, *variables = snug("run", *flags, "--", script, ":::", "x", env=env).stdout.splitlines()
    assert first == f"x {400 * MIB} 1.5 {400 * MIB}"
    assert sorted(variables) == [
        "TF_FORCE_UNIFIED_MEMORY=true",
        "XLA_CLIENT_MEM_FRACTION=",
        "XLA_PYTHON_CLIENT_MEM_FRACTION=1.500",
        "XLA_PYTHON_CLIENT_PREALLOCATE=false",
    ]


def test_a_device_placeholder_needs_a_device(snug):
    assert "no GPU" in refusal(snug, "--env", "POOL={gpu_memory}")


def test_a_heap_follows_the_grown_request(snug):
    complain = "echo java.lang.OutOfMemoryError: Java heap space >&2"
    script = "if [ {heap} -lt 100 ]; then %s; exit 1; fi" % complain
    flags = ["--mem", "100M", "--max-mem", "1G", "--let", "heap=floor(mem * 0.8 / 1M)"]
    assert snug("run", *flags, "--", script + "; echo {} {heap}", ":::", "x").stdout == "x 120\n"


def test_a_refusal_names_what_rules_out_the_tier_that_is_large_enough(snug):
    small = "{name: small, cpus: 4, mem: 16G, gpus: 1, vram: 3G}"
    large = "{name: large, cpus: 48, mem: 384G, gpus: 4, vram: 48G, max_time: 2d}"
    snug.write("site", f"tiers: [{small}, {large}]")
    line = ("plan", "--site", "site", "--json", "--vram", "4G", "--time")
    done = snug(*line, "3d", "--", "true", ":::", "a", expect=2)
    assert "tier 'large' has enough, but holds time" in done.stdout
    assert "lower --time to 2d" in done.stderr
    assert snug.json(*line, "2d", "--", "true", ":::", "a")[0]["tiers"] == ["large"]


def test_a_value_that_only_passes_through_keeps_its_text(snug):
    cells = ["70B", "1.10", "5d", "9007199254740993", "007", "1234e56", "true"]
    snug.write("t.csv", "id,m\n" + "".join(f"r{n},{cell}\n" for n, cell in enumerate(cells)))
    names = ["--let", 'a=default(m, "base")', "--let", 'b=if(m == "x", "y", m)']
    done = snug("run", "-k", "--table", "t.csv", *names, "--probe", "c=echo {m}", "--",
                "echo", "{a}", "{b}", "{c}")  # fmt: skip
    assert done.stdout == "".join(f"{cell} {cell} {cell}\n" for cell in cells)


def test_a_let_that_is_an_amount_is_written_as_one(snug):
    snug.write("t.csv", "heap,seed\n1K,9007199254740993\n")
    lets = ["a=default(heap, 4K)", "b=mem * 0.8", "c=default(seed, 1)", "d=0.5B"]
    flags = [word for let in lets for word in ("--let", let)]
    done = snug("run", "--table", "t.csv", "--mem", "101M", *flags, "--", "echo {a} {b} {c} {d}")
    assert done.stdout == "1024 84724940 9007199254740993 0.5\n"


def test_a_plan_says_what_the_budget_covers(snug):
    def plan(hours):
        limits = ("--time", "input * 1h", "--budget", f"core-hours={hours}")
        return snug("plan", *limits, "--", "echo", ":::", 1, 3).stdout

    assert "too small for 1 of these tasks to start; --budget core-hours=4 covers" in plan(2)
    assert "may run out" in plan(3)
    assert "budget" not in plan(4)


def test_a_plan_names_a_task_that_it_skips(snug):
    options = ("--require", "input < 5", "--infeasible", "skip")
    shown = snug("plan", *options, "--", "echo", ":::", 1, 7).stdout
    assert "infeasible task is '7'" in shown


def test_a_plan_that_costs_more_than_a_flat_request_says_so(snug):
    tiers = "- {name: b, cpus: 64, mem: 256G, price: 2}\n- {name: s, cpus: 4, mem: 16G, price: 1}"
    options = ("--site", snug.write("s.yaml", "tiers:\n" + tiers), "--time", "1h")
    shown = snug("plan", *options, "--mem", "input * 1G", "--", "echo", ":::", 1, 2, 3, 20).stdout
    assert "(this plan is 45% more)" in shown
