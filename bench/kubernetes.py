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
LOOK_S, STALL_S = 5, 120


def admin(lab, *words, input=None):
    argv = [lab / "bin/kubectl", f"--kubeconfig={lab}/keys/admin.conf", *words]
    env = {"HOME": str(lab / "state")}
    return subprocess.check_output(argv, input=input, text=True, env=env)


def requests_served(lab):
    metrics = admin(lab, "get", "--raw", "/metrics")
    return round(sum(map(float, re.findall(r"^apiserver_request_total\S+ (\S+)", metrics, re.M))))


def await_plain(lab, tasks):
    """`kubectl wait` would sit out its whole timeout on a Job that has failed or stalled."""
    done, moved = 0, time.monotonic()
    while done < tasks:
        time.sleep(LOOK_S)
        status = json.loads(admin(lab, "get", "job/plain", "--output=json")).get("status", {})
        if status.get("succeeded", 0) > done:
            done, moved = status["succeeded"], time.monotonic()
            print(f"Indexed Job: {done} of {tasks}", file=sys.stderr)
        if status.get("failed") or time.monotonic() > moved + STALL_S:
            pods = admin(lab, "get", "pods", "--field-selector=status.phase!=Succeeded")
            warnings = admin(lab, "get", "events", "--field-selector=type=Warning")
            sys.exit(f"the Indexed Job failed or stalled: {status}\n{pods}{warnings}")


def run_plain(lab, tasks):
    """Seconds taken. With no request for CPU, a pod would get next to none beside one that has."""
    container = {
        "name": "task",
        "image": IMAGE,
        "command": ["sh", "-c", "echo $JOB_COMPLETION_INDEX >> /work/plain"],
        "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "100Mi"}},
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
    await_plain(lab, tasks)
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
    ended = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, **user)
    seconds = time.monotonic() - start
    if ended.returncode:
        sys.exit(f"snug ended with status {ended.returncode}:\n{ended.stderr}")
    print(f"snug: {tasks} in {seconds:.1f} s", file=sys.stderr)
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
