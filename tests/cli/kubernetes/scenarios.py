"""What the scenarios in on_lab_*.py share. test_kubernetes.py plays them."""

import json
import subprocess
import threading
import time

from harness import wait_for

SCENARIOS = []
GPU_NODE = threading.Lock()  # one scenario cuts that node off
SMALL = ("small", "lab.small", dict(cpus=1, mem="300M", price=1))
LARGE = ("large", "lab.large", dict(cpus=1, mem="3G", price=10))
DAY = 86400


def scenario(function):
    SCENARIOS.append(function)
    return function


def slowly(condition):
    """wait_for, for a condition that runs a program."""
    return wait_for(lambda: condition() or time.sleep(1), 500)


def kill(process):
    process.kill()
    process.wait()


def pod_of(job):
    return job["spec"]["template"]["spec"]


def assert_one_error(done, *fragments):
    assert done.returncode == 2 and done.stderr.count("error: ") == 1, done.stderr
    assert all(fragment in done.stderr for fragment in (*fragments, "help: ")), done.stderr


def all_jobs_have_ended(ns):
    for job in ns.get("jobs"):
        ended = [c["type"] for c in job["status"].get("conditions", []) if c["status"] == "True"]
        if not {"Complete", "Failed"} & set(ended):
            return False
    return True


def set_ttl(ns, name, seconds):
    patch = json.dumps({"spec": {"ttlSecondsAfterFinished": seconds}})
    ns.admin("patch", "job", name, "--patch", patch)


def assert_is_renewed(ns, job, at_least=DAY - 7200):
    (owner,) = job["metadata"]["ownerReferences"]
    set_ttl(ns, owner["name"], 3000)
    field = "--output=jsonpath={.spec.ttlSecondsAfterFinished}"
    slowly(lambda: int(ns.admin("get", "job", owner["name"], field)) > at_least)


def libraries_of(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {word for word in listed.split() if word[0] == "/" and word[-1] != ":"}
