"""Which nodes the pods go to."""

import json
import shutil

from clusters import COUNT
from harness import ROOT
from scenarios import GPU_NODE, LARGE, SMALL, pod_of, scenario, slowly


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
