"""A job has no standard input, so `snug exec` must not succeed on input that it never read."""

from clusters import on, slow


def awaits(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


@slow
@on("pbs")
def test_exec_fails_on_input_that_no_job_gets(cluster):
    snug, line = cluster.snug, "snug exec --on pbs --mem 50M --time 1min -- sort"
    snug.write("in", "b\na\n")
    assert "add < /dev/null" in snug.shell(f"{line} < in", expect=2).stderr
    early = f"{{ cat in; touch sent; }} | {{ {awaits('sent')}; {line}; }}"
    assert "standard input has data" in snug.shell(early, expect=2).stderr
    job = line.replace("sort", f"'touch began; {awaits('late')}'")
    late = f"{{ {awaits('began')}; cat in; touch late; }} | {job}"
    assert "standard input has data" in snug.shell(late, expect=1).stderr
    snug(*line.split()[1:], input="")
