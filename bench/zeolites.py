"""Memory reserved and used by xtb on Debian's 198 zeolites, under four ways of asking for it.

usage: zeolites.py [EVERY]     takes every EVERYth zeolite (default 1)

Doubling is what users do by hand: after any failure, the failed tasks again with twice the memory
and twice the time, up to the flat request.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List

from timing import SNUG, print_head, print_row, timed

ZEOLITES = Path("/usr/share/avogadro2/crystals/zeolites")
COMMAND = ["--cd-out", "--quiet", "--", "obabel {} -O m.xyz --fillUC strict && xtb --gfnff m.xyz"]
GIB = 2**30
FIRST_MIB, FIRST_S, TIME_S = 32, 15, 300
Task = Dict[str, Any]


def is_available() -> bool:
    return bool(ZEOLITES.is_dir() and shutil.which("xtb") and shutil.which("obabel"))


def largest_peak(tasks: List[Task]) -> int:
    return max(task["attempts"][-1]["peak_mem"] for task in tasks)


def least_flat_mib(peak_bytes: int) -> int:
    """The least power of two that is more than the peak."""
    return max(2 ** (peak_bytes // 2**20).bit_length(), FIRST_MIB)


def used_gib_s(tasks: List[Task]) -> float:
    last = [task["attempts"][-1] for task in tasks]
    return sum(min(a["peak_mem"], a["mem"]) * a["elapsed_s"] for a in last) / GIB


class Way:
    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = folder, name
        self.wall_s = 0.0

    def run(self, *options: str) -> List[Task]:
        where = ["--name", self.name]
        self.wall_s += timed(
            [SNUG, "run", "in", *where, *options, *COMMAND], self.folder, (0, 1)
        ).wall_s
        lines = subprocess.check_output([SNUG, "status", "--json", *where], cwd=self.folder)
        return [json.loads(line) for line in lines.splitlines()]

    def show(self, title: str, tasks: List[Task], flat_mib: int = 0) -> None:
        attempts = [attempt for task in tasks for attempt in task["attempts"]]
        reserved = sum((flat_mib * 2**20 or a["mem"]) * a["elapsed_s"] for a in attempts) / GIB
        ok = sum(task["status"] == "ok" for task in tasks)
        cells = (
            f"{reserved:.1f}",
            f"{used_gib_s(tasks) / reserved:.0%}",
            len(attempts),
            ok,
            f"{self.wall_s:.0f}",
        )
        print_row(title, *map(str, cells))


def main(every: int) -> None:
    if not is_available():
        print("\nxtb, Open Babel or libavogadro-data is missing, so the zeolites are left out")
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        chosen = sorted(ZEOLITES.glob("*.cif"))[::every]
        for path in chosen:
            shutil.copy(path, Path(folder, "in"))
        print_head(f"{len(chosen)} zeolites", "reserved GiB·s", "used", "attempts", "ok", "seconds")
        limit = ["--time", f"{TIME_S}s"]

        flat = Way(folder, "flat")
        tasks = flat.run("--mem", "4G", *limit)
        flat_mib = least_flat_mib(largest_peak(tasks))
        flat.show(f"flat {flat_mib}M, the least power of two that holds all", tasks, flat_mib)

        doubling, factor = Way(folder, "doubling"), 1
        while FIRST_MIB * factor <= flat_mib:
            time_s = min(FIRST_S * factor, TIME_S)
            tasks = doubling.run(
                "--retry-failed", f"--mem={FIRST_MIB * factor}M", f"--time={time_s}s"
            )
            factor *= 2
        doubling.show(f"doubling from {FIRST_MIB}M and {FIRST_S}s", tasks)

        for name, options in {
            "ladder": ["--mem", f"{FIRST_MIB}M", "--max-mem", "4G", *limit],
            "auto": ["--max-mem", "4G", "--max-time", f"{TIME_S}s"],
        }.items():
            way = Way(folder, name)
            way.show(f"`snug run {' '.join(options)}`", way.run(*options))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
