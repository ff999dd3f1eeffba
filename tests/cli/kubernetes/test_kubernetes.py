"""Campaigns on a real Kubernetes. Most of the time goes in waiting, so the scenarios run side by
side on one lab. Each needs one task's pod at a time, and two of them a detached coordinator's
beside it. The nodes hold all of those at once, so none can hold another up for ever."""

import importlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from pods import KubeLab, Namespace
from scenarios import SCENARIOS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kubernetes"), pytest.mark.timeout(1200)]

for subject in ("running", "images", "cleanup", "nodes", "causes", "never_twice", "detach"):
    pytest.register_assert_rewrite(f"on_lab_{subject}")
    importlib.import_module(f"on_lab_{subject}")


@pytest.fixture(scope="module")
def lab():
    made = KubeLab()
    yield made
    made.close()


@pytest.fixture(scope="module")
def outcomes(request, scratch, programs, lab):
    def play(function):
        ns = Namespace(scratch, programs, lab)
        try:
            function(ns)
        finally:
            ns.close()

    chosen = [
        item.callspec.params["function"]
        for item in request.session.items
        if "outcomes" in item.fixturenames and hasattr(item, "callspec")
    ]
    with ThreadPoolExecutor(6) as threads:
        yield {function: threads.submit(play, function) for function in reversed(chosen)}


@pytest.mark.parametrize("function", SCENARIOS, ids=lambda function: function.__name__)
def test_each_scenario_passes_on_a_real_cluster(outcomes, function):
    outcomes[function].result()


def test_tasks_go_on_while_the_api_server_is_paused(scratch, programs, lab, outcomes):
    """Last and alone, since it stops everybody's server."""
    for outcome in outcomes.values():
        outcome.exception()
    ns = Namespace(scratch, programs, lab)
    try:
        process = ns.start("-j", "1", words="ab")
        ns.await_runs(1)
        os.kill(lab.pid("apiserver"), signal.SIGSTOP)
        try:
            ns.let_go()
            (journal,) = ns.snug.dir.glob("snug-run/c/journal/1.1.jsonl")
            wait_for(lambda: '"e":"end"' in journal.read_text(), 500)
        finally:
            os.kill(lab.pid("apiserver"), signal.SIGCONT)
        ns.finish(process)
        ns.assert_each_ran_once("ab")
    finally:
        ns.close()
