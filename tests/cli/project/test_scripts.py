"""The project's own checks can fail, and say why."""

import shutil
import sys

import pytest

from harness import ROOT


def test_an_include_against_the_architecture_is_found(snug):
    shutil.copy(ROOT / "scripts/check_includes.py", snug.dir)
    snug.write("src/policy/a.c", '#include "formula/b.h"\n#include "model/c.h"\n')
    snug.call([sys.executable, "check_includes.py"])
    snug.write("src/policy/a.h", '#include <math.h>\n#include "store/b.h"\n#include <yaml.h>\n')
    faults = snug.call([sys.executable, "check_includes.py"], expect=1).stdout.splitlines()
    assert [fault.split()[0] for fault in faults] == ["src/policy/a.h:2:", "src/policy/a.h:3:"]


SOUND_TREE = {
    "src/cli/main.c": "void a(void); int main(void) { a(); }",
    "src/x/a.c": 'struct t { int i; }; void b(void); void a(void) { b(); } char *s = "on slurm";',
    "src/scheduler/slurm/slurm.c": 'char *slurm_name = "slurm";',
}


@pytest.mark.parametrize(
    "source, fault",
    [
        ("void b(void) {} /* struct t { slurm_ops } */", ""),
        ("void a(void); void b(void) { a(); }", "a cycle of calls"),
        ("enum t { T }; void b(void) {}", "src/x/b.c:1: the tag 't' is also at src/x/a.c:1"),
        ('char *on = "slurm"; void b(void) {}', 'may name "slurm"'),
        ("int is_slurm; void b(void) {}", "may name is_slurm"),
        ("void b(void) {} void hook(void) {}", "nothing calls hook"),
    ],
)
def test_a_module_against_the_architecture_is_found(snug, source, fault):
    shutil.copy(ROOT / "scripts/check_modules.py", snug.dir)
    for path, text in {**SOUND_TREE, "src/x/b.c": source}.items():
        snug.write(path, text + "\n")
        target = f"build/lib.dir/{path}.o"
        snug.shell(f"mkdir -p $(dirname {target}) && cc -c {path} -o {target}")
    argv = [sys.executable, "check_modules.py", "--unused"]
    found = snug.call(argv, expect=1 if fault else 0).stdout
    assert fault in found and len(found.splitlines()) == bool(fault)


def test_only_a_required_package_stops_a_target(snug):
    shutil.copytree(ROOT / "scripts", snug.dir / "scripts")
    snug.write("scripts/needs.txt", "a program:sh dash -\na? path:/none x x\nb path:/none y z\n")
    env = {"SNUG_INSTALL": "no"}
    assert snug.shell("scripts/with a -- echo ran", env=env).stdout == "ran\n"
    refused = snug.shell("scripts/with a b -- echo ran", env=env, expect=1)
    assert not refused.stdout
    assert "with apt:         y\n" in refused.stderr and "conda-forge: z\n" in refused.stderr
