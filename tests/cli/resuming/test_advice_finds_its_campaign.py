"""A command that a message mentions acts on the campaign that the message is about."""

import html
import re

from clusters import Cluster
from harness import wait_for


def mentioned(text):
    return re.search(r"'snug ((?:resume|cancel)[^']*)'", text)[1].split()


def test_next_names_the_campaign_and_its_directory(snug):
    snug.write("a", "1")
    snug.write("elsewhere/file")
    snug("run", "a", "--name", "first", "--", "cat")
    snug.write("a", "22")
    assert mentioned(snug.tasks()["a"]["next"]) == ["resume"]
    snug("run", "--name", "second", "--", "echo", ":::", "b")
    assert "'snug resume --name first'" in snug("status", "--csv").stdout
    said = [
        snug(*words, "-d", "../snug-run", cwd="elsewhere").stdout
        for words in (["status", "--json"], ["explain", "--json", "a"], ["explain", "a"])
    ]
    assert mentioned(said[0]) == mentioned(said[1]) == mentioned(said[2])
    snug(*mentioned(said[0]), cwd="elsewhere")
    assert snug.statuses("--name", "first") == {"a": "ok"}


def test_the_reports_next_names_the_campaign(snug):
    snug.write("a", "1")
    snug("run", "a", "--name", "first", "--", "cat")
    snug("run", "--name", "second", "--", "echo", ":::", "b")
    snug.write("a", "22")
    page = html.unescape(snug("report", "-o", "-").stdout)
    in_cause, in_table = re.findall(r"runs with ('snug[^']*')", page)
    assert in_cause == in_table == "'snug resume --name first'"


def test_a_refusal_names_the_campaign_and_its_directory(scratch, programs):
    pbs = Cluster(scratch, programs)
    try:
        pbs.run("--detach", pbs.hold_option(), words="a")
        pbs.snug("run", "--name", "other", "--", "echo", ":::", "b")
        refused = pbs.run("--rerun", command="echo changed {}", words="a", expect=2)
        words = mentioned(refused.stderr)
        assert words[:2] == ["cancel", "--name"] and words.count("--name") == 1
        pbs.snug(*words, cwd="/")
        assert pbs.snug.statuses("--name", words[2]) == {"a": "cancelled"}
    finally:
        pbs.close()


def test_a_plan_that_meets_a_live_run_names_its_directory(snug):
    line = ["-d", "runs", "--", "touch on; sleep 600; : {}", ":::", "a"]
    run = snug.start("run", *line)
    wait_for((snug.dir / "on").exists)
    snug(*mentioned(snug("plan", *line, expect=2).stderr), cwd="/")
    run.wait()
    assert snug.statuses("-d", "runs") == {"a": "cancelled"}
