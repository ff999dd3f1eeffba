"""How status, merge and report grow with the number of tasks.

usage: readers.py [TASKS...]

The runs are synthetic, written in the format of docs/format.md, so that a million tasks take
seconds to set up. The peer is Python's json module, parsing the same journal and keeping nothing.
"""

import json
import random
import sys
import tempfile
import zlib
from pathlib import Path

from timing import MIB, SNUG, print_head, print_row, timed

PEER = "import json\nfor line in open('snug-run/big/journal/1.jsonl'): json.loads(line)"
COMMANDS = [["status"], ["status", "--json"], ["merge"], ["report"]]


def write(file, kind, /, **fields):
    text = json.dumps({"e": kind, **fields}, separators=(",", ":"))[:-1]
    file.write(f'{text},"crc":"{zlib.crc32(text.encode()):08x}"}}\n')


def write_attempts(journal, task, at, rng):
    """Memory follows the input's size, and one task in a hundred needs a second attempt."""
    size = int(rng.lognormvariate(10, 1))
    need = int((20 * MIB + size * 800) * rng.uniform(0.8, 1.2))
    limits = [256 * MIB] + [max(384 * MIB, need + MIB)] * (need > 256 * MIB)
    for n, limit in enumerate(limits, 1):
        same = dict(at=at, id=task, n=n, request={"mem": limit, "time": 600, "cpus": 1})
        write(journal, "start", **same, command=["analyse", task])
        elapsed = round(size / 20000 * rng.uniform(0.5, 2), 3)
        same.update(started=at, elapsed=elapsed, cpu=elapsed, peak_mem=min(need, limit))
        same.update(input={"size": size, "mtime_ns": 1, "hash": f"{size + 1:016x}"})
        if need > limit:
            write(journal, "end", **same, status="out_of_memory", signal=9)
        else:
            result = {"energy": -rng.random(), "cell": {"a": rng.random(), "atoms": size}}
            write(journal, "end", **same, status="ok", exit=0, stdout=json.dumps(result))


def write_run(root, count):
    rng = random.Random(1)
    for folder in "journal", "tasks":
        (root / folder).mkdir(parents=True)
    with open(root / "journal/1.jsonl", "w") as journal, open(root / "tasks/0.jsonl", "w") as tasks:
        settings = {"collect": {"format": "json"}}
        write(journal, "header", format=1, runner=1, tasks="0", settings=settings)
        write(tasks, "columns")
        for i in range(count):
            write(tasks, "task", id=f"cifs/s{i:07}.cif", kind="file")
            write_attempts(journal, f"cifs/s{i:07}.cif", 1.7e9 + i / 16, rng)
        write(journal, "stop", cause="finished")


def main(counts):
    print_head("reading a run", "tasks", "CPU, against the peer", "µs a task", "bytes a task")
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            write_run(Path(folder, "snug-run/big"), count)
            peer = timed([sys.executable, "-c", PEER], folder)
            for command in COMMANDS:
                cost = timed([SNUG, *command], folder)
                ratio = f"{cost.cpu_s / peer.cpu_s:.2f}"
                print_row(f"`{' '.join(command)}`", f"{count:,}", ratio, *cost.per_task(count))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [100_000, 1_000_000])
