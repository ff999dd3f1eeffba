"""Why a pod ended, or never began."""

from clusters import COUNT
from harness import GIB, MIB
from pods import manifest
from scenarios import LARGE, SMALL, assert_one_error, scenario, slowly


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
    diagnosed = ns.snug("diagnose", "--on", "kubernetes", ns.job(), expect=None).stdout
    assert f"{ns.job()}  out_of_memory" in diagnosed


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
    assert not ns.get("jobs") and not ns.leases()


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
    limit(ns, "ResourceQuota", {"hard": {"requests.memory": "300Mi", "count/jobs.batch": "2"}})
    slowly(lambda: "used" in ns.admin("get", "quota", "--output=json"))
    assert_one_error(ns.run("--mem", "500M", expect=None), "ResourceQuota 'tight'")
    said = ns.run("--mem", "500M", *ns.site(LARGE), words="a", expect=1).stderr
    assert "exceeded quota: tight" in said and ns.snug.statuses() == {"a": "infeasible"}
    ns.run(words="a")
    ns.run(words="ab")  # once the finished Job has made room
    ns.assert_each_ran_once("ab")
    limit(ns, "ResourceQuota", {"hard": {"count/jobs.batch": "1"}})
    field = "--output=jsonpath={.status.hard}"
    slowly(lambda: ns.admin("get", "quota", "tight", field) == '{"count/jobs.batch":"1"}')
    assert_one_error(ns.run(words="abc", expect=None), "a Job and its lease")
