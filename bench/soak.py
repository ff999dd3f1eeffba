"""A long run under random kills of tasks, supervisors and coordinators.

usage: soak.py [SECONDS]     (default 1200)

For the first half one coordinator lives throughout, and its memory and descriptors are watched. In
the second half coordinators are killed too. It fails unless every task ends with exactly one whole
result, no process is left, and nothing grows beyond the 400 bytes that each task may cost.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import List, Tuple

from timing import SNUG, print_head, print_row

JOBS, TASK_S = 8, 0.4
COMMAND = f"echo {{attempt}} > {{out}}/a && sleep {TASK_S} && echo {{}} > {{out}}/b && echo {{}}"
SLACK_BYTES = 2 * 2**20


def children(pid: int) -> List[int]:
    try:
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return []
    return [int(child) for text in lists for child in text.split()]


def holdings(pid: int) -> Tuple[int, int]:
    """Anonymous memory in bytes, and descriptors."""
    status = Path(f"/proc/{pid}/status").read_text()
    kib = int(status.split("RssAnon:")[1].split()[0])
    return kib * 1024, len(os.listdir(f"/proc/{pid}/fd"))


class Soak:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.count = int(0.7 * seconds * JOBS / TASK_S)  # about as many as survive the kills
        self.random = random.Random(1)
        self.kills: "Counter[str]" = Counter()
        (folder / "words").write_text("".join(f"{i}\n" for i in range(self.count)))

    def start(self) -> "subprocess.Popen[bytes]":
        options = ["--name", "soak", "--mem", "32M", "--time", "5min", "--retry-failed", "--quiet"]
        argv = [SNUG, "run", f"-j{JOBS}", *options, "--halt", "never", "--list", "words"]
        return subprocess.Popen([*argv, "--", COMMAND], cwd=self.folder, stderr=subprocess.DEVNULL)

    def harass(self, coordinator: "subprocess.Popen[bytes]", seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and coordinator.poll() is None:
            time.sleep(self.random.uniform(0, 0.4))
            kind = self.random.choice(["task", "task", "supervisor"])
            victims = children(coordinator.pid)
            if kind == "task":
                victims = [task for supervisor in victims for task in children(supervisor)]
            try:
                os.kill(self.random.choice(victims), signal.SIGKILL)
                self.kills[kind] += 1
            except (IndexError, ProcessLookupError):
                pass

    def watch_one_coordinator(self, seconds: float) -> None:
        coordinator = self.start()
        samples = []
        for _ in range(10):
            self.harass(coordinator, seconds / 10)
            samples.append(holdings(coordinator.pid))
        coordinator.kill()
        coordinator.wait()
        attempts = (self.folder / "snug-run/soak/journal/1.jsonl").read_bytes().count(b'"e":"end"')
        (first_bytes, first_fds), (last_bytes, last_fds) = samples[0], samples[-1]
        print_row("attempts under the first coordinator", f"{attempts:,}")
        print_row(
            "its memory, first and last", f"{first_bytes >> 10:,} and {last_bytes >> 10:,} KiB"
        )
        print_row("its descriptors, first and last", f"{first_fds} and {last_fds}")
        assert last_bytes - first_bytes < 400 * attempts + SLACK_BYTES, "memory grew"
        assert last_fds <= first_fds + 2 * JOBS, "descriptors grew"

    def kill_coordinators(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            coordinator = self.start()
            self.harass(coordinator, self.random.uniform(0, 6))
            self.kills["coordinator"] += coordinator.poll() is None
            coordinator.kill()
            coordinator.wait()

    def verify(self) -> None:
        assert self.start().wait() == 0, "the last run did not finish"
        lines = subprocess.check_output([SNUG, "status", "--json"], cwd=self.folder).splitlines()
        assert len(lines) == self.count
        for task in map(json.loads, lines):
            [result] = [attempt for attempt in task["attempts"] if attempt["status"] == "ok"]
            out = self.folder / task["out"]
            assert (out / "a").read_text() == f"{result['n']}\n", task
            assert (out / "b").read_text() == f"{task['id']}\n", task
        printed = subprocess.check_output([SNUG, "cat"], cwd=self.folder, text=True)
        assert printed == (self.folder / "words").read_text()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                assert os.readlink(process / "cwd") != str(self.folder), f"{process} is left"
        print_row("kills", ", ".join(f"{n:,} of {kind}s" for kind, n in self.kills.items()))
        print_row("tasks, each with exactly one result", f"{self.count:,}")


def main(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder).resolve(), seconds)
        print_head(f"{seconds:.0f} s of random kills", "")
        soak.watch_one_coordinator(seconds / 2)
        soak.kill_coordinators(seconds / 2)
        soak.verify()


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1200)
