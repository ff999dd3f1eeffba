"""What snug itself costs, beside the tools that it would replace.

usage: overhead.py [spawn|shell|watch|width|resume|python|million|learned]...
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Dict, List, Sequence

from timing import SNUG, medians, print_head, print_ratios, print_row, timed

LIMITS = ["--mem", "64M", "--time", "10min"]
POOL = """\
import sys
from concurrent.futures import ProcessPoolExecutor
from trivial import work
with ProcessPoolExecutor(2) as pool:
    list(pool.map(work, open(sys.argv[1]).read().split(), chunksize=1))
"""


def write_words(folder: str, count: int) -> List[str]:
    Path(folder, f"{count}.txt").write_text("".join(f"{i}\n" for i in range(count)))
    return ["--list", f"{count}.txt"]


def forget(folder: str) -> Callable[[], None]:
    return lambda: shutil.rmtree(Path(folder, "snug-run"), ignore_errors=True)


def spawn(folder: str) -> None:
    words = write_words(folder, 3000)
    Path(folder, "Makefile").write_text("all: $(shell cat 3000.txt)\n%:\n\t@/bin/true $@\n")
    commands: Dict[str, Sequence[str]] = {
        "`xargs -P2 -n1`": ["xargs", "-a", "3000.txt", "-P2", "-n1", "/bin/true"],
        "`snug run -j2`": [SNUG, "run", "-j2", *LIMITS, *words, "--", "/bin/true"],
        "`make -j2`": ["make", "-r", "-j2"],
    }
    costs = medians(commands, folder, 7, forget(folder))
    if shutil.which("parallel"):
        costs["`parallel -j2`"] = timed(["parallel", "-j2", "-a", "3000.txt", "/bin/true"], folder)
    print_ratios("3,000 `/bin/true`", costs)


def shell(folder: str) -> None:
    """The peer's bash gets the same options, but has neither of snug's two exceptions."""
    words = write_words(folder, 3000)
    for script in ("/bin/true {} > /dev/null", "/bin/true {} | /bin/true"):
        peer = ["bash", "-c", "set -eo pipefail; " + script.replace("{}", '"$1"'), "bash"]
        commands: Dict[str, Sequence[str]] = {
            "`xargs -P2 -n1 bash -c`": ["xargs", "-a", "3000.txt", "-P2", "-n1", *peer],
            "`snug run -j2`": [SNUG, "run", "-j2", *LIMITS, *words, "--", script],
        }
        title = "3,000 `" + script.replace("|", "\\|") + "`"
        print_ratios(title, medians(commands, folder, 5, forget(folder)))


def cpu_of_family(pid: int) -> float:
    """Of a process's threads and its children, which for snug are its supervisors."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    children = [child for thread in threads for child in (thread / "children").read_text().split()]
    folders = threads + [Path("/proc", child) for child in children]
    return sum(int((folder / "schedstat").read_text().split()[0]) for folder in folders) / 1e9


def watch(folder: str) -> None:
    argv = [SNUG, "run", "-j64", *LIMITS, *write_words(folder, 64), "--", "sleep 16; : {}"]
    with subprocess.Popen(argv, cwd=folder, stderr=subprocess.DEVNULL) as run:
        time.sleep(4)
        before = cpu_of_family(run.pid)
        time.sleep(10)
        used = cpu_of_family(run.pid) - before
    print_head("watching 64 steady tasks", "share of a core")
    print_row("snug and its supervisors", f"{used / 10:.2%}")


def width(folder: str) -> None:
    print_head("`sleep 0.1`, 1,024 open files", "ms of CPU a task", "against `xargs`")
    for jobs in (2, 16, 64, 256):
        count = max(40 * jobs, 200)
        Path(folder, "naps").write_text("".join(f"0.1{i:09}\n" for i in range(count)))
        limited = ["prlimit", "--nofile=1024:1024", SNUG, "run", f"-j{jobs}", "--mem", "8M"]
        forget(folder)()
        ours = timed([*limited, "--list", "naps", "--", "sleep"], folder)
        peer = timed(["xargs", "-a", "naps", f"-P{jobs}", "-n1", "sleep"], folder)
        print_row(
            f"`-j {jobs}`", f"{1000 * ours.cpu_s / count:.2f}", f"{ours.cpu_s / peer.cpu_s:.2f}"
        )


def resume(folder: str) -> None:
    Path(folder, "Makefile").write_text(
        "all: $(patsubst in/%,out/%,$(wildcard in/*))\nout/%: in/%\n\tcp $< $@\n"
    )
    Path(folder, "trivial.py").write_text("def work(word):\n    pass\n")
    run = [SNUG, "run", "in", "--recycle", "0", "--python", "trivial.py:work"]
    for count in (20_000, 100_000):
        for side in ("in", "out"):
            Path(folder, side).mkdir(exist_ok=True)
            for i in range(len(os.listdir(Path(folder, side))), count):
                Path(folder, side, str(i)).touch()
        timed(run, folder)
        costs = medians({"`make -r`": ["make", "-r"], "`snug run`": run}, folder, 3)
        print_ratios(f"finding {count:,} files up to date", costs)


def python(folder: str) -> None:
    Path(folder, "trivial.py").write_text("def work(word):\n    return 1\n")
    Path(folder, "heavy.py").write_text("import numpy\ndef work(word):\n    return 1\n")
    Path(folder, "pool.py").write_text(POOL)
    run = [SNUG, "run", "-j2", "--mem", "200M", "--time", "10min"]
    trivial = [*run, *write_words(folder, 20_000), "--python", "trivial.py:work"]
    commands: Dict[str, Sequence[str]] = {
        "`ProcessPoolExecutor`": ["python3", "pool.py", "20000.txt"],
        "`--python`": trivial,
        "`--python --recycle 0`": [*trivial, "--recycle", "0"],
    }
    print_ratios("20,000 trivial Python calls", medians(commands, folder, 7, forget(folder)))
    if not importlib.util.find_spec("numpy"):
        print("\nnumpy is not installed, so its benchmark is left out")
        return
    each = ["--", "python3", "-c", "import heavy, sys; heavy.work(sys.argv[1])"]
    peer = timed([*run, *write_words(folder, 100), *each], folder).wall_s / 100
    print_head("with numpy imported", "ms a task", "times as fast")
    print_row("a process for each task", f"{1000 * peer:.2f}", "1")
    for options in ([], ["--recycle", "0"]):
        forget(folder)()
        argv = [*run, *options, *write_words(folder, 3000), "--python", "heavy.py:work"]
        ours = timed(argv, folder).wall_s / 3000
        print_row(
            f"`{' '.join(['--python', *options])}`", f"{1000 * ours:.2f}", f"{peer / ours:.0f}"
        )


def million(folder: str, counts: Sequence[int] = (100_000, 1_000_000)) -> None:
    Path(folder, "trivial.py").write_text("def work(word):\n    return {'x': 1}\n")
    print_head("a real run", "tasks", "µs of CPU a task", "bytes a task", "files left")
    for count in counts:
        forget(folder)()
        options = [*write_words(folder, count), "--recycle", "0", "--python", "trivial.py:work"]
        for name, argv in {
            "`plan`": [SNUG, "plan", *options],
            "`run`": [SNUG, "run", *options],
            "`run` again": [SNUG, "run", *options],
            "`status`": [SNUG, "status"],
            "`merge`": [SNUG, "merge"],
        }.items():
            cost = timed(argv, folder)
            files = sum(path.is_file() for path in Path(folder, "snug-run").rglob("*"))
            print_row(name, f"{count:,}", *cost.per_task(count), str(files))


def learned(folder: str) -> None:
    """Plans a million rows, after a run of the first 200 has shown that memory follows `kib`."""
    rows = ["id,kib\n", *(f"{i},{i * 997 % 100_000}\n" for i in range(1_000_000))]
    Path(folder, "first.csv").write_text("".join(rows[:201]))
    Path(folder, "all.csv").write_text("".join(rows))
    touch = ["--", "python3", "-c", "import sys; b'x' * (int(sys.argv[1]) << 10)", "{kib}"]
    timed([SNUG, "run", "--table", "first.csv", "--max-mem", "1G", *touch], folder)
    plan = [SNUG, "plan", "--table", "all.csv", "--mem"]
    commands: Dict[str, Sequence[str]] = {
        f"`--mem '{mem}'`": [*plan, mem, *touch] for mem in ("kib*1K + 20M", "auto")
    }
    print_ratios("planning 1,000,000 rows", medians(commands, folder, 3))


BENCHMARKS = {
    part.__name__: part for part in (spawn, shell, watch, width, resume, python, million, learned)
}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[chosen](scratch)
