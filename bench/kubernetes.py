"""Short tasks on a real Kubernetes.

usage: kubernetes.py [TASKS [TIMES]]

The peer is an Indexed Job with a pod for each task, 16 at once, on the same lab
(tests/lab/kube-lab, which needs root). snug is timed to its exit, and the Job only to its last
task. The Job is stopped once it has had TIMES as long as snug [12], since it would take many
minutes. The server's count of requests includes those of the cluster's own parts.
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
LOOK_S = 1


def admin(lab, *words, input=None):
    argv = [lab / "bin/kubectl", f"--kubeconfig={lab}/keys/admin.conf", *words]
    env = {"HOME": str(lab / "state")}
    return subprocess.check_output(argv, input=input, text=True, env=env)


def requests_served(lab):
    metrics = admin(lab, "get", "--raw", "/metrics")
    return round(sum(map(float, re.findall(r"^apiserver_request_total\S+ (\S+)", metrics, re.M))))


def run_plain(lab, tasks, limit_s):
    """Tasks done, and seconds taken. A pod with no request for CPU would get next to none."""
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
    proof = lab / "shared/plain"
    while len(done := proof.read_text().split() if proof.exists() else []) < tasks:
        if time.time() > submitted + limit_s:
            break
        time.sleep(LOOK_S)
    seconds = (proof.stat().st_mtime if len(done) == tasks else time.time()) - submitted
    status = json.loads(admin(lab, "get", "job/plain", "--output=json"))["status"]
    if status.get("failed") or not done or len(set(done)) < len(done):
        sys.exit(f"the Indexed Job did not work: {status}")
    return len(done), seconds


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


def compare(lab, tasks, times):
    before = requests_served(lab)
    snug_s, log = run_snug(lab, tasks)
    between = requests_served(lab)
    done, plain_s = run_plain(lab, tasks, times * snug_s)
    served = requests_served(lab) - between
    pods = len(list(lab.glob("shared/snug-run/*/journal/1.*.jsonl")))
    calls = len(re.findall(r'"Response" verb=', log))
    print("| | tasks done | pods | seconds | tasks a second | API calls | requests served |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, count, pods_used, seconds, own, served_in_all in [
        ("Indexed Job", done, done, plain_s, 1, served),
        ("`snug run --on kubernetes`", tasks, pods, snug_s, calls, between - before),
    ]:
        speed = f"{seconds:.1f} | {count / seconds:.1f}"
        print(f"| {name} | {count:,} | {pods_used:,} | {speed} | {own} | {served_in_all:,} |")
    print(f"\nsnug does {tasks / snug_s / (done / plain_s):.0f} times as many tasks a second.")


def main(tasks="1000", times="12"):
    if os.geteuid() != 0 or not (TOOLS / "bin/kube-apiserver").exists():
        print("Kubernetes: left out, since its lab needs root and 'tests/lab/kube-lab install'")
        return
    with tempfile.TemporaryDirectory(prefix="snug-kube-") as lab:
        subprocess.run([LAB, "start", lab], check=True)
        try:
            compare(Path(lab), int(tasks), float(times))
        finally:
            subprocess.run([LAB, "stop", lab], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
