"""Tunes the learner's constants on memory traces, leaving one trace out at a time.

    tune_sizing.py BASELINES.tsv TRACE.csv... [--trials N]

BASELINES.tsv is the scorer's table for the same traces. Each trial changes the compiled-in
constants at random. For each trace, the trial that is best on the others is scored on it; the
means of those scores estimate how the learner does on traces that it has not seen.
"""

import argparse
import csv
import ctypes
import math
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, Dict, List, Sequence, Tuple

SOURCE = Path(__file__).resolve().parents[1] / "src"
GIB = 2**30
LEVELS = (1, 32)
# The fields of struct learn_tuning, in order.
NAMES = (
    "floor newness narrow wide steepest memory sharpness doubt beyond "
    "nuisance_share nuisance_bytes nuisance_byte_s nuisance_most"
).split()
Tuning = ctypes.c_double * len(NAMES)
# A point of failed attempts weighs as much as 2.5% more waste.
FAILURE_PRICE = 0.025


class Replay(ctypes.Structure):
    _fields_ = [
        ("tuning", ctypes.POINTER(Tuning)),
        ("parallel", ctypes.c_size_t),
        ("cap", ctypes.c_double),
        ("attempted", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
    ]


class Totals(ctypes.Structure):
    _fields_ = [
        ("reserved", ctypes.c_double),
        ("failures", ctypes.c_size_t),
    ]


@dataclass
class Trace:
    name: str
    groups: List[Any]
    tasks: int
    used: float  # byte-seconds
    best: Dict[int, float]


@dataclass
class Trial:
    constants: List[float]
    scores: Dict[Tuple[str, int], Tuple[float, float]]  # waste over the best baseline's, failed %

    def loss(self, names: Sequence[str]) -> float:
        chosen = [self.scores[name, level] for name in names for level in LEVELS]
        return mean(math.log(ratio) + FAILURE_PRICE * failed for ratio, failed in chosen)


def build(folder: str) -> ctypes.CDLL:
    files = ["policy/forecast.c", "policy/learn.c", "policy/replay.c", "base/alloc.c"]
    library = f"{folder}/learn.so"
    flags = ["-O3", "-march=native", "-fno-math-errno", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-I.", *files, "-lm", "-o", library], cwd=SOURCE, check=True)
    return ctypes.CDLL(library)


def load(path: str, baselines: List[Dict[str, str]]) -> Trace:
    groups: Dict[str, List[float]] = {}
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            rest = (float(row[name]) for name in ("peak_bytes", "seconds", "requested_bytes"))
            groups.setdefault(row["group"], []).extend([float(row["input_bytes"]) + 1, *rest])
    rows = [
        row
        for row in baselines
        if Path(row["trace"]).name == Path(path).name
        and row["ttf"] == "1.0"
        and row["method"] not in ("oracle", "attempts")
    ]
    return Trace(
        Path(path).stem,
        [(ctypes.c_double * len(values))(*values) for values in groups.values()],
        sum(map(len, groups.values())) // 4,
        sum(peak * s for group in groups.values() for peak, s in zip(group[1::4], group[2::4])),
        {p: min(float(row["waste_gib_h"]) for row in rows if int(row["P"]) == p) for p in LEVELS},
    )


def try_out(library: ctypes.CDLL, traces: List[Trace], constants: List[float]) -> Trial:
    trial = Trial(constants, {})
    for trace in traces:
        for level in LEVELS:
            replay, totals = Replay(ctypes.pointer(Tuning(*constants)), level, 256 * GIB), Totals()
            for group in trace.groups:
                count = ctypes.c_size_t(len(group) // 4)
                library.replay_group(ctypes.byref(replay), group, count, ctypes.byref(totals))
            waste = (totals.reserved - trace.used) / GIB / 3600
            failed = 100 * totals.failures / trace.tasks
            trial.scores[trace.name, level] = (waste / trace.best[level], failed)
    return trial


def vary(constants: List[float], generator: random.Random) -> List[float]:
    def changed(name: str, value: float) -> float:
        factor = math.exp(generator.gauss(0, 0.7)) if generator.random() < 0.4 else 1
        return 1 - min((1 - value) * factor, 0.5) if name == "memory" else value * factor

    return [changed(name, value) for name, value in zip(NAMES, constants)]


def show(title: str, scores: Dict[Tuple[str, int], Tuple[float, float]]) -> None:
    for level in LEVELS:
        row = {name: score for (name, p), score in scores.items() if p == level}
        each = " ".join(
            f"{name} {ratio:.2f} ({failed:.1f}%)" for name, (ratio, failed) in row.items()
        )
        ratios, failures = zip(*row.values())
        means = f"{geometric_mean(ratios):.3f}, {mean(failures):.1f}% failed"
        print(f"{title}, P={level}: {means}; {each}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baselines")
    parser.add_argument("traces", nargs="+")
    parser.add_argument("--trials", type=int, default=60)
    args = parser.parse_args()
    with open(args.baselines, newline="") as file:
        baselines = list(csv.DictReader(file, delimiter="\t"))
    traces = [load(path, baselines) for path in args.traces]
    names = [trace.name for trace in traces]
    generator = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        library = build(folder)
        start = list(Tuning.in_dll(library, "learn_defaults"))
        candidates = [start] + [vary(start, generator) for _ in range(args.trials)]
        trials = [try_out(library, traces, constants) for constants in candidates]

    left_out = {}
    for name in names:
        chosen = min(trials, key=lambda trial: trial.loss([n for n in names if n != name]))
        left_out.update({(name, level): chosen.scores[name, level] for level in LEVELS})
    best = min(trials, key=lambda trial: trial.loss(names))
    show("as compiled", trials[0].scores)
    show("each left out", left_out)
    show("best on all", best.scores)
    print(", ".join(f"{name} {value:.3g}" for name, value in zip(NAMES, best.constants)))


if __name__ == "__main__":
    main()
