"""A real Slurm for one measurement (tests/lab/slurm-lab), as an ordinary user sees it."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, List, Sequence

from timing import SNUG

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = ROOT / "tests/lab/slurm-lab"
NOBODY = 65534
ACCOUNTS_LAG_S = 7  # Slurm sends the starts of jobs to its database every 5 s
# Two labs that start at once may choose the same ports.
STARTING = threading.Lock()


@dataclass
class Job:
    state: str
    elapsed_s: int
    cpus: int
    mem_mib: int


def is_available() -> bool:
    if os.geteuid() == 0 and shutil.which("slurmctld", path="/usr/sbin"):
        return True
    print("\nSlurm: left out, since its lab needs root and 'tests/lab/slurm-lab install'")
    return False


def count_elements(job_id: str) -> int:
    """Elements that never started share one row of sacct, such as 5_[2-7,9%3]."""
    ranges = re.search(r"\[([\d,-]+)", job_id)
    bounds = (part.split("-") for part in (ranges[1] if ranges else "0").split(","))
    return sum(int(pair[-1]) - int(pair[0]) + 1 for pair in bounds)


class Lab:
    """Commands run in `folder`. Its `bin` holds snug, and is first on their PATH."""

    def __init__(self, top: Path) -> None:
        self.folder = top / "jobs"
        self.bin = self.folder / "bin"
        self.bin.mkdir()
        shutil.copy(SNUG, self.bin / "snug")
        self.env = {
            "PATH": f"{self.bin}:{os.defpath}",
            "HOME": str(self.folder),
            "SLURM_CONF": str(top / "etc/slurm.conf"),
            "SLURM_BITSTR_LEN": "0",  # so that sacct cuts no list of elements short
        }

    def call(self, *argv: str, statuses: Sequence[int] = (0,), user: int = NOBODY) -> str:
        done = subprocess.run(
            argv,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            user=user,
            group=user,
            extra_groups=[],
        )
        if done.returncode not in statuses:
            said = done.stdout[-2000:] + done.stderr[-2000:]
            raise SystemExit(f"{' '.join(argv)[:200]} exited {done.returncode}\n{said}")
        return done.stdout

    def seconds(self, *argv: str) -> float:
        start = time.monotonic()
        self.call(*argv)
        return time.monotonic() - start

    def set_partitions(self, setting: str) -> None:
        for name in ("short", "long", "scavenge"):
            self.call("scontrol", "update", f"PartitionName={name}", setting, user=0)

    def jobs(self) -> List[Job]:
        """Every job that was submitted, once all have ended and the accounts have caught up."""
        while self.call("squeue", "-h"):
            time.sleep(1)
        time.sleep(ACCOUNTS_LAG_S)
        while "DBD Agent queue size: 0" not in self.call("sdiag"):
            time.sleep(1)
        fields = "--format=JobID,State,ElapsedRaw,AllocTRES"
        jobs = []
        for row in self.call("sacct", "-XnP", "--noconvert", "-S1970-01-02", fields).splitlines():
            job_id, state, elapsed_s, held = row.split("|")
            amounts = dict(re.findall(r"(\w+)=(\d+)", held))
            job = Job(state, int(elapsed_s), int(amounts.get("cpu", 0)), int(amounts.get("mem", 0)))
            if not (job.cpus or state.startswith("CANCELLED")) or state == "RUNNING":
                raise SystemExit(f"sacct is behind: {row}")
            jobs += [job] * count_elements(job_id)
        return jobs


@contextlib.contextmanager
def started(*options: str) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="snug-lab-") as top:
        with STARTING:
            start = subprocess.run([SCRIPT, "start", top, *options], capture_output=True, text=True)
        if start.returncode != 0:
            raise SystemExit(start.stderr)
        try:
            yield Lab(Path(top))
        finally:
            subprocess.run([SCRIPT, "stop", top], check=True)
