"""A real Kubernetes for tests, by tests/lab/kube-lab. Each test has a namespace and a claim of its
own, made from the manifest in docs/kubernetes.md.

With SNUG_TEST_KUBE_LAB=DIR, the tests use the lab that already runs there.
"""

import ctypes
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
import yaml

from clusters import LAB, Cluster
from harness import ROOT, Snug, wait_for

CLONE_NEWNET = 0x40000000
TOOLS = Path(os.environ.get("KUBE_LAB_TOOLS", "/opt/kube-lab"))
OURS = "app.kubernetes.io/managed-by=snug"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def manifest():
    """The objects of docs/kubernetes.md, by kind."""
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)[1]
    return {item["kind"]: item for item in yaml.safe_load_all(text)}


class KubeLab:
    def __init__(self):
        if os.geteuid() != 0:
            pytest.skip("starting a Kubernetes lab needs root")
        if not (TOOLS / "bin/kube-apiserver").exists():
            pytest.skip("Kubernetes is not installed: see tests/lab/kube-lab install")
        self.kept = os.environ.get("SNUG_TEST_KUBE_LAB")
        self.dir = Path(self.kept or tempfile.mkdtemp(prefix="snug-kube-"))
        started = self.command("start", check=False)
        if started.returncode != 0:
            self.close()
            if re.search("cannot create namespaces|no cgroup v1", started.stderr):
                pytest.skip(started.stderr)
            pytest.fail(started.stderr)

    def command(self, verb, *options, check=True):
        argv = [LAB / "kube-lab", verb, self.dir, *options]
        return subprocess.run(argv, check=check, capture_output=True, text=True)

    def admin(self, *words, input=None, check=True):
        config = [f"--kubeconfig={self.dir}/keys/admin.conf", f"--cache-dir={self.dir}/state/cache"]
        argv = [self.dir / "bin/kubectl", *config, *words]
        done = subprocess.run(argv, input=input, capture_output=True, text=True, env={})
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def image(self, name, folder):
        self.command("image", name, folder)
        return self.image_id(name)

    def image_id(self, name):
        """Unlike a tag, this takes snug no pod to look up."""
        with tarfile.open(self.dir / f"images/{name}.tar") as tar:
            return "sha256:" + hashlib.sha256(tar.extractfile("config.json").read()).hexdigest()

    def enter_network(self, node):
        """Moves the calling thread for good to that node's network."""
        with open(f"/proc/{self.pid(node)}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0

    def pid(self, daemon):
        return int((self.dir / f"run/{daemon}.pid").read_text().split()[0])

    def close(self):
        if not self.kept:
            self.command("stop", check=False)
            shutil.rmtree(self.dir, ignore_errors=True)


class Namespace(Cluster):
    """One user's namespace, which enforces the restricted Pod Security level. The claim `work` is
    the working directory."""

    def __init__(self, scratch, programs, lab):
        self.lab, self.on, self.image = lab, "kubernetes", lab.image_id("glibc")
        self.top = Path(tempfile.mkdtemp(dir=scratch))
        self.top.chmod(0o777)
        for name in ("work", "wrappers", "home"):
            (self.top / name).mkdir()
        self.name = "t" + re.sub("[^a-z0-9]", "0", self.top.name)
        self.snug = Snug(self.top / "work", programs)
        shutil.copy(programs / "hog", self.snug.dir)
        self.create()
        self.real_path = f"{lab.dir}/bin:{self.snug.env['PATH']}"
        self.snug.env.update(
            PATH=f"{self.top}/wrappers:{self.real_path}",
            HOME=str(self.top / "home"),
            KUBECONFIG=str(self.top / "kubeconfig"),
        )
        self.write_config()

    def create(self):
        objects = manifest()
        del objects["Pod"]
        claim = objects["PersistentVolumeClaim"]["spec"]
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.apply(
            dict(apiVersion="v1", kind="Namespace", metadata=dict(name=self.name, labels=labels)),
            dict(
                apiVersion="v1",
                kind="PersistentVolume",
                metadata=dict(name=self.name),
                spec=dict(
                    accessModes=claim["accessModes"],
                    capacity=claim["resources"]["requests"],
                    storageClassName=claim["storageClassName"],
                    claimRef=dict(namespace=self.name, name="work"),
                    hostPath=dict(path=str(self.snug.dir)),
                ),
            ),
            self.node_readers(),
            *objects.values(),
            # Kubernetes adds this one too, but some time later.
            dict(apiVersion="v1", kind="ServiceAccount", metadata=dict(name="default")),
        )

    def node_readers(self):
        return dict(
            apiVersion="rbac.authorization.k8s.io/v1",
            kind="ClusterRoleBinding",
            metadata=dict(name=self.name),
            roleRef=dict(kind="ClusterRole", name="node-reader"),
            subjects=[dict(kind="ServiceAccount", name="snug", namespace=self.name)],
        )

    def write_config(self):
        config = yaml.safe_load((self.lab.dir / "etc/user.conf").read_text())
        config["users"][0]["user"] = {"token": self.admin("create", "token", "snug").strip()}
        (here,) = config["contexts"]
        other = {"name": "other", "context": dict(here["context"])}
        here["context"]["namespace"] = self.name
        config["contexts"].append(other)
        (self.top / "kubeconfig").write_text(json.dumps(config))

    def admin(self, *words, **options):
        return self.lab.admin(f"--namespace={self.name}", *words, **options)

    def apply(self, *objects):
        items = json.dumps(dict(apiVersion="v1", kind="List", items=objects))
        self.admin("apply", "--server-side", "--validate=false", "--filename=-", input=items)

    def get(self, kind, which="!snug/lease"):
        listed = self.admin("get", kind, f"--selector={OURS},{which}", "--output=json")
        return json.loads(listed)["items"]

    def leases(self):
        return self.get("jobs", "snug/lease")

    def job(self):
        wait_for(lambda: self.events("accepted"), 500)
        return self.submitted_id()

    def options(self):
        return ["--on", "kubernetes", "--image", self.image, "--volume", "work"]

    def args(self, options, command, words):
        usual = ["run", *self.options(), "--name", "c", "--mem", "100M", "--time", "10min"]
        return [*usual, *options, "--", command, ":::", *words]

    def run(self, *options, **more):
        return super().run(*options, **{"timeout": 500, **more})

    def await_runs(self, count):
        wait_for(lambda: sum(self.runs().values()) >= count, 500)

    def finish(self, process, expect=0):
        _, said = process.communicate(timeout=500)
        assert process.returncode == expect, said
        return said

    def site(self, *tiers):
        """Writes a site file, whose tiers are (name, instance type, other keys)."""
        rows = [dict(name=n, selector={INSTANCE_TYPE: kind}, **keys) for n, kind, keys in tiers]
        self.snug.write("site.yaml", json.dumps({"tiers": rows}))
        return "--site", "site.yaml"

    def close(self):
        self.let_go()
        self.snug.close()
        self.admin("delete", "jobs,pods", "--all", "--wait=false", check=False)
        shutil.rmtree(self.top, ignore_errors=True)
