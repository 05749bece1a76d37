"""The Helm chart: its lint, a real API server's verdict, and its pods run as local processes."""

import base64
import json
import os
import re
import secrets
import subprocess

import pyarrow as pa
import pytest
import yaml
from adbc_driver_flightsql import dbapi
from deltalake import write_deltalake

from harness.checkout import ROOT
from harness.clients.sessions import signed_in
from harness.network.ports import free_addresses
from harness.network.web import answers
from harness.servers.credentials import USERS, new_certificate
from harness.servers.deployment import empty_deployment
from harness.waiting import eventually

CHART = ROOT / "deploy" / "helm" / "weir"
VALUES = {
    "defaults": {},
    "clear": {"tls": {"enabled": False}},
    "own": {
        "tls": {"secretName": "certificate"},
        "auth": {"users": USERS},
        "settings": {"weir.join.broadcastThreshold": 12345678901},
        "worker": {"memory": "512m"},
    },
    "cloud": {
        "image": {"pullSecrets": ["registry"]},
        "warehouse": {"url": "s3://lake/tables", "credentialsSecret": "keys", "allowPaths": ["s3://raw"]},
        "auth": {"existingSecret": "credentials"},
        "env": [{"name": "WEIR_LOG", "value": "weir=debug"}],
        "serviceAccount": {"existingName": "lake-access"},
        "service": {"type": "LoadBalancer", "port": 443, "annotations": {"scheme": "internal"}},
        "coordinator": {"extraArgs": ["--max-statements=32"], "podLabels": {"team": "data"}},
        "worker": {
            "autoscaling": {"enabled": True},
            "spill": {"storageClassName": "fast"},
            "nodeSelector": {"pool": "large"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "disruptionBudget": {"maxUnavailable": "25%"},
        },
        "etcd": {
            "endpoints": ["https://etcd-0:2379", "https://etcd-1:2379"],
            "tls": {"secretName": "etcd", "clientCertificate": True},
        },
        "networkPolicy": {
            "clients": [{"podSelector": {"matchLabels": {"app": "dashboard"}}}],
            "monitoring": [{"namespaceSelector": {"matchLabels": {"purpose": "monitoring"}}}],
        },
    },
}


def helm(values, *arguments):
    command = ["helm", *arguments, CHART, "--values=-"]
    own = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, env=own)


def render(values):
    done = helm(values, "template", "weir", "--namespace=lake")
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects_in(manifest):
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(manifest) if it}


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl, or helm, against a new API server, whose namespace `lake` admits only restricted pods."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    certificate = new_certificate(folder / "tls")
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    with empty_deployment() as cluster:
        host, port = cluster.address.split(":")
        cluster.start(
            "kube-apiserver",
            "kube-apiserver",
            f"--etcd-servers={cluster.start_etcd()}",
            f"--bind-address={host}",
            f"--advertise-address={host}",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={certificate.chain}",
            f"--tls-private-key-file={certificate.key}",
            f"--token-auth-file={folder}/tokens.csv",
            "--service-account-issuer=test",
            f"--service-account-key-file={certificate.chain}",
            f"--service-account-signing-key-file={certificate.key}",
        )

        def is_ready():
            assert not cluster.deaths()
            headers = {"authorization": f"Bearer {token}"}
            return answers(cluster.address, "/readyz", headers=headers, tls=certificate.trust())

        def run(*arguments, manifest=None):
            server = [
                f"--server=https://{cluster.address}",
                f"--certificate-authority={certificate.authority}",
            ]
            own = [f"--kubeconfig={os.devnull}", f"--cache-dir={folder}/cache", f"--token={token}"]
            command = ["kubectl", *server, *own, "--warnings-as-errors", *arguments]
            return subprocess.run(command, input=manifest, capture_output=True, text=True)

        run.helm_flags = [
            f"--kube-apiserver=https://{cluster.address}",
            f"--kube-ca-file={certificate.authority}",
            f"--kube-token={token}",
        ]
        eventually(is_ready, "the API server")
        run("create", "namespace", "lake").check_returncode()
        run("label", "namespace", "lake", "pod-security.kubernetes.io/warn=restricted").check_returncode()
        yield run
        cluster.processes["kube-apiserver"].kill()


@pytest.mark.parametrize("name", VALUES)
def test_lint(name):
    done = helm(VALUES[name], "lint", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"memory": "4Gi"}}, "memory"),
        ({"auth": {"users": [{"name": "guest", "role": "read"}]}}, "password"),
        ({"warehouse": {"url": "/data"}}, "url"),
        ({"worker": {"spill": {"size": "50GB"}}}, "size"),
    ],
)
def test_the_schema_refuses_mistaken_values(values, culprit):
    done = helm(values, "template")
    assert done.returncode != 0
    assert culprit in done.stderr


@pytest.mark.parametrize("name", VALUES)
def test_an_api_server_accepts_the_chart(kubectl, name):
    manifest = render(VALUES[name])
    done = kubectl("create", "--dry-run=server", "--filename=-", manifest=manifest)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("created (server dry run)") == len(
        list(filter(None, yaml.safe_load_all(manifest)))
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [(("readinessProbe", "readyProbe"), "unknown field"), (("drop: [ALL]", "drop: []"), "PodSecurity")],
)
def test_that_api_server_refuses_a_damaged_chart(kubectl, change, complaint):
    done = kubectl("create", "--dry-run=server", "--filename=-", manifest=render({}).replace(*change))
    assert done.returncode != 0
    assert complaint in done.stderr


def test_an_upgrade_keeps_the_authority_and_the_secrets(kubectl):
    def upgrade(values):
        done = helm(values, *kubectl.helm_flags, "upgrade", "--install", "kept", "--namespace=default")
        assert done.returncode == 0, done.stderr
        stored = json.loads(
            kubectl("get", "secrets", "--field-selector=type!=helm.sh/release.v1", "-ojson").stdout
        )
        return {key: value for it in stored["items"] for key, value in decoded(it).items()}

    first = upgrade({})
    assert {"ca.crt", "tls.crt", "cluster-secret", "admin-password"} <= first.keys()
    assert upgrade({"worker": {"replicas": 3}}) == first
    renamed = upgrade({"tls": {"hosts": ["lake.example.com"]}})
    assert {key for key in first if renamed[key] != first[key]} == {"tls.crt", "tls.key", "hosts"}


def test_weir_fills_no_volume_and_the_service_suits_any_load_balancer():
    objects = objects_in(render({"worker": {"spill": {"size": "10Gi"}, "cache": {"size": "1G"}}}))
    [container] = objects["Deployment", "weir-worker"]["spec"]["template"]["spec"]["containers"]
    assert {"--spill-limit=8192m", "--cache-size=762m"} <= set(container["args"])
    assert objects["Service", "weir"]["spec"]["sessionAffinity"] == "None"


class Node:
    """Does a kubelet's job with local processes: volumes become folders, and ports free loopback ports."""

    def __init__(self, weir, binary, folder, manifest, certificate):
        self.weir, self.binary, self.folder, self.certificate = weir, binary, folder, certificate
        self.objects, self.services = objects_in(manifest), {}

    def secret(self, name):
        if name == "certificate":
            return {file.name: file.read_text() for file in self.certificate.folder.iterdir()}
        return decoded(self.objects["Secret", name])

    def volume(self, pod, volume):
        if claim := volume.get("persistentVolumeClaim"):
            assert ("PersistentVolumeClaim", claim["claimName"]) in self.objects
            return self.folder / claim["claimName"]
        folder = self.folder / pod / volume["name"]
        folder.mkdir(parents=True)
        if source := volume.get("secret"):
            files = self.secret(source["secretName"])
            for item in source.get("items") or [{"key": key, "path": key} for key in files]:
                (folder / item["path"]).write_text(files[item["key"]])
        return folder

    def variable(self, entry):
        match entry:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.secret(name)[key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                return "127.0.0.1"
        return entry["value"]

    def expose(self, labels, ports):
        """Point each service that selects these labels at these ports."""
        for (kind, name), service in self.objects.items():
            if kind == "Service" and service["spec"]["selector"].items() <= labels.items():
                for port in service["spec"]["ports"]:
                    self.services[f"{name}:{port['port']}"] = ports[port["targetPort"]]

    def run(self, deployment):
        spec = self.objects["Deployment", deployment]["spec"]
        for replica in range(spec["replicas"]):
            self.run_pod(f"{deployment}-{replica}", spec["template"])

    def run_pod(self, pod, template):
        [container] = template["spec"]["containers"]
        volumes = {it["name"]: self.volume(pod, it) for it in template["spec"]["volumes"]}
        mounts = {it["mountPath"]: volumes[it["name"]] for it in container["volumeMounts"]}
        variables = {it["name"]: self.variable(it) for it in container.get("env", [])}
        given = " ".join(container["args"])
        numbers = sorted({*re.findall(r"(?:=|POD_IP\)|0\.0\.0\.0|127\.0\.0\.1):(\d+)", given)})
        own = dict(zip(map(int, numbers), free_addresses(len(numbers)), strict=True))
        ports = {it["name"]: own[it["containerPort"]] for it in container["ports"]}
        self.expose(template["metadata"]["labels"], ports)

        def address(found):
            is_own = found[1] in {"", "0.0.0.0", "127.0.0.1"}
            return own[int(found[2])] if is_own else self.services[found[0]]

        def local(text):
            text = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)
            text = re.sub(r"([\w.-]*):(\d+)$", address, text)
            for path, folder in mounts.items():
                text = re.sub(rf"(^|=){path}(?=/|$)", rf"\g<1>{folder}", text)
            return text

        self.weir.environment = {name: local(value) for name, value in variables.items()}
        self.weir.start(pod, *container.get("command", [self.binary]), *map(local, container["args"]))
        for kind in ["livenessProbe", "readinessProbe"]:
            self.await_probe(container[kind]["httpGet"], ports)

    def await_probe(self, probe, ports):
        tls = self.certificate.trust() if probe["scheme"] == "HTTPS" else None

        def passes():
            assert not self.weir.deaths()
            return answers(ports[probe["port"]], probe["path"], tls=tls)

        eventually(passes, probe["path"])


@pytest.mark.parametrize("name", ["defaults", "clear", "own"])
def test_the_pods_run_a_pruned_join(binary, tmp_path, name):
    warehouse = tmp_path / "weir-warehouse"
    for day in range(12):
        write_deltalake(warehouse / "sales", pa.table({"day": [day] * 5, "amount": range(5)}), mode="append")
    days = pa.table({"day": range(12), "is_holiday": [day in {2, 9} for day in range(12)]})
    write_deltalake(warehouse / "days", days)
    certificate = new_certificate(tmp_path / "tls", "DNS:weir,DNS:weir-etcd,IP:127.0.0.1")
    manifest = render(VALUES[name])
    if name == "defaults":
        certificate.authority.write_text(decoded(objects_in(manifest)["Secret", "weir-tls"])["ca.crt"])
    trusting = None if name == "clear" else certificate

    with empty_deployment() as weir:
        node = Node(weir, binary, tmp_path, manifest, certificate)
        for deployment in ["weir-etcd", "weir-worker", "weir-coordinator"]:
            node.run(deployment)
        weir.address = node.services["weir:50051"]
        password = json.loads(node.secret("weir")["users.json"])[0]["password"]
        with signed_in(weir, {"username": "admin", "password": password}, trusting) as db:
            eventually(lambda: db.value("SELECT count(*) FROM system.workers") == 2, "two workers")
            assert db.value("SELECT sum(amount) FROM sales JOIN days USING (day) WHERE is_holiday") == 20
            scans = "SELECT files_total, files_read FROM system.scans WHERE table_name LIKE '%sales'"
            assert db.rows(scans) == [(12, 2)]
        with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"), signed_in(weir, {}, trusting) as db:
            db.query("SELECT 1")
        assert not weir.deaths()
