"""Which GPUs snug finds, against stand-ins for NVML, nvidia-smi and sysfs. None is hardware."""

import json
import os

import pytest

from gpus import A, B, C, D, T4, amd_host, amd_node, given, uuid, variables, visible
from harness import GIB, MIB

S1, S2, S3 = (uuid(digit, "MIG") for digit in "123")
SPLIT = [
    f"{A} total=40960 mig=1",
    f"{B} {T4} mig=0",
    f"{S1} total=4864 card=0 slot=0 instance=7",
    f"{S2} total=19968 card=0 slot=3 instance=1 part=0",
    f"{S3} total=19968 card=0 slot=4 instance=1 part=1",
]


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


def test_page_cache_in_a_gpu_that_is_a_numa_node_is_free(snug, nvidia):
    nvidia(f"{A} total=98304 reserved=61440 numa=1")
    assert variables(snug, "--gpus", "1")["SNUG_GPU_MEMORY"] == str(96 * GIB)
    nvidia.occupy(A, 30 * 1024)
    assert variables(snug, "--gpus", "1")["SNUG_GPU_MEMORY"] == str(66 * GIB)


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


AWAIT_THREE_READS = """import ctypes, os, sys
libc, IN_ACCESS = ctypes.CDLL(None), 1
events = libc.inotify_init()
assert libc.inotify_add_watch(events, sys.argv[1].encode(), IN_ACCESS) >= 0
for _ in range(3):
    os.read(events, 4096)
"""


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

    snug.write("await_reads.py", AWAIT_THREE_READS)
    script = f""": {{}}; file=class/kfd/kfd/proc/$$/vram_100; mkdir -p $(dirname $file)
                 echo {GIB} >$file; python3 await_reads.py $file; true"""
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
