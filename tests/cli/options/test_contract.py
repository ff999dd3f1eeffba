"""The public contract. A name may be added to these lists; none is ever removed or given another
meaning. The other promise, that every old run directory opens, is in test_run_directory.py."""

import csv
import json
import re
import signal

import pytest

from clusters import Cluster
from gpus import Nvidia, uuid
from harness import GIB, MIB, wait_for

# An option of a campaign, as a flag and as YAML, with the others that it needs.
OPTIONS = [
    ("--dirs", "dirs: true"),
    ("--list list.txt", "list: list.txt"),
    ("--list list.txt --null", "list: list.txt, 'null': true"),
    ("--vary k=1..2", "vary: {k: 1..2}"),
    ("--dir elsewhere", "dir: elsewhere"),
    ("--jobs 2", "jobs: 2"),
    ("--on local", "on: local"),
    ("--shard 0/2", "shard: 0/2"),
    ("--mem 1G --time 1h --cpus 2", "mem: 1G, time: 1h, cpus: 2"),
    ("--ranks 2 --nodes 1", "ranks: 2, nodes: 1"),
    ("--mem auto --max-mem 1G", "mem: auto, max_mem: 1G"),
    ("--time auto --max-time 1h", "time: auto, max_time: 1h"),
    ("--gpus 1 --vram 1G --max-vram 2G", "gpus: 1, vram: 1G, max_vram: 2G"),
    ("--let n=8 --shrink n=2", "let: {n: 8}, shrink: {n: 2}"),
    ("--probe 'p=grep -c x' --cpus p", "probe: {p: grep -c x}, cpus: p"),
    ("--probe-time 1min", "probe_time: 1min"),
    ("--env A=b --cd-out --quiet", "env: {A: b}, cd_out: true, quiet: true"),
    ("--keep-order --tag", "keep_order: true, tag: true"),
    ("--require 'size < 0' --infeasible skip", "require: size < 0, infeasible: skip"),
    ("--mem 99G --infeasible run", "mem: 99G, infeasible: run"),
    ("--infeasible refuse", "infeasible: refuse"),
    ("--mem 8G --vram 20G --spill 1G", "mem: 8G, vram: 20G, spill: 1G"),
    ("--attempts 3 --grow 2 --no-stretch", "attempts: 3, grow: 2, no_stretch: true"),
    (
        "--time 1h --mem 1G --budget core-hours=9 --budget gib-hours=9 --budget gpu-hours=9"
        " --budget cost=9",
        "time: 1h, mem: 1G, budget: {core-hours: 9, gib-hours: 9, gpu-hours: 9, cost: 9}",
    ),
    ("--rules rules.yaml", "rules: rules.yaml"),
    ("--expect x --check true --collect json", "expect: x, check: 'true', collect: json"),
    ("--collect csv:r.csv", "collect: 'csv:r.csv'"),
    ("--collect tsv", "collect: tsv"),
    ("--collect tsv --collect-columns a,b", "collect: tsv, collect_columns: [a, b]"),
    ("--stall 1min --time 1h --warn USR1@1min", "stall: 1min, time: 1h, warn: USR1@1min"),
    ("--checkpoint '*.c' --checkpoint-check true", "checkpoint: '*.c', checkpoint_check: 'true'"),
    ("--retry-failed --keep-results", "retry_failed: true, keep_results: true"),
    ("--rerun --only 'in*'", "rerun: true, only: 'in*'"),
    ("--canary 1 --halt 3", "canary: 1, halt: 3"),
    ("--halt never --merge-every 5min", "halt: never, merge_every: 5min"),
    ("--worker --recycle 5", "worker: true, recycle: 5"),
    (
        "--on pbs --partition q --account a --project p --select k=v --pack 2 --detach"
        " --submit-arg=-h --setup 'module load x'",
        "on: pbs, partition: q, account: a, project: p, select: {k: v}, pack: 2, detach: true,"
        " submit_arg: -h, setup: module load x",
    ),
    ("--on slurm --queue q -A a --pack 5min", "on: slurm, partition: q, account: a, pack: 5min"),
    ("--on pbs -P p -j 2 -k -d elsewhere", "on: pbs, project: p, jobs: 2, dir: elsewhere"),
    ("--chunk 5", "chunk: 5"),
    ("--chunk 1M", "chunk: 1M"),
    ("-0 --list list.txt", "list: list.txt, 'null': true"),
]
SITE = """tiers:
  - {name: t, cpus: 4, mem: 16G, gpus: 1, vram: 16G, price: 2, max_time: 1d, partition: q,
     constraint: c, gpu_type: g, nodes: "n[1-2]", select: {k: v}}
"""
FLAGS = {
    "run": "-f --file --name --site --table --id --after --python --dry-run --json --script",
    "plan": "-f --file --name --site --table --id --after --python --json --script",
    "status": "-d --dir --name --json --csv --watch",
    "explain": "-d --dir --name --json",
    "cat": "-d --dir --name --stderr --attempt --tag",
    "merge": "-d --dir --name --split",
    "report": "-d --dir --name -o --output",
    "cancel": "-d --dir --name",
    "exec": """--input --record -j --jobs --on --site --mem --time --cpus --gpus --vram --let
        --probe --probe-time --env --cd-out --quiet --require --spill --infeasible --max-mem
        --max-time --max-vram --attempts --grow --budget --shrink --no-stretch --rules --expect
        --check --collect --stall --checkpoint --checkpoint-check --warn --partition --queue -A
        --account -P --project --select --submit-arg --setup --ranks --nodes""",
    "diagnose": "--exit --signal --json --on --max-mem --max-time --max-vram --grow --rules",
    "replay": "--parallel --max-mem --grow",
    "site": "--on --partition --queue",
    "doctor": "-d --dir --on --site --json",
}
RUN_STATUS = "campaign,id,status,detail,elapsed_s,analysis_errors,attempts,mem,peak_mem,time,next"


def assert_has(record, **fields):
    """Each is a value, or a type."""
    for name, wanted in fields.items():
        found = type(record[name]) if isinstance(wanted, type) else record[name]
        assert found == wanted, name


def assert_has_names(record, names):
    assert set(names.split()) - set(record) == set()


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_keeps_its_flags(snug, command):
    listed = snug(command, "--help").stdout.split("Usage:")[1]
    assert_has_names(re.findall(r"(?<= )--?[\w-]+", listed), FLAGS[command])


@pytest.mark.parametrize("flags, keys", OPTIONS)
def test_a_flag_and_its_key_plan_alike(snug, flags, keys):
    snug.write("in/a", "x")
    snug.write("list.txt", "word")
    snug.write("rules.yaml", "- {match: E42, status: out_of_memory}")
    snug.write("site.yaml", SITE)
    usual = "inputs: [in], site: site.yaml, command: cat"
    snug.write("c.yaml", f"campaigns:\n  c: {{{usual}, {keys}}}")
    by_flags = snug.shell(f"snug plan in --name c --site site.yaml --json {flags} -- cat")
    assert by_flags.stdout == snug("run", "-f", "c.yaml", "--dry-run", "--json").stdout


def test_the_keys_of_a_file(snug):
    snug.write("t.csv", "name,n\na,1\n")
    snug.write("f.py", "def f(row):\n    return {'twice': 2 * int(row['n'])}\n")
    snug.write(
        "snug.yaml",
        """defaults: {on_gpu: {gpus: 1}, on_cpu: {mem: 200M}}
campaigns:
  rows: {table: t.csv, id: name, python: "f.py:f"}
  first: {words: [a], command: "echo {} > {out}/x"}
  second: {words: [a], after: first, command: [cat, "{first.out}/x", "{first.out}/../{}/x"]}
""",
    )
    assert snug("run", env={"CUDA_VISIBLE_DEVICES": ""}).stdout == "a\na\n"
    assert snug.read("snug-run/rows.csv").splitlines() == ["id,status,name,n,twice", "a,ok,a,1,2"]
    assert snug.tasks("--name", "first")["a"]["attempts"][0]["mem"] == 200 * MIB


def test_placeholders_keep_their_meaning(snug):
    values = {
        "{}": "d/a.b.c",
        "{.}": "d/a.b",
        "{/}": "a.b.c",
        "{//}": "d",
        "{/.}": "a.b",
        "{id}": "d/a.b.c,k=7",
        "{attempt}": "1",
        "{row}": '{"k":"7"}',
        "{checkpoint}": "",
        "{mem}": str(1536 * MIB),
        "{mem_mb}": "1536",
        "{mem_gb}": "1",
        "{time}": "90",
        "{cpus}": "1",
        "{k}": "7",
        "{col.k}": "7",
        "{half}": "3.5",
        "{p}": "4",
        "{{cpus}}": "{cpus}",
        "${out}": "${out}",
    }
    snug.write("d/a.b.c")
    request = ["--mem", "1.5G", "--time", "90s", "--let", "half=k / 2", "--probe", "p=: {}; echo 4"]
    command = ["printf", r"%s\n", *values, "{out}"]
    done = snug("run", "d", "--name", "c", "--vary", "k=7", *request, "--", *command)
    *printed, out = done.stdout.splitlines()
    assert dict(zip(values, printed)) == values
    assert out.endswith("snug-run/c/attempts/d/a.b.c,k=7/1/out")
    assert (snug.dir / "snug-run/c/out/d/a.b.c,k=7").is_dir()


def test_the_variables_and_placeholders_of_a_task(snug):
    Nvidia(snug)(f"{uuid('a')} total=16384")
    request = ["--mem", "100M", "--time", "90s", "--vram", "4G"]
    own = ["--env", "OWN={gpu_memory} {tier_vram}"]
    lines = snug("run", *request, *own, "--", "sh", "-c", "env", ":::", "a").stdout.splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    assert_has(variables, SNUG_ID="a", SNUG_ATTEMPT="1", SNUG_MEM=str(100 * MIB), SNUG_TIME="90")
    assert_has(variables, SNUG_CPUS="1", SNUG_GPU_MEMORY=str(4 * GIB), OWN=f"{4 * GIB} {16 * GIB}")
    assert_has(variables, CUDA_VISIBLE_DEVICES="0", APPTAINERENV_SNUG_ID="a")
    for library in "OMP OPENBLAS MKL BLIS NUMEXPR NUMBA JULIA RAYON".split():
        assert variables[f"{library}_NUM_THREADS"] == "1"


@pytest.mark.parametrize(
    "path, env",
    [
        ("mine.yaml", "SNUG_SITE=mine.yaml"),
        (".config/snug/site.yaml", ""),
        ("conf/snug/site.yaml", "XDG_CONFIG_HOME=$PWD/conf"),
    ],
)
def test_where_a_site_file_is_found(snug, path, env):
    snug.write(path, SITE)
    assert json.loads(snug.shell(f"{env} snug plan --json -- echo ::: a").stdout)["tiers"] == ["t"]


def test_the_names_of_formulas(snug):
    values = {
        "min(1, 2) + max(1, 2) + clamp(9, 1, 4)": 7,
        "ceil(1.5) * floor(2.5) - round(1.4)": 3,
        "roundup(5, 4) / bucket(3, 2, 4, 8)": 2,
        "sqrt(9) ^ log2(4) + log(1)": 9,
        "if(1 < 2 and not (2 <= 1 or 1 != 1), 1, 0)": 1,
        'default(size("absent"), 4K)': 4096,
        'replace(input, ".fa", ".fq")': "a.fq",
        "size": 8,
        'lines + records + residues + count("C")': 8,
        "mem + vram + tier_vram + gpu_memory": (1 + 2 + 16 + 2) * GIB,
        "time / 1s + cpus + gpus + spill_fraction": 3603,
        "4G + 4g + 4GB + 4gb + 4GiB + 4Gi + 4 GiB": 28 * GIB,
        "90s + 30min + 2h + 1d + 1w + 1h30min + 01:30:00 + 2-00:00:00": 883890,
    }
    snug.write("a.fa", ">a\nACGT\n")
    snug.write("site.yaml", SITE)
    lets = [f"--let=v{n}={formula}" for n, formula in enumerate(values)]
    request = ["--site", "site.yaml", "--mem", "1G", "--vram", "2G", "--time", "1h"]
    [task] = snug.json("plan", "a.fa", "--json", *request, *lets, "--", "cat")
    assert dict(zip(values, task["values"].values())) == values


def test_the_fields_of_a_plan(snug):
    snug.write("site.yaml", SITE)
    request = ["--mem", "n * 8G", "--time", "1h", "--let", "n=input", "--probe", "p=echo"]
    plan = ["plan", "--json", "--name", "c", "--site", "site.yaml", *request]
    fits, large = snug.json(*plan, "--", "echo", ":::", "1", "3", expect=2)
    assert_has(fits, campaign="c", id="1", mem=8 * GIB, time=3600, cpus=1, gpus=0, vram=None)
    assert_has(fits, tiers=["t"], max_cost=1, values={"n": 1}, probes={"p": 1})
    assert_has(fits, feasible=True, reason=None)
    assert_has(large, feasible=False, reason=str, tiers=[], max_cost=None)


def test_the_fields_and_files_of_a_run(snug):
    snug.write("result", '{"a": {"b": 1.50}, "errors": {"fit": "poor"}}')
    command = "touch {out}/x; test {} = good && cat result"
    options = ["--name", "c", "--mem", "100M", "--time", "1min", "--collect", "json"]
    snug("run", *options, "--", command, ":::", "good", "bad", expect=1)

    good, bad = snug.json("status", "--json")
    assert snug.json("explain", "--json", "good") == [good]
    assert_has(good, campaign="c", id="good", status="ok", detail=None, next=None)
    assert_has(good, out="snug-run/c/out/good", analysis_errors="fit: poor")
    assert_has(bad, status="error", detail=str, next=str, out=None)
    [attempt] = bad["attempts"]
    assert_has(attempt, n=1, status="error", mem=100 * MIB, time=60, cpus=1, gpus=0, vram=None)
    assert_has(attempt, peak_mem=int, peak_vram=None, exit=1, signal=None, host=str, job=None)
    assert_has(attempt, tier="local", cost=None, detail=str, shrunk={})
    assert_has_names(attempt, "elapsed_s cpu_s evidence")

    table = snug.read("snug-run/run_status.csv")
    assert table.startswith(RUN_STATUS)
    assert table.splitlines() == snug("status", "--csv").stdout.splitlines()
    row = next(csv.DictReader(table.splitlines()))
    assert_has(row, campaign="c", id="good", attempts="1", mem=str(100 * MIB), time="60")
    results = list(csv.DictReader(snug.read("snug-run/c.csv").splitlines()))
    assert_has(results[0], id="good", status="ok", analysis_errors="fit: poor", **{"a.b": "1.50"})
    assert_has(results[1], id="bad", status="error")
    assert json.loads(snug.read("snug-run/c.json")) == {"good": json.loads(snug.read("result"))}

    snug("merge", "--split")
    snug("report")
    files = "c.a.csv report.html c/journal/1.jsonl c/tasks/*.jsonl c/out/good/x c/attempts/bad/1"
    assert [name for name in files.split() if not any(snug.dir.glob(f"snug-run/{name}"))] == []


def test_the_fields_of_a_workers_task(snug):
    worker = 'head -n 1 <&"$SNUG_WORKER_IN" > task; echo \'{"result": 1}\' >&"$SNUG_WORKER_OUT"'
    snug("run", "--worker", "--", "bash", "-c", worker + '; cat <&"$SNUG_WORKER_IN"', ":::", "a")
    task = json.loads(snug.read("task"))
    assert_has(task, id="a", attempt=1, input="a", row=None, values={}, mem=None, time=None)
    assert_has(task, cpus=1, out=None, checkpoint=None, cwd=None, env=dict)


def test_the_fields_of_the_other_commands(snug):
    [verdict] = snug.json("diagnose", "--json", "--exit", "1", input="MemoryError\n")
    assert_has(verdict, status="out_of_memory", detail=str, confidence=str, evidence=str, need=None)

    columns = "group,input_bytes,peak_bytes,seconds,requested_bytes"
    snug.write("trace.csv", f"{columns}\ng,1,5,1,1048576\n")
    header, first = snug("replay", "--parallel", "1", "trace.csv").stdout.splitlines()
    assert header == "row,attempt,request_bytes" and first.endswith(",1,1048576")

    [doctor] = snug.json("doctor", "--json", env={"SNUG_MEMORY": "polling"})
    assert_has(doctor, enforcement="polling", cpus=int, mem=int, mem_for_tasks=int, gpus=list)
    assert_has_names(doctor, "enforcement_reason cpus_source mem_source mem_available scheduler")
    assert_has_names(doctor, "scheduler_problem site_file site_file_problem")
    assert_has(doctor["dir"], path="snug-run", file_system=str, shared=bool, writable=True)
    assert_has_names(doctor["dir"], "free_bytes free_inodes out_of")

    snug("exec", "--record", "line.json", "--", "sh", "-c", "exit 7", expect=7)
    assert_has(json.loads(snug.read("line.json")), status="error", attempts=list)


def test_the_fields_of_a_jobs_diagnosis(scratch, programs):
    pbs = Cluster(scratch, programs)
    try:
        submit = ["qsub", "-l", "select=1:ncpus=1:mem=100mb"]
        job = pbs.snug.call(submit, input="#!/bin/sh\nexit 3").stdout.strip()

        def ended():
            [row] = pbs.snug.json("diagnose", "--on", "pbs", "--json", job)
            return row["status"] == "error" and row

        row = wait_for(ended)
        assert_has(row, mem=100 * MIB, cpus=1, detail=str)
        assert_has_names(row, "job index evidence time gpus peak_mem elapsed_s host next try")
    finally:
        pbs.close()


@pytest.mark.parametrize(
    "status, options, command",
    [
        ("ok", "", "true"),
        ("error", "", "false"),
        ("crashed", "", "kill -SEGV $$"),
        ("unknown", "", "exit 137"),
        ("incomplete", "--expect x", "true"),
        ("out_of_memory", "--mem 30M", "hog touch=200M sleep=30"),
        ("out_of_vram", "", "echo 'RuntimeError: CUDA out of memory.' >&2; false"),
        ("out_of_storage", "", "echo 'cp: write error: No space left on device' >&2; false"),
        ("timeout", "--time 1s", "sleep 60"),
        ("stalled", "--stall 1s", "sleep 60"),
        ("infeasible", "--require input<0 --infeasible skip", "true"),
    ],
)
def test_statuses_keep_their_meaning(snug, status, options, command):
    script = f": {{}}; {command}"
    snug("run", *options.split(), "--", script, ":::", "1", expect=0 if status == "ok" else 1)
    assert snug.statuses() == {"1": status}


@pytest.mark.parametrize(
    "number, status", [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "interrupted")]
)
def test_a_signal_gives_128_plus_its_number(snug, number, status):
    run = snug.start("run", "-j1", "--", "touch {}; sleep 60", ":::", "a", "b")
    wait_for((snug.dir / "a").exists)
    assert snug.statuses() == {"a": "running", "b": "pending"}
    run.send_signal(number)
    assert run.wait(30) == 128 + number
    assert snug.statuses() == {"a": status, "b": "pending"}


def test_exit_statuses_keep_their_meaning(snug):
    for command in "run", "plan":
        snug(command, "--mem", "4000", "--", "true", ":::", "a", expect=2)
    assert list(snug.dir.iterdir()) == []
    snug("run", "--", "false", ":::", "a", expect=1)
    for reader in "status", "cat", "merge", "report", "cancel", "explain a":
        snug(*reader.split(), expect=0)
    # The journal reaches the limit on a file's size.
    many = "snug run -d full --quiet --vary n=1..300 -- true"
    snug.shell(f"ulimit -f 60; {many}", expect=3)
    snug.shell(many, expect=0)
