"""A run directory that others can read and change is data: whatever is in it, snug stays inside."""

import ctypes
import json
import os
import re
import shutil
import stat

import pytest

from clusters import Cluster
from harness import NOBODY, sealed

TASK = """
echo {n} > {out}/state.ckpt; hog print=20K >&2; echo '{"a": {"b": 1}}'; grep -q good {}
""".strip()
RUN = ["--name", "c", "in", "--mem", "lines * 200M", "--probe", "n=echo 1", "--env", "A=b"]
RUN += ["--collect", "json", "--checkpoint", "*.ckpt", "--retry-failed", "--", TASK]
READERS = [
    ["status"],
    ["status", "--json"],
    ["status", "--csv"],
    ["explain", "in/bad"],
    ["cat", "--stderr"],
    ["plan", *RUN],
    ["report"],
    ["merge", "--split"],
    ["cancel"],
]
SECRET = "s3cr3t-t0ken"
# A title for the window, an 8-bit CSI, a return and a delete.
CONTROLS = "\x1b]0;x\x07\x9b2J\r\x7f"


def change_records(snug, change):
    for path in snug.dir.glob("snug-run/*/*/*.jsonl"):
        lines = path.read_text().splitlines()
        path.write_text("".join(sealed(change(json.loads(line))) for line in lines))


def make_run(snug):
    snug.write("in/good", "good\n")
    snug.write("in/bad", "bad\n")
    snug("run", *RUN, expect=1)


class Watch:
    """Tells whether anything in a folder was opened or changed, by inotify."""

    def __init__(self, top):
        libc = ctypes.CDLL(None)
        self.fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder in [folder for folder, _, _ in os.walk(top)]:
            assert libc.inotify_add_watch(self.fd, os.fsencode(folder), 0xFFF) >= 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)

    def was_touched(self):
        try:
            return bool(os.read(self.fd, 65536))
        except BlockingIOError:
            return False


def use_every_way(snug, outside):
    with Watch(outside) as watch:
        for line in [*READERS, ["run", *RUN]]:
            # Whatever is in the place of a request to cancel counts as one, hence 130.
            assert snug(*line, expect=None, timeout=60).returncode in (0, 1, 2, 3, 130), line
            assert not watch.was_touched(), line


FILES = """
run_status.csv c.csv c.json c.a.csv report.html c/merged c/learned c/measures.cache c/probes.cache
c/jobs/1.command c/jobs/1.env c/attempts/in/bad/1/stderr c/attempts/in/bad/1/out/state.ckpt
c/out/in/good/state.ckpt c/journal/1.cancel c/journal/2.cancel c/tasks/*.jsonl
""".split()
PLACES = [
    FILES,
    ["c/journal/1.jsonl"],
    ["c/journal/2.jsonl"],
    ["c"],
    ["c/journal"],
    ["c/tasks", "c/jobs", "c/out"],
    ["c/attempts"],
    ["c/attempts/in/bad", "c/out/in"],
    ["c/attempts/in/bad/1", "c/out/in/good"],
    ["c/attempts/in/bad/1/out"],
]


@pytest.mark.parametrize("places", PLACES, ids=lambda places: places[0])
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_no_link_is_followed_and_no_pipe_is_waited_for(snug, kind, places):
    make_run(snug)
    top, outside = snug.dir / "snug-run", snug.dir / "outside"
    outside.mkdir()
    for number, place in enumerate(places):
        path, moved = next(top.glob(place), top / place), outside / str(number)
        if path.exists():
            path.rename(moved)
        else:
            moved.write_text("{}\n")
        if kind == "link":
            path.symlink_to(moved)
        else:
            os.mkfifo(path)
    use_every_way(snug, outside)


@pytest.mark.parametrize("key", ["id", "tasks", "names", "cwd", "run_dir", "settings"])
def test_no_record_leads_outside(snug, key):
    make_run(snug)
    outside = snug.dir / "outside"
    shutil.copytree(snug.dir / "snug-run/c/attempts/in/bad", outside)
    shutil.copy(next(snug.dir.glob("snug-run/c/tasks/*")), outside / "list.jsonl")
    way = "../../../outside"
    settings = {"dir": str(outside), "name": "../outside", "collect": "json"}
    value = {"tasks": f"{way}/list", "names": {"in/bad": way}, "settings": settings}.get(key, way)

    def change(record):
        is_meant = record.get("id") == "in/bad" if key == "id" else record["e"] == "header"
        return {**record, key: value} if is_meant else record

    change_records(snug, change)
    use_every_way(snug, outside)


@pytest.mark.parametrize("name", ["..", ".", "../outside", "/tmp"])
def test_a_campaign_name_is_no_path(snug, name):
    make_run(snug)
    before = sorted(snug.dir.rglob("*"))
    for line in (["status"], ["merge"], ["cancel"], ["run", "--", "true", ":::", "a"]):
        snug(line[0], "--name", name, *line[1:], expect=2)
    assert sorted(snug.dir.rglob("*")) == before


def test_reading_runs_nothing_that_was_recorded(snug):
    trap = "echo 1 | tee -a ran"
    named = f": {{}}; {trap}"
    snug.write("in/bad")
    options = ["--probe", f"n={named}", "--check", trap, "--checkpoint-check", named]
    snug("run", "in", *options, "--checkpoint", "*", "--", f"{trap} {{out}}/{{n}}; false", expect=1)
    (snug.dir / "ran").unlink()
    for line in READERS:
        if line[0] != "plan":
            snug(*line)
    assert not (snug.dir / "ran").exists()


def tainted(value, keys=False):
    """Every string but those that a record would be dropped for."""
    kept = {"e", "status", "tasks", "next", "cause", "on", "word", "kind", "confidence", "inside"}
    if isinstance(value, str):
        return value if re.fullmatch("[0-9a-f]{16}", value) else value + CONTROLS
    if isinstance(value, list):
        return [tainted(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key + CONTROLS * keys: item
        if key in kept and isinstance(item, str)
        else tainted(item, key in ("identity", "shrunk", "env", "let"))
        for key, item in value.items()
    }


def assert_harmless(done):
    text = (done.stdout + done.stderr).decode()
    raw = [line for line in text.split("\n") if re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", line)]
    assert not raw, done.args


def test_control_characters_in_ids_and_logs_are_escaped(snug):
    script = "echo {} >&2; case {} in m*) echo MemoryError >&2; esac; exit 1"
    line = ["--mem", "100M", "--", script, ":::", "m" + CONTROLS, "e" + CONTROLS]
    assert_harmless(snug("run", *line, expect=1, binary=True))
    for args in (*READERS[:3], ["explain", "m" + CONTROLS], ["plan", *line]):
        assert_harmless(snug(*args, binary=True))


PACK = {"e": "pack", "job": 1, "tasks": [{"id": "in/bad", "n": 3}, {"id": "queued", "n": 1}]}
SOME = {"id": "in/bad", "n": 2, "request": {"mem": 1}, "tier": "t", "shrunk": {"k": "1"}}
ON_A_CLUSTER = [
    {"e": "start", **SOME, "command": ["x"], "devices": ["d"]},
    {"e": "end", **SOME, "status": "out_of_memory", "detail": "d", "evidence": "e"},
    {"e": "decision", **SOME, "next": "propose", "flag": "--max-mem 2G", "reason": "r"},
    {"e": "infeasible", "id": "large", "why": "w"},
    {"e": "waiting", "id": "late", "why": "w"},
    {"e": "submit", "first": 1, "count": 1, "name": "n", "on": "pbs", "tier": "t"},
    {"e": "accepted", "runner": 1, "first": 1, "job_id": "j"},
]


@pytest.mark.parametrize("more", [[], ON_A_CLUSTER, [*ON_A_CLUSTER, PACK]])
def test_control_characters_in_any_field_are_escaped(snug, more):
    make_run(snug)
    journal = snug.dir / "snug-run/c/journal/1.jsonl"
    *lines, stop = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join([*lines, *(sealed(dict(record)) for record in more), stop]))
    change_records(snug, tainted)
    shutil.copytree(snug.dir / "snug-run/c", snug.dir / "snug-run" / f"d{CONTROLS}")
    shutil.rmtree(snug.dir / "snug-run/c/jobs")
    ids = snug.tasks("--name", "c")
    assert ids and all(id.endswith(CONTROLS) for id in ids)
    lines = [*READERS[:3], *(["explain", id] for id in ids), ["merge"], ["cancel"], ["run", *RUN]]
    for line in lines:
        assert_harmless(snug(*line, expect=None, binary=True))


def readable_by_others(top):
    for path in top.iterdir():
        if path.is_dir() and path.stat().st_mode & 0o011:
            yield from readable_by_others(path)
        elif path.is_file() and path.stat().st_mode & 0o044:
            yield path


def assert_secret_is_kept(snug):
    snug("report")
    for path in readable_by_others(snug.dir / "snug-run"):
        assert SECRET.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("given", [["--env", f"KEY={SECRET}"], [f"--env=KEY={SECRET}"], []])
def test_env_values_are_left_only_where_their_owner_reads(snug, given):
    script = "echo $KEY > seen; echo MemoryError >&2; exit 1"
    campaign = {"command": script + " # {}", "inputs": ["snug.yaml"], "mem": "100M"}
    campaign["on_cpu"] = campaign["on_gpu"] = {"env": {"KEY": SECRET}}
    snug.write("snug.yaml", json.dumps({"campaigns": {"c": campaign}}))
    line = [*given, "--mem", "100M", "--", script + " # {}", ":::", "a"] if given else []
    done = snug("run", *line, expect=1, umask=0)
    assert snug.read("seen") == SECRET + "\n" and SECRET not in done.stderr
    assert_secret_is_kept(snug)


@pytest.fixture
def pbs(scratch, programs):
    cluster = Cluster(scratch, programs)
    yield cluster
    cluster.close()


def test_env_values_reach_a_job_but_not_its_scheduler(pbs):
    pbs.wrap("qsub", 'env > told; tee -a told | $real "$@"; exit')
    pbs.run("--env", f"KEY={SECRET}", command="echo $KEY > seen; false {}", words="a", expect=1)
    assert pbs.snug.read("seen") == SECRET + "\n"
    told = pbs.snug.read("told") + str(pbs.calls("qsub"))
    assert "snug_program" in told and SECRET not in told
    assert_secret_is_kept(pbs.snug)


def test_a_jobs_folder_that_was_opened_is_closed_again(snug):
    make_run(snug)
    snug.shell("chmod 777 snug-run/c/jobs")
    snug("run", *RUN, expect=1)
    assert stat.S_IMODE((snug.dir / "snug-run/c/jobs").stat().st_mode) == 0o700


@pytest.mark.skipif(os.geteuid() != 0, reason="making another user's folder needs root")
def test_another_users_jobs_folder_is_given_nothing(snug):
    jobs = snug.dir / "snug-run/c/jobs"
    jobs.mkdir(parents=True)
    line = ["run", "--name", "c", "--env", f"KEY={SECRET}", "--", "true", ":::", "a"]
    ours = jobs.with_name(f"jobs.{NOBODY}")
    ours.mkdir()
    assert "another user" in snug(*line, expect=3).stderr and not list(ours.iterdir())
    ours.rmdir()
    snug(*line)
    assert (ours / "2.env").exists() and not list(jobs.iterdir())
    assert_secret_is_kept(snug)
