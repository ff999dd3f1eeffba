"""A reader of the journals cannot try out guesses of an --env value."""

import json
import stat

import pytest


def run(snug, name, value="weak", **options):
    flags = ["--name", name, "--env", f"KEY={value}"]
    return snug("run", *flags, "--", "echo", ":::", "a", **options)


def header(snug, name):
    return json.loads(snug.read(f"snug-run/{name}/journal/1.jsonl").splitlines()[0])


def test_one_value_has_another_hash_in_each_campaign(snug):
    for name in "aab":
        run(snug, name)
    assert len(snug.tasks("--name", "a")["a"]["attempts"]) == 1
    for field in "identity", "command_hash":
        assert header(snug, "a")[field] != header(snug, "b")[field]
    assert "has changed" in run(snug, "a", "other", expect=2).stderr


@pytest.mark.parametrize("umask, mode", [(0o022, 0o600), (0o002, 0o640)])
def test_only_those_who_may_write_can_read_the_key(snug, umask, mode):
    run(snug, "a", umask=umask)
    assert stat.S_IMODE((snug.dir / "snug-run/a/.env-key").stat().st_mode) == mode
