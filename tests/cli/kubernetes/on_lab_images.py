"""Any image will do, and a run keeps to one."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from clusters import COUNT
from harness import BUILD, ROOT
from registry import Image, digest, serving
from scenarios import SMALL, libraries_of, pod_of, scenario

IMAGES = threading.Lock()  # the lab packs one image at a time


def make_image(ns, name, files):
    root = ns.top / name
    for path, source in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path)
    with IMAGES:
        return ns.lab.image(name, root)


def debian_files(*packages):
    """Their files but for documents, with the libraries that those need."""
    listed = subprocess.check_output(["dpkg", "--listfiles", *packages], text=True).split("\n")
    files = [path for path in listed if os.path.isfile(path) and "/share/doc/" not in path]
    binaries = [path for path in files if "/share/" not in path]
    return {path[1:]: path for path in [*files, *libraries_of(*binaries), "/bin/sh"]}


@scenario
def an_installed_snug_in_an_image_with_no_c_library_and_no_bash(ns):
    ns.image = ns.lab.image_id("busybox")
    install = ["cmake", "--install", BUILD, "--prefix", ns.top]
    subprocess.run(install, capture_output=True)  # the program comes first, and is enough
    words = ns.args([], "test ! -e /lib && " + COUNT, "a")
    ns.snug.call([os.environ.get("SNUG_TEST_INSTALLED", ns.top / "bin/snug"), *words], timeout=500)
    ns.assert_each_ran_once("a")


@scenario
def an_image_with_one_file(ns):
    ns.image = make_image(ns, "bare", {"echo": shutil.which("busybox")})
    done = ns.snug("run", *ns.options(), "--", "/echo", ":::", "alone", timeout=500)
    assert done.stdout == "alone\n"


@scenario
def an_image_with_musl(ns):
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    if not loader:
        pytest.skip("musl is not installed")
    ns.image = make_image(ns, "musl", {str(loader)[1:]: loader, "bin/sh": shutil.which("busybox")})
    out = ns.run("--shell", "sh", command=f"{loader} 2>&1; : {{}}", words="a").stdout
    assert "musl libc" in out


@scenario
def a_run_keeps_to_the_image_that_its_tag_stood_for(ns):
    """The registry is on the small node's own loopback."""

    def run(words):
        return ns.run(*ns.site(SMALL), "--shell", "sh", "-k", command="tool {}", words=words)

    ns.image = f"localhost:5000/{ns.name}:1"
    first, second = Image("sh", version="v1"), Image("sh", version="v2")
    with ThreadPoolExecutor(1, initializer=ns.lab.enter_network, initargs=["n1"]) as on_node:
        with ExitStack() as stack:
            registry = on_node.submit(stack.enter_context, serving(first, 5000)).result()
            assert run("a").stdout == "v1 a\n"
            registry.image = second
            moved = run("a")
            assert moved.stdout == "v2 a\n" and "has changed" in moved.stderr
    offline = run("a")
    assert "already ok" in offline.stderr and "cannot ask the registry" in offline.stderr
    images = {pod_of(job)["containers"][0]["image"] for job in ns.get("jobs")}
    assert images == {f"{ns.image[:-2]}@{digest(each.manifest)}" for each in (first, second)}


@scenario
def the_demo_runs_in_an_image_of_debians_packages(ns):
    molecules = Path("/usr/share/avogadro2/molecules")
    if not (molecules.is_dir() and all(map(shutil.which, ["xtb", "obabel", "dpkg"]))):
        pytest.skip("Debian's xtb, openbabel or libavogadro-data is not installed")
    image = make_image(ns, "demo", debian_files("dash", "xtb", "openbabel", "libopenbabel7"))
    for name in ("alcohols/ethanol.cml", "aromatics/benzene.cml"):
        ns.snug.write(f"molecules/{name}", (molecules / name).read_bytes())
    patience = ["--max-time", "10min"]  # for a busy machine
    if os.environ.get("SNUG_TEST_WHOLE_DEMO"):
        patience = []  # xtb never ends on one of the molecules
        shutil.copytree(molecules, ns.snug.dir / "molecules", dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/demo/run", ns.snug.dir / "demo")
    env = {"SNUG": str(ns.snug.bin / "snug"), "DEMO_DIR": str(ns.snug.dir)}
    ns.image = image
    ns.snug.call(["./demo", *ns.options(), *patience], env=env, timeout=900)
    energies = dict(line.split("\t") for line in ns.snug.read("energies.tsv").splitlines())
    assert float(energies["molecules/aromatics/benzene.cml"]) == pytest.approx(-15.88, abs=0.01)
    assert not {"pending", "interrupted"} & set(ns.snug.statuses().values())
