import os
import shutil
import signal
import tempfile
from pathlib import Path

import hypothesis
import pytest

from clusters import background, cluster, make_cluster  # noqa: F401 (fixtures)
from gpus import Nvidia
from harness import AS_USER, BUILD, Snug
from processes import let_skip_time

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    """Under nohup or `&` some signals are ignored, and every child would inherit that. A handler
    that does nothing ignores them for this process alone."""
    for number in signal.Signals:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture(scope="session")
def scratch():
    """A folder that the ordinary user can reach, which the checkout may not be."""
    if AS_USER:
        os.umask(0)  # so that the user can change what the tests create
    path = Path(tempfile.mkdtemp(prefix="snug-test-")).resolve()
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(scope="session")
def programs(scratch):
    path = scratch / "bin"
    path.mkdir()
    for program in [BUILD / "snug", *BUILD.glob("programs/*")]:
        shutil.copy(program, path)
    return path


@pytest.fixture
def snug(scratch, programs):
    directory = Path(tempfile.mkdtemp(dir=scratch))
    directory.chmod(0o777 if AS_USER else 0o755)
    harness = Snug(directory, programs)
    yield harness
    harness.close()
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def skips_time(snug):
    """Lets a task move snug's clock on, with `hog skip=SECONDS`. An idle minute is a stall."""
    let_skip_time(snug)


@pytest.fixture
def nvidia(snug):
    return Nvidia(snug)
