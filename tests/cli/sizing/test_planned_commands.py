"""plan shows what would run."""

import pytest


@pytest.mark.parametrize(
    "options, command",
    [
        (["--mem", "50M", "--let", "n=2+3"], ["echo", "{}", "{mem_mb}", "{n}", "{out}"]),
        ([], ["echo {} | tr a-z A-Z"]),
        (["--batch", "2"], ["echo", "in={}"]),
    ],
)
def test_the_planned_command_does_what_the_task_does(snug, options, command):
    line = [*options, "--", *command, ":::", "it's", "b"]
    planned = snug.json("plan", "--json", *line)[0]["command"]
    shown = snug("plan", *line).stdout.split("it would run:\n")[1].splitlines()[0]
    assert not (snug.dir / "snug-run").exists()
    by_hand = snug.shell(planned).stdout
    assert snug.call(["bash", "-c", shown]).stdout == by_hand
    snug("run", *line)
    assert snug("cat", "it's").stdout == by_hand


def test_a_cap_alone_is_not_shown_as_the_request(snug):
    assert "learned, up to 1 GiB" in snug("plan", "--max-mem", "1G", "--", "echo", ":::", 1).stdout


def test_a_script_is_shown_as_it_was_written(snug):
    assert "  echo a | cat\n" in snug("plan", "--", "echo {} | cat", ":::", "a").stdout
