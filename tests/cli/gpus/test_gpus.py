"""GPUs on this host, against stand-ins for NVML, nvidia-smi and sysfs. None of this is hardware."""

import json
import os
import signal

import pytest

from gpus import Nvidia, amd_host, amd_node, uuid
from harness import GIB, MIB, wait_for

A, B, C, D = (uuid(letter) for letter in "abcd")
S1, S2, S3 = (uuid(digit, "MIG") for digit in "123")
T4 = "total=15360 reserved=450"
SPLIT = [
    f"{A} total=40960 mig=1",
    f"{B} {T4} mig=0",
    f"{S1} total=4864 card=0 slot=0 instance=7",
    f"{S2} total=19968 card=0 slot=3 instance=1 part=0",
    f"{S3} total=19968 card=0 slot=4 instance=1 part=1",
]
OUT_OF_VRAM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB"
FAULT = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


@pytest.fixture
def nvidia(snug):
    return Nvidia(snug)


def visible(snug, **env):
    return [gpu["id"] for gpu in snug.json("doctor", "--json", env=env)[0]["gpus"]]


def variables(snug, *flags, **env):
    """The environment of a task."""
    lines = snug("exec", *flags, "--", "env", env=env).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def given(snug, *flags, **env):
    """The devices that a task would compute on."""
    return snug("exec", *flags, "--", "mygpus", env=env).stdout.strip()


def start_table(snug, *flags, **gib):
    """Runs a task for each name, which asks for so many GiB and holds 100 MiB."""
    snug.write("t.csv", "id,gib\n" + "".join(f"{name},{size}\n" for name, size in gib.items()))
    flags = ["--table", "t.csv", "-j", "8", "--vram", "gib * 1G", *flags]
    return snug.start("run", *flags, "--", "usegpu", "{id}", "100")


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors


def started(snug):
    return {id for id, task in snug.tasks().items() if task["attempts"]}


def starts(snug):
    (journal,) = snug.dir.glob("snug-run/*/journal/1.jsonl")
    records = map(json.loads, journal.read_text().splitlines())
    return [record for record in records if "devices" in record and "command" in record]


def test_the_site_has_a_tier_for_each_real_size(snug, nvidia):
    nvidia(f"{A} total=23028", f"{B} {T4}", f"{C} {T4}")

    def tiers(*flags, expect=0):
        (task,) = snug.json("plan", "--json", *flags, "--", "true", ":::", "x", expect=expect)
        return task["tiers"]

    assert tiers("--vram", "15G") == tiers("--gpus", "1") == ["local-15G", "local-23028M"]
    assert tiers("--vram", "16G") == ["local-23028M"]
    assert tiers("--gpus", "3") == ["local-15G"]
    assert not tiers("--vram", "16G", "--gpus", "2", expect=2)
    assert "22.5 GiB" in snug("run", "--vram", "24G", "--", "true", ":::", "x", expect=2).stderr
    assert "vram: 23028M" in snug("site", "--on", "local").stdout


def test_the_visible_devices_are_those_that_cuda_would_see(snug, nvidia):
    twin = A.replace("aaaaaaaa", "aaaa0000")
    nvidia(f"{A} {T4}", f"{D} handle=4", f"{B} {T4}", f"{D} handle=15", f"{twin} {T4}")
    assert visible(snug) == [A, B, twin]
    for value, want in {
        "": [],
        "NoDevFiles": [],
        "1": [B],
        "3,0": [twin, A],
        "0,3,-1,1": [A, twin],
        "2,1": [B],
        "0,9,1": [A],
        f"{B},GPU-aaaa0": [B, twin],
        "GPU-bb,GPU-aaaa,0": [B],
    }.items():
        assert visible(snug, CUDA_VISIBLE_DEVICES=value) == want, value
    assert variables(snug, "--gpus", "1", CUDA_VISIBLE_DEVICES="1")["CUDA_VISIBLE_DEVICES"] == B


def test_a_split_card_is_its_slices(snug, nvidia):
    nvidia(*SPLIT)
    assert visible(snug) == [S1, S2, B]
    for value, want in {"0": [S1, S2], S3: [S3], f"MIG-{A}/7/0,1": [S1, B]}.items():
        assert visible(snug, CUDA_VISIBLE_DEVICES=value) == want, value
    assert variables(snug, "--vram", "4G")["CUDA_VISIBLE_DEVICES"] == S1
    assert variables(snug, "--vram", "5G")["CUDA_VISIBLE_DEVICES"] == B
    assert variables(snug, "--vram", "19G")["CUDA_VISIBLE_DEVICES"] == S2
    snug("exec", "--vram", "20G", "--", "true", expect=2)
    snug("exec", "--gpus", "2", "--", "true", expect=2)


def test_a_driver_that_cannot_start_is_named(snug, nvidia):
    nvidia(f"{A} {T4}", driver="init=18")
    assert "version mismatch" in snug("doctor").stdout
    assert "version mismatch" in snug("exec", "--gpus", "1", "--", "true", expect=2).stderr
    nvidia(driver="init=9")
    assert snug.json("doctor", "--json")[0]["gpus_problem"] is None


def test_a_device_of_unknown_size_is_given_whole(snug, nvidia):
    nvidia(f"{A} memory=3")
    got = variables(snug, "--vram", "2G")
    assert (got["CUDA_VISIBLE_DEVICES"], got["SNUG_GPU_MEMORY"]) == ("0", str(2 * GIB))
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in got


def test_a_task_without_a_gpu_sees_none_and_wakes_no_driver(snug, nvidia):
    nvidia(f"{A} {T4}")
    command = ["--", 'echo "{}[${CUDA_VISIBLE_DEVICES-unset}]"', ":::", "x"]
    quiet = snug("run", *command)
    assert quiet.stdout == "x[]\n" and "--gpus" not in quiet.stderr
    told = snug("run", "--rerun", *command, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert told.stdout == "x[]\n" and "--gpus" in told.stderr
    assert variables(snug, "--env", "CUDA_VISIBLE_DEVICES=0")["CUDA_VISIBLE_DEVICES"] == "0"
    assert nvidia.count("starts") == 0


def test_on_gpu_applies_where_a_card_is_visible(snug, nvidia):
    nvidia(f"{A} {T4}")
    snug.write("in/x")
    snug.write("snug.yaml", "campaigns: {c: {inputs: [in], command: cat, on_gpu: {gpus: 1}}}")
    assert snug.json("plan", "--json")[0]["gpus"] == 1
    assert snug.json("plan", "--json", env={"CUDA_VISIBLE_DEVICES": ""})[0]["gpus"] == 0


def test_tasks_without_vram_get_whole_cards(snug, nvidia):
    nvidia(f"{A} {T4}", f"{B} {T4}")
    nvidia.hold("a", "b")
    run = snug.start("run", "-j", "8", "--gpus", "1", "--", "usegpu {} 100", ":::", "a", "b", "c")
    assert [nvidia.device_of(name) for name in "ab"] == [A, B]
    assert started(snug) == {"a", "b"}
    nvidia.release("b")
    assert nvidia.device_of("c") == B
    nvidia.release("a")
    finish(run)
    got = variables(snug, "--gpus", "2")
    assert (got["CUDA_VISIBLE_DEVICES"], got["SNUG_GPU_MEMORY"]) == ("0,1", str(14910 * MIB))
    assert not [name for name in got if name.startswith(("XLA", "TF_", "PYTORCH"))]


def test_tasks_share_a_card_while_they_fit_beside_other_programs(snug, nvidia):
    nvidia(f"{A} {T4}")
    other = nvidia.occupy(A, 4096)
    nvidia.hold(*"abc")
    run = start_table(snug, a=4, b=4, c=4, d=4)
    assert nvidia.device_of("a") == nvidia.device_of("b") == A
    assert started(snug) == {"a", "b"}
    other.unlink()
    nvidia.device_of("c")
    assert started(snug) == {"a", "b", "c"}
    nvidia.release(*"abc")
    finish(run)


def test_a_task_that_passes_its_share_is_counted_at_what_it_holds(snug, nvidia):
    nvidia(f"{A} {T4}")
    nvidia.hold("a", "b")
    script = "case {} in a) usegpu a 12000;; *) usegpu {} 1;; esac"
    run = snug.start("run", "-j", "2", "--vram", "4G", "--", script, ":::", "a", "b", "c")
    nvidia.device_of("a")
    nvidia.release("b")
    wait_for(lambda: snug.statuses()["b"] == "ok")
    nvidia.let_snug_look()
    assert started(snug) == {"a", "b"}
    nvidia.release("a")
    finish(run)


def test_small_tasks_do_not_starve_a_large_one(snug, nvidia):
    nvidia(f"{A} total=23028", f"{B} total=4096")
    nvidia.hold("first", "large", "s1")
    run = start_table(snug, first=5, large=20, s1=3, s2=3)
    assert (nvidia.device_of("first"), nvidia.device_of("s1")) == (A, B)
    assert started(snug) == {"first", "s1"}
    nvidia.release("first")
    assert nvidia.device_of("large") == A
    nvidia.release("large", "s1")
    finish(run)


def test_a_task_waits_for_other_programs_with_a_notice_and_holds_up_no_other(snug, nvidia):
    nvidia(f"{A} {T4}")
    other = nvidia.occupy(A, 9000)
    run = start_table(snug, "-j", "1", large=8, small=2)
    notice = next(line for line in run.stderr if "waits for" in line)
    assert "'large' waits for 8 GiB" in notice and "at most 5.8 GiB" in notice
    wait_for(lambda: snug.statuses() == {"large": "pending", "small": "ok"})
    other.unlink()
    finish(run)


def test_a_whole_card_is_not_one_that_others_fill(snug, nvidia):
    nvidia(f"{A} {T4}", f"{B} {T4}")
    nvidia.occupy(A, 9000)
    assert given(snug, "--gpus", "1") == B
    run = snug.start("run", "--gpus", "2", "--", "true", ":::", "x")
    assert "2 whole GPUs" in next(line for line in run.stderr if "waits for" in line)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 128 + signal.SIGINT


def test_frameworks_are_told_the_share(snug, nvidia):
    nvidia(f"{A} total=16384", f"{B} total=16384")
    want = {
        "CUDA_VISIBLE_DEVICES": "0,1",
        "APPTAINERENV_CUDA_VISIBLE_DEVICES": "0,1",
        "SNUG_GPU_MEMORY": str(4 * GIB),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "XLA_CLIENT_MEM_FRACTION": "",
        "APPTAINERENV_XLA_CLIENT_MEM_FRACTION": "",
        "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2500",
        "TF_FORCE_UNIFIED_MEMORY": "false",
        "CUPY_GPU_MEMORY_LIMIT": str(4 * GIB),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTORCH_ALLOC_CONF": "per_process_memory_fraction:0.2500",
        "PYTORCH_CUDA_ALLOC_CONF": None,
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_PER_DEVICE_MEMORY_LIMIT_MB": "4096",
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=4096M,1=4096M",
    }
    got = variables(snug, "--vram", "4G", "--gpus", "2")
    assert {name: got.get(name) for name in want} == want


def test_the_users_own_variables_stand(snug, nvidia):
    nvidia(f"{A} total=16384")
    old, new = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"
    for flags, env, want in [
        ([], {old: ".1"}, {old: ".1", new: ""}),
        ([], {new: ".1"}, {old: "", new: ".1"}),
        (["--env", f"{old}=.1"], {}, {old: ".1", new: "", f"APPTAINERENV_{new}": ""}),
        (["--env", f"{new}=.1"], {old: ".2"}, {old: "", new: ".1"}),
        (["--env", f"{old}=.1", "--mem", "200M", "--spill", "100M"], {}, {old: ".1", new: ""}),
        ([], {new: ".9", "SNUG_GPU_MEMORY": "1"}, {old: "0.2500", new: ""}),
        (["--env", f"{old}="], {}, {old: "", new: "0.2500"}),
        ([], {old: ".1", new: ".2"}, {old: ".1", new: ""}),
        ([], {"TF_PER_DEVICE_MEMORY_LIMIT_MB": "9"}, {"TF_PER_DEVICE_MEMORY_LIMIT_MB": "9"}),
        ([], {"PYTORCH_CUDA_ALLOC_CONF": "a:1"}, {"PYTORCH_ALLOC_CONF": None}),
        (
            [],
            {"PYTORCH_ALLOC_CONF": "a:1"},
            {"PYTORCH_ALLOC_CONF": "a:1,per_process_memory_fraction:0.2500"},
        ),
    ]:
        got = variables(snug, "--vram", "4G", *flags, **env)
        assert {name: got.get(name) for name in want} == want, (flags, env)


@pytest.mark.parametrize("driver", ["", "v2=13"])
def test_peak_vram_is_the_sum_over_the_tasks_own_processes(snug, nvidia, driver):
    nvidia(f"{A} {T4}", driver=driver)
    for i in range(40):
        nvidia.occupy(A, 10, f"other{i}")
    nvidia.hold("a1", "a2", "b1", "b2")
    script = "usegpu {}1 {mib} & usegpu {}2 50; wait"
    flags = ["-j", "2", "--vram", "2G", "--let", 'mib=if(input == "a", 300, 700)']
    run = snug.start("run", *flags, "--", script, ":::", "a", "b")
    assert {nvidia.device_of(name) for name in ("a1", "a2", "b1", "b2")} == {A}
    nvidia.release("a1", "a2", "b1", "b2")
    finish(run)
    peaks = {id: task["attempts"][0]["peak_vram"] for id, task in snug.tasks().items()}
    assert peaks == {"a": 350 * MIB, "b": 750 * MIB}


@pytest.mark.parametrize(
    "card, script",
    [
        (T4, "SHOWN_PID=4194999 usegpu {} 9000"),
        (T4, "usegpu {} -9000"),
        (f"{T4} processes=4", "usegpu {} 9000"),
    ],
)
def test_peak_vram_is_null_where_it_cannot_be_told(snug, nvidia, card, script):
    nvidia(f"{A} {card}")
    snug("run", "--vram", "9000M", "--", script, ":::", "a", "b")
    assert [task["attempts"][0]["peak_vram"] for task in snug.tasks().values()] == [None, None]


def test_in_a_pid_namespace_our_tasks_are_not_taken_for_other_programs(snug, nvidia):
    unshare = ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if snug.call([*unshare, "true"], expect=None).returncode:
        pytest.skip("no pid namespace can be made here")
    nvidia(f"{A} {T4}")
    nvidia.hold("a", "b")
    flags = ["-j", "2", "--vram", "7000M", "--env", "SHOWN_PID=4194999"]
    run = snug.popen([*unshare, "snug", "run", *flags, "--", "usegpu {} 7000", ":::", *"abc"])
    assert nvidia.device_of("a") == nvidia.device_of("b")
    nvidia.release("b")
    nvidia.device_of("c")
    nvidia.release("a")
    finish(run)
    assert {task["attempts"][0]["peak_vram"] for task in snug.tasks().values()} == {None}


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


def test_a_display_card_is_left_to_tasks_that_say_they_fit_it(snug, nvidia):
    nvidia(f"{A} total=2048", f"{B} total=98304")
    snug("run", "-j", "2", "--gpus", "1", "--", "usegpu {} 100", ":::", *"abc")
    assert [start["devices"] for start in starts(snug)] == [B, B, B]
    (task,) = snug.json("plan", "--json", "--gpus", "1", "--", "true", ":::", "x")
    assert task["tiers"] == ["local-96G"]
    assert given(snug, "--vram", "1G") == A
    assert given(snug, "--gpus", "2") == f"{A},{B}"
    assert given(snug, "--gpus", "1", CUDA_VISIBLE_DEVICES="0") == A


def test_page_cache_in_a_gpu_that_is_a_numa_node_is_free(snug, nvidia):
    nvidia(f"{A} total=98304 reserved=61440 numa=1")
    assert variables(snug, "--gpus", "1")["SNUG_GPU_MEMORY"] == str(96 * GIB)
    nvidia.occupy(A, 30 * 1024)
    assert variables(snug, "--gpus", "1")["SNUG_GPU_MEMORY"] == str(66 * GIB)


def test_a_card_in_exclusive_mode_has_one_process_at_a_time(snug, nvidia):
    nvidia(f"{A} {T4} mode=3", f"{B} {T4} mode=2")
    assert visible(snug) == [A]
    other = nvidia.occupy(A, 100)
    nvidia.hold("a")
    run = start_table(snug, a=1, b=1)
    assert "exclusive mode" in next(line for line in run.stderr if "waits for" in line)
    other.unlink()
    nvidia.device_of("a")
    assert started(snug) == {"a"}
    nvidia.release("a")
    finish(run)


def test_under_mps_a_card_in_exclusive_mode_is_shared(snug, nvidia):
    nvidia(f"{A} {T4} mode=3")
    nvidia.occupy(A, 30, "server")
    pipes = str(snug.write("mps/control").parent)
    got = variables(snug, "--vram", "1G", CUDA_MPS_PIPE_DIRECTORY=pipes)
    assert got["SNUG_GPU_MEMORY"] == str(GIB)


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


def test_cards_go_by_number_only_where_cuda_counts_as_the_driver_does(snug, nvidia):
    large = f"{B} total=40960"
    for devices, env, want in [
        ([f"{A} {T4}", large], {"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, "1"),
        ([f"{A} handle=4", large], {}, "0"),
        ([f"{A} {T4} mode=2", large], {}, "1"),
        ([f"{A} handle=15", large], {}, B),
        ([f"{A} total=40960 mig=1", large], {}, B),
        ([f"{A} {T4}", large], {"CUDA_VISIBLE_DEVICES": f"{A},{B}"}, B),
    ]:
        nvidia(*devices)
        assert variables(snug, "--gpus", "1", **env)["CUDA_VISIBLE_DEVICES"] == want, devices
        assert given(snug, "--gpus", "1", **env) == B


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


def test_a_spilling_task_has_the_largest_card_to_itself(snug, nvidia):
    nvidia(f"{A} total=200", f"{B} total=400 reserved=10")
    got = variables(snug, "--mem", "300M", "--vram", "550M", "--spill", "100M")
    assert (got["CUDA_VISIBLE_DEVICES"], got["XLA_PYTHON_CLIENT_MEM_FRACTION"]) == ("1", "1.500")
    assert "TF_PER_DEVICE_MEMORY_LIMIT_MB" not in got


def test_under_spill_what_was_on_the_device_is_learned_as_host_memory(snug, nvidia):
    nvidia(f"{A} total=400")
    options = ("--max-mem", "2G", "--vram", "350M", "--spill", "50M", "--", "usegpu {} 300", ":::")
    snug("run", *options, *"abcd")
    [task] = snug.json("plan", "--json", *options, "new")
    assert 300 * MIB < task["mem"] < 600 * MIB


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


WORKER = """
import os, subprocess
devices = subprocess.getoutput("mygpus")
with open(f"{os.environ['FAKE_NVML']}/users/{os.getpid()}", "w") as user:
    user.write(f"{devices} {os.getpid()} {os.getpid()} 12000")

def work(name):
    subprocess.run(["usegpu", name, "0"], check=True)
    return {"pid": os.getpid()}
"""
SMALL_WORKER = """
import os, pathlib, subprocess

def work(row):
    pathlib.Path(row["id"]).write_text(str(os.getpid()))
    return {"exit": subprocess.call(["usegpu", row["id"], "1"])}
"""


@pytest.mark.parametrize("card", [T4, f"{T4} processes=3"])
def test_a_worker_keeps_its_card_from_task_to_task(snug, nvidia, card):
    nvidia(f"{A} {card}")
    snug.write("w.py", WORKER)
    snug("run", "--name", "w", "--gpus", "1", "--python", "w.py:work", ":::", *"abc")
    assert len({row["pid"] for row in json.loads(snug.read("snug-run/w.json")).values()}) == 1


def test_an_idle_worker_leaves_the_card_to_one_with_another_share(snug, nvidia):
    nvidia(f"{A} {T4}")
    snug.write("w.py", SMALL_WORKER)
    snug.write("t.csv", "id,gib\na,4\nb,5\nc,14\n")
    nvidia.hold("c")
    flags = ["--table", "t.csv", "-j", "2", "--vram", "gib * 1G", "--python", "w.py:work"]
    run = snug.start("run", *flags)
    nvidia.device_of("c")
    wait_for(lambda: not any(os.path.exists(f"/proc/{snug.read(name)}") for name in "ab"))
    nvidia.release("c")
    finish(run)


SMI = f"""#!/bin/sh
case $1 in
-L) cat <<END
GPU 0: Tesla T4 (UUID: {A})
GPU 1: NVIDIA A100-SXM4-40GB (UUID: {B})
  MIG 1g.5gb      Device  0: (UUID: {S1})
  MIG 1c.2g.10gb  Device  1: (UUID: {S2})
END
    ;;
--query-gpu=*) cat <<END
0, {A}, Tesla T4, 15360, Default, 9910
1, {B}, NVIDIA A100-SXM4-40GB, 40960, [N/A], [Insufficient Permissions]
END
    ;;
--query-compute-apps=*) echo "{A}, 1, 4700"; cat apps 2>/dev/null; echo >>asked ;;
esac
"""


def test_nvidia_smi_stands_in_for_the_library(snug, nvidia):
    nvidia(driver="init=12")
    snug.write("nvml/nvidia-smi", SMI, executable=True)
    (found,) = snug.json("doctor", "--json")
    assert (found["gpus_source"], found["gpus_problem"]) == ("nvidia-smi", None)
    sizes = [(gpu["id"], gpu["vram"] // MIB, gpu["vram_free"]) for gpu in found["gpus"]]
    assert sizes == [(A, 15360, 9910 * MIB), (S1, 4864, None), (S2, 4864, None)]
    script = """: {}; echo "$CUDA_VISIBLE_DEVICES, $$, 300" >apps; : >asked
                until [ "$(wc -l <asked)" -ge 3 ]; do sleep 0.1; done"""
    snug("run", "--vram", "8G", "--", script, ":::", "x")
    assert snug.tasks()["x"]["attempts"][0]["peak_vram"] == 300 * MIB


def test_amd_cards_are_read_from_sysfs(snug):
    mounted = amd_host(snug)
    ids = ["GPU-00000000000000ab", "GPU-00000000000000cd"]
    amd_node(snug, 1, 16368, card_mib=16384, unique=0xAB)
    amd_node(snug, 2, 16368, card_mib=16384, unique=0xCD)

    show = "echo $ROCR_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-none} ${CUDA_VISIBLE_DEVICES-none}"
    for env, want in [
        ({}, ids[0]),
        ({"ROCR_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}, ids[1]),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "1"}, ids[0]),
        ({"ROCR_VISIBLE_DEVICES": ids[1]}, ids[1]),
    ]:
        done = snug.call([*mounted, "snug", "exec", "--gpus", "1", "--", show], env=env)
        assert done.stdout == f"{want} 0 none\n", env
    hidden = snug.call([*mounted, "snug", "exec", "--", "env"])
    assert {"ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES="} <= set(hidden.stdout.split())

    # The task ends once its file has been read three times, as the times of access show.
    script = f""": {{}}; file=class/kfd/kfd/proc/$$/vram_100; mkdir -p $(dirname $file)
                 echo {GIB} >$file
                 for look in 1 2 3; do
                     touch -a -d @0 $file
                     for i in $(seq 50); do [ $(stat -c %X $file) = 0 ] && sleep 0.1; done
                 done; true"""
    snug.call([*mounted, "snug", "run", "--vram", "2G", "--", script, ":::", "x"])
    assert snug.tasks()["x"]["attempts"][0]["peak_vram"] == GIB


@pytest.mark.parametrize(
    "uniques, ids",
    [
        ([7, 7, 7], ["0", "1", "2"]),
        ([1, 2, 2**64 - 1], [f"GPU-{n:016x}" for n in (1, 2, 2**64 - 1)]),
    ],
)
def test_the_partitions_of_an_amd_card_are_devices_of_their_own_size(snug, uniques, ids):
    mounted = amd_host(snug)
    for node, unique in enumerate(uniques, 1):
        amd_node(snug, node, 24574, card_mib=196592 if node == 1 else None, unique=unique)
    snug.write(f"class/kfd/kfd/proc/{os.getpid()}/vram_100", f"{20 * GIB}\n")
    found = json.loads(snug.call([*mounted, "snug", "doctor", "--json"]).stdout)["gpus"]
    sizes = [(gpu["id"], gpu["vram"] // MIB, gpu["vram_free"] // MIB) for gpu in found]
    assert sizes == [(ids[0], 24574, 4094), (ids[1], 24574, 24574), (ids[2], 24574, 24574)]
    show = "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES"
    done = snug.call([*mounted, "snug", "exec", "--gpus", "2", "--", show])
    assert done.stdout == f"{ids[1]},{ids[2]} 0,1\n"


def test_a_processors_built_in_graphics_is_no_card_to_compute_on(snug):
    mounted = amd_host(snug)
    amd_node(snug, 1, 32768, card_mib=512)
    amd_node(snug, 2, 24560, card_mib=24560)
    flags = ["-j", "2", "--gpus", "1", "--", ": {}; echo $ROCR_VISIBLE_DEVICES", ":::", "a", "b"]
    assert snug.call([*mounted, "snug", "run", *flags]).stdout == "1\n1\n"
