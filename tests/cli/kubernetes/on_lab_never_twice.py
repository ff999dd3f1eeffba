"""Faults of the cluster, under which no task runs twice."""

import json
import signal

from clusters import WAIT
from scenarios import GPU_NODE, assert_one_error, kill, scenario, set_ttl, slowly

LOST = "node.kubernetes.io/lost:NoExecute"  # as "unreachable", which Kubernetes would take off
TIMED_OUT = "echo 'Error from server (Timeout): request did not complete' >&2; exit 1"


@scenario
def a_create_times_out_and_succeeds(ns):
    ns.wrap("kubectl", f'case "$*" in *create*) $real "$@" >/dev/null; {TIMED_OUT}; esac')
    ns.run(words="a")
    ns.assert_each_ran_once("a")
    assert len(ns.get("jobs")) == len(ns.leases()) == 1


@scenario
def a_create_times_out_and_succeeds_much_later(ns):
    hold = f"test -e late.json || {{ cat > late.json; {TIMED_OUT}; }}"
    ns.wrap("kubectl", f'case "$*" in *create*=name) {hold}; esac')
    ns.run(words="a")
    late = ns.admin("create", "--filename", ns.snug.dir / "late.json", "--output=name").strip()
    ns.admin("wait", "--for=condition=Failed", "--timeout=500s", late)
    ns.assert_each_ran_once("a")


def assert_interrupted_once(ns, process):
    ns.await_runs(2)
    ns.let_go()
    ns.finish(process)
    assert ns.attempts("a", "status") == ["interrupted", "ok"]


@scenario
def a_job_is_suspended_and_resumed(ns):
    process = ns.start("--partition", "queue", words="a")
    ns.await_runs(1)
    job = ns.job()
    assert ns.get("jobs")[0]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "queue"
    ns.admin("patch", "job", job, "--patch", '{"spec": {"suspend": true}}')
    ns.await_runs(2)
    process.send_signal(signal.SIGSTOP)  # or it could delete the Job first
    ns.admin("patch", "job", job, "--patch", '{"spec": {"suspend": false}}')
    ns.let_go()
    ns.admin("wait", "--for=condition=Failed", "--timeout=500s", f"job/{job}")
    process.send_signal(signal.SIGCONT)
    assert_interrupted_once(ns, process)
    assert ns.runs() == {"a": 2}


@scenario
def a_job_that_stays_suspended_is_removed(ns):
    process = ns.start(words="a")
    ns.await_runs(1)
    ns.admin("patch", "job", ns.job(), "--patch", '{"spec": {"suspend": true}}')
    assert_interrupted_once(ns, process)
    assert ns.job() not in [job["metadata"]["name"] for job in ns.get("jobs")]


@scenario
def a_pod_is_deleted(ns):
    process = ns.start(words="a")
    ns.await_runs(1)
    ns.admin("delete", "pods", "--all", "--wait=false")
    assert_interrupted_once(ns, process)
    assert ns.runs() == {"a": 2}


@scenario
def a_pod_is_evicted(ns):
    process = ns.start(words="a")
    ns.await_runs(1)
    name = ns.get("pods")[0]["metadata"]["name"]
    eviction = dict(apiVersion="policy/v1", kind="Eviction", metadata={"name": name})
    path = f"/api/v1/namespaces/{ns.name}/pods/{name}/eviction"
    ns.admin("create", "--raw", path, "--filename=-", input=json.dumps(eviction))
    assert_interrupted_once(ns, process)


@scenario
def a_pod_on_a_node_that_is_cut_off_goes_on_writing(ns):
    """The Job and its pod vanish, and another coordinator takes over."""
    with GPU_NODE:
        first = ns.start("--gpus", "1", words="a")
        ns.await_runs(1)
        ns.lab.command("link", "g1", "down")
        try:
            ns.admin("taint", "node", "g1", LOST)
            slowly(lambda: "deletionTimestamp" in ns.get("pods")[0]["metadata"])
            kill(first)
            ns.admin("delete", "jobs,pods", "--all", "--force", "--grace-period=0")
            assert ns.snug.statuses() == {"a": "running"}
            second = ns.start("--gpus", "1", words="a")
            assert any("taking over 1 job" in line for line in second.stderr)
            ns.let_go()
            ns.finish(second)
        finally:
            ns.lab.command("link", "g1", "up")
            ns.admin("taint", "node", "g1", f"{LOST}-")
    ns.assert_each_ran_once("a")


@scenario
def a_job_is_removed_by_its_ttl(ns):
    process = ns.start(words="a")
    ns.await_runs(1)
    job = ns.job()
    kill(process)
    set_ttl(ns, job, 0)
    ns.let_go()
    slowly(lambda: not ns.get("jobs"))
    ns.run(command=WAIT, words="a")
    ns.assert_each_ran_once("a")


@scenario
def a_wrong_namespace_or_context_at_resume(ns):
    first = ns.start(words="a")
    ns.await_runs(1)
    kill(first)
    for wrong in (["--namespace", "lab"], ["--context", "other"]):
        done = ns.run(*wrong, command=WAIT, words="a", expect=None)
        assert_one_error(done, f"--namespace {ns.name} --context lab")
    ns.snug.shell("kubectl config use-context other")
    assert ns.snug.statuses() == {"a": "running"}
    second = ns.start(words="a")
    assert any("taking over 1 job" in line for line in second.stderr)
    ns.let_go()
    ns.finish(second)
    ns.assert_each_ran_once("a")
