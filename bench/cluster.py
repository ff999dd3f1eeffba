"""Short tasks on a real Slurm, and the coordinator's cost on a simulated one.

usage: cluster.py [TASKS [SIMULATED_TASKS]]

The peer is a plain `sbatch --array` of one job per task, on the same lab (tests/lab/slurm-lab,
which needs root). snug is timed to its exit, and the array only to its last task.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAB = ROOT / "tests/lab/slurm-lab"
SIMULATION = ROOT / "build/tests/test_cluster_simulation"
COMMANDS = "sbatch squeue sacct sacctmgr scontrol sinfo scancel".split()
NOBODY = 65534


def as_user(argv, folder, env):
    """Seconds taken."""
    start = time.monotonic()
    subprocess.run(
        argv,
        cwd=folder,
        env=env,
        check=True,
        capture_output=True,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
    )
    return time.monotonic() - start


def count_calls(folder):
    """Puts a counting wrapper before each of Slurm's commands."""
    for name in COMMANDS:
        wrapper = folder / name
        real = shutil.which(name)
        wrapper.write_text(f'#!/bin/sh\necho {name} >> {folder}/calls\nexec {real} "$@"\n')
        wrapper.chmod(0o755)


def check_each_ran_once(path, tasks):
    if sorted(map(int, path.read_text().split())) != list(range(tasks)):
        sys.exit(f"{path.name}: not every task ran exactly once")


def compare(lab, tasks):
    folder = lab / "jobs"
    env = {"PATH": os.defpath, "SLURM_CONF": str(lab / "etc/slurm.conf")}
    snug = shutil.copy(ROOT / "build/snug", folder)
    plain = [
        "sbatch",
        "--wait",
        f"--array=0-{tasks - 1}",
        "--mem=100M",
        "--time=1",
        "--output=/dev/null",
        "--wrap",
        "echo $SLURM_ARRAY_TASK_ID >> plain",
    ]
    submitted = time.time()
    as_user(plain, folder, env)
    # sbatch --wait looks ever more seldom, so the array is timed by its last task instead.
    plain_s = (folder / "plain").stat().st_mtime - submitted
    check_each_ran_once(folder / "plain", tasks)

    count_calls(folder)
    packed = [
        snug,
        "run",
        "--on",
        "slurm",
        "--mem",
        "100M",
        "--time",
        "1min",
        "--",
        "echo {} >> packed",
        ":::",
        *map(str, range(tasks)),
    ]
    snug_s = as_user(packed, folder, {**env, "PATH": f"{folder}:{os.defpath}"})
    check_each_ran_once(folder / "packed", tasks)
    calls = Counter((folder / "calls").read_text().split())
    jobs = len(list(folder.glob("snug-run/*/journal/1.*.jsonl")))
    print(f"sbatch --array  {tasks} jobs  {plain_s:.1f} s")
    print(f"snug --on slurm  {jobs} jobs  {snug_s:.1f} s: {plain_s / snug_s:.1f} times as fast")
    print(
        f"{sum(calls.values())} scheduler calls:", ", ".join(f"{n} {c}" for c, n in calls.items())
    )


def on_slurm(tasks):
    if os.geteuid() != 0 or not shutil.which("slurmctld", path="/usr/sbin"):
        print("Slurm: left out, since its lab needs root and 'tests/lab/slurm-lab install'")
        return
    with tempfile.TemporaryDirectory(prefix="snug-lab-") as lab:
        subprocess.run([LAB, "start", lab, "--set", f"MaxArraySize={tasks + 1}"], check=True)
        try:
            compare(Path(lab), tasks)
        finally:
            subprocess.run([LAB, "stop", lab], check=True)


def main(tasks="1000", simulated="1000000"):
    on_slurm(int(tasks))
    if SIMULATION.exists():
        subprocess.run([SIMULATION, simulated], check=True)
    else:
        print("simulation: left out, since it is built by 'make test'")


if __name__ == "__main__":
    main(*sys.argv[1:])
