"""PBS's nodes: which ones a job names, and what a run has of them inside the user's own job."""

import re

import pytest

from clusters import on, slow
from harness import MIB

MORE_NODES = """
test $1 = -l && { echo "pbs03                offline disk broken"; exit; }
for n in 1 2 3 4; do $real -a | sed "s/^[^ ].*/pbs0$n/"; done; exit
"""
# Whatever a job asks for, it runs on the one node that there is.
ON_ONE_NODE = "$real $(echo \"$*\" | sed 's/:host=pbs0.//g; s/-l place=scatter//'); exit"


@slow
@on("pbs")
@pytest.mark.parametrize("nodes, hosts", [(2, ["pbs02", "pbs04"]), (3, [])])
def test_a_job_that_avoids_a_node_names_others_that_are_up(cluster, nodes, hosts):
    cluster.wrap("pbsnodes", MORE_NODES)
    cluster.wrap("qsub", ON_ONE_NODE)
    twice = "! mkdir first && ! mkdir second"
    done = cluster.run("--nodes", nodes, "--setup", twice, words="a")
    cluster.assert_each_ran_once("a")
    assert "avoiding node" in done.stderr
    assert sorted(re.findall(r"host=(\w+)", cluster.calls("qsub")[-1])) == hosts


# As OpenPBS prints it. The second node has two vnodes, and the third a chunk with no memory.
JOB = """Job Id: 7.h
    job_state = R
    exec_host = a/0*2+b/0*7+a/1*3+c/0+c/1
    exec_vnode = (a:ncpus=2:mem=204800kb)+(b[0]:ncpus=4:mem=102400kb+b[1]:mem=307200kb:ncpus=3)+\
(a:ncpus=3:mem=102400kb:vmem=1gb)+(c:ncpus=1:mem=102400kb)+(c:ncpus=1)
"""


@pytest.mark.parametrize(
    "variables, cpus, mib",
    [
        ({"PBS_NODENUM": "0", "PBS_TASKNUM": "1"}, 5, 300),
        ({"PBS_NODENUM": "1"}, 7, 400),
        ({"PBS_NODENUM": "2"}, 2, None),
        ({"PBS_NODENUM": "0", "PBS_TASKNUM": "00000002"}, 1, None),
        ({"PBS_NODENUM": "0", "PBS_JOBNAME": "c.snug.1.1.00d01140"}, 1, None),
    ],
    ids=["two chunks", "two vnodes", "no memory", "under pbsdsh", "snug's own job"],
)
def test_a_run_has_the_jobs_chunks_on_its_node(snug, variables, cpus, mib):
    qstat = snug.write("bin/qstat", f"#!/bin/sh\necho '{JOB}'\n", executable=True)
    job = {"PATH": f"{qstat.parent}:{snug.env['PATH']}", "PBS_JOBID": "7.h", "NCPUS": "1"}
    (outside,) = snug.json("doctor", "--json")
    (found,) = snug.json("doctor", "--json", env={**job, **variables})
    assert (found["job_cpus"], found["mem"]) == (cpus, mib * MIB if mib else outside["mem"])
