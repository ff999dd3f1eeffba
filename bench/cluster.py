"""Short tasks on a real Slurm, and the coordinator's cost on a simulated one.

usage: cluster.py [TASKS [SIMULATED_TASKS]]

The peer is a plain `sbatch --array` of one job per task, on the same lab (tests/lab/slurm-lab,
which needs root). snug is timed to its exit, and the array only to its last task.
"""

import shutil
import subprocess
import sys
import time
from collections import Counter

import slurm_lab

SIMULATION = slurm_lab.ROOT / "build/tests/test_cluster_simulation"
COMMANDS = "sbatch squeue sacct sacctmgr scontrol sinfo scancel".split()


def count_calls(lab):
    """Puts a counting wrapper before each of Slurm's commands."""
    for name in COMMANDS:
        wrapper = lab.bin / name
        real = shutil.which(name)
        wrapper.write_text(f'#!/bin/sh\necho {name} >> {lab.folder}/calls\nexec {real} "$@"\n')
        wrapper.chmod(0o755)


def check_each_ran_once(path, tasks):
    if sorted(map(int, path.read_text().split())) != list(range(tasks)):
        sys.exit(f"{path.name}: not every task ran exactly once")


def compare(lab, tasks):
    request = [f"--array=0-{tasks - 1}", "--mem=100M", "--time=1", "--output=/dev/null"]
    submitted = time.time()
    lab.call("sbatch", *request, "--wrap", "echo $SLURM_ARRAY_TASK_ID >> plain")
    plain_jobs = len(lab.jobs())
    plain_s = (lab.folder / "plain").stat().st_mtime - submitted
    check_each_ran_once(lab.folder / "plain", tasks)

    count_calls(lab)
    packed = "snug run --on slurm --mem 100M --time 1min --".split()
    snug_s = lab.seconds(*packed, "echo {} >> packed", ":::", *map(str, range(tasks)))
    check_each_ran_once(lab.folder / "packed", tasks)
    calls = Counter((lab.folder / "calls").read_text().split())
    jobs = len(lab.jobs()) - plain_jobs
    print(f"sbatch --array  {tasks} jobs  {plain_s:.1f} s")
    print(f"snug --on slurm  {jobs} jobs  {snug_s:.1f} s: {plain_s / snug_s:.1f} times as fast")
    print(
        f"{sum(calls.values())} scheduler calls:", ", ".join(f"{n} {c}" for c, n in calls.items())
    )


def main(tasks="1000", simulated="1000000"):
    if slurm_lab.is_available():
        with slurm_lab.started("--set", f"MaxArraySize={int(tasks) + 1}") as lab:
            compare(lab, int(tasks))
    if SIMULATION.exists():
        subprocess.run([SIMULATION, simulated], check=True)
        subprocess.run([SIMULATION, "memory"], check=True)
    else:
        print("simulation: left out, since it is built by 'make test'")


if __name__ == "__main__":
    main(*sys.argv[1:])
