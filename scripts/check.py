"""Runs the project's checks, and ends with a count. `make test` and `make lint` call this.

There are two builds: build/, as users get it, and build-sanitize/, under ASan and UBSan, which
also holds the fuzzers. The tests of the binary mostly wait, so what only needs a core (the
second build, lint and fuzzing) runs beside them, at a low priority.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, List, Optional, Sequence
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PLAIN, SANITIZED = Path("build"), Path("build-sanitize")
CORES = len(os.sched_getaffinity(0))
NICE = ["nice", "-n", "15"]
FUZZ_RUNS = 20000
STAGES = ["lint", "unit", "cli", "sanitize", "fuzz"]

Job = Callable[[], None]


class Tally:
    """The outcome of every check. Threads only append to it."""

    def __init__(self) -> None:
        self.outcomes: List[str] = []
        self.failures: List[str] = []
        self.began = time.monotonic()

    def add(self, outcome: str, name: str, output: str = "") -> None:
        self.outcomes.append(outcome)
        if outcome == "failed":
            self.failures.append(name)
        if output:
            print(f"\n{outcome.upper()} {name}\n{output.rstrip()}", flush=True)

    def announce(self, what: str) -> None:
        print(f"== {time.monotonic() - self.began:4.0f} s: {what}", flush=True)

    def close(self) -> int:
        self.announce("done")
        for name in self.failures:
            print(f"failed: {name}")
        count = Counter(self.outcomes)
        print(f"{count['passed']} passed, {count['failed']} failed, {count['skipped']} skipped")
        return 1 if count["failed"] or not count["passed"] else 0


def capture(argv: Sequence[object], seconds: int = 1200) -> "subprocess.CompletedProcess[str]":
    words = [str(word) for word in argv]
    try:
        return subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(words, 1, f"still running after {seconds} s")


def complaint(done: "subprocess.CompletedProcess[str]") -> str:
    """The end of what a failed program printed, without a build's lines of progress."""
    text = re.sub(r"(?m)^\[[ \d/%]+\] .*\n", "", done.stdout)
    return text[-20000:] or f"exit {done.returncode}"


def check(tally: Tally, name: str, argv: Sequence[object], seconds: int = 1200) -> bool:
    done = capture([*NICE, *argv], seconds)
    if done.returncode:
        tally.add("failed", name, complaint(done))
    else:
        tally.add("passed", name)
    return done.returncode == 0


def has_fuzzer() -> bool:
    if not shutil.which("clang"):
        return False
    runtime = Path(capture(["clang", "-print-runtime-dir"]).stdout.strip())
    return any(runtime.glob("libclang_rt.fuzzer*"))


def build_command(directory: Path, target: str = "all") -> List[object]:
    options = ["-DSNUG_TESTS=ON"] + ["-DSNUG_WERROR=ON"] * ("CI" in os.environ)
    if directory == SANITIZED:
        options += ["-DSNUG_SANITIZE=ON"]
        options += ["-DCMAKE_C_COMPILER=clang", "-DSNUG_FUZZ=ON"] * has_fuzzer()
    return ["scripts/build", directory, target, *options]


def project_files() -> List[Path]:
    found = []
    for folder, folders, names in os.walk("."):
        folders[:] = [f for f in folders if not re.match(r"build|snug-run|__|\.(?!ci$)", f)]
        found += [Path(folder, name) for name in names]
    return sorted(path for path in found if path.is_file())


def written_in(path: Path, suffix: str, interpreter: bytes) -> bool:
    with path.open("rb") as file:
        return path.suffix == suffix or bool(re.match(b"#!.*" + interpreter, file.readline(100)))


def llvm14(name: str) -> Optional[str]:
    for program in (f"{name}-14", name):
        if shutil.which(program) and "version 14." in capture([program, "--version"]).stdout:
            return program
    return None


def lint_jobs(tally: Tally) -> Iterator[Job]:
    files = project_files()
    sources = [path for path in files if path.suffix in (".c", ".h")]
    python = [path for path in files if written_in(path, ".py", b"python")]
    shell = [path for path in files if written_in(path, ".sh", rb"\b(ba)?sh\b")]
    shipped = [path for path in python if path.parts[0] in ("src", "scripts")]
    commands = {
        "includes": [sys.executable, "scripts/check_includes.py"],
        "modules": [sys.executable, "scripts/check_modules.py", "--unused", PLAIN],
        # A static library hides a function that two modules define; one object of it all cannot.
        "symbols": ["ld", "-r", "--whole-archive", PLAIN / "libsnuglib.a", "-o", PLAIN / "all.o"],
        "shellcheck": ["shellcheck", "-x", *shell],
        "flake8": [sys.executable, "-m", "flake8", *python],
        "mypy": [sys.executable, "-m", "mypy", "--check-untyped-defs", *shipped],
    }
    formatter, tidy = llvm14("clang-format"), llvm14("clang-tidy")
    if formatter:
        commands["clang-format"] = [formatter, "--dry-run", "--Werror", *sources]
    else:
        tally.add("skipped", "clang-format", "release 14 is not installed")
    if tidy:
        for path in sorted(sources, key=lambda path: -path.stat().st_size):
            if path.suffix == ".c":
                commands[f"clang-tidy {path}"] = [tidy, "-p", PLAIN, "--quiet", path]
    else:
        tally.add("skipped", "clang-tidy", "release 14 is not installed")
    return (partial(quiet_check, tally, name, argv) for name, argv in commands.items())


def quiet_check(tally: Tally, name: str, argv: Sequence[object]) -> None:
    """Lint counts when it fails, but a clean file is not a test that passed."""
    done = capture([*NICE, *argv])
    if done.returncode:
        tally.add("failed", name, complaint(done))
    elif not name.startswith("clang-tidy "):
        tally.add("passed", name)


def run_unit(tally: Tally, program: Path) -> None:
    done = capture([program], 600)
    for word in re.findall(r"^\[ +(OK|SKIPPED) +\] \w+$", done.stdout.split("run.\n")[0], re.M):
        tally.add("passed" if word == "OK" else "skipped", str(program))
    if done.returncode:
        tally.add("failed", str(program), complaint(done))


def unit_jobs(tally: Tally, build: Path) -> Iterator[Job]:
    for source in sorted(Path("tests/unit").rglob("test_*.c")):
        yield partial(run_unit, tally, build / "tests" / source.stem)


def run_fuzzer(tally: Tally, source: Path, seconds: int) -> None:
    """For a fixed number of seeded runs; or, given seconds, on a corpus that is kept."""
    name = source.stem[len("fuzz_") :]
    seeds, words = source.with_name(name), source.with_name(f"{name}.dict")
    corpus = SANITIZED / "corpus" / name
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True, exist_ok=True)
    argv: List[object] = [SANITIZED / "tests" / source.stem, f"-artifact_prefix={corpus}-"]
    argv += [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={FUZZ_RUNS}"]
    argv += [f"-dict={words}"] * words.exists() + ["-verbosity=0", "-timeout=120", corpus]
    check(tally, source.stem, argv + [seeds] * seeds.is_dir(), seconds + 1200)


def fuzz_jobs(tally: Tally, seconds: int) -> Iterator[Job]:
    for source in sorted(Path("tests/fuzz").glob("fuzz_*.c")):
        if has_fuzzer():
            yield partial(run_fuzzer, tally, source, seconds)
        else:
            tally.add("skipped", source.stem, "clang with libFuzzer is not installed")


def run_pytest(tally: Tally, build: Path, *options: str) -> None:
    tally.announce(f"tests of {build}/snug")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        argv = [sys.executable, "-m", "pytest", "-q", "--durations=5", f"--junitxml={report}"]
        argv += ["-n", str(min(2 * CORES, 16)), "--dist", "loadgroup", *options]
        status = subprocess.call(argv, env={**os.environ, "SNUG_BUILD": str(build)})
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    failures = 0
    for case in cases:
        marks = {child.tag for child in case}
        failed = bool(marks & {"failure", "error"})
        failures += failed
        outcome = "failed" if failed else "skipped" if "skipped" in marks else "passed"
        tally.add(outcome, f"{case.get('classname')}::{case.get('name')} ({build})")
    if status and not failures:
        tally.add("failed", f"pytest ({build})", f"exit {status}")


def run_stages(tally: Tally, stages: Sequence[str], fuzz_seconds: int) -> None:
    if {"lint", "unit", "cli"} & set(stages):
        tally.announce(f"building {PLAIN}/")
        if not check(tally, "build", build_command(PLAIN)):
            return
    with ThreadPoolExecutor(CORES) as pool:
        second = None
        if {"sanitize", "fuzz"} & set(stages):
            second = pool.submit(check, tally, "sanitized build", build_command(SANITIZED))
        jobs = list(unit_jobs(tally, PLAIN)) if "unit" in stages else []
        jobs += lint_jobs(tally) if "lint" in stages else []
        waiting = [pool.submit(job) for job in jobs]
        if "cli" in stages:
            run_pytest(tally, PLAIN)
        if second and second.result():
            jobs = list(unit_jobs(tally, SANITIZED)) if "sanitize" in stages else []
            jobs += fuzz_jobs(tally, fuzz_seconds) if "fuzz" in stages else []
            waiting += [pool.submit(job) for job in jobs]
            if "sanitize" in stages:
                run_pytest(tally, SANITIZED, "-m", "not slow")
        tally.announce("waiting for " + ", ".join(s for s in stages if s != "cli"))
        for future in waiting:
            future.result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"among {', '.join(STAGES)} (default: all)")
    parser.add_argument("--fuzz-seconds", type=int, default=0, help="for each fuzzer")
    args = parser.parse_args()
    if set(args.stages) - set(STAGES):
        parser.error(f"the stages are: {', '.join(STAGES)}")
    os.chdir(ROOT)
    tally = Tally()
    run_stages(tally, args.stages or STAGES, args.fuzz_seconds)
    return tally.close()


if __name__ == "__main__":
    sys.exit(main())
