"""The report is made to be sent to others, so it holds no value of --env."""

import os
import re

import pytest

from harness import NOBODY

SECRET = "s3cr3t-t0ken-4f9a"


def report_of(snug, value, script, *flags, expect=1):
    line = ["--name", "c", "--env", f"KEY={value}", *flags, "--", script + " # {}", ":::", "a", "b"]
    snug("run", *line, expect=expect)
    return snug("report", "-o", "-").stdout


@pytest.mark.parametrize(
    "value, script",
    [
        (SECRET, 'echo "ValueError: shown $KEY" >&2; exit 1'),
        (SECRET, 'echo "shown$KEY$KEY"; exit 1'),
        (SECRET, 'echo "MemoryError: shown $KEY" >&2; exit 1'),
        (f"Bearer {SECRET}", 'set -- $KEY; echo "shown $2" >&2; exit 1'),
        (f"BEGIN\n{SECRET}\n\tEND", 'echo "shown $KEY" >&2; exit 1'),
        (f'<{SECRET}>"&\\', 'printf "shown %s\\n" "$KEY" >&2; exit 1'),
        (SECRET + "-{id}", 'echo "shown $KEY" >&2; exit 1'),
        (SECRET * 40, 'echo "Error: shown $KEY" >&2; exit 1'),
    ],
    ids=["error", "output", "evidence", "word", "lines", "markup", "placeholder", "cut"],
)
def test_a_value_that_a_task_prints_is_masked(snug, value, script):
    page = report_of(snug, value, script, "--attempts", "1")
    assert "s3cr" not in page and "4f9a" not in page
    assert "***" in page and page.count("shown") > 2


def test_a_value_in_a_result_or_in_the_command_is_masked(snug):
    script = f"""echo '{{"errors": {{"login": "{SECRET} refused"}}}}'"""
    page = report_of(snug, SECRET, script, "--collect", "json", expect=0)
    assert SECRET not in page and "login: *** refused" in page


def test_a_short_value_is_masked_only_as_a_word_of_the_tasks(snug):
    page = report_of(snug, "2", 'echo "Error: pin $KEY of 128" >&2; exit 1')
    assert "pin *** of 128" in page and "pin 2" not in page and "0 of 2 tasks" in page


def test_the_value_of_an_earlier_run_is_masked(snug):
    script = 'echo "Error: $KEY" >&2; exit 1'
    report_of(snug, SECRET, script)
    assert SECRET not in report_of(snug, "another", script, "--rerun")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_whoever_cannot_read_the_values_gets_no_output_of_the_tasks(snug):
    report_of(snug, SECRET, 'echo "Error: $KEY" >&2; exit 1')
    page = snug("report", "-o", "-", user=NOBODY - 1).stdout
    assert SECRET not in page and "left out" in page


def test_the_reason_why_a_run_stopped_is_masked(snug):
    snug.write("m.py", "import os\nraise ValueError(os.environ['KEY'])\n")
    snug("run", "-j1", "--env", f"KEY={SECRET}", "--python", "m:f", ":::", "a", "b", expect=None)
    page = snug("report", "-o", "-").stdout
    assert SECRET not in page and re.search(r"Not finished: .*ValueError: \*\*\*", page)
