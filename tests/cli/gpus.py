"""Made-up GPUs for snug to find: NVIDIA's through tests/programs/libnvidia-ml.c, AMD's as files."""

import json
import os

import pytest

from harness import wait_for

# mygpus: the UUIDs of the devices that CUDA would give this process. A number counts the cards
# that may be opened, and means nothing certain unless they are in the order of the bus.
MYGPUS = r"""#!/bin/sh
for id in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
    case $id/$CUDA_DEVICE_ORDER in
    [0-9]*/PCI_BUS_ID) grep -v handle=4 "$FAKE_NVML/devices" | sed -n "$((id + 1))s/ .*//p" ;;
    *) echo "$id" ;;
    esac
done | paste -sd,
"""
# usegpu NAME MIB: what a program on a GPU does. It holds MIB on each of its devices until snug has
# had a look, and then for as long as the file NAME.hold exists.
USEGPU = r"""#!/bin/sh
for id in $(mygpus | tr , ' '); do
    echo "$id $$ ${SHOWN_PID:-$$} $2" >"$FAKE_NVML/new.$$"
    mv "$FAKE_NVML/new.$$" "$FAKE_NVML/users/$$.$id"
done
enough=$(($(wc -c <"$FAKE_NVML/looks") + 3 * $(wc -l <"$FAKE_NVML/devices")))
until [ "$(wc -c <"$FAKE_NVML/looks")" -ge $enough ]; do sleep 0.1; done
mygpus >"$1.new" && mv "$1.new" "$1.on"
while [ -e "$1.hold" ]; do sleep 0.1; done
"""


def uuid(letter, kind="GPU"):
    return f"{kind}-{letter * 8}-0000-1111-2222-333333333333"


class Nvidia:
    """nvidia(LINE...) gives the machine these devices, in the stand-in's words."""

    def __init__(self, snug):
        self.snug = snug
        self.dir = snug.dir / "nvml"
        (self.dir / "users").mkdir(parents=True)
        (self.dir / "libnvidia-ml.so.1").symlink_to(snug.bin / "libnvidia-ml.so")
        snug.write("nvml/usegpu", USEGPU, executable=True)
        snug.write("nvml/mygpus", MYGPUS, executable=True)
        snug.write("nvml/looks")
        self.env = {
            "FAKE_NVML": str(self.dir),
            "LD_LIBRARY_PATH": str(self.dir),
            "PATH": f"{self.dir}:{snug.env['PATH']}",
        }
        snug.env.update(self.env)

    def __call__(self, *devices, driver=""):
        self.snug.write("nvml/driver", driver)
        lines = "".join(f"{line}\n" for line in devices)
        self.snug.write("nvml/new", lines).replace(self.dir / "devices")

    def occupy(self, device, mib, name="other"):
        """Another program takes memory. Unlink the result to have it let go."""
        return self.snug.write(f"nvml/users/{name}", f"{device} {os.getpid()} {os.getpid()} {mib}")

    def count(self, what):
        return (self.dir / what).stat().st_size if (self.dir / what).exists() else 0

    def let_snug_look(self):
        """Returns when snug has had time to start whatever it would."""
        enough = self.count("looks") + 4 * len(self.snug.read("nvml/devices").splitlines())
        wait_for(lambda: self.count("looks") >= enough)

    def hold(self, *names):
        for name in names:
            self.snug.write(f"{name}.hold")

    def release(self, *names):
        for name in names:
            (self.snug.dir / f"{name}.hold").unlink()

    def device_of(self, name):
        """Waits for the task to be on its devices."""
        wait_for((self.snug.dir / f"{name}.on").exists)
        return self.snug.read(f"{name}.on").strip()


def amd_node(snug, node, mib, card_mib=None, unique=0):
    """Adds a kfd node to ./class. Without card_mib it is a platform device, as a partition is."""
    device = f"class/drm/renderD{127 + node}/device"
    snug.write(f"{device}/uevent")
    if card_mib:
        snug.write(f"{device}/mem_info_vram_total", f"{card_mib << 20}\n")
        snug.write(f"{device}/mem_info_vram_used", f"{min(card_mib // 16, 1024) << 20}\n")
        snug.write(f"{device}/unique_id", f"{unique:x}\n")
    topology = f"class/kfd/kfd/topology/nodes/{node}"
    properties = f"simd_count 4\ndrm_render_minor {127 + node}\nunique_id {unique}\n"
    snug.write(f"{topology}/properties", properties)
    snug.write(f"{topology}/mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {mib << 20}\n")
    snug.write(f"{topology}/gpu_id", f"{node}00\n")


def amd_host(snug):
    """The words that run a command with ./class as /sys/class."""
    snug.write("class/kfd/kfd/topology/nodes/0/properties", "drm_render_minor 0\n")
    (snug.dir / "class/kfd/kfd/proc").mkdir()
    words = ["unshare", "-Urm", "sh", "-c", 'mount --bind class /sys/class && exec "$@"', "sh"]
    if snug.call([*words, "true"], expect=None).returncode:
        pytest.skip("no mount namespace can be made here")
    return words


A, B, C, D = (uuid(letter) for letter in "abcd")
T4 = "total=15360 reserved=450"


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
