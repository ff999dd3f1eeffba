"""--image through real Apptainer, with images made of this machine's own programs."""

import hashlib
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest

from clusters import both
from harness import MIB, wait_for

APPTAINER = shutil.which("apptainer")
pytestmark = [
    pytest.mark.skipif(not APPTAINER, reason="apptainer is not installed"),
    pytest.mark.slow,
]
HOSTILE = 'a,b:c "q" $(touch MARK) `touch MARK` \\$5'
OCI = "application/vnd.oci.image"


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def libraries(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {path: path for path in re.findall(r"\s(/\S+) \(", listed)}


class Image:
    """Has these programs of the host's in /bin, and `tool`, which prints `version`."""

    def __init__(self, *programs, version="v1", files=None):
        paths = {f"/bin/{name}": shutil.which(name) for name in programs}
        paths |= libraries(*paths.values()) | (files or {})
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
            for inside, outside in paths.items():
                tar.add(outside, inside.lstrip("/"))
            script = f'#!/bin/sh\necho {version} "$@"\n'.encode()
            entry = tarfile.TarInfo("opt/tool/tool")
            entry.size, entry.mode = len(script), 0o755
            tar.addfile(entry, io.BytesIO(script))
        self.layer = layer.getvalue()
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine),
            "os": "linux",
            "config": {"Env": ["PATH=/opt/tool:/bin", "OWN=image", "OMP_NUM_THREADS=99"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(self.layer)]},
        }
        self.config = json.dumps(config).encode()
        config, layer = [
            {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}
            for kind, data in (("config.v1+json", self.config), ("layer.v1.tar", self.layer))
        ]
        manifest = {"mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": [layer]}
        self.manifest = json.dumps({"schemaVersion": 2, **manifest}).encode()

    def save(self, snug):
        """As `docker save` does. Returns the option that names it."""
        index = json.dumps([{"Config": "config", "Layers": ["layer"]}]).encode()
        parts = {"manifest.json": index, "config": self.config, "layer": self.layer}
        with tarfile.open(snug.dir / "image.tar", "w") as tar:
            for name, data in parts.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
        return "--image=docker-archive:image.tar"


class Registry(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        image, name = self.server.image, self.path.split("/")[-1]
        blobs = {digest(blob): blob for blob in (image.config, image.layer)}
        body = blobs.get(name, image.manifest)
        self.send_response(404 if name == "absent" else 200)
        self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
        self.send_header("Docker-Content-Digest", digest(body))
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.server.downloads += body is image.layer
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.image, server.downloads = Image("sh"), 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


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
    assert snug("run", *run).stdout == "v2 a\nv2 b\n" and registry.downloads == 2
    absent = snug("run", "--image", f"{name}:absent", "--", "x", ":::", "a", expect=2).stderr
    assert "cannot pull the image" in absent and "Apptainer said" in absent
    registry.shutdown()
    registry.server_close()
    offline = snug("run", *run, "c")
    assert offline.stdout == "v2 a\nv2 b\nv2 c\n" and "pulled earlier" in offline.stderr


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
