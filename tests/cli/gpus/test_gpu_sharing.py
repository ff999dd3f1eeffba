"""How tasks share GPUs and are measured, against a stand-in for NVML. None is hardware."""

import json
import os
import signal

import pytest

from gpus import A, B, T4, finish, given, start_table, started, starts, variables, visible
from harness import GIB, MIB, wait_for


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


def test_a_display_card_is_left_to_tasks_that_say_they_fit_it(snug, nvidia):
    nvidia(f"{A} total=2048", f"{B} total=98304")
    snug("run", "-j", "2", "--gpus", "1", "--", "usegpu {} 100", ":::", *"abc")
    assert [start["devices"] for start in starts(snug)] == [B, B, B]
    (task,) = snug.json("plan", "--json", "--gpus", "1", "--", "true", ":::", "x")
    assert task["tiers"] == ["local-96G"]
    assert given(snug, "--vram", "1G") == A
    assert given(snug, "--gpus", "2") == f"{A},{B}"
    assert given(snug, "--gpus", "1", CUDA_VISIBLE_DEVICES="0") == A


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
