"""--after and {NAME.out}, and tasks inside the user's own batch job."""

import time

from harness import one_at_a_time, wait_for

STAGES = """
campaigns:
  infer:
    after: features
    inputs: [in]
    command: echo {id} >> inferred; cat {features.out}/f
  features:
    inputs: [in]
    command: test -s {} && cp {} {out}/f
"""


def test_a_task_waits_for_its_first_stage(snug):
    snug.write("snug.yaml", STAGES)
    snug.write("in/a", "A\n")
    snug.write("in/b", "")
    assert snug("run", expect=1).stdout == "A\n"
    waiting = snug.tasks("--name", "infer")["in/b"]
    assert (waiting["status"], waiting["attempts"]) == ("pending", [])
    assert "features" in str(waiting)
    snug.write("in/b", "B\n")
    assert snug("run").stdout == "A\nB\n"
    assert snug.read("inferred") == "in/a\nin/b\n"


def test_inputs_are_listed_when_the_first_stage_has_ended(snug):
    snug.write(
        "snug.yaml",
        """
campaigns:
  split: {inputs: [whole], command: "split -l1 {} {out}/part-"}
  count: {after: split, inputs: ["snug-run/split/out/**/part-*"], command: cat, jobs: 1}
""",
    )
    snug.write("whole", "1\n2\n3\n")
    assert "count" in snug("plan").stderr
    assert snug("run").stdout == "1\n2\n3\n"


def test_a_second_stage_that_cannot_fit_is_refused_before_the_first_runs(snug):
    snug.write("snug.yaml", STAGES.replace("after:", "mem: 900T\n    after:"))
    snug.write("in/a", "A\n")
    snug("run", expect=2)
    assert not (snug.dir / "snug-run").exists()


def test_after_waits_for_a_live_campaign(snug):
    command = "hog mark=at await=go; echo {} > {out}/f"
    first = snug.start("run", "--name", "one", "--", command, ":::", "a")
    wait_for((snug.dir / "at").exists)
    second = snug.start("run", "--after", "one", "--", "cat {one.out}/f; : {}", ":::", "a")
    assert "waiting for 'one'" in second.stderr.readline()
    snug.write("go")
    assert (first.wait(30), second.communicate(timeout=30)[0]) == (0, "a\n")


def test_after_an_unknown_campaign_is_refused(snug):
    assert "never run" in snug("run", "--after", "x", "--", "true", ":::", "a", expect=2).stderr


def in_job(length_s, left_s):
    end = int(time.time()) + left_s
    times = {"SLURM_JOB_START_TIME": str(end - length_s), "SLURM_JOB_END_TIME": str(end)}
    return {"SLURM_JOB_ID": "7", **times}


def test_a_task_that_the_job_would_cut_off_is_held_back(snug):
    run = ("run", "--time", "1h", "--", "true", ":::", "a", "b")
    assert "held back 2 tasks" in snug(*run, env=in_job(7200, 600), expect=1).stderr
    assert set(snug.statuses().values()) == {"pending"}
    snug(*run, env=in_job(7200, 7000))


def test_what_tasks_really_take_counts_for_more_than_their_limit(snug):
    run = ("run", "--time", "1h", "--", "true", ":::", "a")
    snug(*run)
    snug(*run, "b", env=in_job(7200, 600))


def test_a_task_that_no_job_could_hold_starts_anyway(snug):
    done = snug("run", "--time", "1h", "--", "true", ":::", "a", env=in_job(600, 590))
    assert "whole walltime of 10 min" in done.stderr


def test_a_task_that_needs_nearly_the_whole_job_is_not_held_back_for_ever(snug):
    snug("run", "--time", "59min", "--", "true", ":::", "a", env=in_job(3600, 3500))


def test_a_task_that_waited_for_memory_is_judged_when_it_could_start(snug, skips_time):
    flags = (*one_at_a_time(snug), "--time", "1h")
    script = "hog skip=601; exit 1; : {}"
    snug("run", *flags, "--", script, ":::", "a", "b", env=in_job(7200, 4200), expect=1)
    assert snug.statuses()["b"] == "pending"
