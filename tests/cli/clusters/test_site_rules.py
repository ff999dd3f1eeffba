"""snug agrees with the rules of real sites: docs/site-rules.md."""

from clusters import on


@on("pbs")
def test_a_submit_command_that_cannot_start_is_not_tried_for_ever(cluster):
    broken = cluster.top / "wrappers" / cluster.submit
    broken.write_bytes(b"\x7fELF of another machine")
    broken.chmod(0o755)
    assert "cannot run qsub: Exec format error" in cluster.run(expect=2).stderr
