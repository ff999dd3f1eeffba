"""Container images made of this machine's own programs, and a registry that serves one."""

import hashlib
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager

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


@contextmanager
def serving(image, port=0):
    """A registry on this thread's loopback, where every tag stands for `server.image`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Registry) as server:
        server.image, server.downloads = image, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
