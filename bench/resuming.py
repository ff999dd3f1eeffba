"""What it costs to know that results are current.

usage: resuming.py [TASKS] [TASKS_FOR_MEMORY]

Each task of a sheet has two files of its own and a shared one, and make has the same graph. The
system calls are counted by strace, where that is installed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import MIB, SNUG, medians, print_head, print_ratios, print_row, timed

MAKEFILE = """\
all: $(patsubst in/%_1.fq,done/%,$(wildcard in/*_1.fq))
done/%: in/%_1.fq in/%_2.fq ref.fa
\tfalse
"""
# A worker, since starting a process for each task would take most of the benchmark's time.
FUNCTION = "def f(row):\n    return 1\n"
RUN = [SNUG, "run", "--name", "c", "--quiet", "--python", "f.py:f", "--recycle", "0"]
SHEET = [*RUN, "--table", "sheet.csv", "--depends", "ref.fa"]
MAKE = ["make", "-r"]
ADDITIONS = 100


def write_sheet(root, stems):
    (root / "f.py").write_text(FUNCTION)
    (root / "ref.fa").write_bytes(b"A" * 8 * MIB)
    with open(root / "sheet.csv", "w") as sheet:
        sheet.write("id,r1,r2\n")
        sheet.writelines(f"s{i},{stem}_1.fq,{stem}_2.fq\n" for i, stem in enumerate(stems))
    time.sleep(3)  # snug does not trust the timestamp of a file that was only just written


def write_mates(folder, names):
    folder.mkdir()
    for name in names:
        for mate in 1, 2:
            (folder / f"{name}_{mate}.fq").write_text(f"{name}_{mate}.fq")


def write_project(root, count):
    names = [f"s{i}" for i in range(count)]
    (root / "Makefile").write_text(MAKEFILE)
    write_mates(root / "in", names)
    write_sheet(root, (f"in/{name}" for name in names))
    (root / "done").mkdir()  # last, so that make finds it newer than the rest
    for name in names:
        (root / "done" / name).touch()


def write_linked_project(root, count):
    """Every task has paths of its own, but through links to one folder, so few files are made."""
    write_mates(root / "files", (f"{i:03}" for i in range(1000)))
    (root / "in").mkdir()
    for i in range(0, count, 1000):
        (root / f"in/{i // 1000:03}").symlink_to("../files")
    write_sheet(root, (f"in/{i // 1000:03}/{i % 1000:03}" for i in range(count)))


def trace(argv, folder):
    """The calls that name a file."""
    with tempfile.NamedTemporaryFile("r") as log:
        traced = ["strace", "-f", "-qq", "-e", "trace=%file", "-o", log.name, *argv]
        subprocess.run(traced, cwd=folder, check=True, capture_output=True)
        return [line for line in log if "resumed>" not in line]


def print_calls(name, argv, folder, count):
    calls = trace(argv, folder)
    shared = [call for call in calls if '"ref.fa"' in call]
    opened = [call for call in calls if re.search(r'open\w*\(.*"(ref\.fa|in/s)', call)]
    print_row(f"`{name}`", f"{len(calls) / count:.2f}", str(len(shared)), str(len(opened)))


def count_calls(root, count):
    print_head("system calls", "on files, a task", "on the shared file", "inputs opened")
    print_calls("make", MAKE, root, count)
    print_calls("snug", SHEET, root, count)
    for name in "ref.fa", "in/s0_1.fq":
        (root / name).touch()
    time.sleep(3)
    print_calls("snug, after touching two files", SHEET, root, count)
    print_calls("snug, once more", SHEET, root, count)


def resume(count):
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), count)
        timed(SHEET, folder)
        costs = medians({"`make -r`": MAKE, "`snug run`": SHEET}, folder, 3)
        print_ratios(f"finding {count:,} tasks of three files up to date", costs)
        if shutil.which("strace"):
            count_calls(Path(folder), count)


def memory(count):
    print_head(f"{count:,} tasks of three files", "CPU µs a task", "bytes a task")
    with tempfile.TemporaryDirectory() as folder:
        write_linked_project(Path(folder), count)
        for name, argv in ("first run", SHEET), ("resume", SHEET), ("status", [SNUG, "status"]):
            print_row(f"`{name}`", *timed(argv, folder).per_task(count))


def disk_bytes(folder):
    return sum(path.lstat().st_blocks * 512 for path in Path(folder, "snug-run").rglob("*"))


def grow(count):
    title = f"adding one input to {count:,}, {ADDITIONS} times"
    print_head(title, "MiB more on disk", "CPU of `status`, after to before")
    for way in "--list", ":::":
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "f.py").write_text(FUNCTION)
            names = [f"data/sample_{i:06}.fastq.gz" for i in range(count)]
            sizes, readings = [], []
            for added in range(ADDITIONS + 1):
                Path(folder, "list").write_text("\n".join(names) + "\n")
                timed([*RUN, way, *(["list"] if way == "--list" else names)], folder)
                names.insert(added * 7919 % count, f"data/late_{added}.fastq.gz")
                if added in (0, ADDITIONS):
                    sizes.append(disk_bytes(folder))
                    readings.append(medians({"": [SNUG, "status"]}, folder, 9)[""].cpu_s)
        growth = (sizes[1] - sizes[0]) / MIB
        print_row(f"`{way}`", f"{growth:.2f}", f"{readings[1] / readings[0]:.2f}")


if __name__ == "__main__":
    tasks = int(sys.argv[1]) if sys.argv[1:] else 100_000
    resume(tasks)
    memory(int(sys.argv[2]) if sys.argv[2:] else 10 * tasks)
    grow(max(tasks // 10, 1))
