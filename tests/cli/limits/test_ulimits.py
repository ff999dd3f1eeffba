"""At the limit on descriptors or processes, fewer tasks run at once and none is lost."""

import os
import resource

import pytest

from harness import AS_USER

WORDS = [str(n) for n in range(40)]


def limit(which, most):
    return {"preexec_fn": lambda: resource.setrlimit(which, (most, most))}


def few_processes(most):
    """The limit counts all of a user's processes, so the test needs a user of its own."""
    if not AS_USER:
        pytest.skip("only root can run snug as a user who has no other process")
    return {"user": 2**30 + os.getpid(), **limit(resource.RLIMIT_NPROC, most)}


def attempts(snug):
    return [[a["status"] for a in task["attempts"]] for task in snug.tasks().values()]


@pytest.mark.parametrize("most", [32, 64])
def test_results_are_published_with_few_descriptors(snug, most):
    script = "mkdir -p {out}/a/b $TMPDIR/a/b; echo {} >{out}/a/b/r"
    flags = ["--name", "n", "-j40", "--check", "test -s {out}/a/b/r"]
    done = snug("run", *flags, "--", script, ":::", *WORDS, **limit(resource.RLIMIT_NOFILE, most))
    assert done.stderr.count("'ulimit -n'") == 1
    assert attempts(snug) == [["ok"]] * 40
    assert [snug.read(f"snug-run/n/out/{word}/a/b/r").strip() for word in WORDS] == WORDS


def test_pipelines_run_with_few_processes(snug):
    done = snug("run", "-j40", "--", "sleep 0.1 | cat # {}", ":::", *WORDS, **few_processes(40))
    assert done.stderr.count("'ulimit -u'") == 1
    assert attempts(snug) == [["ok"]] * 40


# The first holds most of the processes until the second has failed to get its own.
CROWD = """import os, sys, threading, time
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
if sys.argv[1] == "second":
    wait_for("full")
stop = threading.Event()
try:
    for _ in range(25):
        threading.Thread(target=stop.wait, daemon=True).start()
except RuntimeError:
    open("failed", "w").close()
    raise
open("full", "w").close()
wait_for("failed")
"""


def test_a_task_that_its_neighbours_left_no_threads_uses_up_no_attempt(snug):
    snug.write("crowd.py", CROWD)
    command = ["-j2", "--attempts", "1", "--", "python3", "crowd.py", ":::", "first", "second"]
    done = snug("run", *command, **few_processes(45))
    assert "fewer tasks will run at once" in done.stderr
    assert attempts(snug) == [["ok"], ["interrupted", "ok"]]


def test_concurrency_rises_again_once_threads_are_available(snug):
    """The last two tasks wait for each other."""
    snug.write("crowd.py", CROWD)
    script = """case {} in first|second) exec python3 crowd.py {};;
        y|z) hog mark={} await=y await=z;; esac"""
    words = ["first", "second", *WORDS, "y", "z"]
    done = snug("run", "-j2", "--", script, ":::", *words, **few_processes(45))
    assert "fewer tasks will run at once" in done.stderr


def test_a_check_that_found_no_threads_is_repeated_without_its_task(snug):
    snug.write("crowd.py", CROWD)
    flags = ["-j2", "--check", "python3 crowd.py {}"]
    snug("run", *flags, "--", "true", ":::", "first", "second", **few_processes(45))
    assert (snug.dir / "failed").exists() and attempts(snug) == [["ok"], ["ok"]]


def test_a_task_that_cannot_get_its_threads_alone_has_failed(snug):
    snug.write("crowd.py", CROWD)
    snug("run", "--", "python3", "crowd.py", ":::", "first", expect=1, **few_processes(20))
    assert attempts(snug) == [["error"]]
