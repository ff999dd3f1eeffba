"""snug.yaml and site files."""

import pytest

from harness import GIB, MIB

CPU_SITE = "tiers: [{name: cpu, cpus: 64, mem: 256G}]\n"
GPU_SITE = "tiers: [{name: gpu, cpus: 64, mem: 256G, gpus: 4, vram: 48G}]\n"
LAYERED = """\
defaults:
  command: echo {}
  words: [w]
  mem: 1G
  time: 1h
  cpus: 3
  let: {safety: 1.5, base: 2}
campaigns:
  plain:
  tuned:
    mem: base * safety * 1G
    cpus: 2
    let: {safety: 2}
    on_gpu: {cpus: 4, gpus: 1, vram: 3G, let: {base: 4}}
    on_cpu: {cpus: 8}
"""
HEAD = "campaigns:\n  a:\n    words: [x]\n    command: echo\n"


def plan(snug, *args, site=CPU_SITE):
    snug.write("site.yaml", site)
    tasks = snug.json("plan", "--json", "--site", "site.yaml", *args)
    return {task["campaign"]: task for task in tasks}


def request(task):
    return task["mem"] / GIB, task["time"], task["cpus"], task["gpus"]


def test_each_layer_overrides_one_setting_at_a_time(snug):
    snug.write("snug.yaml", LAYERED)
    on_cpu, on_gpu = plan(snug), plan(snug, site=GPU_SITE)
    assert request(on_cpu["plain"]) == request(on_gpu["plain"]) == (1, 3600, 3, 0)
    assert request(on_cpu["tuned"]) == (4, 3600, 8, 0)
    assert request(on_gpu["tuned"]) == (8, 3600, 4, 1)


def test_a_safety_factor_for_one_campaign_changes_no_other(snug):
    snug.write("snug.yaml", LAYERED + "  later: {mem: safety * 2G}\n")
    tasks = plan(snug)
    assert [task["values"]["safety"] for task in tasks.values()] == [1.5, 2, 1.5]
    assert tasks["later"]["mem"] == 3 * GIB


def test_a_flag_overrides_one_setting_even_with_the_default_value(snug):
    snug.write("snug.yaml", LAYERED)
    before = plan(snug, "tuned", site=GPU_SITE)["tuned"]
    for flag, change in {
        "--cpus=1": {"cpus": 1},
        "--vram=20G": {"vram": 20 * GIB},
        "--time=none": {"time": None},
        "--let=safety=1": {"mem": 4 * GIB, "values": {"safety": 1, "base": 4}},
    }.items():
        assert plan(snug, "tuned", flag, site=GPU_SITE) == {"tuned": {**before, **change}}


def test_env_merges_by_name_and_text_stays_text(snug):
    snug.write(
        "snug.yaml",
        """\
defaults: {env: {A: 007, B: 1e5, C: no}, quiet: true}
campaigns:
  a:
    words: [010]
    vary: {v: [1.10, 0x1F]}
    env: {B: 2.50, D: ""}
    command: |
      echo $A $B $C "[$D]" $E {v} {}
""",
    )
    out = snug("run", "-k", "--quiet=false", "--env", "E=e").stdout
    assert out == "007 2.50 no [] e 1.10 010\n007 2.50 no [] e 0x1F 010\n"


def test_a_list_is_words_and_a_block_still_gets_its_input(snug):
    snug.write(
        "jobs.yaml",
        """\
campaigns:
  direct: &shared
    words: [a b]
    command: [printf, "%s|", $HOME]
  block:
    <<: *shared
    command: |
      printf '%s;'
""",
    )
    assert snug("run", "-f", "jobs.yaml").stdout == "$HOME|a b|a b;"
    assert snug("run", "-f", "jobs.yaml", "--name", "block", ":::", "c").stdout == "c;"


def test_a_flag_switches_off_the_key_that_it_conflicts_with(snug):
    snug.write("snug.yaml", HEAD + "    keep_results: yes\n")
    snug("run")
    snug("run", "--rerun")
    assert len(snug.tasks()["x"]["attempts"]) == 2


def test_campaigns_run_after_those_that_they_name(snug):
    snug.write(
        "snug.yaml",
        """\
defaults: {words: [w]}
campaigns:
  last: {command: "echo last {}", after: [middle]}
  middle: {command: "echo middle {}", after: first}
  first: {command: "echo first {}"}
""",
    )
    assert snug("run").stdout == "first w\nmiddle w\nlast w\n"
    assert snug("run", "last", "first").stdout == "first w\nlast w\n"
    assert "did you mean 'middle'" in snug("run", "midle", expect=2).stderr
    assert "one name" in snug("run", "--name", "other", expect=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_as_windows_saves_it(snug, encoding):
    text = "# 5 µm\n" + HEAD.replace("[x]", "[é]")
    snug.write("snug.yaml", text.replace("\n", "\r\n").encode(encoding))
    assert snug("run").stdout == "é\n"
    snug.write("snug.yaml", (text + "    mme: 1G\n").replace("\n", "\r\n").encode(encoding))
    assert "snug.yaml:6:5" in snug("run", expect=2).stderr


@pytest.mark.parametrize(
    "more, place, says",
    [
        ("max_men: 1G", "5:5", "did you mean 'max_mem'"),
        ("max-mem: 1G", "5:5", "did you mean 'max_mem'"),
        ("memory: 1G", "5:5", "did you mean 'mem'"),
        ("on_gpu: {vrma: 1G}", "5:14", "did you mean 'vram'"),
        ("on_gpu: {attempts: 2}", "5:14", "cannot depend on the device"),
        ("command: true", "5:5", "also on line 4"),
        ("let: {n: 1, n: 2}", "5:17", "'n' is repeated"),
        ("queue: a\n    partition: b", "6:5", "repeated"),
        ("expect: {out}/x", "5:13", "starts with { needs quotes"),
        ("check: {}", "5:12", "starts with { needs quotes"),
        ("check: ! grep x", "5:12", "starts with ! needs quotes"),
        ("inputs: [*.cif]", "5:15", "starts with * needs quotes"),
        ("on_cpu: {mem: min(size, 2G)}", "5:19", "holds a comma"),
        ("env: {A: x,y}", "5:17", "holds a comma"),
        ("mem:\u00a01G", "5:5", "no-break space"),
        ("mem: 1G\n```", "6:1", "Markdown fence"),
        ("mem:", "5:9", "has no value"),
        ("mem: [1G]", "5:10", "must be one value"),
        ("mem: szie * 2", "5:10", "did you mean 'size'"),
        ("max_mem: 4000", "5:14", "4000M"),
        ("quiet: maybe", "5:12", "neither true nor false"),
        ("check: 'a", "5:12", "never closed"),
        ('check: "a\\0"', "5:12", "NUL"),
        ("python: m:f", "5:13", "cannot be given together"),
        ("after: b\n  b: {command: x, after: a}", "2:3", "cycle"),
        ("env: &loop {A: *loop}", "5:20", "refers to nothing"),
        ("mem: 1G\n  b: {words: [x]}", "6:3", "'b' has no command"),
        ("mem: 1G\n  b: {name: a}", "6:13", "two campaigns are named"),
        ("mem: 1G\n  run_status: {}", "6:3", "cannot be named"),
        ("mem: 1G\ndefault: {}", "6:1", "did you mean 'defaults'"),
        ("mem: 1G\n---\ncampaigns: {}", "7:1", "second YAML document"),
    ],
)
def test_a_fault_has_its_line_and_column(snug, more, place, says):
    snug.write("snug.yaml", f"{HEAD}    {more}\n")
    error = snug("run", expect=2).stderr
    assert f"snug.yaml:{place}" in error and says in error
    assert not (snug.dir / "snug-run").exists()


LAUGHS = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    "text, says",
    [
        ("", "has no campaigns"),
        ("command: echo\n", "'campaigns:'"),
        (LAUGHS, "aliases expanded"),
        (f"a: &a {'x' * MIB}\nb: [{'*a,' * 5000}]", "aliases expanded"),
        ("[" * MIB, "nested over 16"),
        ("".join(f"k{n}: 1\n" for n in range(1001)), "over 1000 keys"),
        ("#" * (4 * MIB + 1), "larger than 4 MiB"),
    ],
    ids=lambda text: text[:12],
)
def test_a_campaign_file_past_a_limit_is_refused(snug, text, says):
    snug.write("snug.yaml", text)
    assert says in snug("plan", expect=2).stderr


def test_paths_are_relative_to_the_working_directory(snug):
    snug.write("project/snug.yaml", "campaigns: {a: {command: cat, inputs: [data/*.txt]}}")
    snug.write("project/data/a.txt", "beside the file\n")
    assert "run snug from 'project'" in snug("run", "-f", "project/snug.yaml", expect=2).stderr
    snug.write("data/a.txt", "here\n")
    assert snug("run", "-f", "project/snug.yaml").stdout == "here\n"


def test_where_the_site_comes_from(snug):
    def tiers(*args, **env):
        return snug.json("plan", "--json", *args, "--", "echo", ":::", "a", env=env)[0]["tiers"]

    for path in [".config/snug/site.yaml", "xdg/snug/site.yaml", "env.yaml", "flag.yaml"]:
        snug.write(path, CPU_SITE.replace("name: cpu", f"name: {path}"))
    assert tiers() == [".config/snug/site.yaml"]
    assert tiers(XDG_CONFIG_HOME=str(snug.dir / "xdg")) == ["xdg/snug/site.yaml"]
    assert tiers(SNUG_SITE="env.yaml") == ["env.yaml"]
    assert tiers("--site", "flag.yaml", SNUG_SITE="env.yaml") == ["flag.yaml"]
    gone = snug("plan", "--", "echo", ":::", "a", env={"SNUG_SITE": "gone.yaml"}, expect=2)
    assert "$SNUG_SITE" in gone.stderr


@pytest.mark.parametrize(
    "tier, place, says",
    [
        ("{name: a, cpus: 1, mem: 1G, prise: 1}", "3:33", "did you mean 'price'"),
        ("{name: a, cpus: 1}", "3:5", "no 'mem'"),
        ("{name: a, cpus: 1, mem: 4000}", "3:29", "4000M"),
        ("{name: a, cpus: 0, mem: 1G}", "3:21", "1 or more"),
        ("{name: a, cpus: 1, mem: 1G, price: $3}", "3:40", "only digits"),
        ("{name: a, cpus: 1, mem: 1G, vram: 8G}", "3:39", "vram but no GPU"),
        ("{name: first, cpus: 1, mem: 1G}", "3:12", "two tiers are named"),
        ("{name: a, cpus: 1, mem: 1G, nodes: n[1-4]}", "3:41", "needs quotes"),
    ],
)
def test_a_fault_in_a_site_file_is_refused_with_its_place(snug, tier, place, says):
    snug.write("site.yaml", f"tiers:\n  - {{name: first, cpus: 1, mem: 1G}}\n  - {tier}\n")
    error = snug("plan", "--site", "site.yaml", "--", "echo", ":::", "a", expect=2).stderr
    assert f"site.yaml:{place}" in error and says in error


@pytest.mark.parametrize(
    "text, says",
    [
        ("- {match: x, status: out_of_memroy}", "did you mean 'out_of_memory'"),
        ("rules:\n  - {status: error}", "no 'match'"),
        ("rules:\n  - {mach: x}", "did you mean 'match'"),
    ],
)
def test_a_fault_in_a_rules_file_is_refused_with_its_place(snug, text, says):
    snug.write("rules.yaml", text)
    error = snug("diagnose", "--rules", "rules.yaml", "--exit", "1", input="x", expect=2).stderr
    assert "rules.yaml:" in error and says in error
