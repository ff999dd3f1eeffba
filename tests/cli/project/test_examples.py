"""The demo and the zeolites, run by their own scripts on the real programs and data."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import MIB, ROOT

DATA = Path("/usr/share/avogadro2")
GOOD = ["alcohols/ethanol.cml", "aromatics/benzene.cml", "fullerenes/C180.cml"]
REJECTED, MALFORMED = "ligands/Cp-cyclopentadienyl.cml", "cyclic_alkanes/adamantane.cml"


def run_example(snug, name, **env):
    shutil.copytree(ROOT / "examples" / name, snug.dir / "examples" / name, dirs_exist_ok=True)
    env.update(SNUG=str(snug.bin / "snug"), DEMO_DIR=str(snug.dir))
    return snug.call([f"examples/{name}/run"], env=env, timeout=280)


def assert_repeats_nothing(snug, **env):
    before = snug.tasks()
    assert "already ok" in run_example(snug, "demo", **env).stderr
    assert snug.tasks() == before


def energy_and_peak(snug, molecule):
    """Without snug: the same command, under GNU time."""
    script = f"mkdir plain && cd plain && obabel ../molecules/{molecule} -O m.xyz && xtb m.xyz"
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = snug.call(["time", "-o", "peak", "-f", "%M", "sh", "-c", script], env=threads)
    shutil.rmtree(snug.dir / "plain")
    return float(re.search(r"TOTAL ENERGY +(\S+)", done.stdout)[1]), int(snug.read("peak")) * 1024


@pytest.mark.slow
def test_the_demo_agrees_with_a_plain_loop_and_gnu_time(snug):
    tools = [shutil.which(name, path=snug.env["PATH"]) for name in ("xtb", "obabel", "time")]
    if not (DATA.is_dir() and all(tools)):
        pytest.skip("xtb, Open Babel, GNU time or libavogadro-data is not installed")
    for name in [*GOOD, REJECTED, MALFORMED]:
        snug.write(f"molecules/{name}", (DATA / "molecules" / name).read_bytes())
    said = run_example(snug, "demo").stderr
    tasks = {id.split("/", 1)[1]: task for id, task in snug.tasks().items()}
    assert {name for name, task in tasks.items() if task["status"] == "ok"} == set(GOOD)
    assert tasks[REJECTED]["status"] == "error"
    for name in (REJECTED, MALFORMED):
        assert re.search(rf"\d +{tasks[name]['status']} ", said) and name in said

    energies = dict(line.split("\t") for line in snug.read("energies.tsv").splitlines())
    assert len(energies) == len(GOOD)
    for name in GOOD:
        energy, peak = energy_and_peak(snug, name)
        assert float(energies[f"molecules/{name}"]) == pytest.approx(energy, abs=1e-8)
        assert tasks[name]["attempts"][-1]["peak_mem"] == pytest.approx(peak, rel=0.1, abs=4 * MIB)
    assert tasks["fullerenes/C180.cml"]["attempts"][-1]["mem"] > 100 * MIB  # it asked for 69M
    assert_repeats_nothing(snug)


def test_without_xtb_the_demo_runs_a_smaller_job_and_says_so(snug):
    (snug.dir / "tools").mkdir()
    for name in ("dirname", "mkdir", "cp", "mv", "rm", "gzip"):
        os.symlink(shutil.which(name), snug.dir / "tools" / name)
    shutil.copytree(ROOT / "src/base", snug.dir / "src/base")
    bare = {"PATH": str(snug.dir / "tools")}
    assert "smaller demo" in run_example(snug, "demo", **bare).stderr
    assert list(snug.statuses().values()) == ["ok"] * len(list(ROOT.glob("src/base/*.c")))
    assert_repeats_nothing(snug, **bare)


@pytest.mark.slow
def test_the_zeolites_have_whole_tables_though_a_shard_was_killed(snug):
    imports = snug.call(["python3", "-c", "import gemmi, numpy"], expect=None)
    if imports.returncode or not DATA.is_dir():
        pytest.skip("gemmi, numpy or libavogadro-data is not installed")
    after_the_kill = run_example(snug, "zeolites").stdout.split("\n== ")[2]
    assert "not finished" in after_the_kill and "pending" in after_the_kill

    files = sorted(f"cifs/{path.name}" for path in DATA.glob("crystals/zeolites/*.cif"))
    joined = {id: {} for id in files}
    for name in ("density", "geometry", "topology"):
        rows = list(csv.DictReader(snug.read(f"snug-run/{name}.csv").splitlines()))
        assert sorted(row["id"] for row in rows) == files
        assert [row["id"] for row in rows if row["status"] != "ok"] == ["cifs/ZSM-5.cif"]
        for row in rows:
            joined[row["id"]].update(row)
    for task in snug.json("status", "--json"):
        assert [a["status"] for a in task["attempts"][:-1]] in ([], ["interrupted"])

    assert joined["cifs/SOD.cif"]["shells"] == " ".join(str(2 * k * k + 2) for k in range(1, 11))
    assert float(joined["cifs/LTA.cif"]["density"]) == pytest.approx(24_000 / 11.919**3, abs=0.01)
    lengths = [float(row["distance.mean"]) for row in joined.values() if row["status"] == "ok"]
    assert 1.55 < min(lengths) and max(lengths) < 1.7
