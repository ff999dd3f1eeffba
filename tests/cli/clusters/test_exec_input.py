"""A job has no standard input, so `snug exec` must not succeed on input that it never read."""

from clusters import on, slow


@slow
@on("pbs")
def test_exec_fails_on_input_that_no_job_gets(cluster):
    snug, line = cluster.snug, "snug exec --on pbs --mem 50M --time 1min -- sort"
    snug.write("in", "b\na\n")
    assert "add < /dev/null" in snug.shell(f"{line} < in", expect=2).stderr
    assert "standard input has data" in snug(*line.split()[1:], input="b\na\n", expect=1).stderr
    snug(*line.split()[1:], input="")
