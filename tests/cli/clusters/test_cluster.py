"""Campaigns on a real Slurm, with memory enforced by cgroup and by polling, and on PBS."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from clusters import COUNT, WAIT, both, both_ways, case, on, slow
from harness import MIB, ROOT, wait_for
from gpus import Nvidia, uuid


@both
def test_the_same_command_runs_as_one_array_and_resumes(cluster):
    cluster.wrap(cluster.submit)
    command = COUNT + "; echo $SNUG_MEM $GREETING > {out}/seen; echo out-{}"
    done = cluster.run("-k", command=command, env={"GREETING": "hello"})
    assert done.stdout == "out-a\nout-b\nout-c\n"
    assert cluster.snug.read("snug-run/c/out/b/seen") == f"{100 * MIB} hello\n"
    assert cluster.job_of("b") == cluster.element(cluster.submitted_id(), 1)
    cluster.run(command=command)
    cluster.assert_each_ran_once()
    (call,) = cluster.calls(cluster.submit)
    assert re.search(r"--mem=164M --time=4 |mem=164mb -l walltime=00:04:00", call)


@slow
@both
def test_requests_fall_into_few_classes_and_keep_their_own_limits(cluster):
    cluster.wrap(cluster.submit)
    options = ["--mem", "m * 1M", "--vary", "m=100,105,112,113,300"]
    cluster.run(*options, command="echo {m}:{mem_mb} >> runs; : {}", words="a")
    assert set(cluster.runs()) == {f"{m}:{m}" for m in (100, 105, 112, 113, 300)}
    asked = [int(re.search(r"mem=(\d+)", call)[1]) - 64 for call in cluster.calls(cluster.submit)]
    assert asked == [112, 113, 300]


@slow
@both
def test_j_holds_across_arrays(cluster):
    command = "echo + >> live; sleep 0.5; echo - >> live; : {} {m}"
    cluster.run("-j", 2, "--mem", "m * 1M", "--vary", "m=100,200,300", command=command, words="ab")
    marks = cluster.snug.read("live").split()
    assert len(marks) == 12
    assert max(marks[:i].count("+") - marks[:i].count("-") for i in range(13)) <= 2


@slow
@both
def test_short_tasks_are_packed_unasked(cluster):
    cluster.run(words=range(300))
    cluster.assert_each_ran_once(range(300))
    assert len({task["attempts"][0]["job"] for task in cluster.snug.tasks().values()}) < 100


@slow
@on("cgroup")
@pytest.mark.parametrize("options, most", [([], 20), (["--pack", 1, "-j", 2, "--halt", 2], 30)])
def test_a_run_whose_tasks_all_fail_halts_before_the_rest_run(cluster, options, most):
    cluster.run(*options, command=COUNT + "; sleep 0.2; false", words=range(100), expect=1)
    assert 2 <= len(cluster.runs()) <= most
    assert set(cluster.snug.statuses().values()) == {"error", "pending"}


@slow
@on("cgroup")
def test_a_workers_tasks_share_a_job_and_a_process(cluster):
    cluster.snug.write("f.py", "import os\ndef pid(word): return {'pid': os.getpid()}\n")
    cluster.snug(
        "run",
        "--on",
        "slurm",
        "--name",
        "c",
        "--pack",
        4,
        "--python",
        "f.py:pid",
        input="a\nb\nc\nd\n",
    )
    rows = cluster.snug.read("snug-run/c.csv").split()[1:]
    assert len(rows) == 4 and len({row.split(",")[-1] for row in rows}) == 1


@slow
@both
def test_setup_and_accounts_reach_the_job(cluster):
    cluster.wrap(cluster.submit)
    cluster.snug.write("env.sh", "export LOGIN=$(shopt -q login_shell && echo yes); cd /\n")
    pbs = ["--project", "p1", "--select", "host=pbs01"]
    extra = ["--submit-arg=--constraint=bigmem"] if cluster.lab else pbs
    done = cluster.run(
        "--setup",
        "env.sh",
        "--account",
        "lab",
        *extra,
        command="echo $LOGIN $(hostname) $(ls env.sh); : {}",
        words="a",
    )
    (call,) = cluster.calls(cluster.submit)
    assert done.stdout.split()[::2] == ["yes", "env.sh"]
    if cluster.lab:
        assert done.stdout.split()[1] == "n2" and "--account=lab" in call
    else:
        assert ":host=pbs01" in call and "-A lab -P p1" in call


@slow
@on("cgroup", "poll", "pbs")
def test_only_the_affected_tasks_are_retried_with_more_memory(cluster):
    sizes = {"a": 1, "b": 2, "c": 130, "d": 3, "e": 4, "f": 131}
    cluster.run(
        "--max-mem", "400M", "--grow", 2, command="hog touch={}M sleep=1", words=sizes.values()
    )
    for size in sizes.values():
        tried = cluster.attempts(str(size), "status", "mem", "time")
        failed = [("out_of_memory", 100 * MIB, 180)] if size > 100 else []
        assert tried == [*failed, ("ok", (200 if failed else 100) * MIB, 180)]
    assert len(set(cluster.attempts("130", "job"))) == 2


@slow
@on("cgroup", "cgroup+shared", "poll")
def test_a_kill_by_slurm_before_snug_can_record_anything(cluster):
    cluster.snug.write("env.sh", "test -e once || { touch once; hog touch=600M sleep=20; exit; }")
    cluster.run("--setup", "env.sh", "--max-mem", "400M", words=cluster.one_job)
    blamed = [] if cluster.shares else ["out_of_memory"]  # a shared job's memory is no one task's
    assert cluster.attempts("a", "status") == [*blamed, "ok"]
    cluster.assert_each_ran_once(cluster.one_job)


@slow
@on("cgroup")
def test_a_retry_moves_to_a_tier_that_holds_it(cluster):
    cluster.snug.write(
        "site.yaml",
        """tiers:
      - {name: small, cpus: 4, mem: 200M, price: 1, partition: short, nodes: n1}
      - {name: large, cpus: 4, mem: 400M, price: 9, partition: long, constraint: bigmem}""",
    )
    cluster.run(
        "--site", "site.yaml", "--max-mem", "300M", command="hog touch={}M sleep=1", words=[120]
    )
    assert cluster.attempts("120", "tier", "host") == [("small", "n1"), ("large", "n2")]


@on("cgroup")
def test_site_reads_partitions_and_marks_vram_as_a_guess(cluster):
    text = cluster.snug("site").stdout
    assert re.search(r"vram: 80G.*#", text)
    cluster.snug.write("site.yaml", text)
    plan = cluster.snug.json(
        "plan",
        "--json",
        "--site",
        "site.yaml",
        "--on",
        "slurm",
        "--vram",
        "40G",
        "--",
        "true",
        ":::",
        "a",
    )
    assert plan[0]["tiers"] == ["gpu-a100"]


@on("cgroup")
def test_a_task_has_its_jobs_gpus_whole(cluster):
    nvidia = Nvidia(cluster.snug)
    nvidia(*(f"{uuid(letter)} total=15360 reserved=450" for letter in "abc"))
    nvidia.occupy(uuid("a"), 9000)
    cluster.run("--gpus", "2", "--vram", "8G", command="usegpu {} 700", words="a")
    assert nvidia.device_of("a") == f"{uuid('a')},{uuid('b')}"
    assert cluster.attempts("a", "peak_vram") == [700 * MIB]
    (journal,) = cluster.snug.dir.glob("snug-run/c/journal/1.*.jsonl")
    assert f'"gpu_name":"Stand-in 15GB","gpu_memory":{15360 * MIB}' in journal.read_text()


@on("cgroup")
def test_a_job_that_cannot_read_its_gpu_counts_on_the_card_of_its_tier(cluster):
    cluster.snug.write(
        "site.yaml",
        "tiers: [{name: g, cpus: 1, mem: 1G, gpus: 1, vram: 16G, " "partition: gpu, gpu_type: t4}]",
    )
    command = "echo {} $CUDA_VISIBLE_DEVICES $SNUG_GPU_MEMORY"
    done = cluster.run("--site", "site.yaml", "--vram", "8G", command=command, words="a")
    assert re.fullmatch(f"a [01] {16384 * MIB}\n", done.stdout)


def test_site_is_this_machine_where_no_scheduler_answers(snug):
    for name in ("sbatch", "sinfo"):
        snug.write(f"bin/{name}", "#!/bin/sh\nexit 1\n", executable=True)
    env = {"PATH": f"{snug.dir}/bin:{snug.env['PATH']}"}
    done = snug("site", env=env)
    assert "name: local" in done.stdout and "sinfo failed" in done.stderr
    assert "sinfo failed" in snug("site", "--on", "slurm", env=env, expect=2).stderr


@both
def test_plan_shows_the_script_and_submits_nothing(cluster):
    cluster.wrap(cluster.submit)
    shown = cluster.snug("plan", "--script", *cluster.args([], COUNT, "abc")[1:]).stdout
    assert (
        re.search(r"^(sbatch .*--array=0-2|qsub .*-J 0-2) ", shown, re.M) and "#!/bin/sh" in shown
    )
    assert not cluster.calls(cluster.submit) and not list(cluster.snug.dir.iterdir())


@on("cgroup")
def test_plan_names_only_the_partition_that_the_job_goes_to(cluster):
    line = cluster.args(["--time", "10min"], COUNT, "a")[1:]
    assert "--partition=long " in cluster.snug("plan", "--script", *line).stdout
    assert " long-1, long-2\n" in cluster.snug("plan", *line).stdout


@both
def test_plan_shows_an_array_that_the_site_would_take(cluster):
    def shown(*options):
        return cluster.snug("plan", "--script", *cluster.args(options, COUNT, range(90))[1:]).stdout

    assert "90 tasks in 90 jobs, as several arrays" in shown("--pack", 1)
    assert re.search(r"(--array=|-J )0-39 ", shown("--pack", 1))
    assert "90 tasks in 4 jobs at first, each running up to 4 at once" in shown()


@pytest.mark.parametrize(
    "cluster, options, said",
    [
        case("cgroup", ["--partition", "short", "--time", "1h"], "time"),
        case("cgroup", ["--submit-arg=--qos=tight", "--mem", "1500M"], "tight"),
        case("cgroup", ["--partition", "nosuch"], "no partition 'nosuch'"),
        case("cgroup", ["--account", "nosuch"], "Invalid account"),
        case("cgroup", ["--submit-arg=--mem=1G"], "use --mem"),
        case("pbs", ["--cpus", "999"], "999"),
        case("pbs", ["--select", "nosuch=1"], "Unknown resource"),
        case("pbs", ["--submit-arg=-lwalltime=1:00"], "use --time"),
        case("pbs", ["--setup", "missing.sh"], "missing.sh"),
    ],
    indirect=["cluster"],
)
def test_what_cannot_work_is_refused_up_front(cluster, options, said):
    assert said in cluster.run(*options, expect=2).stderr
    assert not cluster.runs()


@slow
@both_ways
def test_a_job_that_would_wait_for_ever_is_reported(cluster):
    cluster.snug.write("site.yaml", "tiers: [{name: wishful, cpus: 99, mem: 1G}]")
    too_much = ["--time", "1h"] if cluster.lab else ["--queue", "small", "--cpus", 4]
    if cluster.shares:  # or six shorter jobs would be tried first
        too_much += ["--allocation", "cpus=2,time=62min"]
    done = cluster.run("--site", "site.yaml", *too_much, words="ab", expect=1)
    assert re.search("Partition(TimeLimit|Config)|Can Never Run", done.stderr)
    assert cluster.snug.statuses() == {"a": "infeasible", "b": "infeasible"}


@on("pbs", "pbs+shared")
def test_a_missing_program_stops_the_run_at_its_first_job(cluster):
    assert "--setup" in cluster.run(command="nosuchprogram", words="a", expect=2).stderr
    assert len(cluster.events("submit")) == 1


@slow
@on("cgroup")
def test_the_demo_runs_by_adding_on_slurm(cluster):
    snug, alkanes = cluster.snug, Path("/usr/share/avogadro2/molecules/alkanes")
    if not (alkanes.exists() and shutil.which("xtb") and shutil.which("obabel")):
        pytest.skip("the demo's programs or molecules are not installed")
    for name in ("methane.cml", "ethane.cml"):
        snug.write(f"molecules/{name}", (alkanes / name).read_bytes())
    demo = snug.write("examples/demo/run", (ROOT / "examples/demo/run").read_text(), True)
    snug.call([demo, "--on", "slurm"], env={"SNUG": "snug", "DEMO_DIR": str(snug.dir)})
    assert len(snug.read("energies.tsv").splitlines()) == 2
    assert all(task["attempts"][0]["job"] for task in snug.tasks().values())


def test_torque_is_refused(snug):
    snug.write("bin/qsub", "#!/bin/sh\ntouch submitted\n", executable=True)
    snug.write("bin/qstat", "#!/bin/sh\necho 'Version: 6.1.3' >&2\n", executable=True)
    env = {"PATH": f"{snug.dir}/bin:{snug.env['PATH']}"}
    done = snug("run", "--on", "pbs", "--", "true", ":::", "a", env=env, expect=2)
    assert "Torque" in done.stderr and not (snug.dir / "submitted").exists()


@slow
@both
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
def test_the_same_command_takes_over(cluster, how):
    first = cluster.start("-j", 2)
    cluster.await_runs(2)
    first.send_signal(how)
    first.wait()
    cluster.wrap(cluster.listing)
    assert sorted(cluster.snug.statuses().values()) == ["queued", "running", "running"]
    assert len(cluster.calls(cluster.listing)) <= 1
    second = cluster.start()
    wait_for(lambda: (cluster.snug.dir / "snug-run/c/journal/2.jsonl").exists())
    cluster.let_go()
    assert "taking over 3 jobs" in cluster.finish(second)
    cluster.assert_each_ran_once()
    assert len(cluster.events("submit")) == 1


@slow
@both
def test_detach_goes_on_to_the_end_of_all_retries(cluster):
    options = ["--detach", "--max-mem", "300M", "--collect", "json"]
    cluster.run(*options, command="hog touch={}M sleep=1 >&2 && echo '{\"n\": 1}'", words=[1, 170])
    table = cluster.snug.dir / "snug-run/c.csv"
    wait_for(lambda: table.exists() and table.read_text().count(",ok,") == 2, 120)
    assert cluster.attempts("170", "status")[0] == "out_of_memory"
    assert cluster.attempts("1", "status") == ["ok"]


@slow
@both
def test_detach_runs_later_campaigns_once_all_before_them_have_ended(cluster):
    snug = cluster.snug
    snug.write("in/a")
    snug.write(
        "snug.yaml",
        """
      defaults: {inputs: [in], mem: 100M, time: 3min}
      campaigns:
        slow: {command: 'until test -e go; do sleep 0.2; done; echo slow > {out}/x; : {}'}
        quick: {command: 'echo quick > {out}/x; : {}'}
        joined: {after: [slow, quick], command: 'cat {slow.out}/x {quick.out}/x >> runs; : {}'}
        last: {after: joined, command: 'echo last >> runs; : {}'}""",
    )
    assert "last: starts by itself" in snug("run", "--on", cluster.on, "--detach").stderr
    snug.write("snug.yaml", "replaced")
    wait_for(lambda: "quick: done" in snug("status", "--name", "quick").stdout, 90)
    cluster.let_go()
    cluster.await_runs(3)
    assert snug.read("runs") == "slow\nquick\nlast\n"


@slow
@both
def test_detach_feeds_a_small_queue_round_by_round(cluster):
    small = "--submit-arg=--qos=tight" if cluster.lab else "--queue=few"
    cluster.run("--detach", small, "--pack", 2, words=range(14))
    cluster.await_statuses({str(word): "ok" for word in range(14)})
    cluster.assert_each_ran_once(range(14))


@slow
@both_ways
def test_a_held_job_keeps_its_binary_and_settings(cluster):
    snug = cluster.snug
    shutil.copy(snug.bin / "snug", snug.dir / "mine")
    snug.write("env.sh", "export WHICH=old")
    args = cluster.args([cluster.hold_option(), "--setup", "env.sh"], "echo $WHICH{} >> runs", "ab")
    process = snug.popen([snug.dir / "mine", *args])
    assert any("is held" in line for line in process.stderr)
    (snug.dir / "mine").unlink()
    snug.write("env.sh", "export WHICH=new")
    cluster.release(cluster.submitted_id())
    cluster.finish(process)
    assert cluster.runs() == {"olda": 1, "oldb": 1} and len(cluster.events("submit")) == 1


@slow
@both
@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "cancel-detached"])
def test_cancelling_ends_running_and_queued_jobs(cluster, how):
    process = cluster.start("-j", 1, *(["--detach"] if "detached" in how else []))
    cluster.await_runs(1)
    if how == "ctrl-c":
        process.send_signal(signal.SIGINT)
    else:
        cluster.snug("cancel")
    process.wait(60)
    cluster.await_statuses(dict.fromkeys("abc", "cancelled"))
    assert "goes on" not in cluster.snug("status").stdout
    ask = ["squeue", "-h", "-j"] if cluster.lab else ["qstat", "-f"]
    for job in cluster.events("accepted"):
        wait_for(lambda: not cluster.snug.call([*ask, job["job_id"]], expect=None).stdout, 60)
    assert cluster.runs() == {"a": 1}


@slow
@on("cgroup", "poll", "pbs")
def test_diagnose_explains_each_index_of_a_foreign_job(cluster):
    snug = cluster.snug
    script = "#!/bin/sh\ncase $SLURM_ARRAY_TASK_ID$PBS_ARRAY_INDEX in\n1) exit 3;;\n2) {};; esac\n"
    pbs_kill = "echo 'Cgroup mem limit exceeded: oom-kill:' >&2; exit 137"
    snug.write("job.sh", script.format("hog touch=300M sleep=20" if cluster.lab else pbs_kill))
    if cluster.lab:
        submit = "sbatch --parsable --array=0-2 --mem=50 --time=2 job.sh"
    else:
        submit = "qsub -J 0-2 -l select=1:ncpus=1:mem=50mb -j oe -o $PWD/^array_index^ < job.sh"
    job = snug.shell(submit).stdout.strip()
    ask = ["diagnose", "--json", "--on", cluster.on, "--max-mem", "1G", job]
    wanted = ["ok", "error", "out_of_memory"]
    wait_for(lambda: time.sleep(0.5) or [row["status"] for row in snug.json(*ask)] == wanted, 60)
    assert not cluster.lab or snug.json(*ask[:-1], f"{job}_1.batch")[0]["status"] == "error"
    row = snug.json(*ask)[2]
    assert (row["index"], row["mem"]) == (2, 50 * MIB) and row["try"]["mem"] > 50 * MIB
    assert re.search(r"try .*mem=", snug(*ask[:1], *ask[2:]).stdout)


@both
def test_exec_runs_the_same_command_in_a_job(cluster):
    snug, job = cluster.snug, ["exec", "--on", cluster.on, "--mem", "50M", "--time", "1min"]
    assert snug(*job, "--", "echo", "hi", "{}").stdout == "hi {}\n"
    snug.write("in")
    done = snug(*job, "--input", "in", "--", "sh", "-c", "echo $#$0; exit 7", expect=7)
    assert done.stdout == "0sh\n"
    assert os.listdir(snug.dir) == ["in"]


@both
def test_a_job_of_an_earlier_command_or_row_is_not_taken_for_today_s(cluster):
    def run(text, row, *options, **more):
        cluster.snug.write("t.csv", f"id,x\na,{row}\n")
        usual = ["--on", cluster.on, "--name", "c", "--mem", "50M", "--table", "t.csv"]
        return cluster.snug("run", *usual, *options, "--", "echo", text, "{x}", **more)

    run("old", 1, "--detach", cluster.hold_option())
    assert "earlier command" in run("new", 1, "--rerun", expect=2).stderr
    assert "earlier row" in run("old", 2, expect=2).stderr
    cluster.snug("cancel")
    assert run("new", 2, "--rerun").stdout == "new 2\n"


@slow
@both_ways
def test_detach_reports_a_setup_that_fails(cluster):
    cluster.run("--detach", "--setup", "true && false", words="a", expect=None)
    wait_for(lambda: "--setup fails in the jobs" in cluster.snug("status").stdout, 150)


@slow
@both
def test_detach_does_not_leave_a_job_that_would_wait_for_ever(cluster):
    cluster.snug.write("site.yaml", "tiers: [{name: wishful, cpus: 99, mem: 1G}]")
    too_much = ["--time", "1h"] if cluster.lab else ["--queue", "small", "--cpus", 4]
    done = cluster.run("--site", "site.yaml", "--detach", *too_much, words="a", expect=1)
    assert re.search("Partition(TimeLimit|Config)|Can Never Run", done.stderr)


@slow
@both_ways
def test_a_detached_run_whose_jobs_were_deleted_is_seen_to_be_over(cluster):
    cluster.run("--detach", cluster.hold_option(), words="ab")
    for accepted in reversed(cluster.events("accepted")):
        cluster.cancel(accepted["job_id"])
    assert "cancelled or lost" in cluster.snug("status", "--watch").stdout
    assert cluster.snug.statuses() == {"a": "pending", "b": "pending"}
    later = cluster.snug("run", "--after", "c", "--", "true", ":::", "a", expect=1)
    assert "waiting for an earlier campaign" in later.stderr
    cluster.run(words="ab")
    assert cluster.runs() == {"a": 1, "b": 1}


@slow
@on("poll", "poll+shared")
def test_a_cancel_counts_as_one_though_every_process_gets_the_signal(cluster):
    cluster.run("--detach", command=WAIT, words="ab")
    cluster.await_runs(2)
    cluster.snug("cancel")
    assert cluster.snug.statuses() == {"a": "cancelled", "b": "cancelled"}


@both_ways
def test_a_cancel_during_an_outage_can_be_finished_later(cluster):
    cluster.run("--detach", cluster.hold_option(), words="a")
    cluster.wrap(cluster.listing, "test -e down && exit 1")
    cluster.snug.write("down")
    assert "'snug cancel' takes them off" in cluster.snug("cancel", expect=3).stderr
    (cluster.snug.dir / "down").unlink()
    assert "stopped" in cluster.snug("cancel").stderr
    wait_for(lambda: "nothing is running" in cluster.snug("cancel").stderr)


@on("cgroup")
def test_a_refused_infeasible_task_does_not_hold_up_the_rest(cluster):
    cluster.run("--mem", "input * 100M", "--infeasible", "run", words=[90, 1], expect=1)
    assert cluster.snug.statuses() == {"90": "infeasible", "1": "ok"}
    assert "not submitted: " in cluster.snug.tasks()["90"]["detail"]


@on("cgroup")
def test_jobs_run_from_a_folder_with_a_backslash(cluster):
    cluster.snug.write("a\\b/keep")
    assert cluster.run("-k", command="echo {}", words="ab", cwd="a\\b").stdout == "a\nb\n"


@on("cgroup")
def test_diagnose_knows_what_accounting_garbles(cluster):
    def ended(script, *options):
        submit = ["sbatch", "--parsable", "--wait", "--mem=50", *options, "--wrap", script]
        job = cluster.snug.call(submit, expect=None).stdout.strip()
        ask = ("diagnose", job, "--max-mem", "1G")
        return wait_for(lambda: re.search("(unknown|error|out_of).*", cluster.snug(*ask).stdout))[0]

    assert ended("exit 137").startswith("unknown")
    assert ended("exit 9").startswith("error: exit 9")
    assert "try --mem=75M on each node" in ended("echo MemoryError >&2; exit 1", "-N2")


@on("cgroup")
def test_a_budget_is_charged_the_reserve(cluster):
    cluster.run("--budget", "gib-hours=1", command="sleep 2; : {}", words="a")
    spent = re.search(r"([\d.]+) GiB-seconds", cluster.snug("status").stdout)[1]
    held = cluster.attempts("a", "elapsed_s")[0] * 164 / 1024
    lines = cluster.snug.read("snug-run/c/journal/1.1.jsonl").splitlines()
    first, last = (json.loads(lines[at])["at"] for at in (0, -1))
    assert float(spent) == pytest.approx((last - first) * 164 / 1024, rel=0.05)
    assert float(spent) >= 0.95 * held


@on("pbs")
def test_tasks_that_are_with_jobs_are_accounted_for(cluster):
    cluster.run("--detach", cluster.hold_option())
    line = cluster.args([], COUNT, "abc")[1:]
    assert "3 queued or running" in cluster.snug("plan", *line).stdout
    assert "'snug cancel' takes them back" in cluster.run("--on", "local", expect=1).stderr
    cluster.snug("cancel")
    cluster.run("--on", "local")
    cluster.assert_each_ran_once()


@slow
@both
def test_a_stopped_exec_cancels_its_job(cluster):
    script = "flock held sh -c 'touch began; sleep 100'"
    process = cluster.snug.start("exec", "--on", cluster.on, "--mem", "50M", "--", script)
    wait_for((cluster.snug.dir / "began").exists, 120)
    process.terminate()
    assert "go on" not in cluster.finish(process, expect=143)
    cluster.snug.call(["flock", "--wait", "60", "held", "true"])


@on("pbs")
def test_a_job_reads_no_journal_of_an_earlier_stage(cluster):
    cluster.snug("run", "--name", "first", "--", "echo {} > {out}/f", ":::", "a")
    journals = "snug-run/first/journal"
    options = ["--after", "first", "--setup", f"chmod 0 {journals}"]
    done = cluster.run(*options, command=f"chmod 755 {journals}; cat {{first.out}}/f", words="a")
    assert done.stdout == "a\n"
