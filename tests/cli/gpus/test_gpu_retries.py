"""What follows a shortage of VRAM or a faulty card, against a stand-in for NVML."""

import pytest

from gpus import A, B, T4, finish, start_table, starts
from harness import GIB, MIB, wait_for

OUT_OF_VRAM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB"
FAULT = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def needing(gib):
    return f": {{}}; [ $SNUG_GPU_MEMORY -ge {gib * GIB} ] || ! echo '{OUT_OF_VRAM}' >&2"


def test_out_of_vram_gets_a_larger_share_then_the_card_then_a_larger_card(snug, nvidia):
    nvidia(f"{A} total=40960 reserved=500", f"{B} {T4}")
    snug("run", "--vram", "8G", "--max-vram", "40G", "--", needing(20), ":::", "x")
    steps = [(s["devices"], s["device_memory"] // MIB, "device_shared" in s) for s in starts(snug)]
    assert steps == [(B, 8192, True), (B, 12288, True), (B, 14910, False), (A, 23040, True)]
    statuses = [attempt["status"] for attempt in snug.tasks()["x"]["attempts"]]
    assert statuses == ["out_of_vram"] * 3 + ["ok"]


def test_a_task_that_overran_its_share_is_not_offered_what_it_had(snug, nvidia):
    nvidia(f"{A} total=40960", f"{B} {T4}")
    overrun = f"usegpu {{}} 14910; echo {OUT_OF_VRAM} >&2; false"
    script = f"[ $(mygpus) = {A} ] || ({overrun})"
    snug("run", "--vram", "4G", "--max-vram", "40G", "--", script, ":::", "x")
    assert [start["devices"] for start in starts(snug)] in ([B, B, A], [B, A])


def test_a_task_without_vram_gets_the_larger_card_whole(snug, nvidia):
    nvidia(f"{A} total=40960", f"{B} {T4}")
    nvidia.hold("first")
    script = f"case {{}} in first) usegpu first 1;; *) touch {{}}.ran; {needing(38)};; esac"
    flags = ["-j", "2", "--gpus", "1", "--max-vram", "40G"]
    run = snug.start("run", *flags, "--", script, ":::", "first", "x")
    wait_for((snug.dir / "x.ran").exists)
    nvidia.release("first")
    finish(run)
    assert [start["devices"] for start in starts(snug)] == [A, B, A]
    assert "from 0 B" not in snug("explain", "x").stdout


@pytest.mark.parametrize(
    "message",
    [
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable",
    ],
)
def test_a_task_that_found_its_card_busy_runs_again_on_it(snug, nvidia, message):
    nvidia(f"{A} {T4} mode=3")
    script = f": {{}}; [ {{attempt}} = 2 ] || ! echo '{message}' >&2"
    snug("run", "--gpus", "1", "--", script, ":::", "x")
    assert [attempt["status"] for attempt in snug.tasks()["x"]["attempts"]] == ["interrupted", "ok"]


def test_a_raised_request_does_not_wait_for_a_display_to_close(snug, nvidia):
    nvidia(f"{A} {T4}")
    nvidia.occupy(A, 1500)
    snug("run", "--vram", "9G", "--max-vram", "15G", "--", needing(13), ":::", "x")
    assert [start["device_memory"] // MIB for start in starts(snug)] == [9216, 13410]


def test_a_retry_starts_from_the_card_that_the_task_really_had(snug, nvidia):
    nvidia(f"{A} total=40960", f"{B} {T4}")
    nvidia.occupy(B, 14000)
    snug("run", "--gpus", "1", "--max-vram", "80G", "--", needing(50), ":::", "x", expect=1)
    (attempt,) = snug.tasks()["x"]["attempts"]
    assert (attempt["status"], attempt["tier"]) == ("out_of_vram", "local-40G")


def test_without_a_cap_more_vram_is_proposed_with_the_devices_reading(snug, nvidia):
    nvidia(f"{A} {T4}")
    script = "usegpu {} 3000; " + needing(5)
    assert "--max-vram" in snug("run", "--vram", "4G", "--", script, ":::", "x", expect=1).stderr
    assert "11.6 GiB free of 15 GiB" in snug("explain", "x").stdout


def test_a_site_files_larger_cards_are_not_waited_for_here(snug, nvidia):
    nvidia(f"{A} {T4}")
    snug.write("s.yaml", "tiers: [{name: g, cpus: 8, mem: 1G, gpus: 4, vram: 80G}]")
    for flags in (["--vram", "16G"], ["--gpus", "2"]):
        command = ["--site", "s.yaml", *flags, "--", "true", ":::", "x"]
        snug("plan", *command)
        assert "this run is local" in snug("run", *command, expect=2).stderr
        snug("run", "-d", "anyway", "--rerun", "--infeasible", "run", *command)
    flags = ["--site", "s.yaml", "--vram", "12G", "--max-vram", "80G"]
    snug("run", *flags, "--", needing(20), ":::", "x", expect=1)
    assert [start["device_memory"] // MIB for start in starts(snug)] == [12288, 14910]


def test_a_faulty_card_gets_no_more_tasks(snug, nvidia):
    nvidia(f"{A} {T4}", f"{B} {T4}")
    script = f": {{}}; [ $(mygpus) = {B} ] || {{ echo '{FAULT}' >&2; exit 1; }}"
    errors = snug("run", "--gpus", "1", "--", script, ":::", *"abcd").stderr
    assert errors.count(f"{A} (Stand-in 15GB) is faulty") == 1
    assert [start["devices"] for start in starts(snug)] == [A, B, B, B, B]


def test_a_card_that_the_driver_loses_gets_no_more_tasks(snug, nvidia):
    nvidia(f"{A} {T4}", f"{B} total=23028")
    nvidia.hold("a")
    run = start_table(snug, "-j", "1", a=1, large=20, c=1)
    assert nvidia.device_of("a") == A
    nvidia(f"{A} {T4}", f"{B} total=23028 memory=15")
    nvidia.let_snug_look()
    nvidia.release("a")
    assert "'large' is left for another run" in run.communicate(timeout=120)[1]
    assert (run.returncode, snug.statuses()) == (1, {"a": "ok", "large": "pending", "c": "ok"})


def test_when_no_card_is_left_the_run_stops_and_can_be_resumed(snug, nvidia):
    nvidia(f"{A} {T4}", f"{B} {T4}")
    broken = snug.write("broken", FAULT)
    command = ["run", "--gpus", "1", "--", ": {}; ! cat broken >&2", ":::", *"abcd"]
    assert "every GPU here is faulty" in snug(*command, expect=3).stderr
    assert len(starts(snug)) == 2
    broken.unlink()
    snug(*command)
