"""`snug replay` beside nine published methods, by the scorer and traces in ../shared."""

import csv
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Tuple

from timing import SNUG, print_head, print_row

SHARED = Path(__file__).resolve().parents[2] / "shared"
SCORER = SHARED / "bench/score-sizing"
LEVELS = (1, 32)


def score(trace: Path, parallel: int) -> Tuple[float, float]:
    """Waste over that of the best baseline, and failed attempts per hundred tasks."""
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run([SNUG, "replay", f"--parallel={parallel}", trace], stdout=file, check=True)
        argv = [sys.executable, str(SCORER), str(trace), f"-P{parallel}", "--attempts", file.name]
        table = csv.DictReader(
            subprocess.check_output(argv, text=True).splitlines(), delimiter="\t"
        )
    ours = next(row for row in table if row["method"] == "attempts" and row["ttf"] == "1.0")
    return float(ours["vs_best_baseline"]), float(ours["failed_pct"])


def main() -> None:
    traces = sorted(SHARED.glob("data/traces/*.csv"))
    if not (traces and SCORER.exists()):
        print("\nthe public traces are not in a folder 'shared' beside the checkout: left out")
        return
    with ThreadPoolExecutor(2) as pool:
        scores = [list(pool.map(score, traces, [level] * len(traces))) for level in LEVELS]
    print_head("waste against the best baseline (failed)", *(f"P = {level}" for level in LEVELS))
    for trace, row in zip(traces, zip(*scores)):
        print_row(trace.stem, *(f"{ratio:.2f} ({failed:.1f}%)" for ratio, failed in row))
    means = [(geometric_mean(s[0] for s in one), mean(s[1] for s in one)) for one in scores]
    print_row("**mean**", *(f"**{ratio:.2f} ({failed:.1f}%)**" for ratio, failed in means))


if __name__ == "__main__":
    main()
