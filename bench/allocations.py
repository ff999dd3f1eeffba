"""What Slurm charges for snug's jobs, and for a plain job array with one flat request.

usage: allocations.py [-j LABS] [CASE[=TASKS]...]

Each figure comes from a new lab. Those whose tasks mostly sleep are taken side by side, on up to
LABS labs at once. The others have the machine to themselves, as do those that touch much memory:
that takes longer on a busy machine, and the time is charged.
"""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Callable, Dict, Iterable, List, Optional, Sequence, Tuple

import slurm_lab
import zeolites
from slurm_lab import Lab
from timing import print_head, print_row

CAPS = "--max-mem 3G --max-time 1h".split()
FIXED = "--mem 50M --time 1min".split()
CORES = len(os.sched_getaffinity(0))
# An array of 20,000 jobs would take twenty minutes, so one in this many is run.
ARRAY_SAMPLE = 40


class Tasks:
    """One command over some inputs, to be run either way. Each task notes its input and host."""

    def __init__(self, lab: Lab, inputs: Iterable[object], command: str) -> None:
        self.lab, self.inputs = lab, [str(word) for word in inputs]
        self.command = f"read host < /proc/sys/kernel/hostname; echo {{}} $host >> ran; {command}"
        (lab.folder / "inputs").write_text("".join(f"{word}\n" for word in self.inputs))

    def snug(self, *options: str) -> List[str]:
        return ["snug", "run", "--list", "inputs", "--quiet", *options, "--", self.command]

    def array(self, mem_mib: int, *options: str) -> List[str]:
        script = "input=$(sed -n ${SLURM_ARRAY_TASK_ID}p inputs); "
        script += self.command.replace("{}", "$input")
        request = [f"--array=1-{len(self.inputs)}", f"--mem={mem_mib}M", "--time=1"]
        return ["sbatch", *request, "--output=/dev/null", *options, "--wrap", script]

    def starts(self) -> List[List[str]]:
        return [line.split() for line in (self.lab.folder / "ran").read_text().splitlines()]

    def run(self, argv: Sequence[str]) -> List[slurm_lab.Job]:
        """Runs them all to success, and returns the jobs. snug's exit status says so itself."""
        self.lab.call(*argv)
        jobs = self.lab.jobs()
        if argv[0] == "sbatch" and {job.state for job in jobs} != {"COMPLETED"}:
            raise SystemExit(f"a job failed: {shlex.join(argv)}")
        if {word for word, _ in self.starts()} != set(self.inputs):
            raise SystemExit(f"not every task ran: {shlex.join(argv)}")
        return jobs


def reserved_mib_s(jobs: List[slurm_lab.Job]) -> int:
    return sum(job.mem_mib * job.elapsed_s for job in jobs)


def memory_ratio(lab: Lab, by_snug: bool, kibs: List[int], each_s: int, by_size: bool) -> str:
    """Each input says how many KiB its task holds. Its name never shows that; its size may."""
    hog = [slurm_lab.ROOT / "tests/programs/hog.c", "-o", lab.bin / "hog"]
    subprocess.run(["cc", "-D_GNU_SOURCE", "-pthread", *hog], check=True)
    names = [f"in{i:05}" for i in range(len(kibs))]
    for name, kib in zip(names, kibs):
        (lab.folder / name).write_text(f"{kib}K\n".ljust(kib if by_size else 16))
    tasks = Tasks(lab, names, f"read size < {{}}; exec hog touch=$size sleep={each_s}")
    flat_mib = zeolites.least_flat_mib(max(kibs) * 1024)
    jobs = tasks.run(tasks.snug("--on=slurm", *CAPS) if by_snug else tasks.array(flat_mib))
    return f"{reserved_mib_s(jobs) / (sum(kibs) / 1024 * each_s):.2f}"


def varied_kib(count: int) -> List[int]:
    return random.Random(1).sample(range(50 * 1024, 500 * 1024), count)


def varied(lab: Lab, count: int, by_snug: bool) -> str:
    return memory_ratio(lab, by_snug, varied_kib(count), 3, by_size=True)


def unforeseen(lab: Lab, count: int, by_snug: bool) -> str:
    return memory_ratio(lab, by_snug, varied_kib(count), 3, by_size=False)


def small(lab: Lab, count: int, by_snug: bool) -> str:
    return memory_ratio(lab, by_snug, [50 * 1024] * count, 5, by_size=False)


def whole_nodes(lab: Lab, count: int, by_snug: bool) -> str:
    lab.set_partitions("OverSubscribe=EXCLUSIVE")
    tasks, budget = Tasks(lab, range(count), "sleep 2"), "--budget=core-hours=100"
    jobs = tasks.run(tasks.snug("--on=slurm", *FIXED, budget) if by_snug else tasks.array(50))
    charged = sum(job.cpus * job.elapsed_s for job in jobs)
    figure = f"{charged / (2 * count):.2f}"
    if not by_snug:
        return figure
    counted = re.findall(r"budget: (.*) spent", lab.call("snug", "status"))[0]
    return f"{figure}; the budget counts {counted} of {charged}"


def slow_queue(lab: Lab, count: int, by_snug: bool) -> str:
    tasks, wait = Tasks(lab, range(count), "sleep 1"), "--begin=now+30"
    packed = tasks.snug("--on=slurm", *FIXED, f"--submit-arg={wait}")
    return str(len(tasks.run(packed if by_snug else tasks.array(50, wait))))


def broken(lab: Lab, count: int, by_snug: bool) -> str:
    tasks = Tasks(lab, range(count), "sleep 3; echo 'No module named torch' >&2; exit 1")
    lab.call(*(tasks.snug("--on=slurm", "--detach", *FIXED) if by_snug else tasks.array(50)))
    lab.jobs()
    return str(len(tasks.starts()))


def two_nodes(lab: Lab, count: int, by_snug: bool) -> str:
    tasks = Tasks(lab, range(count), "sleep 2")
    own_job = "sbatch -N2 --ntasks-per-node=4 --mem=1000M --time=5 --wrap".split()
    tasks.run([*own_job, shlex.join(tasks.snug(*FIXED))] if by_snug else tasks.array(50))
    return str(len({host for _, host in tasks.starts()}))


def trivial(lab: Lab, count: int) -> Tuple[str, str]:
    lab.set_partitions("Nodes=n1")
    tasks = Tasks(lab, range(count), "true")
    local_s = lab.seconds(*tasks.snug("--name=local", f"-j{CORES}", *FIXED))
    slurm_s = lab.seconds(*tasks.snug("--name=slurm", "--on=slurm", *FIXED))
    lab.jobs()
    sample = Tasks(lab, range(max(count // ARRAY_SAMPLE, 1)), "true")
    submitted = time.time()
    lab.call(*sample.array(50))
    lab.jobs()
    if len(tasks.starts()) != 2 * count + len(sample.inputs):
        raise SystemExit("trivial: not every task ran exactly once")
    sample_s = (lab.folder / "ran").stat().st_mtime - submitted
    array_s = sample_s * count / len(sample.inputs)
    return (
        f"{array_s / local_s:.0f}, scaled from {len(sample.inputs)} tasks",
        f"{slurm_s / local_s:.2f} ({slurm_s:.1f} s)",
    )


def real_work(lab: Lab, count: int) -> Tuple[str, str]:
    """The array is not run: it is charged the flat request for just as long as each task took."""
    if not zeolites.is_available():
        return "left out", "left out"
    lab.set_partitions("Nodes=n1")
    (lab.folder / "in").mkdir()
    every = sorted(zeolites.ZEOLITES.glob("*.cif"))
    for path in random.Random(1).sample(every, min(count, len(every))):
        shutil.copy(path, lab.folder / "in")
    lab.call("snug", "run", "in", "--on=slurm", *CAPS, *zeolites.COMMAND, statuses=(0, 1))
    reserved = reserved_mib_s(lab.jobs()) / 1024
    tasks = [json.loads(line) for line in lab.call("snug", "status", "--json").splitlines()]
    flat_mib = zeolites.least_flat_mib(zeolites.largest_peak(tasks))
    flat = flat_mib / 1024 * sum(task["attempts"][-1]["elapsed_s"] for task in tasks)
    used, ok = zeolites.used_gib_s(tasks), sum(task["status"] == "ok" for task in tasks)
    return f"{flat / used:.2f}, at {flat_mib}M", f"{reserved / used:.2f}; {ok} ok"


@dataclass
class Sleeping:
    """A case whose tasks mostly sleep. `measure` takes one way at a time."""

    title: str
    tasks: int
    measure: Callable[[Lab, int, bool], str]


@dataclass
class Busy:
    """A case that needs every core. `measure` gives the array's figure and snug's."""

    title: str
    tasks: int
    measure: Callable[[Lab, int], Tuple[str, str]]


MEMORY = "memory reserved over used"
SLEEPING = {
    "varied": Sleeping(f"tasks of 3 s and 50 to 500 MiB, by input size: {MEMORY}", 240, varied),
    "unforeseen": Sleeping(f"such tasks, whose inputs are all alike: {MEMORY}", 240, unforeseen),
    "small": Sleeping(f"tasks of 5 s and 50 MiB: {MEMORY}", 60, small),
    "whole": Sleeping("tasks of 2 s on whole nodes: cores charged over work", 64, whole_nodes),
    "queue": Sleeping("tasks of 1 s, each submission waiting 30 s: jobs", 200, slow_queue),
    "broken": Sleeping("tasks of a broken command, `--detach`: tasks run", 200, broken),
    "nodes": Sleeping("tasks of 2 s, snug inside `sbatch -N2`: nodes used", 16, two_nodes),
}
TOUCH_MUCH = ("varied", "unforeseen")
BUSY = {
    "trivial": Busy("trivial tasks: time over that of snug without Slurm", 20_000, trivial),
    "zeolites": Busy(f"zeolites: {MEMORY}", 198, real_work),
}


def measure_one_way(case: Sleeping, count: int, by_snug: bool) -> str:
    with slurm_lab.started("--set", f"MaxArraySize={max(count, 1000) + 1}") as lab:
        return case.measure(lab, count, by_snug)


def print_sleeping(counts: Dict[str, int], labs: int) -> None:
    with ThreadPoolExecutor(labs) as pool:
        figures = {
            name: [pool.submit(measure_one_way, SLEEPING[name], n, way) for way in (False, True)]
            for name, n in counts.items()
        }
        try:
            for name, ways in figures.items():
                title = f"`{name}`: {counts[name]:,} {SLEEPING[name].title}"
                print_row(title, *(way.result() for way in ways))
        finally:
            pool.shutdown(cancel_futures=True)


def print_busy(counts: Dict[str, int]) -> None:
    for name, count in counts.items():
        with slurm_lab.started("--node", f"n1=CPUs={CORES} RealMemory=8000") as lab:
            print_row(f"`{name}`: {count:,} {BUSY[name].title}", *BUSY[name].measure(lab, count))


def read_case(word: str) -> Tuple[str, Optional[int]]:
    name, _, count = word.partition("=")
    if name not in {*SLEEPING, *BUSY}:
        raise argparse.ArgumentTypeError(f"the cases are {', '.join([*SLEEPING, *BUSY])}")
    return name, int(count) if count else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-j", type=int, default=8, dest="labs")
    parser.add_argument("cases", nargs="*", type=read_case, metavar="CASE[=TASKS]")
    options = parser.parse_args()
    chosen = dict(options.cases) or dict.fromkeys([*SLEEPING, *BUSY])
    if not slurm_lab.is_available():
        return
    print_head("case", "`sbatch --array`", "snug")
    sleeping = {name: chosen[name] or SLEEPING[name].tasks for name in chosen if name in SLEEPING}
    alone = {name: sleeping.pop(name) for name in TOUCH_MUCH if name in sleeping}
    print_sleeping(alone, 1)
    print_sleeping(sleeping, options.labs)
    print_busy({name: chosen[name] or BUSY[name].tasks for name in chosen if name in BUSY})


if __name__ == "__main__":
    main()
