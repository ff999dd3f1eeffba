"""Each way of installing, outside the checkout, followed by a real job as an ordinary user."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, MIB, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

INSTALLED = [
    "share/man/man1/snug-run.1",
    "share/man/man5/snug.yaml.5",
    "share/bash-completion/completions/snug",
    "share/zsh/site-functions/_snug",
    "share/fish/vendor_completions.d/snug.fish",
    "share/snug/snug.schema.json",
    "share/doc/snug/LICENSE",
    "share/doc/snug/docs/options.md",
]


def call(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def check_installation(snug, prefix):
    assert [path for path in INSTALLED if not (prefix / path).is_file()] == []
    snug.write("job/in/small", "touch=1M")
    snug.write("job/in/large", "touch=150M")
    program = prefix / "bin/snug"
    job = [program, "run", "in", "--mem", "60M", "--max-mem", "1G", "--", "hog $(cat {}) sleep=1"]
    snug.call(job, cwd="job")
    tasks = snug.tasks("-d", "job/snug-run")
    assert {task["status"] for task in tasks.values()} == {"ok"}
    assert tasks["in/large"]["attempts"][-1]["mem"] > 150 * MIB
    assert tasks["in/small"]["attempts"][-1]["mem"] == 60 * MIB


@pytest.mark.skipif(
    not any(map(shutil.which, ["micromamba", "mamba", "conda"])), reason="no conda client is here"
)
def test_the_tarball_needs_only_an_old_glibc(snug):
    tarball = ROOT / call("nice", ROOT / "packaging/tarball").splitlines()[-1]
    shutil.copy(tarball, snug.dir)
    snug.shell(f"mkdir local && tar -xzf {tarball.name} -C local --strip-components 1")
    headers = call("objdump", "-p", snug.dir / "local/bin/snug")
    libraries = set(re.findall(r"NEEDED +(\w+)", headers))
    assert {"libc"} <= libraries <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    assert not re.search("RPATH|RUNPATH", headers)
    assert len(list(snug.dir.glob("local/share/doc/snug/licenses/*/*"))) >= 5
    check_installation(snug, snug.dir / "local")


@pytest.mark.skipif(
    not shutil.which("dpkg-shlibdeps") or (ROOT / ".deps/env").exists(),
    reason="a .deb needs Debian's tools and libraries",
)
def test_the_deb_installs_with_its_dependencies_met(snug, tmp_path):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [deb] = tmp_path.glob("snug_*.deb")
    assert "libyaml" in call("dpkg-deb", "--field", deb, "Depends")
    # A root of its own, which lists this machine's packages, so that the machine stays as it is.
    root = snug.dir / "root"
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-not-root", "--force-bad-path"]
    call(*dpkg, "--path-include=*", "--no-triggers", "--install", deb)
    check_installation(snug, root / "usr")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_clone_installs_into_the_home_directory(snug):
    call("git", "-c", "safe.directory=*", "clone", "-q", f"file://{ROOT}", snug.dir / "clone")
    tools = {name: os.environ[name] for name in ("PATH", "PKG_CONFIG_PATH") if name in os.environ}
    # Unoptimised, since that compiles in a third of the time.
    env = {**tools, "SNUG_INSTALL": "no", "CMAKE_BUILD_TYPE": "None"}
    snug.call(["nice", "make", "install"], cwd="clone", env=env, timeout=1400)
    shutil.rmtree(snug.dir / "clone")
    check_installation(snug, snug.dir / ".local")


def test_the_conda_recipe_has_this_version(snug):
    version = snug("--version").stdout.split()[1]
    assert f"  version: {version}\n" in (ROOT / "packaging/conda/recipe.yaml").read_text()
