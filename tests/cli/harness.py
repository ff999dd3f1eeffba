"""Runs the real binary, as an ordinary user, in a folder of the test's own."""

import json
import os
import re
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BUILD = Path(os.environ.get("SNUG_BUILD", ROOT / "build")).resolve()
SANITIZED = "SNUG_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
MIB = 2**20
GIB = 2**30
SANITIZER_EXIT = 99
NOBODY = 65534
# Root is exempt from permissions and some limits, so tests never run snug as root.
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def shared(path):
    """A file from the outside data sets, or a skip where they are absent."""
    if not (SHARED / path).exists():
        pytest.skip(f"{path} is not in a folder 'shared' beside the checkout")
    return SHARED / path


def wait_for(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


def sealed(record):
    """A journal's line for it, with the checksum."""
    record.pop("crc", None)
    text = json.dumps(record, separators=(",", ":"))[:-1]
    return f'{text},"crc":"{zlib.crc32(text.encode()):08x}"}}\n'


class Snug:
    """snug("run", ...) runs it to its end. `dir` is the working directory; `bin`, which is on
    PATH, holds snug and what tests/programs builds."""

    def __init__(self, directory, programs):
        self.dir = directory
        self.bin = programs
        self.started = []
        self.env = {
            "PATH": f"{programs}:{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(directory),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:verify_asan_link_order=0",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:print_stacktrace=1",
        }

    def popen(self, argv, env=None, cwd=".", **options):
        """Starts any program as snug would be started. It is killed when the test ends."""
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "surrogateescape",
            "umask": 0o022,
            "start_new_session": True,
        }
        if options.pop("binary", False):
            defaults.update(encoding=None, errors=None)
        process = subprocess.Popen(
            [word if isinstance(word, bytes) else str(word) for word in argv],
            cwd=self.dir / cwd,
            env={**self.env, **(env or {})},
            **{**defaults, **AS_USER, **options},
        )
        self.started.append(process)
        return process

    def start(self, *args, **options):
        return self.popen([self.bin / "snug", *args], **options)

    def call(self, argv, expect=0, input=None, timeout=120, **options):
        """Runs a program to its end. Its exit status must be `expect`, unless that is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.popen(argv, **options)
        out, err = process.communicate(input, timeout)
        assert process.returncode != SANITIZER_EXIT, err
        assert expect in (None, process.returncode), f"exit {process.returncode}\n{err}"
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def __call__(self, *args, **options):
        return self.call([self.bin / "snug", *args], **options)

    def shell(self, script, **options):
        return self.call(["/bin/sh", "-c", script], **options)

    def json(self, *args, **options):
        """The lines of standard output, parsed."""
        return [json.loads(line) for line in self(*args, **options).stdout.split("\n") if line]

    def tasks(self, *args):
        """status --json, by id."""
        return {task["id"]: task for task in self.json("status", "--json", *args)}

    def statuses(self, *args):
        return {id: task["status"] for id, task in self.tasks(*args).items()}

    def write(self, name, content="", executable=False):
        path = self.dir / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else os.fsencode(content))
        if executable:
            path.chmod(0o777)
        return path

    def read(self, name):
        return os.fsdecode((self.dir / name).read_bytes())

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()


def one_at_a_time(snug):
    """Flags under which slots are free and each task waits for the memory of the one before."""
    host = snug("site", "--on", "local").stdout
    number, unit = re.search(r"mem: ([\d.]+)(\w)", host).groups()
    return "-j", 4, "--mem", f"{number}{unit} * 0.6"
