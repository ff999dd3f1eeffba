"""PBS's nodes: which ones a job names, and what a run has of them inside the user's own job."""

import re

import pytest

from clusters import on, slow

MORE_NODES = """
test $1 = -l && { echo "pbs03                offline disk broken"; exit; }
for n in 1 2 3 4; do $real -a | sed "s/^[^ ].*/pbs0$n/"; done; exit
"""
# Whatever a job asks for, it runs on the one node that there is.
ON_ONE_NODE = "$real $(echo \"$*\" | sed 's/:host=pbs0.//g; s/-l place=scatter//'); exit"


@slow
@on("pbs")
@pytest.mark.parametrize(
    "nodes, choices", [(1, [["pbs02"], ["pbs04"]]), (2, [["pbs02", "pbs04"]]), (3, [[]])]
)
def test_a_job_that_avoids_a_node_names_others_that_are_up(cluster, nodes, choices):
    cluster.wrap("pbsnodes", MORE_NODES)
    cluster.wrap("qsub", ON_ONE_NODE)
    twice = "! mkdir first && ! mkdir second"
    done = cluster.run("--nodes", nodes, "--setup", twice, words="a")
    cluster.assert_each_ran_once("a")
    assert "avoiding node" in done.stderr
    assert sorted(re.findall(r"host=(\w+)", cluster.calls("qsub")[-1])) in choices
