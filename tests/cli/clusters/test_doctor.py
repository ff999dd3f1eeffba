"""What snug finds around it."""

import os

import pytest

from harness import MIB
from processes import on_small_disk


def test_doctor_names_each_topic_and_leaves_nothing(snug):
    topics = [line.split()[0] for line in snug("doctor").stdout.splitlines() if line[0] != " "]
    assert {"limits", "cores", "memory", "scheduler", "directory"} <= set(topics)
    assert not list(snug.dir.iterdir())


@pytest.mark.parametrize(
    "job, mib",
    [
        ({"SLURM_MEM_PER_NODE": "300", "SLURM_CPUS_ON_NODE": "1"}, 300),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "3"}, 300),
        (
            {
                "SLURM_MEM_PER_CPU": "100",
                "SLURM_CPUS_ON_NODE": "8",
                "SLURM_STEP_ID": "0",
                "SLURM_CPUS_PER_TASK": "2",
            },
            200,
        ),
    ],
)
def test_a_slurm_job_gives_its_memory(snug, job, mib):
    (found,) = snug.json("doctor", "--json", env={"SLURM_JOB_ID": "7", **job})
    assert (found["mem"], found["mem_source"]) == (mib * MIB, "the Slurm job")
    assert found["enforcement"] == "polling"


@pytest.mark.parametrize(
    "job",
    [{"SLURM_JOB_ID": "7", "SLURM_MEM_PER_NODE": ""}, {"SLURM_MEM_PER_NODE": "1", "NCPUS": "1"}],
)
def test_empty_or_stray_variables_limit_nothing(snug, job):
    (plain,), (found,) = snug.json("doctor", "--json"), snug.json("doctor", "--json", env=job)
    assert (found["mem"], found["cpus"]) == (plain["mem"], plain["cpus"])


@pytest.mark.parametrize(
    "job", [{"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "1"}, {"PBS_JOBID": "7.h", "NCPUS": "1"}]
)
def test_a_job_gives_its_cores(snug, job):
    assert snug.json("doctor", "--json", env=job)[0]["cpus"] == 1


def test_affinity_limits_the_cores(snug):
    core = min(os.sched_getaffinity(0))
    assert (
        snug.json("doctor", "--json", preexec_fn=lambda: os.sched_setaffinity(0, {core}))[0]["cpus"]
        == 1
    )


def test_doctor_says_when_the_run_directory_cannot_be_written(snug):
    assert "cannot be written" in snug("doctor", "-d", "/proc/none/here").stdout


@pytest.mark.parametrize(
    "options, fill, lack",
    [
        ("size=1m", "cat /dev/zero >small/f", "bytes"),
        ("nr_inodes=4", "touch small/1 small/2 small/3", "inodes"),
    ],
)
def test_doctor_tells_a_lack_of_bytes_from_one_of_inodes(snug, options, fill, lack):
    said = on_small_disk(snug, options, f"{fill}; snug doctor -d small/run").stdout
    assert f"out of {lack}" in said and "tmpfs" in said
