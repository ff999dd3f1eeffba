"""Memory limits and peaks. One table of cases runs under both mechanisms."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import AS_USER, BUILD, MIB, ROOT, SANITIZED

POLLING = {"SNUG_MEMORY": "polling"}
OOM = "out_of_memory"
# A high-water mark starts at the size of the supervisor, which a sanitizer makes larger.
SMALL = 40 if SANITIZED else 16


class Case(NamedTuple):
    flags: str
    script: str
    status: str
    peak_mib: tuple = (0, 10**6)


# A task that must be stopped sleeps for long, so that a busy machine still finds it there.
CASES = {
    "reserved": Case("--mem 42M", "hog reserve=1337M sleep=0.2", "ok", (0, SMALL)),
    "touched": Case("--mem 42M", "hog touch=1337M sleep=60", OOM, (42, 1300)),
    "brief_peak": Case("--mem 300M", "hog sleep=0.6 touch=100M sleep=0.2 free", "ok", (97, 110)),
    "peak_between_looks": Case(
        "--mem 300M", "hog sleep=1 touch=60M free sleep=0.1", "ok", (57, 70)
    ),
    "three_children": Case("--mem 150M", "hog fork=3 touch=70M sleep=60", OOM, (150, 220)),
    "forks_share": Case("--mem 300M", "hog touch=150M fork=4 sleep=1", "ok", (147, 170)),
    "forks_stop_sharing": Case("--mem 150M", "hog touch=60M fork=3 sleep=1 dirty sleep=60", OOM),
    "shared_mapping": Case("--mem 100M", "hog share=60M fork=3 dirty sleep=0.7", "ok", (57, 80)),
    "vfork": Case("--mem 100M", "hog touch=60M vfork=0.7", "ok", (57, 70)),
    "parent_exits_0": Case("--mem 42M", "hog touch=200M sleep=60; exit 0", OOM),
    "orphan": Case("--mem 42M", "(setsid hog touch=200M sleep=60 &); sleep 60", OOM),
    "late_child": Case("--mem 42M", "sleep 1; hog touch=200M sleep=60", OOM),
    "first_thread_left": Case("--mem 42M", "hog thread=alone touch=200M sleep=60", OOM),
    "streamed": Case("--mem 64M", "hog read=big", "ok", (0, SMALL)),
    "mapped": Case("--mem 64M", "hog map=big sleep=0.3", "ok", (0, SMALL)),
    "stretched": Case("--mem 32M --max-mem 400M", "hog touch=100M sleep=0.5", "ok", (97, 110)),
    "stretched_to_cap": Case("--mem 32M --max-mem 64M", "hog touch=200M sleep=60", OOM),
    "stream_needs_no_more": Case("--mem 32M --max-mem 400M", "hog read=big", "ok", (0, SMALL)),
}
KERNEL_ONLY = {
    "brief_excess": Case("--mem 42M", "hog sleep=1 touch=50M", OOM),
    "tmpfs": Case("--mem 32M", "dd if=/dev/zero of=/dev/shm/x bs=1M count=64", OOM),
    "cache_deleted": Case(
        "--mem 32M", "dd if=big of=copy bs=1M count=64; rm copy", "ok", (0, SMALL)
    ),
}


def arguments(name, case):
    return [
        "run",
        "-d",
        name,
        *case.flags.split(),
        "--",
        "sh",
        "-c",
        case.script + " # {}",
        ":::",
        "x",
    ]


def check(name, case, task):
    assert task["status"] == case.status, task
    (attempt,) = task["attempts"]
    assert case.peak_mib[0] * MIB <= attempt["peak_mem"] <= case.peak_mib[1] * MIB
    if name == "stretched":
        assert 100 * MIB <= attempt["mem"] < 400 * MIB
    if name == "stream_needs_no_more":
        assert attempt["mem"] == 32 * MIB


@pytest.mark.parametrize("name", CASES)
def test_memory_is_measured_and_limited_by_polling(snug, name):
    case = CASES[name]
    with open(snug.dir / "big", "wb") as big:
        big.truncate(1024 * MIB if name == "streamed" else 200 * MIB)
    snug(*arguments(name, case), env=POLLING, expect=int(case.status != "ok"))
    check(name, case, snug.tasks("-d", name)["x"])


def test_a_peak_too_brief_to_stop_is_reported_and_the_result_stands(snug):
    """The task stops its own supervisor, to be sure that no look falls on the peak."""
    script = "kill -STOP $PPID; hog touch=100M; kill -CONT $PPID # {}"
    run = snug("run", "--mem", "42M", "--", script, ":::", "x", env=POLLING)
    assert snug.tasks()["x"]["attempts"][0]["peak_mem"] > 97 * MIB
    assert "warning" in run.stderr and "42 MiB" in run.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["hog", "touch=80M"],
        ["sh", "-c", "hog touch=30M; hog touch=90M; true"],
        ["python3", "-c", "import time; x = bytearray(50 << 20); time.sleep(0.3)"],
    ],
    ids=["c", "shell", "python"],
)
def test_peaks_agree_with_gnu_time(snug, command):
    if not os.path.exists("/usr/bin/time"):
        pytest.skip("GNU time is not installed")
    theirs = int(snug.call(["/usr/bin/time", "-f", "%M", *command]).stderr) * 1024
    snug("run", "--", "env", "X={}", *command, ":::", "x")
    assert snug.tasks()["x"]["attempts"][0]["peak_mem"] == pytest.approx(theirs, rel=0.06)


def test_one_task_s_peak_does_not_show_in_the_next(snug):
    snug("run", "-j1", "--", "hog", "touch={}", ":::", "100M", "1M")
    assert snug.tasks()["1M"]["attempts"][0]["peak_mem"] < SMALL * MIB


WORKER = """while read -r line <&3; do
  case $line in *huge*) hog touch=200M sleep=60 ;; *big*) hog touch=60M sleep=1 ;; esac
  echo '{"result": {}}' >&4
done
"""
FUNCTION = """import os, time
def work(word):
    block = b"x" * ({"big": 60, "huge": 200}.get(word, 0) << 20)
    time.sleep({"big": 1, "huge": 60}.get(word, 0))
    return {"pid": os.getpid(), "parent": os.getppid()}
"""
GUEST = """export PATH=/job:$PATH; cd /tmp; dd if=/dev/zero of=big bs=1M count=128 2>/dev/null
dd if=big iflag=nocache count=0 2>/dev/null
say() { echo "$1 $(snug status --json -d "$1" | tr '\\n' ' ')"; }
echo "doctor $(snug doctor --json)"
"""
GUEST_CASES = """snug run -d worker -j1 --mem 100M --worker -- sh /job/work ::: big small huge next
say worker
PYTHONHOME=/job snug run -d python --name n -j1 --mem 100M --recycle 1 --python /job/f.py:work \\
    ::: big small huge next
say python
echo "pids $(tr -d '\\n' < python/n.json)"

snug run -d killed --mem 42M -- hog mark=first await=stopped daemon=daemon sleep={} ::: 99 &
until [ -s first ]; do sleep 0.1; done
both="$! $(cat /proc/$!/task/$!/children)"; kill -STOP $both; touch stopped
until grep -qs '(sleep) S' /proc/$(cat daemon 2>/dev/null)/stat; do sleep 0.1; done
kill -9 $both; wait
alive() { cat /proc/$(cat daemon)/status 2>/dev/null | grep -c '^State:.S'; }
echo "survivors $(alive)"
snug exec --mem 42M -- true
echo "survivors_later $(alive)"

snug doctor >/dev/null
echo "left $(ls $CGROUP | grep -c '^snug')"

export XDG_RUNTIME_DIR=/run/user/1000
[ -e /job/systemd ] && user-systemd || exit 0
echo "systemd $(snug doctor --json)"
snug run -d scope --mem 42M -- hog touch={} ::: 50M; say scope

for delegate in no yes; do
    service="systemd-run --user -q --wait --pipe -d -E PATH -p Delegate=$delegate"
    $service snug run -d service_$delegate -j1 --mem 42M -- hog touch={} sleep=1 ::: 60M 1M >&2
    say service_$delegate
    echo "doctor_$delegate $($service snug doctor --json)"
done

snug run -d moved --mem 42M -- systemd-run --user -q --scope hog touch={} sleep=3 ::: 20M 90M
say moved

# The session's shell starts a run and exits, and its terminal hangs up.
systemd-run --user -q --scope --unit session-1 sh -c \\
    'nohup snug run -d logout --mem 42M -- sh /job/wait ::: x >&2 & echo $! >pid'
until [ -e began ] || ! kill -0 $(cat pid); do sleep 0.1; done
kill -HUP $(cat pid $(find $CGROUP -path '*/session-1.scope/cgroup.procs'))
echo "in_scope $(grep -c '/snug-[0-9]*.scope/' /proc/$(cat pid)/cgroup)"
in_session() { cat /dev/null $(find $CGROUP -path '*/session-1.scope/cgroup.procs') | wc -l; }
echo "session $(in_session)"
touch go
while grep -qs '^State:.[^Z]' /proc/$(cat pid)/status; do sleep 0.1; done
echo "session_later $(in_session)"
say logout
"""
SYSTEMD = ["/lib/systemd/systemd", "/usr/bin/dbus-daemon"]
SYSTEMD += ["/usr/bin/busctl", "/usr/bin/systemd-run", "/bin/systemctl", "/usr/bin/nohup"]


def pack_python(job):
    """The interpreter, and the parts of its library that the bundled worker imports."""
    shutil.copy(os.path.realpath(sys.executable), Path(job, "python3"))
    library = Path(sysconfig.get_path("stdlib"))
    script = (
        "import ctypes, runpy, sys; runpy.run_path(sys.argv[1])\n"
        "for m in list(sys.modules.values()):\n"
        "    print(getattr(m, '__file__', ''), getattr(m, '__cached__', ''), sep='\\n')"
    )
    argv = [sys.executable, "-I", "-c", script, ROOT / "src/host/worker.py"]
    for file in map(Path, subprocess.check_output(argv, text=True).splitlines()):
        if library in file.parents and file.is_file():
            copy = Path(job, "lib", file.relative_to(library.parent))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)


@pytest.fixture(scope="module")
def guest():
    """What every case left, from one boot of a machine that has cgroup v2."""
    lab = ROOT / "tests/lab/cgroup2-vm"
    script = GUEST
    for name, case in {**CASES, **KERNEL_ONLY}.items():
        script += f"snug {shlex.join(arguments(name, case))}; say {name}\n"
    with tempfile.TemporaryDirectory() as job:
        systemd = SYSTEMD if all(map(os.path.exists, SYSTEMD)) else []
        for program in (
            BUILD / "snug",
            BUILD / "programs/hog",
            lab.parent / "user-systemd",
            *systemd,
        ):
            shutil.copy(program, job)
        Path(job, "work").write_text(WORKER)
        Path(job, "f.py").write_text(FUNCTION)
        Path(job, "wait").write_text("touch began; until [ -e go ]; do sleep 0.1; done")
        pack_python(job)
        Path(job, "cases").write_text(script + GUEST_CASES)
        run = subprocess.run(
            [lab, "run", job, "--", "sh", "cases"],
            capture_output=True,
            text=True,
            env={**os.environ, "CGROUP2_VM_SWAP": "256", "CGROUP2_VM_TIMEOUT": "480"},
        )
    if "is not unpacked" in run.stderr:
        pytest.skip("no guest kernel: run 'tests/lab/cgroup2-vm install' once")
    assert run.returncode == 0, run.stderr
    lines = (line.partition(" ") for line in run.stdout.splitlines())
    return {name: json.loads("[" + text.replace("} {", "},{") + "]") for name, _, text in lines}


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("name", [*CASES, *KERNEL_ONLY])
def test_memory_is_measured_and_limited_by_a_cgroup(guest, name):
    check(name, {**CASES, **KERNEL_ONLY}[name], guest[name][0])


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("kind, small_mib", [("worker", SMALL), ("python", 40)])
def test_a_worker_in_a_cgroup_is_limited_task_by_task(guest, kind, small_mib):
    tasks = {task["id"]: task for task in guest[kind]}
    assert [task["status"] for task in tasks.values()] == ["ok", "ok", OOM, "ok"]
    assert tasks["big"]["attempts"][0]["peak_mem"] > 57 * MIB
    assert tasks["small"]["attempts"][0]["peak_mem"] < small_mib * MIB


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_python_workers_in_a_cgroup_are_forks_of_one_parent(guest):
    big, small = (guest["pids"][0][id] for id in ("big", "small"))
    assert big["parent"] == small["parent"] and big["pid"] != small["pid"]


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_the_delegated_cgroup_is_used_and_left_as_it_was(guest):
    assert guest["doctor"][0]["enforcement"] == "cgroup2"
    assert guest["left"] == [0]


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_what_survives_a_kill_of_snug_and_its_supervisor_dies_with_the_next_run(guest):
    assert (guest["survivors"], guest["survivors_later"]) == ([1], [0])


@pytest.fixture
def systemd(guest):
    if not all(map(os.path.exists, SYSTEMD)):
        pytest.skip("systemd and dbus-daemon are not installed")
    return guest


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_the_user_s_systemd_is_asked_for_a_scope(systemd):
    assert systemd["systemd"][0]["enforcement_reason"] == "a scope from the user's systemd"
    assert systemd["scope"][0]["status"] == OOM


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("delegate, enforcement", [("no", "polling"), ("yes", "cgroup2")])
def test_a_service_outlasts_a_task_that_is_killed_for_memory(systemd, delegate, enforcement):
    assert [task["status"] for task in systemd[f"service_{delegate}"]] == [OOM, "ok"]
    assert systemd[f"doctor_{delegate}"][0]["enforcement"] == enforcement


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_a_task_that_moves_to_another_cgroup_is_still_measured_and_limited(systemd):
    small, large = systemd["moved"]
    assert (small["status"], large["status"]) == ("ok", OOM)
    assert small["attempts"][0]["peak_mem"] > 19 * MIB


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_the_login_session_keeps_a_process_for_as_long_as_the_run_lasts(systemd):
    """logind stops the user's systemd, and snug's scope with it, when the session is empty."""
    assert (systemd["in_scope"], systemd["session"], systemd["session_later"]) == ([1], [1], [0])
    assert systemd["logout"][0]["status"] == "ok"


@pytest.fixture
def container():
    """The words that run a command in a v1 cgroup of 400 MiB, made beneath our own."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [Path("/sys/fs/cgroup/memory" + path) for _, kind, path in lines if kind == "memory"]
    if not own or not os.access(own[0], os.W_OK):
        pytest.skip("needs root, and a v1 memory controller")
    path = Path(tempfile.mkdtemp(prefix="snug-test-", dir=own[0]))
    path.chmod(0o755)
    (path / "memory.limit_in_bytes").write_text(str(400 * MIB))
    if AS_USER:
        os.chown(path / "cgroup.procs", AS_USER["user"], AS_USER["group"])
    yield ["sh", "-c", f'echo 0 >{path}/cgroup.procs && exec "$@"', "sh"]
    path.rmdir()


def test_the_container_around_snug_is_what_it_has(container, snug):
    found = json.loads(snug.call([*container, "snug", "doctor", "--json"]).stdout)
    assert (found["mem"], found["mem_for_tasks"]) == (400 * MIB, 368 * MIB)
    assert "container" in found["mem_source"]


def test_with_no_limit_the_youngest_task_gives_way(container, snug):
    """Two tasks of 240 MiB do not fit together. They grow at a pace that polling can follow."""
    steps = ["touch=10M", "sleep=0.05"] * 24
    hog = ["hog", "mark={}", "await=old", "await=young", *steps, "sleep=0.5"]
    snug.call([*container, "snug", "run", "-j2", "--", *hog, ":::", "old", "young"])
    history = {id: [a["status"] for a in task["attempts"]] for id, task in snug.tasks().items()}
    assert history == {"old": ["ok"], "young": ["interrupted", "ok"]}


def test_a_child_that_the_kernel_kills_between_looks_fails_its_task(container, snug):
    script = "kill -STOP $PPID; hog touch=500M || :; kill -CONT $PPID # {}"
    snug.call([*container, "snug", "run", "--mem", "100M", "--", script, ":::", "x"], expect=1)
    assert snug.statuses() == {"x": OOM}


def test_page_cache_in_a_container_is_no_pressure(container, snug):
    with open(snug.dir / "big", "wb") as big:
        big.truncate(600 * MIB)
    hog = ["hog", "touch={}", "read=big", "sleep=0.5"]
    snug.call([*container, "snug", "run", "-j2", "--", *hog, ":::", "40M", "41M"])
    assert [len(task["attempts"]) for task in snug.tasks().values()] == [1, 1]
