"""What a plan or a piece of advice says of requests and costs agrees with what then happens."""

import re

from harness import GIB, MIB

SITE = "tiers: [{name: node, cpus: 2, mem: 8G, price: 8}]"
ECHO = ("--", "echo", ":::", 1, 3)


def stated(text, label):
    """The core-hours and GiB-hours on the line that begins so."""
    found = re.search(f"^{label}.*: ([\\d.]+) core-hours?, ([\\d.]+) GiB-hour", text, re.M)
    return tuple(map(float, found.groups()))


def test_a_learned_request_is_given_as_the_task_then_gets_it(snug):
    for flags in ["--name", "a"], ["--name", "b", "--no-stretch"]:
        line = ["--max-mem", "1G", *flags, "--", "echo $SNUG_MEM # {}", ":::", "x"]
        [task] = snug.json("plan", "--json", *line)
        assert task["learned"] == ["mem"] and task["mem"] == int(snug("run", *line).stdout)
        assert task["mem"] == (GIB if "--no-stretch" in flags else 32 * MIB)


def test_a_cap_is_shown_as_no_request_and_promises_no_saving(snug):
    text = snug("plan", "--max-mem", "1G", "--time", "input * 1h", *ECHO).stdout
    assert re.search(r"median +learned +3 h", text) and "saved" not in text
    assert stated(text, "at most") == (4, 4)


def test_at_most_counts_the_limits_that_can_be_raised_in_a_first_attempt(snug):
    snug.write("site.yaml", SITE)
    flags = ["--site", "site.yaml", "--mem", "1G", "--time", "input * 1h"]
    flags += ["--max-mem", "64G", "--max-time", "5h"]
    text = snug("plan", *flags, *ECHO).stdout
    assert stated(text, "if each task") == (4, 4) and stated(text, "at most") == (10, 80)
    assert [task["max_cost"] for task in snug.json("plan", "--json", *flags, *ECHO)] == [40, 40]
    assert stated(snug("plan", *flags, "--no-stretch", *ECHO).stdout, "at most") == (4, 4)


def test_a_shorter_time_limit_is_no_saving(snug):
    assert "saved" not in snug("plan", "--mem", "1G", "--time", "input * 1h", *ECHO).stdout
    text = snug("plan", "--mem", "input * 100M", "--time", "input * 1h", *ECHO).stdout
    assert "(17% saved)" in text and "if each task takes its whole time limit" in text


def test_no_bound_is_stated_for_jobs_that_may_stand_idle(snug):
    snug.write("site.yaml", SITE)
    flags = ["--site", "site.yaml", "--on", "slurm", "--mem", "1G", "--time", "1min"]
    text = snug("plan", *flags, *ECHO).stdout
    assert "at most" not in text and "idle time in jobs" in text


def test_advice_counts_every_task_as_if_it_grew_to_the_cap(snug):
    line = ["--mem", "input * 100M", "--time", "1h", "--", "echo MemoryError >&2; exit {}"]
    said = snug("run", *line, ":::", 1, 3, expect=1).stderr
    cap, unit, most = re.search(
        r"--max-mem ([\d.]+)([MG]) \(at most .* ([\d.]+) GiB-hours", said
    ).groups()
    assert float(most) >= 2 * float(cap) / (1024 if unit == "M" else 1) * 0.99
