"""What works on Slurm works here, and the manual is enough to start."""

import json
import re
import shutil

import yaml

from clusters import COUNT
from harness import MIB, NOBODY, ROOT
from pods import INSTANCE_TYPE, manifest
from scenarios import DAY, all_jobs_have_ended, libraries_of, scenario, slowly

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


def commands_of_the_manual():
    text = (ROOT / "docs/kubernetes.md").read_text().replace("\\\n", "")
    return [line[2:] for line in text.splitlines() if line.startswith("$ ")]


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
    lease, *others = jobs
    assert others and lease["spec"]["completions"] == 0
    assert lease["spec"]["ttlSecondsAfterFinished"] <= DAY
    for job in others:
        assert job["spec"]["completionMode"] == "Indexed"
    slowly(lambda: all_jobs_have_ended(ns))
    assert "already ok" in ns.run("--env", "GIVEN=private-2", command=command, words=words).stderr


@scenario
def many_tasks_share_a_pod_and_grow_in_place(ns):
    words = [str(size) for size in [*range(1, 20), 110]]
    options = ("--allocation", "cpus=1,mem=400M", "-j", "1", "--max-mem", "300M")
    for word in words[:-1]:
        ns.snug.write(f"go{word}")
    process = ns.start(*options, command=COUNT + "; ./hog touch={}M await=go{}", words=words)
    journals = ns.snug.dir / "snug-run/c/journal"
    slowly(lambda: any('"e":"stretch"' in path.read_text() for path in journals.glob("*.jsonl")))
    ns.snug.write("go110")
    ns.finish(process)
    ns.assert_each_ran_once(words)
    assert len({ns.job_of(word) for word in words}) < 5
    ((status, limit),) = ns.attempts("110", "status", "mem")
    assert status == "ok" and limit > 100 * MIB


@scenario
def memory_is_learned_from_the_tasks_that_have_ended(ns):
    """The last task is run later, so that all the others have ended when it is sized."""

    def run(words):
        options = ["--name", "c", "--max-mem", "1G", "--time", "10min", "--allocation", "cpus=1"]
        command = [": {}; ./hog touch=60M sleep=0.2", ":::", *words]
        ns.snug("run", *ns.options(), *options, "--", *command, timeout=500)

    run(range(4))
    run(range(5))
    first = ns.snug("explain", "4").stdout
    assert re.search(r"mem auto: from \d+ tasks", first)
    assert 60 <= float(re.search(r"request +mem (\S+) MiB", first)[1]) < 300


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
    """In the manual's own pod, as its service account, which may list nodes only at the end."""
    pod = manifest()["Pod"]
    program = ns.snug.bin / "snug"
    (ns.snug.dir / "bin").mkdir()
    for path in (program, ns.lab.dir / "bin/kubectl", *libraries_of(program)):
        shutil.copy(path, ns.snug.dir / "bin")
    ns.snug.write("seqs/a.fa", ">a\nACGT\n")
    ns.snug.write("align", '#!/bin/sh\necho "$1" >> runs\n', executable=True)
    pod["spec"]["containers"][0]["image"] = "localhost/glibc:lab"
    ns.admin("delete", "clusterrolebinding", ns.name)
    ns.apply(pod)
    ns.admin("wait", "--for=condition=Ready", "--timeout=500s", "pod/snug")

    def type_in(*commands):
        image = "localhost/busybox:lab"  # no registry has it, so a node's copy is looked up
        script = "\n".join([f"export LD_LIBRARY_PATH=/work/bin IMAGE={image}", *commands])
        return ns.admin("exec", "snug", "--", "sh", "-ec", script.replace("-- align", "-- ./align"))

    run, status, *setting_up, site = commands_of_the_manual()
    out = type_in(*setting_up, run, status)
    ns.apply(ns.node_readers())
    slowly(lambda: ns.snug.shell("kubectl auth can-i list nodes", expect=None).returncode == 0)
    type_in(site)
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
