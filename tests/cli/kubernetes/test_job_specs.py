"""The Jobs that snug would make, and what it refuses. No cluster is needed."""

import json
import shutil

import pytest

SITE = """tiers:
  - {name: small, cpus: 4, mem: 8G, price: 1, selector: {type: small}}
  - {name: gpu, cpus: 8, mem: 32G, gpus: 1, price: 9, selector: {type: gpu}, tolerations: [team]}
"""
ON = ["--on", "kubernetes", "--site", "site.yaml", "--context", "x", "--namespace", "y"]
WHOLE = [*ON, "--image", "tools:1", "--volume", "work"]


@pytest.fixture(autouse=True)
def site(snug):
    snug.write("site.yaml", SITE)
    snug.write("bin/kubectl", "#!/bin/sh\nexit 1\n", executable=True)
    snug.env["PATH"] = f"{snug.dir}/bin:{snug.env['PATH']}"


def planned_job(snug, *options):
    script = snug("plan", "--script", *WHOLE, *options, "--", "true", ":::", "a").stdout
    assert "kubectl --context=x --namespace=y create" in script
    job = json.loads(script.split("<<'END_OF_JOB'\n")[1].split("END_OF_JOB")[0])
    assert job["spec"]["backoffLimitPerIndex"] == 0
    return job["spec"]


def planned_pod(snug, *options):
    return planned_job(snug, *options)["template"]["spec"]


def required_types(pod):
    required = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    tests = [test for term in required["nodeSelectorTerms"] for test in term["matchExpressions"]]
    return [test["values"][0] for test in tests if test["key"] == "type"]


def test_the_cheapest_tier_that_fits_is_required(snug):
    small, large = planned_pod(snug, "--mem", "1G"), planned_pod(snug, "--mem", "10G")
    assert (required_types(small), small["tolerations"]) == (["small"], [])
    assert required_types(large) == ["gpu"]
    assert [each["key"] for each in large["tolerations"]] == ["nvidia.com/gpu", "team"]


def test_a_pod_of_a_whole_node_leaves_room_for_the_nodes_own(snug):
    resources = planned_pod(snug, "--cpus", 4, "--mem", "8G - 64M")["containers"][0]["resources"]
    assert resources["limits"] == {"cpu": "4", "memory": str(8 << 30)}
    assert resources["requests"] == {"cpu": "3050m", "memory": str(7 << 30)}


@pytest.mark.parametrize(
    "words",
    [
        ["--table", "rows.csv", "--", "cat {file}"],
        ["--table", "rows.csv", "--python", "f.py:f"],
        ["--", "cat {}", ":::", "../outside"],
        ["--", "cat {}", ":::", "link"],
        ["--chunk", "1", "--list", "list", "--", "cat {}"],
        ["--", "cat ../outside {}", ":::", "a"],
        ["--depends", "../outside", "--", "true", ":::", "a"],
        ["--depends", "../out*", "--", "true", ":::", "a"],
        ["--", "cat ../outs*e {}", ":::", "a"],
        ["--", "cat {}*", ":::", "a", "li"],
        ["--depends", "folder", "--", "true", ":::", "a"],
        ["--", "ls {}", ":::", "folder"],
        ["--", "ls {}", ":::", "to-folder"],
    ],
)
def test_a_named_file_must_be_on_a_volume(snug, words):
    snug.write("outside", "line\n")
    snug.write("work/list", "../outside\n")
    snug.write("work/site.yaml", SITE)
    snug.write("work/f.py", "def f(file): pass")
    snug.write("work/rows.csv", "id,file\na,/etc/passwd\nb,site.yaml\nc,../outside\n")
    (snug.dir / "work/link").symlink_to("../outside")
    for name, target in [("folder/deep/link", "../../link"), ("to-folder/link", "../folder")]:
        (snug.dir / "work" / name).parent.mkdir(parents=True)
        (snug.dir / "work" / name).symlink_to(target)
    said = snug("run", *WHOLE, *words, cwd="work", expect=2).stderr
    assert f"the file '{snug.dir}/outside' is on no --volume" in said
    assert not (snug.dir / "work/snug-run").exists()


@pytest.mark.parametrize("target", ["../../shortcut/site.yaml", "{top}/shortcut/site.yaml"])
def test_a_link_may_not_leave_the_volume_and_come_back(snug, target):
    snug.write("work/site.yaml", SITE)
    snug.write("work/folder/file")
    (snug.dir / "shortcut").symlink_to("work")
    (snug.dir / "work/folder/link").symlink_to(target.format(top=snug.dir))
    for name, content in [("self", "."), ("loop", "loop"), ("near", "../site.yaml")]:
        (snug.dir / "work/folder" / name).symlink_to(content)
    words = ["--", "ls /etc/pass* /proc/self/s* {}", ":::", "folder"]
    said = snug("run", *WHOLE, *words, cwd="work", expect=2).stderr
    assert f"'{snug.dir}/shortcut" in said and "the link 'folder/link'" in said

    snug.write("bin/kubectl", "#!/bin/sh\necho '(NotFound)' >&2; exit 1\n", executable=True)
    both = [*WHOLE[:-1], f"work:{snug.dir}/shortcut"]
    assert "no claim 'work'" in snug("run", *both, *words, cwd="work", expect=2).stderr


def test_a_stage_that_a_pod_starts_needs_its_site_file_on_a_volume(snug):
    shutil.copy("/bin/true", snug.dir / "bin/kubectl")  # a script cannot detach
    stages = {"a": {"command": "true"}, "b": {"command": "true", "after": "a"}}
    snug.write("work/snug.yaml", json.dumps({"defaults": {"inputs": ["x"]}, "campaigns": stages}))
    snug.write("work/x")
    options = [word.replace("site.yaml", "../site.yaml") for word in WHOLE]
    options[options.index("tools:1")] = "tools@sha256:0"
    said = snug("run", *options, "--detach", cwd="work", expect=2).stderr
    assert f"'{snug.dir}/site.yaml' is on no --volume" in said and "to start 'b'" in said


def test_no_text_is_rewritten_and_no_secret_is_in_the_spec(snug):
    pod = planned_pod(snug, "-d", "$(HOME)", "--env", "TOKEN=hunter2")
    assert "$$(HOME)" in pod["containers"][0]["command"] and "hunter2" not in json.dumps(pod)


@pytest.mark.parametrize(
    "options, said",
    [
        ([*ON, "--volume", "work"], "needs an --image"),
        ([*ON, "--image", "tools:1"], "needs a --volume"),
        ([*ON, "--image", "tools:1", "--volume", "work:bin"], "the working directory"),
        ([*WHOLE, "--volume", "/data"], "does not begin with the name of a claim"),
        ([*WHOLE, "--volume", "data:absent"], "no folder"),
        ([*WHOLE, "--volume", "data"], "are both at"),
        ([*WHOLE, "-d", "../elsewhere"], "the run directory"),
        ([*WHOLE, "/etc/passwd"], "the input '/etc/passwd' is on no --volume"),
        ([*WHOLE, "--account", "lab"], "--account means nothing"),
        ([*WHOLE, "--submit-arg=--qos=long"], "--pull-secret=NAME"),
        ([*WHOLE, "--detach"], "is a script"),
    ],
)
def test_what_cannot_work_is_refused_at_once(snug, options, said):
    assert said in snug("run", *options, "site.yaml", "--", "cat", expect=2).stderr
    assert not (snug.dir / "snug-run").exists()


@pytest.mark.parametrize(
    "old, new, said",
    [
        ("type: gpu}", "type: small}", "give each tier its own selector"),
        ("[team]", "[{key: team}]", "a list of the keys of taints"),
        ("[team]", "'team=a:NoSchedule'", "write only the keys"),
        ("{type: small}", "type=small", "selector"),
    ],
)
def test_a_bad_tier_is_refused(snug, old, new, said):
    snug.write("site.yaml", SITE.replace("gpus: 1, ", "").replace(old, new))
    assert said in snug("plan", *WHOLE, "--", "true", ":::", "a", expect=2).stderr
