"""snug leaves nothing behind, and deletes only its own."""

from clusters import COUNT
from scenarios import DAY, all_jobs_have_ended, assert_is_renewed, kill, pod_of, scenario
from scenarios import set_ttl, slowly


@scenario
def a_job_is_renewed_and_cancel_deletes_only_snugs_own(ns):
    process = ns.start("--time", "3d", words="a")
    ns.await_runs(1)
    (job,) = ns.get("jobs")
    assert_is_renewed(ns, job, at_least=3 * DAY)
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


@scenario
def a_suspended_job_is_gone_a_day_after_snug_was_killed(ns):
    """Jobs are suspended as they are created, as by Kueue. A shorter lease stands for the day."""
    suspend = """sed 's/"completions"/"suspend":true,&/' | $real "$@"; exit"""
    ns.wrap("kubectl", f'case "$*" in *create*) {suspend}; esac')
    process = ns.start("--time", "3d", "--partition", "queue", command=COUNT, words="a")
    ns.job()
    slowly(lambda: ns.leases()[0]["spec"]["ttlSecondsAfterFinished"] <= DAY)
    kill(process)
    (job,), (lease,) = ns.get("jobs"), ns.leases()
    (owner,) = job["metadata"]["ownerReferences"]
    assert job["spec"]["suspend"] and lease["spec"]["suspend"]
    assert not owner.get("controller")  # which Kueue would take for the Job to admit
    set_ttl(ns, owner["name"], 0)
    slowly(lambda: not ns.admin("get", "jobs", "--output=name"))
    (ns.top / "wrappers/kubectl").unlink()
    ns.run(words="a")
    ns.assert_each_ran_once("a")


@scenario
def making_room_spares_a_job_that_another_campaign_has_just_made(ns):
    """One create is refused as by a quota. The listing that follows has the other campaign's lease,
    and not yet its Job."""
    other = ns.start("--name", "other", words="b")
    ns.await_runs(1)
    (job,) = ns.get("jobs")
    name = job["metadata"]["name"]
    refuse = "test -e full || { touch full; echo exceeded quota >&2; exit 1; }"
    hide = 'test ! -e full || test -e hid || { touch hid; exec $real "$@" $others; }'
    cases = f"*create*=name) {refuse};; *' get jobs '*) {hide};;"
    others = f"--field-selector=metadata.name!={name}"
    ns.wrap("kubectl", f'others={others}; case "$*" in {cases} esac')
    process = ns.start(words="a")
    slowly(lambda: not any(lease["metadata"]["name"].startswith("other") for lease in ns.leases()))
    ns.let_go()
    ns.finish(process)
    ns.finish(other)
    assert ns.runs() == {"a": 1, "b": 1}
    assert job["metadata"]["uid"] in [kept["metadata"]["uid"] for kept in ns.get("jobs")]
