"""HDFS, with and without Kerberos, and Spark as a HiveServer2 over them. Their main ports only say that they are up."""

import socket
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

from .logins import LDAP_USER, REALM
from .recipes import JAVA, PASSWORD, USER
from .registries import maven, pypi

NEEDS = {"hdfs_kerberos": ("kerberos",), "hiveserver": ("ldap", "kerberos", "hdfs", "hdfs_kerberos")}
_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
_OPENED = "lang lang.invoke lang.reflect io net nio util util.concurrent util.concurrent.atomic"


def _java(site, memory, classes, settings, program):
    """Names are looked up in a file, and never in the DNS."""
    for name in ("core", "hdfs", "hive"):  # each overrides its own defaults
        _xml(site, f"{name}-site.xml", settings)
    hosts = site.file("hosts", f"127.0.0.1 127.0.0.1 localhost {socket.gethostname()}\n")
    packages = [*(f"java.{name}" for name in _OPENED.split()), "sun.nio.ch", "sun.nio.cs", "sun.util.calendar"]
    return [
        *(*JAVA, f"-Xmx{memory}", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-Duser.timezone=UTC"),
        *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in packages),
        *(f"-Djdk.net.hosts.file={hosts}", f"-Djava.io.tmpdir={site.folder}"),
        *("-cp", f"{site.folder}:{classes}", *program),
    ]


def _xml(site, name, settings):
    form = "<property><name>{}</name><value>{}</value></property>\n"
    entries = "".join(
        form.format(key, escape(str(value).lower() if isinstance(value, bool) else str(value)))
        for key, value in settings.items()
    )
    site.file(name, f"<configuration>\n{entries}</configuration>\n")


def _keystore(site):
    """The certificate is that of the KDC's folder, so that one file vouches for all these servers."""
    cert, key = site.beside("kerberos").certificate()
    command = ["openssl", "pkcs12", "-export", "-in", cert, "-inkey", key, "-passout", f"pass:{PASSWORD}"]
    subprocess.run([*command, "-out", site.folder / "keys.p12"], check=True, capture_output=True)
    return site.folder / "keys.p12"


def _hdfs(site, settings, *options):
    parts = (f"org.apache.hadoop:hadoop-client-{name}:3.4.2" for name in ("minicluster", "api", "runtime"))
    classes = maven(*parts, "org.mockito:mockito-core:4.11.0", "javax.xml.bind:jaxb-api:2.3.1", _LOGGER)
    program = [Path(__file__).with_name("Hdfs.java"), USER, site.port("rpc"), site.port("web"), site.port()]
    settings |= {"dfs.namenode.acls.enabled": True, "dfs.heartbeat.interval": 30, "fs.trash.interval": 1440}
    return _java(site, "512m", classes, settings, ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *options, *program])


def hdfs(site):
    """It takes a user's name on trust. The port `web` has WebHDFS."""
    return _hdfs(site, {})


def hdfs_kerberos(site):
    """The port `web` has WebHDFS over TLS."""
    realm = site.beside("kerberos").folder
    keys = {"location": _keystore(site), "password": PASSWORD, "keypassword": PASSWORD, "type": "pkcs12"}
    _xml(site, "ssl-server.xml", {f"ssl.server.keystore.{name}": value for name, value in keys.items()})
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": f"HTTP/127.0.0.1@{REALM}",
        "hadoop.http.authentication.kerberos.keytab": realm / "services.keytab",
        "dfs.web.authentication.kerberos.principal": f"HTTP/127.0.0.1@{REALM}",
        "dfs.block.access.token.enable": True,
        "dfs.data.transfer.protection": "authentication",
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.namenode.https-address": f"127.0.0.1:{site.port('web')}",
        "dfs.datanode.https.address": "127.0.0.1:0",
    }
    for node in ("namenode", "datanode"):
        settings[f"dfs.{node}.kerberos.principal"] = f"hdfs/127.0.0.1@{REALM}"
        settings[f"dfs.{node}.keytab.file"] = realm / "services.keytab"
    return _hdfs(site, settings, f"-Djava.security.krb5.conf={realm}/krb5.conf")


def hiveserver(site):
    """The ports `ldap` and `kerberos` speak HiveServer2 over TLS, and `metastore` is Hive's. Its user is `impala`."""
    iceberg = maven("org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0", "org.xerial:sqlite-jdbc:3.50.3.0")
    classes = f"{pypi('pyspark==3.5.10')}/pyspark/jars/*:{iceberg}"
    realm, plain, secure = site.beside("kerberos").folder, site.beside("hdfs"), site.beside("hdfs_kerberos")
    warehouse = f"hdfs://127.0.0.1:{plain.port('rpc')}/warehouse"
    site.file("log4j2.properties", "rootLogger=warn, out\nappender.out.type=Console\nappender.out.name=out\n")
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{plain.port('rpc')}",
        "fs.trash.interval": 1440,
        "dfs.replication": 1,
        "dfs.data.transfer.protection": "authentication",
        "dfs.namenode.kerberos.principal": f"hdfs/127.0.0.1@{REALM}",
        "hadoop.security.authentication": "kerberos",
        "ipc.client.fallback-to-simple-auth-allowed": True,
        "yarn.resourcemanager.principal": f"impala/127.0.0.1@{REALM}",
        "hive.server2.thrift.bind.host": "127.0.0.1",
        "hive.server2.enable.doAs": False,
        "hive.server2.logging.operation.enabled": False,
        "hive.server2.use.SSL": True,
        "hive.server2.keystore.path": _keystore(site),
        "hive.server2.keystore.password": PASSWORD,
        "hive.server2.authentication.ldap.url": f"ldap://127.0.0.1:{site.beside('ldap').port()}",
        "hive.server2.authentication.ldap.baseDN": LDAP_USER.partition(",")[2],
        "hive.server2.authentication.kerberos.principal": f"impala/127.0.0.1@{REALM}",
        "hive.server2.authentication.kerberos.keytab": realm / "services.keytab",
        "hive.exec.dynamic.partition.mode": "nonstrict",
        "hive.metastore.uris": f"thrift://127.0.0.1:{site.port('metastore')}",
        "hive.metastore.warehouse.dir": warehouse,
        "hive.metastore.execute.setugi": False,
        "hive.metastore.schema.verification": False,
        "hive.metastore.server.min.threads": 4,
        "datanucleus.schema.autoCreateAll": True,
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
    }
    spark = {
        "master": "local[2]",
        "ui.enabled": False,
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "sql.warehouse.dir": warehouse,
        "sql.shuffle.partitions": 1,
        "sql.adaptive.enabled": False,
        "sql.codegen.wholeStage": False,
        "sql.codegen.factoryMode": "NO_CODEGEN",
        "sql.filesourceTableRelationCacheSize": 0,
        "sql.hive.filesourcePartitionFileCacheSize": 0,
        "sql.parquet.int96RebaseModeInWrite": "CORRECTED",
        "sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
        "sql.datetime.java8API.enabled": True,
    }
    site.environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = [
        f"-Djava.security.krb5.conf={realm}/krb5.conf",
        *(f"-Dspark.{key}={each}" for key, each in spark.items()),
    ]
    ports = [site.port("ldap"), site.port("kerberos"), site.port("metastore"), site.port(), plain.port(), secure.port()]
    return _java(site, "2g", classes, settings, [*options, Path(__file__).with_name("HiveServer.java"), *ports])


ALL = (hdfs, hdfs_kerberos, hiveserver)
