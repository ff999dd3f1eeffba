"""The project's own checks can fail, and say why."""

import shutil
import sys

from harness import ROOT


def test_an_include_against_the_architecture_is_found(snug):
    shutil.copy(ROOT / "scripts/check_includes.py", snug.dir)
    snug.write("src/policy/a.c", '#include "formula/b.h"\n#include "model/c.h"\n')
    snug.call([sys.executable, "check_includes.py"])
    snug.write("src/policy/a.h", '#include <math.h>\n#include "store/b.h"\n#include <yaml.h>\n')
    faults = snug.call([sys.executable, "check_includes.py"], expect=1).stdout.splitlines()
    assert [fault.split()[0] for fault in faults] == ["src/policy/a.h:2:", "src/policy/a.h:3:"]


def test_only_a_required_package_stops_a_target(snug):
    shutil.copytree(ROOT / "scripts", snug.dir / "scripts")
    snug.write("scripts/needs.txt", "a program:sh dash -\na? path:/none x x\nb path:/none y z\n")
    env = {"SNUG_INSTALL": "no"}
    assert snug.shell("scripts/with a -- echo ran", env=env).stdout == "ran\n"
    refused = snug.shell("scripts/with a b -- echo ran", env=env, expect=1)
    assert not refused.stdout
    assert "with apt:         y\n" in refused.stderr and "conda-forge: z\n" in refused.stderr
