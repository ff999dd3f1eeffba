"""What the benchmarks share: timing a command beside its peers, and printing a table."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Dict, Optional, Sequence

SNUG = os.path.abspath(os.environ.get("SNUG", Path(__file__).parents[1] / "build/snug"))
MIB = 2**20


@dataclass
class Cost:
    wall_s: float
    cpu_s: float  # of the whole process tree
    peak_bytes: float  # of its largest process

    def per_task(self, count: int) -> Sequence[str]:
        """Microseconds of CPU, and bytes."""
        return f"{1e6 * self.cpu_s / count:.1f}", f"{self.peak_bytes / count:.0f}"


def timed(argv: Sequence[str], folder: str, statuses: Sequence[int] = (0,)) -> Cost:
    """GNU time gives the peak, since a child of this Python would begin with Python's."""
    quiet = subprocess.DEVNULL
    with tempfile.NamedTemporaryFile("r") as peak:
        measured = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *argv]
        start = time.monotonic()
        process = subprocess.Popen(measured, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            raise SystemExit(f"{' '.join(argv)[:200]} exited {process.returncode}")
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024)


def medians(
    commands: Dict[str, Sequence[str]],
    folder: str,
    rounds: int,
    reset: Optional[Callable[[], None]] = None,
) -> Dict[str, Cost]:
    """The commands take turns, so that a busy moment slows them all alike."""
    costs: Dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, argv in commands.items():
            if reset:
                reset()
            costs[name].append(timed(argv, folder))
    return {
        name: Cost(*(statistics.median(vars(c)[key] for c in runs) for key in vars(runs[0])))
        for name, runs in costs.items()
    }


def print_head(title: str, *columns: str) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_ratios(title: str, costs: Dict[str, Cost]) -> None:
    """Each against the first."""
    peer = next(iter(costs.values()))
    print_head(title, "seconds", "wall ratio", "CPU ratio", "peak MiB")
    for name, cost in costs.items():
        ratios = (cost.wall_s, cost.wall_s / peer.wall_s, cost.cpu_s / peer.cpu_s)
        print_row(name, *(f"{value:.2f}" for value in ratios), f"{cost.peak_bytes / MIB:.0f}")
