"""The examples, against the worked numbers of the two systems whose formulas they carry:
AlphaPulldownSnakemake and Platforma. Those truncate where snug rounds up, hence 1 MiB."""

import re
import shutil

import pytest

from harness import GIB, MIB, ROOT

SHORT = ["--let", "base=60000M", "--let", "safety=0.2"]


def use_example(snug, name):
    shutil.copytree(ROOT / "examples" / name, snug.dir, dirs_exist_ok=True)
    snug.dir.chmod(0o777)


def about(mib):
    return pytest.approx(mib * MIB, abs=MIB)


@pytest.fixture
def fold(snug):
    """fold(campaign, residues, flags...) is the plan of one complex."""
    use_example(snug, "folding")

    def plan(campaign, residues, *flags, expect=0):
        shutil.rmtree(snug.dir / "complexes")
        snug.write("complexes/x.fasta", ">A\n" + "M" * residues + "\n")
        [task] = snug.json("plan", campaign, "--json", *flags, expect=expect)
        return task

    return plan


@pytest.mark.parametrize("example, count", [("folding", 20), ("embedding", 7)])
def test_an_example_plans_as_it_is_shipped(snug, example, count):
    use_example(snug, example)
    before = sorted(snug.dir.rglob("*"))
    assert [task["feasible"] for task in snug.json("plan", "--json")] == [True] * count
    for command in re.findall(r"^\| `(snug plan[^`]*)`", snug.read("README.md"), re.M):
        assert snug.shell(command).stdout
    assert sorted(snug.dir.rglob("*")) == before


def test_tokens_are_summed_over_chains_and_padded(snug):
    use_example(snug, "folding")
    tokens = {
        (task["campaign"], task["id"]): task["values"].get("tokens")
        for task in snug.json("plan", "--json")
    }
    assert tokens["af2_infer", "complexes/trimer.fasta"] == 700
    assert tokens["af3_infer", "complexes/trimer.fasta"] == 768
    assert tokens["af3_infer", "complexes/ring.fasta"] == 4608


@pytest.mark.parametrize(
    "residues, tokens", [(0, 128), (128, 128), (129, 256), (1537, 2048), (5120, 5120), (5121, 5121)]
)
def test_tokens_are_padded_to_their_bucket(fold, residues, tokens):
    assert fold("af3_infer", residues)["values"]["tokens"] == tokens


@pytest.mark.parametrize(
    "campaign, residues, flags, mib",
    [
        ("af2_features", 100, [], 95000),
        ("af3_features", 500, [], 35000),
        ("af2_infer", 100, [], 20068),
        ("af2_infer", 100, ["--let", "safety=0.5"], 8027),
        ("af3_infer", 4500, [], 129439),
        ("af3_infer", 4500, SHORT, 31110),
    ],
)
def test_host_memory_follows_the_residues(fold, campaign, residues, flags, mib):
    assert fold(campaign, residues, *flags)["mem"] == about(mib)


def test_floating_point_error_adds_no_mib(fold):
    assert fold("af3_infer", 7000)["mem"] == 285625 * MIB
    assert fold("af2_features", 100, "--let", "safety=1.25*1.1")["mem"] == 104500 * MIB


def test_the_need_has_no_safety_factor(fold):
    assert fold("af3_infer", 4500)["vram"] == about(95551)
    assert fold("af3_infer", 4500, *SHORT)["vram"] == about(95551)


def test_the_length_limit_is_strict_and_before_padding(fold):
    assert fold("af3_infer", 4500, "--let", "longest=4500")["feasible"]
    assert "residues = 5001" in fold("af2_infer", 5001, expect=2)["reason"]


@pytest.mark.parametrize("flags, budget", [(SHORT, 71111), (["--max-mem", "16000M"], 56000)])
def test_one_48_gb_tier_holds_the_defaults_only(snug, fold, flags, budget):
    site = ["--site", "site-48.yaml"]
    assert fold("af3_infer", 4500, *site)["tiers"] == ["gpu48"]
    assert f"{budget} MiB" in fold("af3_infer", 4500, *site, *flags, expect=2)["reason"]


@pytest.mark.parametrize(
    "card, mem, margin, fraction",
    [
        (46068, 31110, 16000, 1.328),
        (46068, 31110, 8000, 1.502),
        (81559, 131072, 16000, 2.411),
        (81559, 131072, 8000, 2.509),
        (81559, 16000, 20000, 1),
        (16384, 32000, 8000, 2.465),
    ],
)
def test_the_spill_fraction_follows_the_card_and_the_memory(
    snug, fold, card, mem, margin, fraction
):
    snug.write("one.yaml", f"tiers: [{{name: g, cpus: 8, mem: 1T, gpus: 1, vram: {card}M}}]")
    flags = ["--site", "one.yaml", "--mem", f"{mem}M", "--spill", f"{margin}M"]
    task = fold("af3_infer", 100, *flags, "--let", "f=spill_fraction")
    assert task["values"]["f"] == fraction


@pytest.mark.parametrize(
    "tokens, flags, smallest",
    [
        *[(n, [], gb) for n, gb in [(1536, 16), (2048, 24), (2560, 40), (3072, 48), (4096, 80)]],
        (4608, [], 96),
        (5120, [], 96),
        (4608, ["--let", "per_pair=0.001M"], 96),
        (4608, ["--let", "vram_per_pair=0.002M"], 48),
        (4608, ["--let", "vram_per_pair=0.8*0.0045M"], 80),
        (2000, ["--let", "vram_per_pair=0.004M", "--let", "tokens=residues"], 16),
    ],
)
def test_any_card_that_holds_the_task_may_take_it(fold, tokens, flags, smallest):
    want = [f"gpu{gb}" for gb in (16, 24, 40, 48, 80, 96) if gb >= smallest]
    assert fold("af3_infer", tokens, *flags)["tiers"] == want


def plan_sizes(snug, campaign, sizes):
    use_example(snug, "embedding")
    shutil.rmtree(snug.dir / "batches")
    for i, size in enumerate(sizes):
        with snug.write(f"batches/{i}").open("w") as file:
            file.truncate(size)
    return snug.json("plan", campaign, "--site", "cpu.yaml", "--chunk", "none", "--json")


def test_embedding_cuts_its_input(snug):
    use_example(snug, "embedding")
    ids = [task["id"].partition("/batch")[2] for task in snug.json("plan", "embed", "--json")]
    assert ids == ["1.tsv#000001", "2.tsv#000001", "3.tsv#000001", "3.tsv#000002"]


def test_embedding_on_cores_grows_with_its_input(snug):
    tasks = plan_sizes(snug, "embed", [0, 8 * MIB, 8 * MIB + 1, 20 * MIB, 30 * MIB + 1, GIB])
    assert [task["cpus"] for task in tasks] == [4, 4, 5, 10, 16, 16]
    assert [task["mem"] / GIB for task in tasks] == [8, 8, 10, 20, 32, 32]
    assert {(task["gpus"], task["values"]["tokens"]) for task in tasks} == {(0, 16384)}


def test_embedding_gathers_its_statistics(snug):
    use_example(snug, "embedding")
    snug.write("bin/batch-stats", '#!/bin/sh\nwc -l < "$1" > "$3/stats.tsv"', executable=True)
    snug.write("bin/join-stats", '#!/bin/sh\ncat "$1" "$2" "$3"', executable=True)
    small = ["--mem", "100M", "--cpus", 1, "--site", "cpu.yaml"]
    path = {"PATH": f"{snug.dir}/bin:{snug.env['PATH']}"}
    assert snug("run", "stats", "summary", *small, env=path).stdout == "4\n9\n21\n"


def test_folding_batches_by_bucket(snug):
    use_example(snug, "folding")
    snug.write("complexes/variant.fasta", ">A\n" + "M" * 600 + "\n")
    tasks = snug.json("plan", "af3_infer", "--json")
    shared = [(task["batch"], task["time"]) for task in tasks if task["values"]["tokens"] == 768]
    assert shared == [("complexes/trimer.fasta", 2 * 86400)] * 2
    assert len({task["batch"] for task in tasks}) == 5


def test_the_statistics_step_grows_with_its_input(snug):
    tasks = plan_sizes(snug, "stats", [0, GIB, GIB + 1, 5 * GIB // 2, 20 * GIB])
    assert [task["cpus"] for task in tasks] == [1, 1, 2, 3, 4]
    assert [task["mem"] / MIB for task in tasks] == [4096, 5120, 5121, 9728, 32768]


@pytest.mark.parametrize(
    "flags, tiers, cost",
    [
        ([], ["gpu-3g"], 0.24),
        (["--let", "width=1024"], ["gpu-6g"], 0.49),
        (["--vram", "8G"], ["gpu-12g", "gpu-24g"], 0.98),
        (["--cpus", "16", "--mem", "32G", "--vram", "16G"], ["gpu-96g"], 10.59 / 3),
    ],
)
def test_embedding_takes_the_cheapest_tier(snug, flags, tiers, cost):
    use_example(snug, "embedding")
    task = snug.json("plan", "embed", "--json", *flags)[0]
    assert (task["tiers"], task["max_cost"]) == (tiers, pytest.approx(cost))


@pytest.mark.parametrize(
    "weights, vram, tokens",
    [
        (0.3, "3Gi", 7869),
        (0.3, "3221225472B", 7869),
        (0.3, "16Gi", 65043),
        (0.3, "48Gi", 131072),
        (1.3, "6Gi", 16967),
        (2.6, "6Gi", 11642),
        (1.3, "2Gi", 4096),
    ],
)
def test_the_token_budget_follows_vram_and_the_weights(snug, weights, vram, tokens):
    use_example(snug, "embedding")
    tasks = snug.json("plan", "embed", "--json", "--vram", vram, "--let", f"weights={weights}")
    assert tasks[0]["values"]["tokens"] == tokens
