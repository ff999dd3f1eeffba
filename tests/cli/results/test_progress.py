"""What a run shows while it is live, on a real terminal and off one."""

import fcntl
import os
import re
import select
import struct
import termios

import pytest

from harness import wait_for

HELD = ["-j1", "--", "test {} != b || hog touch=35M await=go; printf 'out %s\\n' {}; test {} != a"]
COLOUR = re.compile(r"\033\[\d+m")


class Screen:
    """Runs snug on a terminal, and keeps all that it wrote there."""

    def __init__(self, snug, columns, env, *args):
        self.fd, child = os.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.process = snug.start(*args, stdout=child, stderr=child, env={"TERM": "xterm", **env})
        os.close(child)
        self.text = ""

    def read(self):
        """False once the terminal is closed."""
        try:
            while select.select([self.fd], [], [], 0)[0]:
                self.text += os.read(self.fd, 65536).decode()
        except OSError:
            return False
        return True

    def wait_to_show(self, pattern):
        return wait_for(lambda: self.read() and re.search(pattern, COLOUR.sub("", self.text)))

    def finish(self):
        """The lines as they look in the end."""
        wait_for(lambda: not self.read())
        os.close(self.fd)
        lines = COLOUR.sub("", self.text).split("\r\n")
        return [line.split("\r")[-1].replace("\033[K", "") for line in lines]


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}])
def test_the_live_line_is_drawn_and_leaves_no_trace(snug, env):
    screen = Screen(snug, 120, env, "run", "--name", "n", *HELD, ":::", "a", "b", "c")
    screen.wait_to_show(r"n:  \[=+> +\]  1/3  1 error, 1 running  3\d\S* MiB in use  \d+ s left")
    snug.write("go")
    lines = screen.finish()
    assert [line for line in lines if "out " in line and "snug" not in line] == ["out b", "out c"]
    assert not [line for line in lines if "running" in line]
    assert lines[-2].startswith("  snug resume")
    assert bool(COLOUR.search(screen.text)) == (not env)


def test_the_live_line_fits_a_narrow_terminal(snug):
    screen = Screen(snug, 30, {}, "run", *HELD, ":::", "a", "b", "c")
    screen.wait_to_show("1 running")
    drawn = re.findall(r"\r([^\r\n]*)\033\[K", COLOUR.sub("", screen.text))
    snug.write("go")
    screen.finish()
    assert 0 < max(map(len, drawn)) < 30


def test_output_with_no_line_end_is_not_erased(snug):
    script = "test {} = a || hog sleep=0.5; printf {}"
    screen = Screen(snug, 80, {}, "run", "-j1", "--", script, ":::", "a", "b")
    assert "ab" in screen.finish()


def test_a_dumb_terminal_and_a_pipe_get_plain_text(snug):
    command = ["run", "--rerun", "--", "sleep", ":::", "0.4"]
    screen = Screen(snug, 80, {"TERM": "dumb"}, *command)
    screen.finish()
    for text in screen.text.replace("\r\n", "\n"), snug(*command, binary=True).stderr.decode():
        assert "1 ok" in text and "\033" not in text and "\r" not in text


@pytest.mark.slow
def test_a_log_gets_a_plain_line_now_and_then(snug):
    run = snug.start("run", "--name", "n", *HELD, ":::", "a", "b", "c")
    assert any(line.startswith("n:  1/3  1 error, 1 running") for line in run.stderr)
