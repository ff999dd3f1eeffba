"""Short tasks on a real Kubernetes.

usage: kubernetes.py [TASKS]

The peer is an Indexed Job with a pod for each task, 16 at once, on the same lab
(tests/lab/kube-lab, which needs root). snug is timed to its exit, and the Job only to its last
task. The server's count of requests includes those of the cluster's own parts.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cluster import check_each_ran_once
from timing import SNUG

LAB = Path(__file__).resolve().parents[1] / "tests/lab/kube-lab"
TOOLS = Path(os.environ.get("KUBE_LAB_TOOLS", "/opt/kube-lab"))
NOBODY = 65534
IMAGE = "localhost/busybox:lab"


def admin(lab, *words, input=None):
    argv = [lab / "bin/kubectl", f"--kubeconfig={lab}/keys/admin.conf", *words]
    env = {"HOME": str(lab / "state")}
    return subprocess.check_output(argv, input=input, text=True, env=env)


def requests_served(lab):
    metrics = admin(lab, "get", "--raw", "/metrics")
    return round(sum(map(float, re.findall(r"^apiserver_request_total\S+ (\S+)", metrics, re.M))))


def run_plain(lab, tasks):
    """Seconds taken."""
    container = {
        "name": "task",
        "image": IMAGE,
        "command": ["sh", "-c", "echo $JOB_COMPLETION_INDEX >> /work/plain"],
        "resources": {"limits": {"memory": "100Mi"}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    }
    pod = {
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": NOBODY},
        "containers": [container],
        "volumes": [{"name": "work", "persistentVolumeClaim": {"claimName": "shared"}}],
    }
    spec = dict(completionMode="Indexed", completions=tasks, parallelism=16, template={"spec": pod})
    job = dict(apiVersion="batch/v1", kind="Job", metadata={"name": "plain"}, spec=spec)
    submitted = time.time()
    admin(lab, "create", "--filename=-", input=json.dumps(job))
    admin(lab, "wait", "--for=condition=Complete", f"--timeout={60 + 10 * tasks}s", "job/plain")
    check_each_ran_once(lab / "shared/plain", tasks)
    return (lab / "shared/plain").stat().st_mtime - submitted


def run_snug(lab, tasks):
    """Seconds taken, and kubectl's log of its requests."""
    folder = lab / "shared"
    snug = shutil.copy(SNUG, folder)
    wrapper = folder / "kubectl"
    wrapper.write_text(f'#!/bin/sh\nexec {lab}/bin/kubectl -v=6 "$@" 2>>{folder}/calls\n')
    wrapper.chmod(0o755)
    config = str(lab / "etc/user.conf")
    env = {"PATH": f"{folder}:{os.defpath}", "KUBECONFIG": config, "HOME": str(folder)}
    options = f"--on kubernetes --image {IMAGE} --volume shared --mem 100M --time 1min".split()
    argv = [snug, "run", *options, "--", "echo {} >> packed", ":::", *map(str, range(tasks))]
    user = dict(user=NOBODY, group=NOBODY, extra_groups=[])
    start = time.monotonic()
    subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True, **user)
    seconds = time.monotonic() - start
    check_each_ran_once(folder / "packed", tasks)
    return seconds, (folder / "calls").read_text()


def compare(lab, tasks):
    before = requests_served(lab)
    snug_s, log = run_snug(lab, tasks)
    between = requests_served(lab)
    plain_s = run_plain(lab, tasks)
    served = requests_served(lab) - between
    pods = len(list(lab.glob("shared/snug-run/*/journal/1.*.jsonl")))
    calls = len(re.findall(r'"Response" verb=', log))
    print("| | Pods | Time | API calls by the client | Requests served in all |")
    print("|---|---|---|---|---|")
    print(f"| `Indexed Job` | {tasks:,} | {plain_s:.1f} s | | {served:,} |")
    speed = f"{snug_s:.1f} s: {plain_s / snug_s:.1f} times as fast"
    print(f"| `snug run --on kubernetes` | {pods} | {speed} | {calls} | {between - before:,} |")


def main(tasks="1000"):
    if os.geteuid() != 0 or not (TOOLS / "bin/kube-apiserver").exists():
        print("Kubernetes: left out, since its lab needs root and 'tests/lab/kube-lab install'")
        return
    with tempfile.TemporaryDirectory(prefix="snug-kube-") as lab:
        subprocess.run([LAB, "start", lab], check=True)
        try:
            compare(Path(lab), int(tasks))
        finally:
            subprocess.run([LAB, "stop", lab], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
