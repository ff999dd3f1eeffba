"""How long the report of a large run takes to open, in headless Chromium.

usage: report.py [TASKS...]

Each time runs from starting the browser to a screenshot of the page, whose scripts draw its plots
and its table as it loads. The peer is an empty page, so the difference is the report's.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from readers import write_run
from timing import SNUG, medians, print_head, print_row, timed

FLAGS = "headless disable-gpu no-first-run disable-background-networking disable-component-update"
FLAGS += " disable-dev-shm-usage window-size=1100,4000 user-data-dir=profile screenshot=page.png"


def main(count):
    flags = FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0)
    browser = ["chromium", *(f"--{flag}" for flag in flags)]
    with tempfile.TemporaryDirectory() as folder:
        empty, page = Path(folder, "empty.html"), Path(folder, "report.html")
        empty.write_text("<!doctype html><title>empty</title>")
        write_run(Path(folder, "snug-run/big"), count)
        timed([SNUG, "report", "-o", str(page)], folder)
        commands = {
            "an empty page": [*browser, empty.as_uri()],
            f"the report, of {page.stat().st_size / 1e6:.1f} MB": [*browser, page.as_uri()],
        }
        costs = medians(commands, folder, 5)
    print_head(f"opening {count:,} tasks", "seconds", "wall ratio")
    for name, cost in costs.items():
        print_row(name, f"{cost.wall_s:.2f}", f"{cost.wall_s / costs['an empty page'].wall_s:.2f}")


if __name__ == "__main__":
    if shutil.which("chromium"):
        for tasks in sys.argv[1:] or ["100000", "1000000"]:
            main(int(tasks))
    else:
        print("\nChromium is not installed, so the report's benchmark is left out")
