"""Made-up GPUs for snug to find: NVIDIA's through tests/programs/libnvidia-ml.c."""

import os

from harness import wait_for

# usegpu NAME MIB: what a program on a GPU does. It holds MIB on each of its devices until snug has
# had a look, and then for as long as the file NAME.hold exists.
USEGPU = r"""#!/bin/sh
for id in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
    echo "$id $$ ${SHOWN_PID:-$$} $2" >"$FAKE_NVML/new.$$"
    mv "$FAKE_NVML/new.$$" "$FAKE_NVML/users/$$.$id"
done
enough=$(($(wc -c <"$FAKE_NVML/looks") + 3 * $(wc -l <"$FAKE_NVML/devices")))
until [ "$(wc -c <"$FAKE_NVML/looks")" -ge $enough ]; do sleep 0.1; done
echo "$CUDA_VISIBLE_DEVICES" >"$1.new" && mv "$1.new" "$1.on"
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
