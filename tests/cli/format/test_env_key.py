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


def test_a_refused_run_leaves_no_key(snug):
    snug("run", "--env", "KEY=weak", "--mem", "900T", "--", "echo", ":::", "a", expect=2)
    assert not (snug.dir / "snug-run").exists()


def test_shards_that_both_planned_without_a_key_agree_on_one(snug):
    """Each probe waits until both shards have looked for the key."""
    probe = "n=touch {}.probed; until test -e a.probed -a -e d.probed; do sleep 0.05; done; echo 1"
    flags = ["--name", "c", "--env", "KEY=weak", "--probe", probe, "--mem", "n * 100M"]
    command = ["--", "echo", ":::", "a", "d"]  # one for each shard
    shards = [snug.start("run", *flags, "--shard", f"{i}/2", *command) for i in (0, 1)]
    assert [shard.wait() for shard in shards] == [0, 0]
    snug("run", *flags, *command)
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1]


@pytest.mark.parametrize(
    "flags, word",
    [
        (["--env", "KEY={secret}"], ""),
        (["--env", "KEY=user={secret},b"], "$KEY"),
        (["--env", "KEY={secret}-{{}}"], "$KEY"),
        ([], "--token $THEIRS"),
        ([], "user:${THEIRS}@{}"),
    ],
)
def test_no_record_of_an_attempt_follows_from_a_secret(snug, flags, word):
    def records(secret):
        given = [flag.format(secret=secret) for flag in flags]
        command = ["--", f"true {word} {{}}; false", ":::", "a"]
        snug("run", "--name", secret, *given, *command, env={"THEIRS": secret}, expect=1)
        path = f"snug-run/{secret}/journal/1.jsonl"
        start, end = map(json.loads, snug.read(path).splitlines()[1:3])
        return start["missing"], start["command"], end["files"]

    assert records("weak") == records("hunter2")
