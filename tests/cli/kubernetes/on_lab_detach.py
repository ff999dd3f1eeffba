"""The coordinator as a Job."""

import json
import re

from clusters import WAIT
from scenarios import LARGE, all_jobs_have_ended, assert_is_renewed, kill, pod_of, scenario, slowly

RULES = "- {match: no room, status: out_of_memory}\n"


def assert_all_jobs_are_charged(ns):
    """Each has one core, and a journal from its start to its end."""
    held_s = 0
    for journal in ns.snug.dir.glob("snug-run/c/journal/*.*.jsonl"):
        times = [json.loads(line)["at"] for line in journal.read_text().split("\n")[:-1]]
        held_s += max(times) - min(times)
    said = ns.snug("status", "--name", "c").stdout
    amount, unit = re.search(r"budget: (\S+) core-(second|hour)", said).groups()
    assert float(amount) * (3600 if unit == "hour" else 1) > 0.9 * held_s > 0


@scenario
def a_detached_coordinator_is_a_job_that_runs_the_next_stage_and_retries(ns):
    """It and its kubectl run in an image with no C library, and no modules for iconv. Its first pod
    is lost while a task runs."""
    ns.image = ns.lab.image_id("busybox")
    ns.snug.write("rules.yaml", RULES.encode("utf-16"))
    fail_once = "echo $TOKEN; test $SNUG_ATTEMPT = 2 || { echo no room >&2; exit 1; }"
    ns.snug.write("task", f"#!/bin/sh\n{WAIT.replace('{}', '$1')}; {fail_once}", executable=True)
    ns.snug.write("a")
    ns.snug.write("hold", "#!/bin/sh\nuntil test -e go-on; do sleep 0.2; done", executable=True)
    stages = {"first": {"command": "./hold"}, "c": {"after": "first", "command": "./task {}"}}
    ns.snug.write("snug.yaml", json.dumps({"defaults": {"inputs": ["a"]}, "campaigns": stages}))
    options = ("--detach", "--mem", "100M", "--max-mem", "400M", "--rules", "rules.yaml")
    options += ("--env", "TOKEN=private", "--time", "10min", "--budget", "core-hours=100")
    ns.snug.env["SNUG_SITE"] = ns.site(LARGE)[1]
    said = ns.snug("run", *ns.options(), *options, timeout=500).stderr
    assert "detached" in said and "to follow it" in said and "snug resume" not in said
    assert " 2 jobs" in ns.snug("status", "--name", "first").stdout  # the spares are not counted
    ns.snug.write("go-on")
    ns.await_runs(1)

    def coordinators_of(name):
        """It is made only once a task's pod has started."""
        jobs = [job for job in ns.get("jobs") if job["metadata"]["name"].startswith(f"{name}-")]
        return [job for job in jobs if pod_of(job)["automountServiceAccountToken"]]

    job = slowly(lambda: coordinators_of("c"))[0]
    assert pod_of(job)["containers"][0]["resources"]["requests"]["cpu"] == "250m"
    assert_is_renewed(ns, job)
    slowly(lambda: len(ns.events("header")) == 2)
    ns.admin("delete", "pods", f"--selector=snug/job={job['metadata']['name']}", "--wait=false")
    slowly(lambda: len(ns.events("header")) == 3)
    ns.let_go()
    slowly(lambda: ns.snug.tasks("--name", "c")["a"]["status"] == "ok")
    attempts = ns.snug.tasks("--name", "c")["a"]["attempts"]
    assert [attempt["status"] for attempt in attempts] == ["out_of_memory", "ok"]
    assert attempts[0]["tier"] == "large"
    slowly(lambda: all_jobs_have_ended(ns))
    assert ns.runs() == {"a": 2} and ns.snug("cat", "--name", "c").stdout == "private\n"
    assert "private" not in ns.admin("get", "jobs,pods,events", "--output=json")
    assert_all_jobs_are_charged(ns)
    assert coordinators_of("first")[0]["spec"]["completions"] == 1  # the spares were taken off
    assert "already ok" in ns.snug("run", *ns.options(), *options[1:], timeout=500).stderr


@scenario
def a_budget_must_cover_the_detached_coordinator_too(ns):
    """The task's job has one core for 11 minutes, and the coordinator as much again."""
    budget = ("--budget", "core-hours=0.3")
    said = ns.run(*budget, "--detach", words="a", expect=1).stderr
    assert "--budget core-hours=0." in said and not ns.get("jobs")
    ns.run(*budget, words="a")
    ns.assert_each_ran_once("a")


@scenario
def a_detached_coordinator_halts_when_the_budget_cannot_pay_for_it(ns):
    """It takes over a running Job, whose time limit leaves nothing of the budget."""
    first = ns.start(words="a")
    ns.await_runs(1)
    kill(first)
    ns.run("--detach", "--budget", "core-hours=0.1", command=WAIT, words="a")
    stop = slowly(lambda: [stop for stop in ns.events("stop") if stop["cause"] != "detached"])[0]
    assert stop["cause"] == "halted" and "covers the job of the detached snug" in str(stop)
    ns.let_go()
    slowly(lambda: all_jobs_have_ended(ns))
    ns.assert_each_ran_once("a")
    assert len(ns.events("header")) == 3  # no spare index went on with the run


@scenario
def cancel_leaves_nothing_of_a_detached_run_and_does_not_count_its_spares(ns):
    """No node is of its tier, so both Jobs are pending."""
    ns.run("--detach", *ns.site(("none", "lab.none", dict(cpus=1, mem="3G"))), words="a")
    assert "stopped 2 jobs;" in ns.snug("cancel", timeout=500).stderr
    assert ns.snug.statuses() == {"a": "cancelled"}
    assert not ns.admin("get", "jobs", "--output=name")
