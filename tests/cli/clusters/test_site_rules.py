"""snug agrees with the rules of real sites: docs/site-rules.md."""

import itertools
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusters import COUNT, WAIT, case, on, slow
from harness import MIB, wait_for

NAMES = (f"x{number}" for number in itertools.count())


def add_site(lab, partition="", partition_qos="", qos="", association="", nodes="n1,n2"):
    """A partition, its QOS, an account and its default QOS, each with these settings. Returns the
    options, for snug and sbatch alike, that submit there. The partition is hidden from others."""
    name = next(NAMES)

    def add(what):
        lab.admin("sacctmgr", "-Qi", "add", *what.split())

    add(f"qos {name}p {partition_qos}")
    add(f"qos {name}q {qos}")
    add(f"account {name}")
    add(f"user nobody Account={name} QOS={name}q DefaultQOS={name}q {association}")
    known = ["scontrol", "show", "assoc_mgr", "flags=assoc", f"accounts={name}"]
    wait_for(lambda: "UserName=nobody" in lab.admin(*known))
    usual = f"PartitionName={name} Nodes={nodes} QOS={name}p Hidden=YES PriorityTier=10"
    lab.admin("scontrol", "create", *usual.split(), "PreemptMode=OFF", *partition.split())
    return [f"--partition={name}", f"--account={name}"]


def sbatch_runs(cluster, where, cpus, mib, minutes):
    """Whether a plain job of this size runs, or else is refused or left waiting by a limit."""
    size = [f"--cpus-per-task={cpus}", f"--mem={mib}", f"--time={minutes}"]
    argv = ["sbatch", "--parsable", "--output=/dev/null", *where, *size, "--wrap=true"]
    job = cluster.snug.call(argv, expect=None).stdout.strip()

    def verdict():
        shown = cluster.snug.call(["squeue", "-h", "-t", "all", "-j", job, "-o", "%T %r"]).stdout
        return re.search("COMPLETED|Limit|QOS|Assoc|Partition", shown)

    if not job:
        return False
    found = wait_for(verdict, 120)[0]
    cluster.snug.call(["scancel", job])
    return found == "COMPLETED"


def draw_limits(draw, *columns):
    choices = {"MaxWall": ["10", "60", "600"], "TRES": ["cpu=1", "cpu=2", "mem=500M", "mem=1500M"]}
    return " ".join(
        f"{column}={draw.choice(choices.get(column, choices['TRES']))}"
        for column in columns
        if draw.random() < (0.4 if column in ("MaxWall", "MaxTRES") else 0.12)
    )


def draw_site(draw):
    qos_columns = "MaxWall", "MaxTRES", "MaxTRESPerUser", "MaxTRESPerNode", "GrpTRES"
    flags = [f for f in ("PartitionTimeLimit", "OverPartQOS", "DenyOnLimit") if draw.random() < 0.3]
    rule = draw.choice(["", "", "MaxMemPerCPU=400", "MaxMemPerNode=1500", "MaxCPUsPerNode=2"])
    return {
        "partition": f"MaxTime={draw.choice([10, 60, 600])} {rule}",
        "partition_qos": draw_limits(draw, *qos_columns),
        "qos": draw_limits(draw, *qos_columns) + (f" Flags={','.join(flags)}" if flags else ""),
        "association": draw_limits(draw, "MaxWall", "MaxTRES", "GrpTRES"),
        "nodes": draw.choice(["n1", "n2", "n1,n2"]),
    }


@slow
@on("rules")
def test_snug_runs_what_sbatch_would_run_and_nothing_else(cluster):
    draws = [random.Random(seed) for seed in range(12)]
    sites = [draw_site(draw) for draw in draws]
    places = [add_site(cluster.lab, **site) for site in sites]

    def compare(seed):
        draw, site, where, verdicts = draws[seed], sites[seed], places[seed], []
        for number in range(4):
            cpus, mib, minutes = 1, 100, 5
            if draw.random() < 0.4:
                cpus = draw.choice([2, 3, 4])
            if draw.random() < 0.6:
                mib = draw.choice([500, 800, 1500, 2000, 3000, 3500])
            if draw.random() < 0.6:
                minutes = draw.choice([10, 11, 60, 61, 600, 601])
            expected = sbatch_runs(cluster, where, cpus, mib, minutes)
            size = ["--cpus", cpus, "--mem", f"{mib}M", "--time", f"{minutes}min"]
            done = cluster.run(*where, *size, "-d", f"{seed}-{number}", words="a", expect=None)
            # Exit 2 is a refusal up front: no job is left to wait, or to be withdrawn.
            assert done.returncode == (0 if expected else 2), (seed, site, size, done.stderr)
            verdicts.append(expected)
        return verdicts

    with ThreadPoolExecutor(4) as threads:
        verdicts = sum(threads.map(compare, range(len(sites))), [])
    assert min(verdicts.count(True), verdicts.count(False)) >= 10


@pytest.mark.parametrize(
    "cluster, site, size",
    [
        case("rules", {"partition_qos": "MaxWall=1-0", "qos": "MaxWall=10"}, ["--time", "1h"]),
        case(
            "rules", {"partition": "MaxTime=60", "qos": "Flags=PartitionTimeLimit"}, ["--time=3d"]
        ),
        case("rules", {"qos": "MinTRES=cpu=3 Flags=DenyOnLimit"}, []),
        case("rules", {"partition": "MinNodes=2"}, []),
    ],
    indirect=["cluster"],
)
def test_a_job_is_shaped_by_the_rules_that_decide(cluster, site, size):
    cluster.run(*add_site(cluster.lab, **site), *size, words="a")
    cluster.assert_each_ran_once("a")


@on("rules")
def test_another_clusters_association_does_not_count(cluster):
    where = add_site(cluster.lab)
    for what in "cluster away", "account {} Cluster=away", "user nobody Cluster=away Account={}":
        words = what.format(where[1].split("=")[1]).split()
        cluster.lab.admin("sacctmgr", "-Qi", "add", *words, "MaxWall=3")
    try:
        cluster.run(*where, "--time", "1h", words="a")
    finally:
        cluster.lab.admin("sacctmgr", "-Qi", "delete", "cluster", "away")


@pytest.mark.parametrize(
    "cluster, rules, size",
    [
        case("rules", {"partition": "MaxMemPerCPU=200"}, ["--mem", "1500M"]),
        case("rules", {"partition": "AllowQos=tight"}, []),
        case("rules", {"partition": "AllowAccounts=capped"}, []),
        case("rules", {"partition_qos": "MinTRES=gres/gpu=1", "nodes": "g1"}, []),
    ],
    indirect=["cluster"],
)
def test_a_default_partition_that_would_not_run_the_task_is_passed_over(cluster, rules, size):
    partition, account = add_site(cluster.lab, **rules)
    name = partition.split("=")[1]
    cluster.lab.admin("scontrol", "update", f"PartitionName={name}", "Hidden=NO", "Default=YES")
    try:
        cluster.run(account, *size, command="echo {} $SLURM_JOB_PARTITION > ran", words="a")
    finally:
        cluster.lab.admin("scontrol", "update", "PartitionName=short", "Default=YES")
        cluster.lab.admin("scontrol", "update", f"PartitionName={name}", "Hidden=YES")
    assert cluster.snug.read("ran") == "a short\n"


@on("rules")
def test_a_partition_for_gpu_jobs_says_so(cluster):
    where = add_site(cluster.lab, partition_qos="MinTRES=gres/gpu=1", nodes="g1")
    said = cluster.run(*where, expect=2).stderr
    assert "takes only jobs with one" in said and "add --gpus 1" in said


@on("rules")
def test_a_partition_that_forbids_the_qos_is_not_waited_for(cluster):
    done = cluster.run(*add_site(cluster.lab, partition="AllowQos=tight"), words="a", expect=1)
    assert "QOS not permitted to use this partition" in done.stderr


# The file promises what the site does not allow: `strict` refuses over 1000M, and `short` leaves a
# job of over 5 minutes waiting.
WISHFUL = """tiers:
  - {name: cheap, cpus: 4, mem: 9G, price: 1, partition: short}
  - {name: dear, cpus: 4, mem: 9G, price: 2, partition: long}"""


@on("rules")
def test_a_refusal_stops_only_the_tasks_that_it_concerns(cluster):
    """920 and 960 are alike enough to share an array, which asks for more than the QOS allows."""
    cluster.snug.write("site.yaml", WISHFUL)
    options = "--site", "site.yaml", "--submit-arg=--qos=strict", "--mem", "input * 1M"
    for sizes in [100, 920, 960], [100, 920, 960, 200]:
        cluster.run(*options, words=sizes, expect=1)
        assert cluster.runs() == {str(size): 1 for size in sizes if size != 960}
        refused = cluster.snug.tasks()["960"]
        assert refused["status"] == "infeasible"
        assert "QOSMaxMemoryPerJob" in refused["detail"] and "lower --mem" in refused["detail"]


@pytest.mark.parametrize(
    "cluster, site",
    [case("rules", WISHFUL), case("rules", WISHFUL.replace("short", "short, constraint: typo"))],
    ids=["left waiting", "refused"],
    indirect=["cluster"],
)
def test_a_task_that_one_tier_does_not_run_goes_to_the_next(cluster, site):
    cluster.snug.write("site.yaml", site)
    cluster.run("--site", "site.yaml", "--time", "30min", words="ab")
    cluster.assert_each_ran_once("ab")
    assert cluster.attempts("a", "tier") == ["dear"]


@pytest.mark.parametrize(
    "cluster, detach", [case("rules", []), case("rules", ["--detach"])], indirect=["cluster"]
)
def test_status_says_why_a_job_waits_and_until_when(cluster, detach):
    later = "--submit-arg=--begin=2036-01-02T03:04"
    process = cluster.start(later, *detach, command=COUNT, words="ab", env={"TZ": "UTC"})
    reason = "BeginTime; expected to start 2036-01-02 03:04 UTC"
    if detach:
        cluster.finish(process)
        cluster.lab.admin("scontrol", "hold", cluster.submitted_id())
        reason = "JobHeldAdmin"
    else:
        assert any("is pending: " + reason in line for line in process.stderr)
    line = f"job {cluster.submitted_id()} is pending: {reason}"
    wait_for(lambda: line in cluster.snug("status").stdout)
    assert cluster.snug.tasks()["b"]["detail"] == reason


@on("rules")
def test_an_invalid_account_that_passes_is_waited_for(cluster):
    """Slurm 23.11.4 gives this reason for ordinary jobs."""
    cluster.wrap("squeue", '$real "$@" | sed s/BeginTime/InvalidAccount/; exit')
    process = cluster.start("--submit-arg=--begin=now+1hour", command=COUNT, words="a")
    assert any("is pending: InvalidAccount" in line for line in process.stderr)
    cluster.lab.admin("scontrol", "update", f"JobId={cluster.submitted_id()}", "StartTime=now")
    cluster.finish(process)
    cluster.assert_each_ran_once("a")


@slow
@on("rules")
def test_cores_that_come_with_memory_are_charged_and_a_cap_above_a_node_is_no_obstacle(cluster):
    where = add_site(cluster.lab, "MaxMemPerCPU=400")
    cluster.run(*where, "--mem", "1G", "--budget", "core-hours=1", command="sleep 1 #{}", words="a")
    spent = re.search(r"([\d.]+) core-seconds", cluster.snug("status").stdout)[1]
    assert float(spent) >= 2.8 * cluster.attempts("a", "elapsed_s")[0]  # three cores, rounded
    caps = ["--on", "slurm", "--name", "d", "--max-mem", "3G", "--max-time", "1h"]
    cluster.snug("run", *caps, *where, "--", COUNT, ":::", *"abc", timeout=170)
    assert cluster.runs() == dict.fromkeys("abc", 1)


@slow
@on("rules")
def test_a_detached_run_keeps_to_the_smallest_job(cluster):
    where = add_site(cluster.lab, qos="MinTRES=cpu=3 Flags=DenyOnLimit")
    cluster.run(*where, "--detach", command=WAIT, words="a")
    cluster.let_go()
    assert cluster.await_detached_end()["cause"] == "finished"
    cluster.assert_each_ran_once("a")


@on("rules")
def test_the_rules_survive_a_site_file(cluster):
    rules = "OverSubscribe=EXCLUSIVE MaxMemPerCPU=400"
    partition, account = add_site(cluster.lab, rules, partition_qos="MinTRES=cpu=2", nodes="n1")
    shown = cluster.snug("site", "--on", "slurm", partition).stdout
    for line in "mem: 1600M", "whole_node: true", "min_cpus: 2", "max_mem_per_cpu: 400M":
        assert line in shown
    cluster.snug.write("site.yaml", shown)
    options = cluster.args([account, "--site", "site.yaml", "--mem", "1G"], COUNT, "a")[1:]
    assert "--cpus-per-task=3" in cluster.snug("plan", "--script", *options).stdout


@on("rules")
def test_a_job_for_two_partitions_waits_for_the_one_that_takes_it(cluster):
    """The site file hides the limit of `short`, so that Slurm gives it as the reason to wait."""
    cluster.snug.write("site.yaml", "tiers: [{name: node, cpus: 4, mem: 2000M}]")
    hold = "--wrap=until test -e go; do sleep 0.2; done"
    for _ in range(2):
        cluster.snug.call(["sbatch", "-Q", "-plong", "-N2", "--exclusive", "-t9", hold])
    cluster.wrap("squeue", '$real "$@" > listed; cat listed; cat listed >> listings; exit')
    options = "--site", "site.yaml", "--partition", "long,short", "--time", "30min"
    process = cluster.start(*options, command=COUNT, words="a")
    listings = cluster.snug.write("listings")
    wait_for(lambda: listings.read_text().count("PartitionTimeLimit") >= 3, 90)
    cluster.let_go()
    cluster.finish(process)
    cluster.assert_each_ran_once("a")


@on("rules")
def test_a_task_of_a_whole_node_and_the_whole_time_has_the_reserve_taken_from_it(cluster):
    size = "--partition", "short", "--time", "5min", "--mem", "3000M"
    said = cluster.snug("plan", *cluster.args(size, COUNT, "a")[1:]).stderr
    assert "for snug itself, so 'a' gets 4 min" in said and "'a' gets 2.9 GiB" in said
    cluster.run(*size, words="a")
    assert cluster.attempts("a", "mem", "time") == [(2936 * MIB, 240)]
    cluster.run(*size[:-1], "3001M", "--name", "more", expect=2)


@on("rules")
def test_the_users_own_slurm_variables_reach_the_task(cluster):
    env = {"SLURM_MPI_TYPE": "none", "SLURM_OURS": "kept", "SLURM_MEM_PER_CPU": "1"}
    cluster.run(command="env > {}", words="a", env=env)
    seen = cluster.snug.read("a")
    assert "SLURM_MPI_TYPE=none" in seen and "SLURM_OURS=kept" in seen
    assert "SLURM_MEM_PER_CPU" not in seen and "SLURM_TIME_FORMAT" not in seen


@on("rules")
def test_accounting_is_asked_about_the_cluster_that_was_named(cluster):
    cluster.run(words="a")
    cluster.wrap("sacct")
    said = cluster.snug("diagnose", cluster.job_of("a"), env={"SLURM_CLUSTERS": "lab"}).stdout
    assert said.startswith(cluster.job_of("a"))
    assert cluster.calls("sacct")[0].split()[1] == "--clusters=lab"


@on("rules")
def test_an_interactive_step_has_all_of_its_allocation(cluster):
    """salloc's shell is such a step where the site sets LaunchParameters=use_interactive_step."""
    step = "--wrap=srun --interactive --preserve-env snug doctor --json"
    cluster.snug.call(["sbatch", "--wait", "-N1", "-n2", "-c1", "-t2", "-o", "found", step])
    assert json.loads(cluster.snug.read("found"))["job_cpus"] == 2


@on("bare")
def test_a_site_that_does_not_schedule_memory_still_has_it_enforced(cluster):
    cluster.run("--mem", "60M", command="hog touch={}M sleep=2", words=[10, 300], expect=1)
    assert cluster.snug.statuses() == {"10": "ok", "300": "out_of_memory"}
    cluster.snug.write("site.yaml", "tiers: [{name: node, cpus: 4, mem: 8G}]")
    cluster.run("--site", "site.yaml", "--name", "filed", words="a")


@on("bare")
def test_a_definite_refusal_is_shown_at_once(cluster):
    cluster.wrap("sbatch")
    done = cluster.snug(*"run --on slurm --partition short -- true ::: a".split(), expect=2)
    assert "Time limit specification required" in done.stderr and "add --time" in done.stderr
    assert len(cluster.calls("sbatch")) == 1


@slow
@on("bare")
def test_a_full_controller_is_waited_for_with_smaller_arrays(cluster):
    """The other user leaves room for 5 jobs."""
    wait_for(lambda: not cluster.lab.admin("squeue", "-h", "-t", "all"), 90)
    filler = ["sbatch", "--parsable", "--hold", "--array=1-55", "-t1", "--wrap=true"]
    job = cluster.lab.admin(*filler).strip()
    try:
        cluster.run("--pack", 1, words=range(8))
    finally:
        cluster.lab.admin("scancel", job)
    cluster.assert_each_ran_once(range(8))


TWO_CARDS = """tiers:
  - {name: cheap, cpus: 2, mem: 2000M, gpus: 2, vram: 16G, partition: gpu, %s}
  - {name: dear, cpus: 2, mem: 4000M, gpus: 1, vram: 80G, partition: gpu, %s}"""
TWO_PRICES = "tiers: [{name: a, cpus: 2, mem: 2G, price: 1}, {name: b, cpus: 2, mem: 9G, price: 5}]"


@pytest.mark.parametrize(
    "scheduler, site, harm",
    [
        ("slurm", TWO_CARDS % ("", ""), "the smaller card"),
        ("slurm", TWO_CARDS % ("gpu_type: t4", ""), "the smaller card"),
        ("pbs", TWO_CARDS % ("gpu_type: t4", "gpu_type: a100"), "the smaller card"),
        ("slurm", TWO_PRICES, "the wrong price"),
        ("slurm", TWO_CARDS % ("", "gpu_type: a100"), None),
        ("slurm", TWO_CARDS % ("nodes: g1", ""), None),
        ("pbs", TWO_CARDS % ("", "select: {gpu_model: a100}"), None),
        ("local", TWO_PRICES, None),
    ],
    ids=lambda value: "site" if "tiers" in str(value) else None,
)
def test_tiers_that_a_job_cannot_tell_apart_are_refused(snug, scheduler, site, harm):
    snug.write("site.yaml", site)
    options = "--on", scheduler, "--site", "site.yaml", "--", "true", ":::", "a"
    options = options if site == TWO_PRICES else ("--vram", "40G", *options)
    said = snug("plan", *options, expect=2 if harm else 0).stderr
    assert not harm or ("cannot tell the tiers" in said and harm in said)


@on("rules")
def test_a_task_gets_the_card_of_its_tier(cluster):
    cluster.snug.write("site.yaml", TWO_CARDS % ("nodes: g1", ""))
    cluster.run("--site", "site.yaml", "--vram", "40G")
    assert [cluster.attempts(task, "host", "tier") for task in "abc"] == [[("g2", "dear")]] * 3


@on("pbs")
def test_a_submit_command_that_cannot_start_is_not_tried_for_ever(cluster):
    broken = cluster.top / "wrappers" / cluster.submit
    broken.write_bytes(b"\x7fELF of another machine")
    broken.chmod(0o755)
    assert "cannot run qsub: Exec format error" in cluster.run(expect=2).stderr


@on("pbs")
def test_a_pbs_with_no_throttle_is_given_no_more_jobs_than_may_run(cluster):
    cluster.wrap("qstat", '[ "$1" = --version ] && echo "pbs_version = 20.0.1" && exit')
    cluster.wrap("qsub", 'case "$*" in *%*) echo "qsub: illegal -J value" >&2; exit 2; esac')
    cluster.run("-j", 2, "--pack", 1, words="abcde")
    assert max(submit["count"] for submit in cluster.events("submit")) == 2


@on("pbs")
def test_a_job_that_alone_exceeds_the_users_total_is_not_tried_for_ever(cluster):
    words = "would exceed per-user limit on resource ncpus in queue workq"
    cluster.wrap("qsub", f'echo "qsub: {words}" >&2; exit 38')
    cluster.run(words="a", expect=1)
    assert words in cluster.snug.tasks()["a"]["detail"]
