"""Real JAX, Ray and Apptainer read the variables for made-up cards. Nothing computes on a GPU.

SNUG_TEST_PYTHONS lists interpreters that have jaxlib or ray, as PATH lists directories.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from gpus import Nvidia, amd_host, amd_node, uuid

PYTHONS = os.environ.get("SNUG_TEST_PYTHONS", sys.executable).split(os.pathsep)
OLDER, NEWER = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"

# A module, so that snug does not see what it sets. Its arguments are a program's defaults.
JAX = """
import json, os, sys
for default in sys.argv[1:]:
    os.environ.setdefault(*default.split("="))
from jaxlib import xla_client
print(json.dumps(xla_client.generate_pjrt_gpu_plugin_options()))
"""
RAY = """
from ray._private import accelerators
import sys
manager = getattr(accelerators, sys.argv[1] + "GPUAcceleratorManager")
print(*manager.get_current_process_visible_accelerator_ids())
"""


def pythons_with(module):
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec('{module}'))"
    found = [python for python in PYTHONS if not subprocess.call([python, "-c", probe])]
    return found or pytest.skip(f"no Python in SNUG_TEST_PYTHONS has {module}")


@pytest.fixture
def card(snug):
    Nvidia(snug)(f"{uuid('a')} total=400", f"{uuid('b')} total=1600")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags, fraction", [("--vram 100M", 0.25), ("--vram 2G --mem 900M --spill 100M", 1.5)]
)
def test_jax_takes_its_fraction_whatever_the_programs_default(snug, card, flags, fraction):
    snug.write("fold.py", JAX)
    for python in pythons_with("jaxlib"):
        for default in (f"{OLDER}=4.0", f"{NEWER}=0.95"):  # ColabFold's, and AlphaFold 3's
            command = f"{python} -m fold $DEFAULT"
            done = snug("exec", *flags.split(), "--", command, env={"DEFAULT": default})
            options = json.loads(done.stdout)
            assert (options["memory_fraction"], options["preallocate"]) == (fraction, False)


@pytest.mark.slow
def test_a_program_that_insists_on_the_newer_name_is_explained_and_can_be_run(snug, card):
    snug.write("fold.py", f"import os; os.environ['{NEWER}'] = '0.5'" + JAX)
    for python in pythons_with("jaxlib"):
        command = ["--vram", "100M", "--", python, "-m", "fold", ":::", "A=1"]
        first = snug("run", "--rerun", *command, expect=None)
        if first.returncode:
            assert f"--env {OLDER}=" in first.stderr
            second = snug("run", "--rerun", "--env", f"{OLDER}=", *command)
            assert json.loads(second.stdout)["memory_fraction"] == 0.5
        else:  # a release that knows only the older name
            assert json.loads(first.stdout)["memory_fraction"] == 0.25


def test_a_script_that_names_the_newer_fraction_gets_no_older_one(snug, card):
    script = f"export {NEWER}=0.95; env | grep '^XLA.*FRACTION' | sort"
    snug.write("af3.sh", script)
    done = snug("exec", "--vram", "100M", "--", "sh", "af3.sh")
    assert done.stdout.split() == [f"{NEWER}=0.95", f"{OLDER}="]


def write_docker_image(snug, variable):
    """image.tar has one ENV line, and no files but links into a /usr that is to be bound."""
    snug.shell("mkdir -p top/usr && ln -s usr/bin usr/lib usr/lib64 top && tar cf layer -C top .")
    digest = hashlib.sha256((snug.dir / "layer").read_bytes()).hexdigest()
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine),
        "os": "linux",
        "config": {"Env": [variable]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    snug.write("config", json.dumps(config))
    snug.write("manifest.json", json.dumps([{"Config": "config", "Layers": ["layer"]}]))
    snug.shell("tar cf image.tar manifest.json config layer")


@pytest.mark.skipif(not shutil.which("apptainer"), reason="apptainer is not installed")
@pytest.mark.slow
def test_an_images_own_fraction_gives_way_in_apptainer(snug, card):
    write_docker_image(snug, f"{NEWER}=0.95")
    apptainer = [shutil.which("apptainer"), "-s"]
    snug.call([*apptainer, "build", "--sandbox", "image", "docker-archive:image.tar"])
    show = [*apptainer, "exec", "--cleanenv", "-B", "/usr", "image", "/usr/bin/env"]
    alone = snug.call(show, expect=None)
    if alone.returncode:
        pytest.skip("Apptainer cannot start a container here")
    assert f"{NEWER}=0.95" in alone.stdout.split()
    inside = snug("exec", "--vram", "100M", "--", *show).stdout.split()
    assert {f"{NEWER}=", f"{OLDER}=0.2500", "CUDA_VISIBLE_DEVICES=0"} <= set(inside)


@pytest.mark.slow
def test_ray_sees_the_nvidia_card(snug, card):
    snug.write("ids.py", RAY)
    for python in pythons_with("ray"):
        assert snug("exec", "--gpus", "1", "--", python, "ids.py", "Nvidia").stdout == "1\n"


@pytest.mark.slow
def test_ray_sees_as_many_amd_cards_as_it_was_given(snug):
    mounted = amd_host(snug)
    snug.write("ids.py", RAY)
    for node in (1, 2, 3):
        amd_node(snug, node, 16384, card_mib=16384, unique=node)
    for python in pythons_with("ray"):
        for flags, count in ([], 0), (["--gpus", "2"], 2):
            done = snug.call([*mounted, "snug", "exec", *flags, "--", python, "ids.py", "AMD"])
            assert len(done.stdout.split()) == count
