"""How each server is installed and configured. A recipe gives the command that runs it."""

import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .registries import IS_ROOT, conda, go, maven, npm

USER, PASSWORD = "tester", "not-a-real-secret"
_LOGGER = "org.slf4j:slf4j-simple:2.0.16"
_SBIN = f"{os.environ['PATH']}:/usr/sbin"
JAVA = ["java", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
_PORTS = random.SystemRandom().sample(range(20_000, 32_000), 12_000)
"""Below those that the system hands out, one of which could be taken while a slow server starts."""


@dataclass
class Site:
    folder: Path
    ports: dict
    environment: dict = field(default_factory=lambda: os.environ | {"NO_GCE_CHECK": "true"})
    user: str | None = None

    def port(self, name="main"):
        """The server is taken to be up once its main port listens."""
        while name not in self.ports:
            with socket.socket() as probe, suppress(OSError):
                probe.bind(("127.0.0.1", port := _PORTS.pop()))
                self.ports[name] = port
        return self.ports[name]

    def beside(self, name):
        """Another server, which was started before this one."""
        folder = self.folder.with_name(name)
        return Site(folder, json.loads((folder / "facts.json").read_text())["ports"])

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def certificate(self):
        """Self-signed, for 127.0.0.1 alone: cert.pem and key.pem."""
        if not (self.folder / "cert.pem").exists():
            request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 365 -subj /CN=test"
            command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder / "cert.pem", self.folder / "key.pem"


def flink(site):
    """Beam's job server, from the runner's own jar. Each job gets an embedded cluster."""
    classes = maven("org.apache.beam:beam-runners-flink-1.20:2.77.0", _LOGGER)
    hosts = ("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host")
    memory = "taskmanager.memory.managed.size: 512m\n"  # shared by all the shuffles of a job, and one has dozens
    site.file("flink-conf.yaml", "".join(f"{name}: 127.0.0.1\n" for name in hosts) + memory)
    site.environment["FLINK_CONF_DIR"] = str(site.folder)
    return [
        *JAVA,
        "-Xmx4g",
        *(
            f"--add-opens=java.base/java.{name}=ALL-UNNAMED"
            for name in ("lang", "net", "util", "nio", "util.concurrent.atomic")
        ),
        *("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", f"-Djava.io.tmpdir={site.folder}", "-cp", classes),
        *(Path(__file__).with_name("OnLoopback.java"), "--job-host=127.0.0.1", f"--job-port={site.port()}"),
        *(f"--artifact-port={site.port('artifacts')}", "--expansion-port=0", f"--flink-conf-dir={site.folder}"),
    ]


def prism(site):
    program = go("github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0")
    return [program, f"--job_port={site.port()}", "--serve_http=false", "--log_level=warn"]


def s3(site):
    """SeaweedFS."""
    keys = [{"accessKey": USER, "secretKey": PASSWORD}]
    users = site.file(
        "s3.json", json.dumps({"identities": [{"name": USER, "credentials": keys, "actions": ["Admin"]}]})
    )
    others = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *(conda("seaweedfs=4.18") / "bin/weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=1000", "-master.raftHashicorp"),
        *("-s3", f"-s3.config={users}", f"-s3.port={site.port()}", "-s3.port.iceberg=0", "-s3.ip.bind=127.0.0.1"),
        *(f"-{name}={site.port(name)}" for name in [*others, "s3.port.grpc"]),
    ]


def gcs(site):
    """fake-gcs-server, an emulator."""
    address = f"127.0.0.1:{site.port()}"
    return [
        *(go("github.com/fsouza/fake-gcs-server@v1.56.1"), "-scheme=http", "-host=127.0.0.1", f"-port={site.port()}"),
        *("-backend=memory", f"-external-url=http://{address}", f"-public-host={address}", "-log-level=error"),
    ]


def _nats(site, *more):
    program = go("github.com/nats-io/nats-server/v2@v2.15.3")
    return [program, "--addr=127.0.0.1", f"--port={site.port()}", "--jetstream", "--store_dir=.", *more]


def nats(site):
    return _nats(site)


def nats_tls(site):
    cert, key = site.certificate()
    return _nats(site, "--tls", f"--tlscert={cert}", f"--tlskey={key}", f"--user={USER}", f"--pass={PASSWORD}")


def kafka(site):
    """One KRaft node, with a plain listener and one that wants TLS and a password."""
    java = [*JAVA, "-Xmx1g", "-cp", maven("org.apache.kafka:kafka_2.13:4.1.0", _LOGGER)]
    java.insert(1, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
    listeners = {"PLAINTEXT": "main", "SASL_SSL": "tls", "CONTROLLER": "controller"}
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": ",".join(f"{kind}://127.0.0.1:{site.port(name)}" for kind, name in listeners.items()),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@127.0.0.1:{site.port('controller')}",
        "log.dirs": site.folder / "data",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": site.file("both.pem", "".join(path.read_text() for path in site.certificate())),
    }
    config = site.file("server.properties", "".join(f"{name}={value}\n" for name, value in settings.items()))
    if not (site.folder / "data").exists():
        storage = ["kafka.tools.StorageTool", "format", "-t", "YmVhbV9yZGFfa2Fma2FfMQ", "-c", config]
        subprocess.run([*java, *storage], check=True, capture_output=True)
    return [*java, "kafka.Kafka", config]


def opensearch(site):
    """It does not run as root, and so gets a folder that another user can own."""
    prefix = conda("opensearch=3.5.0")
    home, own = next(prefix.glob("*/opensearch*/lib/opensearch-*.jar")).parents[1], _own_folder(site)
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": site.port(),
        "transport.port": site.port("transport"),
        "path.data": str(own / "data"),
        "path.logs": str(own),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    for name in ("plugins", "extensions"):
        (home / name).mkdir(exist_ok=True)
    shutil.copytree(home / "config", own / "config")
    (own / "config/opensearch.yml").write_text(json.dumps(settings))
    options = (home / "config/jvm.options").read_text().replace("agent/opensearch", f"{home}/agent/opensearch")
    (own / "config/jvm.options").write_text("\n".join(line for line in options.splitlines() if "logs/" not in line))
    site.environment |= {"OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"), "OPENSEARCH_PATH_CONF": str(own / "config")}
    for path in own.rglob("*") if site.user else ():
        shutil.chown(path, site.user)
    return [home / "bin/opensearch"]


def kinesis(site):
    """kinesalite and dynalite: emulators of Kinesis and DynamoDB."""
    site.environment["NODE_PATH"] = str(npm("kinesalite@3.3.3", "dynalite@3.2.2") / "node_modules")
    quick = "{createStreamMs: 0, deleteStreamMs: 0, updateStreamMs: 0, createTableMs: 0, shardLimit: 1000}"
    servers = {"dynalite": site.port("dynamodb"), "kinesalite": site.port()}
    return [
        "node",
        "-e",
        ";".join(f"require('{name}')({quick}).listen({port}, '127.0.0.1')" for name, port in servers.items()),
    ]


def _own_folder(site):
    """For a server that does not run as root."""
    own = Path(tempfile.mkdtemp())
    if IS_ROOT:
        site.user = "nobody"
        shutil.chown(own, site.user)
    return own


def postgres(site):
    programs, own = conda("postgresql") / "bin", _own_folder(site)
    command = [programs / "initdb", "-D", own, "-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    subprocess.run(command, user=site.user, cwd=own, check=True, capture_output=True)
    return [programs / "postgres", "-D", own, "-h", "127.0.0.1", "-p", site.port(), "-k", own]


def mariadb(site):
    """From Debian's package, or on another system from the PATH."""
    if not shutil.which("mariadbd", path=_SBIN) and IS_ROOT:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(
            ["apt-get", "install", "-qqy", "--no-install-recommends", "mariadb-server-core"],
            check=True,
            capture_output=True,
        )
    program, own = shutil.which("mariadbd", path=_SBIN), _own_folder(site)
    if not program:
        raise SystemExit("Install MariaDB first, such as Debian's mariadb-server-core.")
    place = [f"--datadir={own}", f"--socket={own}/socket", "--bind-address=127.0.0.1", f"--port={site.port()}"]
    return [program, "--no-defaults", *place, "--skip-grant-tables"]


ALL = (opensearch, kafka, flink, prism, s3, gcs, nats, nats_tls, kinesis, postgres, mariadb)
