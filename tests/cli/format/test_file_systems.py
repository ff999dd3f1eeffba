"""Run directories on disks that ignore case, and on remote mounts. These need root and FUSE."""

import os
import shutil
import subprocess

import pytest

from harness import NOBODY, wait_for


@pytest.fixture
def mount(snug):
    """mount(folder, words) mounts something there until the test ends, or skips."""
    mounted = []

    def attach(folder, *words):
        (snug.dir / folder).mkdir()
        if os.geteuid() != 0 or not shutil.which(words[0]):
            pytest.skip(f"this needs root and {words[0]}")
        if subprocess.run([*words, folder], cwd=snug.dir, capture_output=True).returncode:
            pytest.skip(f"{words[0]} cannot mount here")
        mounted.append(folder)

    yield attach
    snug.close()
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], cwd=snug.dir, check=True)


@pytest.fixture
def case_blind(snug, mount):
    if not shutil.which("mkfs.exfat"):
        pytest.skip("this needs mkfs.exfat")
    with snug.write("image").open("wb") as image:
        image.truncate(2**24)
    subprocess.run(["mkfs.exfat", "image"], cwd=snug.dir, capture_output=True, check=True)
    mount("snug-run", "mount", "-t", "exfat-fuse", "-o", "loop,umask=0", "image")


def test_ids_that_differ_only_in_case_keep_their_results_apart(snug, case_blind):
    ids = ["Co", "CO", "co", "co/x", "d/Na", "D/NA", "D/k", "/abs/Si", "/abs/SI", "é", "É", "d"]
    for count in 1, len(ids), len(ids):
        snug("run", "--name", "c", "--", "printf %s {} > {out}/id", ":::", *ids[:count])
    outs = {id: task["out"] for id, task in snug.tasks().items()}
    assert {id: snug.read(f"{out}/id") for id, out in outs.items()} == {id: id for id in ids}
    assert {tuple(os.listdir(snug.dir / out)) for out in outs.values()} == {("id",)}
    assert (outs["Co"], outs["D/k"]) == ("snug-run/c/out/Co", "snug-run/c/out/D/k")


def test_keys_that_differ_only_in_case_keep_their_tables_apart(snug, case_blind):
    snug.write("r", '{"e": 1, "E": 2}')
    snug("run", "--name", "c", "--collect", "json", "r", "--", "cat")
    tables = [path for path in snug("merge", "--split").stdout.split() if ".csv" in path][-2:]
    assert [snug.read(path) for path in tables] == [
        "id,status,e\nr,ok,1\n",
        "id,status,E\nr,ok,2\n",
    ]


def test_names_are_unchanged_where_case_counts(snug):
    snug("run", "--name", "c", "--", "touch {out}/{}", ":::", "Co", "CO")
    assert sorted(os.listdir(snug.dir / "snug-run/c/out")) == ["CO", "Co"]


def test_the_last_shard_sees_the_others_through_a_cache(snug, mount):
    (snug.dir / "disk").mkdir()
    cached = "attr_timeout=600,entry_timeout=600,negative_timeout=600"
    for host in "01":
        mount(host, "bindfs", "-o", cached, "disk")
    script = "touch began$SHARD; hog await=go$SHARD; echo {}"

    def start(shard):
        flags = ["-d", f"{shard}/run", "--shard", f"{shard}/2", "--name", "c", "--collect", "json"]
        run = snug.start("run", *flags, "--", script, ":::", *range(8), env={"SHARD": shard})
        wait_for((snug.dir / f"began{shard}").exists)
        return run

    runs = {shard: start(shard) for shard in "01"}
    for shard in "01":
        snug.write(f"go{shard}")
        assert runs[shard].wait(60) == 0
    rows = snug.read("disk/run/c.csv").splitlines()[1:]
    assert rows == [f"{n},ok,{n}" for n in range(8)]


def test_a_mount_of_cloud_storage_is_refused_with_the_cause(snug, mount):
    (snug.dir / "bucket").mkdir()
    flags = ["--daemon", "--allow-other", "--vfs-cache-mode=writes", f"--cache-dir={snug.dir}/c"]
    mount("snug-run", "rclone", "--config=/dev/null", "mount", *flags, f"--uid={NOBODY}", "bucket")
    said = snug("run", "--", "touch", ":::", "ran", expect=2).stderr
    assert "cloud storage" in said and "(-d)" in said and not (snug.dir / "ran").exists()
