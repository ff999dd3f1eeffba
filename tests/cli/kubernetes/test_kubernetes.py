"""Campaigns on a real Kubernetes. Most of the time goes in waiting, so the scenarios run side by
side on one lab. Each needs only one pod at a time, and so cannot hold another up for ever."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from clusters import COUNT, WAIT
from harness import BUILD, GIB, MIB, NOBODY, ROOT, wait_for
from pods import INSTANCE_TYPE, KubeLab, Namespace, manifest
from registry import Image, digest, serving

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kubernetes"), pytest.mark.timeout(1200)]

SCENARIOS = []
GPU_NODE = threading.Lock()  # one scenario cuts that node off
IMAGES = threading.Lock()  # the lab packs one image at a time
LOST = "node.kubernetes.io/lost:NoExecute"  # as "unreachable", which Kubernetes would take off
SMALL = ("small", "lab.small", dict(cpus=1, mem="300M", price=1))
LARGE = ("large", "lab.large", dict(cpus=1, mem="3G", price=10))
RULES = "- {match: no room, status: out_of_memory}\n"
STAGES = """
defaults: {time: 10min, budget: core-hours=100}
campaigns:
  copy:
    inputs: [in/]
    batch: 2
    max_mem: 300M
    command: echo batch >> runs; cat {} > {out}/copy
  total:
    gather: copy
    let: {n: 3}
    mem: n * 50M
    retries: 1
    checkpoint: state
    command: >-
      test -n "{checkpoint}" || { echo saved > {out}/state; exit 1; };
      head -c 70000000 /dev/zero > /dev/shm/more-than-64M; rm /dev/shm/more-than-64M;
      cat {checkpoint}; sort -u {copy.out}/copy
"""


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


def assert_is_renewed(ns, job):
    name, deadline = job["metadata"]["name"], job["spec"]["activeDeadlineSeconds"]
    ns.admin("patch", "job", name, "--patch", '{"spec": {"activeDeadlineSeconds": 3000}}')
    field = "--output=jsonpath={.spec.activeDeadlineSeconds}"
    slowly(lambda: int(ns.admin("get", "job", name, field)) > deadline - 60)


def make_image(ns, name, files):
    root = ns.top / name
    for path, source in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path)
    with IMAGES:
        return ns.lab.image(name, root)


def libraries_of(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {word for word in listed.split() if word[0] == "/" and word[-1] != ":"}


def debian_files(*packages):
    """Their files but for documents, with the libraries that those need."""
    listed = subprocess.check_output(["dpkg", "--listfiles", *packages], text=True).split("\n")
    files = [path for path in listed if os.path.isfile(path) and "/share/doc/" not in path]
    binaries = [path for path in files if "/share/" not in path]
    return {path[1:]: path for path in [*files, *libraries_of(*binaries), "/bin/sh"]}


def commands_of_the_manual():
    text = (ROOT / "docs/kubernetes.md").read_text().replace("\\\n", "")
    return [line[2:] for line in text.splitlines() if line.startswith("$ ")]


# ---- Running


@scenario
def tasks_run_as_the_user_with_the_images_environment(ns):
    ns.snug.env["SUBMITTERS"] = "private-1"
    command = 'echo "$(id -u) $PATH ${SUBMITTERS-none} $GIVEN" {}; ' + COUNT
    words = ["$(HOME)", "$$", "c"]
    ns.wrap("kubectl", 'case "$*" in *create*) tee -a created | $real "$@"; exit; esac')
    out = ns.run("--env", "GIVEN=private-2", "-k", command=command, words=words).stdout
    path = "/usr/local/bin:/usr/bin:/bin"
    assert out.splitlines() == [f"{NOBODY} {path} none private-2 {word}" for word in words]
    ns.assert_each_ran_once(words)
    assert ns.attempts("c", "host")[0] in ("n1", "n2")
    jobs = [json.loads(line) for line in ns.snug.read("created").splitlines()]
    assert jobs and "private-" not in json.dumps(jobs)
    for job in jobs:
        assert job["spec"]["completionMode"] == "Indexed"
    slowly(lambda: all_jobs_have_ended(ns))
    assert "already ok" in ns.run("--env", "GIVEN=private-2", command=command, words=words).stderr


@scenario
def many_tasks_share_a_pod_and_grow_in_place(ns):
    words = [str(size) for size in [*range(1, 20), 110]]
    options = ("--allocation", "cpus=1,mem=400M", "-j", "1", "--max-mem", "300M")
    ns.run(*options, command=COUNT + "; ./hog touch={}M sleep=0.2", words=words)
    ns.assert_each_ran_once(words)
    assert len({ns.job_of(word) for word in words}) < 5


@scenario
def a_folder_may_have_any_name(ns):
    folder = "$(TMPDIR) $$ $ORIGIN:'é"
    (ns.snug.dir / folder).mkdir()
    ns.snug.write(f"{folder}/setup.sh", "export FROM=setup; cd /")
    volume = ["--volume", f"work:{ns.snug.dir}", "--setup", "setup.sh"]
    argv = ["run", *ns.options()[:4], *volume, "--", "echo $FROM {}; pwd", ":::", "a"]
    out = ns.snug(*argv, cwd=folder, timeout=500).stdout
    assert out == f"setup a\n{ns.snug.dir / folder}\n"


@scenario
def an_installed_snug_in_an_image_with_no_c_library_and_no_bash(ns):
    ns.image = ns.lab.image_id("busybox")
    install = ["cmake", "--install", BUILD, "--prefix", ns.top]
    subprocess.run(install, capture_output=True)  # the program comes first, and is enough
    words = ns.args([], "test ! -e /lib && " + COUNT, "a")
    ns.snug.call([os.environ.get("SNUG_TEST_INSTALLED", ns.top / "bin/snug"), *words], timeout=500)
    ns.assert_each_ran_once("a")


@scenario
def an_image_with_one_file(ns):
    ns.image = make_image(ns, "bare", {"echo": shutil.which("busybox")})
    done = ns.snug("run", *ns.options(), "--", "/echo", ":::", "alone", timeout=500)
    assert done.stdout == "alone\n"


@scenario
def an_image_with_musl(ns):
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    if not loader:
        pytest.skip("musl is not installed")
    ns.image = make_image(ns, "musl", {str(loader)[1:]: loader, "bin/sh": shutil.which("busybox")})
    out = ns.run("--shell", "sh", command=f"{loader} 2>&1; : {{}}", words="a").stdout
    assert "musl libc" in out


@scenario
def a_run_keeps_to_the_image_that_its_tag_stood_for(ns):
    """The registry is on the small node's own loopback."""

    def run(words):
        return ns.run(*ns.site(SMALL), "--shell", "sh", "-k", command="tool {}", words=words)

    ns.image = f"localhost:5000/{ns.name}:1"
    first, second = Image("sh", version="v1"), Image("sh", version="v2")
    with ThreadPoolExecutor(1, initializer=ns.lab.enter_network, initargs=["n1"]) as on_node:
        with ExitStack() as stack:
            registry = on_node.submit(stack.enter_context, serving(first, 5000)).result()
            assert run("a").stdout == "v1 a\n"
            registry.image = second
            moved = run("a")
            assert moved.stdout == "v2 a\n" and "has changed" in moved.stderr
    offline = run("a")
    assert "already ok" in offline.stderr and "cannot ask the registry" in offline.stderr
    images = {pod_of(job)["containers"][0]["image"] for job in ns.get("jobs")}
    assert images == {f"{ns.image[:-2]}@{digest(each.manifest)}" for each in (first, second)}


@scenario
def stages_with_batches_learning_a_budget_and_a_checkpoint(ns):
    """The gather's first attempt leaves a checkpoint and fails. The file is as Windows saves it."""
    ns.snug.write("snug.yaml", STAGES.encode("utf-16"))
    for number in range(4):
        ns.snug.write(f"in/{number}", f"{number}\n")
    ns.snug("run", *ns.options(), timeout=900)
    assert ns.snug("cat", "--name", "total").stdout == "saved\n0\n1\n2\n3\n"
    assert sum(ns.runs().values()) == 2
    (gather,) = ns.snug.tasks("--name", "total").values()
    attempts = [(attempt["status"], attempt["mem"]) for attempt in gather["attempts"]]
    assert attempts == [("error", 150 * MIB), ("ok", 150 * MIB)]
    said = ns.run("--budget", "core-hours=0.01", words="a", expect=1).stderr
    assert "--budget" in said and "a" not in ns.runs()


@scenario
def the_manual_gets_a_user_running(ns):
    """In the manual's own pod, as its service account."""
    pod = manifest()["Pod"]
    program = ns.snug.bin / "snug"
    (ns.snug.dir / "tools").mkdir()
    for path in (program, ns.lab.dir / "bin/kubectl", *libraries_of(program)):
        shutil.copy(path, ns.snug.dir / "tools")
    ns.snug.write("seqs/a.fa", ">a\nACGT\n")
    ns.snug.write("align", '#!/bin/sh\necho "$1" >> runs\n', executable=True)
    pod["spec"]["containers"][0]["image"] = "localhost/glibc:lab"
    ns.apply(pod)
    ns.admin("wait", "--for=condition=Ready", "--timeout=500s", "pod/snug")
    script = "\n".join(commands_of_the_manual()).replace("-- align", "-- ./align")
    image = "localhost/busybox:lab"  # no registry has it, so a node's copy is looked up
    start = f"export PATH=/work/tools:$PATH LD_LIBRARY_PATH=/work/tools IMAGE={image}\n"
    out = ns.admin("exec", "snug", "--", "sh", "-ec", start + script)
    assert "one tiny job was submitted" in out and "problem" not in out
    assert ns.runs() == {"seqs/a.fa": 1}
    tiers = yaml.safe_load(ns.snug.read("site.yaml"))["tiers"]
    assert [(tier["name"], tier["mem"]) for tier in tiers] == [
        ("lab.small", "1G"),
        ("lab.large", "4G"),
        ("lab.gpu", "2G"),
    ]
    assert tiers[0]["selector"] == {INSTANCE_TYPE: "lab.small"}
    assert (tiers[2]["gpus"], tiers[2]["vram"]) == (2, "15G")
    assert tiers[2]["tolerations"] == ["nvidia.com/gpu"]


@scenario
def a_detached_coordinator_is_a_job_that_runs_the_next_stage_and_retries(ns):
    """It and its kubectl run in an image with no C library, and no modules for iconv."""
    ns.image = ns.lab.image_id("busybox")
    ns.snug.write("rules.yaml", RULES.encode("utf-16"))
    fail_once = "test $SNUG_ATTEMPT = 2 || { echo no room >&2; exit 1; }"
    ns.snug.write("task", f"#!/bin/sh\n{WAIT.replace('{}', '$1')}; {fail_once}", executable=True)
    ns.snug.write("a")
    stages = {"first": {"command": "true"}, "c": {"after": "first", "command": "./task {}"}}
    ns.snug.write("snug.yaml", json.dumps({"defaults": {"inputs": ["a"]}, "campaigns": stages}))
    options = ("--detach", "--mem", "100M", "--max-mem", "400M", "--rules", "rules.yaml")
    said = ns.snug("run", *ns.options(), *options, timeout=500).stderr
    assert "detached" in said and "to follow it" in said and "snug resume" not in said
    ns.await_runs(1)

    def coordinators_of_c():
        """It is made only once a task's pod has started. Those of the first stage end unrenewed."""
        jobs = [job for job in ns.get("jobs") if job["metadata"]["name"].startswith("c-")]
        return [job for job in jobs if pod_of(job)["automountServiceAccountToken"]]

    assert_is_renewed(ns, slowly(coordinators_of_c)[0])
    ns.let_go()
    slowly(lambda: ns.snug.tasks("--name", "c")["a"]["status"] == "ok")
    attempts = ns.snug.tasks("--name", "c")["a"]["attempts"]
    assert [attempt["status"] for attempt in attempts] == ["out_of_memory", "ok"]
    slowly(lambda: all_jobs_have_ended(ns))


@scenario
def a_job_is_renewed_and_cancel_deletes_only_snugs_own(ns):
    process = ns.start(words="a")
    ns.await_runs(1)
    (job,) = ns.get("jobs")
    assert_is_renewed(ns, job)
    spec = {"suspend": True, "template": {"spec": pod_of(job)}}
    ns.apply(dict(apiVersion="batch/v1", kind="Job", metadata={"name": "theirs"}, spec=spec))
    diagnose = ("diagnose", "--on", "kubernetes")
    slowly(lambda: "running" in ns.snug(*diagnose, ns.job(), expect=None).stdout)
    assert "suspended" in ns.snug(*diagnose, "theirs", expect=None).stdout
    ns.snug("cancel")
    process.communicate(timeout=500)
    slowly(lambda: ns.snug.statuses() == {"a": "cancelled"})
    slowly(lambda: all_jobs_have_ended(ns))
    assert "job.batch/theirs" in ns.admin("get", "jobs", "--output=name")


# ---- Nodes


@scenario
def a_task_takes_the_cheapest_tier_and_moves_when_it_outgrows_it(ns):
    options = (*ns.site(LARGE, SMALL), "--max-mem", "1G", "--grow", "4")
    ns.run(*options, command="./hog touch={}M sleep=1", words=["300"])
    attempts = ns.attempts("300", "status", "tier", "host")
    assert attempts[0] == ("out_of_memory", "small", "n1")
    assert attempts[-1] == ("ok", "large", "n2")


@scenario
def a_group_with_no_node_is_waited_for(ns):
    label = f"group-{ns.name}"
    tier = dict(name="group", cpus=1, mem="500M", selector={label: "yes"})
    ns.snug.write("site.yaml", json.dumps({"tiers": [tier]}))
    process = ns.start("--site", "site.yaml", command=COUNT, words="a")
    ns.job()
    slowly(lambda: "no node has room" in (ns.snug.tasks()["a"]["detail"] or ""))
    ns.admin("label", "node", "n2", f"{label}=yes")
    ns.finish(process)
    assert ns.attempts("a", "status", "host") == [("ok", "n2")]


@scenario
def gpus_are_asked_for_with_their_toleration(ns):
    with GPU_NODE:
        ns.run("--gpus", "1", "--vram", "4G", words="a")
    assert ns.attempts("a", "tier", "host") == [("lab.gpu", "g1")]
    limits = pod_of(ns.get("jobs")[0])["containers"][0]["resources"]["limits"]
    assert limits["nvidia.com/gpu"] == "1"


@scenario
def the_embedding_example_lands_on_the_cheap_tier(ns):
    """The lab's nodes stand for the cheapest and the dearest instance."""
    shutil.copytree(ROOT / "examples/embedding", ns.snug.dir, dirs_exist_ok=True)
    ns.snug.dir.chmod(0o777)
    site = ns.snug.read("cloud.yaml")
    site = site.replace("g6f.xlarge", "lab.gpu").replace("g6e.12xlarge", "lab.large")
    ns.snug.write("cloud.yaml", site)
    small = ["--mem", "100M", "--cpus", 1, "--pack", 4, "--env", "PATH=stand-in:/bin:/usr/bin"]
    with GPU_NODE:
        ns.snug("run", *ns.options(), *small, timeout=900)
    tasks = ns.snug.json("status", "--json")
    places = {(a["status"], a["tier"], a["host"]) for task in tasks for a in task["attempts"]}
    assert len(tasks) == 8 and places == {("ok", "gpu-3g", "g1")}
    vectors = ns.snug.dir.glob("snug-run/embed/out/**/embeddings.tsv")
    assert sum(len(path.read_text().splitlines()) for path in vectors) == 31
    ns.snug("report")
    assert "91% cheaper" in ns.snug.read("snug-run/report.html")


@scenario
def the_demo_runs_in_an_image_of_debians_packages(ns):
    molecules = Path("/usr/share/avogadro2/molecules")
    if not (molecules.is_dir() and all(map(shutil.which, ["xtb", "obabel", "dpkg"]))):
        pytest.skip("Debian's xtb, openbabel or libavogadro-data is not installed")
    image = make_image(ns, "demo", debian_files("dash", "xtb", "openbabel", "libopenbabel7"))
    for name in ("alcohols/ethanol.cml", "aromatics/benzene.cml"):
        ns.snug.write(f"molecules/{name}", (molecules / name).read_bytes())
    patience = ["--max-time", "10min"]  # for a busy machine
    if os.environ.get("SNUG_TEST_WHOLE_DEMO"):
        patience = []  # xtb never ends on one of the molecules
        shutil.copytree(molecules, ns.snug.dir / "molecules", dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/demo/run", ns.snug.dir / "demo")
    env = {"SNUG": str(ns.snug.bin / "snug"), "DEMO_DIR": str(ns.snug.dir)}
    ns.image = image
    ns.snug.call(["./demo", *ns.options(), *patience], env=env, timeout=900)
    energies = dict(line.split("\t") for line in ns.snug.read("energies.tsv").splitlines())
    assert float(energies["molecules/aromatics/benzene.cml"]) == pytest.approx(-15.88, abs=0.01)
    assert not {"pending", "interrupted"} & set(ns.snug.statuses().values())


# ---- Causes


@scenario
def a_pod_that_is_killed_whole_grows_memory(ns):
    """As under cgroup v2, and before its node has reported that it runs. The supervisor's parent
    is the agent. The second listing is surely asked for after snug has seen the pod begin."""
    late = """$real "$@" | sed 's/"Running"/"Pending"/'; test ! -e runs || echo >> listed; exit"""
    ns.wrap("kubectl", f'case "$*" in *jobs,pods*) {late}; esac')
    wait = "until test $(wc -l < listed) -ge 2; do sleep 0.2; done"
    die = "read -r _ _ _ agent _ < /proc/$PPID/stat; kill -9 $agent $PPID $$"
    command = f"{COUNT}; test $SNUG_ATTEMPT = 2 || {{ : >> listed; {wait}; {die}; }}"
    ns.run("--max-mem", "400M", command=command, words="a")
    (first, asked), (second, grown) = ns.attempts("a", "status", "mem")
    assert (first, second) == ("out_of_memory", "ok") and asked == 100 * MIB < grown < GIB


@scenario
def a_task_that_the_kernel_kills_grows_memory(ns):
    """Its supervisor is held meanwhile, or that would stop it first."""
    fill = "kill -STOP $PPID; ./hog touch=1G && status=0 || status=$?; kill -CONT $PPID"
    command = f"{COUNT}; test $SNUG_ATTEMPT = 2 || {{ {fill}; exit $status; }}"
    ns.run("--max-mem", "400M", command=command, words="a")
    (first, asked), (second, grown) = ns.attempts("a", "status", "mem")
    assert (first, second) == ("out_of_memory", "ok") and asked < grown


@scenario
def a_full_ephemeral_disk_is_out_of_storage(ns):
    command = "head -c 30000000 /dev/zero > $TMPDIR/{}; sleep 500"
    options = ("--submit-arg=--ephemeral-storage=10Mi", "--attempts", "1")
    ns.run(*options, command=command, words="a", expect=1)
    assert ns.snug.statuses() == {"a": "out_of_storage"}


@scenario
def a_bad_image_is_one_error(ns):
    ns.image = "localhost/Not-An-Image@sha256:0"  # which is not looked up
    assert_one_error(ns.run(words="a", expect=None), "Not-An-Image", "check --image")
    ns.image = "localhost/missing:lab"
    assert_one_error(ns.run("--rerun", words="a", expect=None), "missing:lab", "check --image")
    assert not ns.get("jobs")


@scenario
def a_pipeline_in_an_image_with_no_bash_is_one_error(ns):
    ns.image = ns.lab.image_id("busybox")
    done = ns.run(command="echo {} | cat", words="a", expect=None)
    assert_one_error(done, ns.image, "no bash", "--shell sh")
    assert "avoiding" not in done.stderr and len(ns.get("jobs")) <= 1


@scenario
def a_volume_at_the_wrong_path_is_one_error(ns):
    (ns.snug.dir / "project").mkdir()
    assert_one_error(ns.run(words="a", cwd="project", expect=None), "CLAIM:PATH")


@scenario
def what_is_missing_is_refused_before_any_job(ns):
    assert_one_error(ns.run("--volume", f"nope:{ns.top}/home", expect=None), "no claim 'nope'")
    assert_one_error(ns.run("-d", ns.top / "home/run", expect=None), "is on no --volume")
    assert_one_error(ns.run("--namespace", "default", expect=None), "no permission")
    ns.admin("delete", "clusterrolebinding", ns.name)
    slowly(lambda: ns.snug("site", "--on", "kubernetes", expect=None).returncode)
    assert_one_error(ns.run(expect=None), "nodes", "--site")
    role = manifest()["Role"]
    role["rules"][0]["verbs"].remove("create")
    ns.apply(role)
    slowly(lambda: ns.snug.shell("kubectl auth can-i create jobs", expect=None).returncode)
    assert_one_error(ns.run(*ns.site(SMALL), expect=None), "cannot create", "role")
    assert not ns.get("jobs")


def limit(ns, kind, spec):
    ns.apply(dict(apiVersion="v1", kind=kind, metadata={"name": "tight"}, spec=spec))


@scenario
def a_limit_range_is_named(ns):
    limit(ns, "LimitRange", {"limits": [{"type": "Container", "max": {"memory": "200Mi"}}]})
    assert_one_error(ns.run("--mem", "500M", expect=None), "LimitRange 'tight'")
    said = ns.run("--mem", "500M", *ns.site(LARGE), words="a", expect=1).stderr
    assert "maximum memory usage per Container is 200Mi" in said
    assert ns.snug.statuses() == {"a": "infeasible"} and not ns.get("jobs")


@scenario
def a_quota_is_named(ns):
    limit(ns, "ResourceQuota", {"hard": {"requests.memory": "300Mi", "count/jobs.batch": "1"}})
    slowly(lambda: "used" in ns.admin("get", "quota", "--output=json"))
    assert_one_error(ns.run("--mem", "500M", expect=None), "ResourceQuota 'tight'")
    said = ns.run("--mem", "500M", *ns.site(LARGE), words="a", expect=1).stderr
    assert "exceeded quota: tight" in said and ns.snug.statuses() == {"a": "infeasible"}
    ns.run(words="a")
    ns.run(words="ab")  # once the finished Job has made room
    ns.assert_each_ran_once("ab")


# ---- Never twice

TIMED_OUT = "echo 'Error from server (Timeout): request did not complete' >&2; exit 1"


@scenario
def a_create_times_out_and_succeeds(ns):
    ns.wrap("kubectl", f'case "$*" in *create*) $real "$@" >/dev/null; {TIMED_OUT}; esac')
    ns.run(words="a")
    ns.assert_each_ran_once("a")
    assert len(ns.get("jobs")) == 1


@scenario
def a_create_times_out_and_succeeds_much_later(ns):
    hold = f"test -e late.json || {{ cat > late.json; {TIMED_OUT}; }}"
    ns.wrap("kubectl", f'case "$*" in *create*) {hold}; esac')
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
    ns.admin("patch", "job", job, "--patch", '{"spec": {"ttlSecondsAfterFinished": 0}}')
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
