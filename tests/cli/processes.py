"""What tests need to know of processes that they did not start themselves."""

import contextlib
import os
import pty
import re
import select
import signal
from pathlib import Path

import pytest

from harness import AS_USER, wait_for


def stat_fields(pid):
    """Those after the name, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None


def state(pid):
    return (stat_fields(pid) or "X")[0]


def parent(pid):
    return int(stat_fields(pid)[1])


def is_gone(pid):
    return state(pid) in "XZ"


def marked(snug, name, count=1):
    """The process ids that `hog mark=NAME` wrote, once there are so many."""
    path = snug.dir / name
    wait_for(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [int(line) for line in path.read_text().split()]


def wakings(pid):
    """How often the process has gone to sleep, or None if it is gone."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        return None if is_gone(pid) else int(re.search(r"\nvoluntary_\w+:\s*(\d+)", status)[1])


def let_skip_time(snug):
    total = snug.write(".skipped", bytes(16))
    snug.env.update(LD_PRELOAD=str(snug.bin / "libskip.so"), SKIPPED=str(total))


def pass_time(snug, supervisor, seconds):
    """Under the `skips_time` fixture: moves snug's clock on, and has the supervisor look."""
    snug.call(["hog", f"skip={seconds}"])
    before = wakings(supervisor)

    def has_looked():
        with contextlib.suppress(ProcessLookupError):
            os.kill(supervisor, signal.SIGCHLD)
        now = wakings(supervisor)
        return now is None or now >= before + 2

    wait_for(has_looked)


HANG = "echo $$ >hung; kill -STOP $$"


def let_hang(snug, seconds):
    """Waits for a task's first process to run HANG, lets snug see it idle for so long, and returns
    its process id."""
    (task,) = marked(snug, "hung")
    wait_for(lambda: state(task) == "T")
    supervisor = parent(task)
    pass_time(snug, supervisor, 1)
    pass_time(snug, supervisor, seconds)
    return task


def kill_together(*pids):
    """So that none of them sees another's end."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(state(pid) == "T" for pid in pids))
    for pid in reversed(pids):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, pids)))


def on_small_disk(snug, options, script):
    """Runs a script for which the folder `small` is a tmpfs with these mount options."""
    private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mkdir -p small && mount -t tmpfs -o {options} none small"
    if snug.call([*private, mount], expect=None).returncode:
        pytest.skip("cannot mount a small file system in a user namespace")
    return snug.call([*private, f"{mount}; {script}"])


class Terminal:
    """An interactive bash on a terminal of its own, with job control, as a user has."""

    def __init__(self, snug):
        self.fd, theirs = pty.openpty()
        self.name = os.ttyname(theirs)
        if AS_USER:
            os.fchown(theirs, AS_USER["user"], AS_USER["group"])
        shell = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        snug.popen(
            shell, env={"PS1": "ready> ", "TERM": "dumb"}, start_new_session=False, **streams
        )
        os.close(theirs)
        self.unread = ""
        self.expect("ready> ")

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, text):
        """Returns all that was shown up to the text."""

        def shown():
            while select.select([self.fd], [], [], 0)[0]:
                self.unread += os.read(self.fd, 65536).decode(errors="replace")
            return text in self.unread

        try:
            wait_for(shown)
        except AssertionError:
            raise AssertionError(f"no {text!r} in {self.unread!r}") from None
        before, _, self.unread = self.unread.partition(text)
        return before

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
