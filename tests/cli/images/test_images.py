"""--image through real Apptainer, with images made of this machine's own programs."""

import json
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from clusters import both
from gpus import Nvidia, amd_host, amd_node, uuid
from harness import MIB, wait_for
from registry import Image, libraries, serving

APPTAINER = shutil.which("apptainer")
pytestmark = [
    pytest.mark.skipif(not APPTAINER, reason="apptainer is not installed"),
    pytest.mark.slow,
]
HOSTILE = 'a,b:c "q" $(touch MARK) `touch MARK` \\$5'


@pytest.fixture
def registry():
    with serving(Image("sh")) as server:
        yield server


def with_apptainer(snug):
    snug.env["PATH"] += f":{Path(APPTAINER).parent}"
    snug.env["APPTAINER_CACHEDIR"] = str(snug.dir / ".cache")
    if snug.call(["unshare", "--user", "--mount", "true"], expect=None).returncode:
        pytest.skip("an ordinary user cannot start a container here")
    return snug


@pytest.fixture
def snug(snug):
    return with_apptainer(snug)


@pytest.fixture
def elsewhere():
    """A folder that Apptainer does not bind by itself."""
    if not os.access("/mnt", os.W_OK):
        pytest.skip("/mnt cannot be written")
    path = Path(tempfile.mkdtemp(dir="/mnt"))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


def test_commands_checks_and_probes_run_in_the_image_with_their_files(snug, elsewhere):
    image = Image("sh", "bash", "cat").save(snug)
    (elsewhere / "data").write_text("linked\n")
    (snug.dir / HOSTILE).symlink_to(elsewhere / "data")
    script = (
        'cat {} | cat > "$TMPDIR/t"; cat "$TMPDIR/t" > {out}/copy; tool {p} $OWN $OMP_NUM_THREADS; '
        'printf "%s\\n" "$SNUG_ID" "$NOTE" "${PYTHONPATH-none}"; [ ! -e /usr/bin/env ]'
    )
    options = ["--probe", "p=tool && cat {} >/dev/null", "--check", "tool && [ -s {out}/copy ]"]
    done = snug(
        *("run", HOSTILE, image, *options, "--env", "NOTE={}", "--", script),
        env={"PYTHONPATH": "/host"},
    )
    assert done.stdout.splitlines() == ["v1 v1 image 1", HOSTILE, HOSTILE, "none"]
    assert [path.read_text() for path in snug.dir.glob("snug-run/*/out/*/copy")] == ["linked\n"]
    assert not list(snug.dir.rglob("MARK"))


def test_a_working_directory_and_an_input_where_the_image_has_files(snug, elsewhere):
    image = Image("sh", "cat", files={f"{elsewhere}/own": "/etc/passwd"}).save(snug)
    work = elsewhere / HOSTILE
    work.mkdir()
    (elsewhere / "input").write_text("given\n")
    shutil.copy(snug.dir / "image.tar", work)
    options = [image, "-d", snug.dir / "run", "--cd-out"]
    script = f"cat {{}} {elsewhere}/own > here"
    snug("run", elsewhere / "input", *options, "--", script, cwd=work)
    [result] = snug.dir.glob("run/*/out/*/here")
    assert result.read_text() == "given\n" + Path("/etc/passwd").read_text()


def test_what_the_image_lacks_is_refused_before_anything_starts(snug):
    run = ["run", Image("sh").save(snug), "--"]
    snug.write("script", "#!/bin/bash\n", executable=True)
    for command, said in [
        (["cat"], "cannot run 'cat': it is not in the image"),
        (["./script"], "its interpreter '/bin/bash' is not in the image"),
        (["tool {} | tool"], "there is no bash in the image"),
    ]:
        assert said in snug(*run, *command, ":::", "a", expect=2).stderr
    assert snug(*run, "tool {} && tool", ":::", "a").stdout == "v1 a\nv1\n"
    without = snug(*run, "x", ":::", "a", env={"PATH": "/nowhere"}, expect=2)
    assert "no 'apptainer' on PATH" in without.stderr
    missing = snug("run", "--image", "no.sif", "--", "x", ":::", "a", expect=2)
    assert "cannot read the image 'no.sif'" in missing.stderr


def test_an_image_without_a_shell_runs_plain_words(snug):
    image = Image("echo").save(snug)
    assert snug("run", image, "--", "echo", ":::", "a").stdout == "a\n"
    refused = snug("run", image, "--name", "b", "--", "echo {} >x", ":::", "a", expect=2)
    assert "need no shell" in refused.stderr


def test_a_tag_is_pulled_once_and_its_results_are_redone_when_it_moves(snug, registry):
    name = f"127.0.0.1:{registry.server_port}/tools"
    snug.env.update(APPTAINER_NO_HTTPS="1", APPTAINER_DISABLE_CACHE="1")
    run = ["--image", f"{name}:1", "--keep-order", "--", "tool", ":::", "a", "b"]
    assert "2 tasks" in snug("plan", *run).stdout and not (snug.dir / "snug-run").exists()
    assert snug("run", *run).stdout == "v1 a\nv1 b\n"
    assert "skipped 2" in snug("run", *run).stderr and registry.downloads == 1
    registry.image = Image("sh", version="v2")
    in_job = {"PBS_JOBID": "1.server", "PBS_ENVIRONMENT": "PBS_INTERACTIVE"}
    assert snug("run", *run, env=in_job).stdout == "v2 a\nv2 b\n" and registry.downloads == 2
    stored = snug.dir / "snug-run/.images"
    assert "unused images" in snug("clean").stdout and len(list(stored.glob("sha256-*"))) == 2
    snug("clean", "--images")
    assert len(list(stored.glob("sha256-*"))) == 1
    absent = snug("run", "--image", f"{name}:absent", "--", "x", ":::", "a", expect=2).stderr
    assert "cannot pull the image" in absent and "Apptainer said" in absent
    registry.shutdown()
    registry.server_close()
    offline = snug("run", *run, "c")
    assert offline.stdout == "v2 a\nv2 b\nv2 c\n" and "pulled earlier" in offline.stderr
    [campaign] = snug.dir.glob("snug-run/tool-*/journal")
    snug("clean", "--all", "--name", campaign.parent.name)
    assert not stored.exists()


@pytest.mark.parametrize("form", ["tools.sif", "sandbox"])
def test_a_local_image_is_a_dependency(snug, form):
    def build(version):
        Image("sh", version=version).save(snug)
        flags = ["--sandbox"] if form == "sandbox" else []
        snug.call([APPTAINER, "build", "--force", *flags, form, "docker-archive:image.tar"])

    run = ["run", "--image", form, "--", "tool", ":::", "a"]
    build("v1")
    assert snug(*run).stdout == "v1 a\n"
    assert "skipped 1" in snug(*run).stderr
    build("v2")
    if form == "tools.sif":
        assert "tools.sif" in snug.tasks()["a"]["detail"]
    assert snug(*run).stdout == "v2 a\n"


def test_limits_peaks_and_signals_are_as_without_an_image(snug):
    image = Image("sh", "dd", "sleep").save(snug)
    hold = ["dd", "if=/dev/zero", "of=/dev/null", "bs=150M", "count=40", "status={}"]
    limits = ["--mem", "80M", "--max-mem", "1G", "--no-stretch"]
    snug("run", image, *limits, "--", *hold, ":::", "none")
    [task] = snug.tasks().values()
    assert len(task["attempts"]) > 1 and 150 * MIB <= task["attempts"][-1]["peak_mem"] < 190 * MIB
    snug("run", image, "--name", "crash", "--", "kill -SEGV $$ #{}", ":::", "a", expect=1)
    assert "SEGV" in json.dumps(snug.tasks("--name", "crash")["a"])
    # Apptainer would pass on a signal of its own, and the task would get two.
    script = "trap 'echo TERM >> got' TERM; : > {}; until [ -e got ]; do sleep 0.1; done; sleep 0.3"
    run = snug.start("run", image, "--name", "stop", "--shell", "sh", "--", script, ":::", "began")
    wait_for((snug.dir / "began").exists, 120)
    run.terminate()
    run.wait()
    assert snug.read("got") == "TERM\n"


@pytest.mark.parametrize("flag", ["--nv", "--rocm"])
def test_only_a_task_that_asks_for_a_gpu_gets_the_driver(snug, flag):
    """Apptainer is a stand-in that notes its words, as the cards are."""
    before = []
    if flag == "--nv":
        Nvidia(snug)(f"{uuid('a')} total=8000")
    elif os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has NVIDIA's driver")
    else:
        amd_node(snug, 1, 8000, card_mib=8000)
        before = amd_host(snug)
    snug.write("bin/apptainer", '#!/bin/sh\necho "$*" >> calls\n', executable=True)
    snug.env["PATH"] = f"{snug.dir}/bin:{snug.env['PATH']}"
    snug.write("sandbox/.singularity.d/runscript")
    for gpus in "01":
        options = ["--image", "sandbox", "--name", f"gpus{gpus}", "--gpus", gpus]
        snug.call([*before, snug.bin / "snug", "run", *options, "--", "tool", ":::", f"task{gpus}"])
    calls = {line.split()[-1]: line.split() for line in snug.read("calls").splitlines() if line}
    assert {"--nv", "--rocm"} & set(calls["task1"]) == {flag}
    assert not {"--nv", "--rocm"} & set(calls["task0"])


def test_a_python_worker_serves_many_tasks(snug):
    python, library = os.path.realpath(sys.executable), Path(sysconfig.get_path("stdlib"))
    modules = [*map(str, library.glob("lib-dynload/*.so")), *map(str, library.glob("*.py"))]
    packages = ["encodings", "json", "re", "collections", "importlib", "urllib", "ctypes"]
    files = {path: path for path in [python, *modules, *(str(library / p) for p in packages)]}
    image = Image("sh", files=files | libraries(python)).save(snug)
    (snug.dir / "python3").symlink_to(python)
    snug.write(
        "f.py",
        "import os\ndef f(word, out):\n    open(f'{out}/x', 'w').write(word)\n"
        "    return {'pid': os.getpid(), 'own': os.environ['OWN']}\n",
    )
    snug("run", image, "--env", f"PATH={snug.dir}", "-j1", "--python", "f.py:f", ":::", *"abc")
    [table] = snug.dir.glob("snug-run/*.jsonl")
    rows = [json.loads(line) for line in table.read_text().splitlines()]
    assert [row["own"] for row in rows] == ["image"] * 3 and len({r["pid"] for r in rows}) == 1


@both
def test_jobs_run_the_copy_that_the_coordinator_stored(cluster):
    snug = with_apptainer(cluster.snug)
    cluster.run(Image("sh").save(snug), command="tool {} && tool $OWN", words="ab")
    assert snug("cat").stdout == "v1 a\nv1 image\nv1 b\nv1 image\n"
    assert set(snug.statuses().values()) == {"ok"}
    assert len(list(snug.dir.glob("snug-run/.images/xxh-*"))) == 1
