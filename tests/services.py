"""A pytest plugin: fixtures for the servers that `sh scripts/servers start` runs.

It is loaded before any cloud client is, and gives them all dummy credentials and loopback endpoints.
"""

import os
import secrets
from functools import partial

import pytest
import servers
from proxy import proxy
from servers.logins import LDAP_USER
from servers.recipes import PASSWORD, USER

_NEEDS = {"dataflow": "gcs"}
_ONE_AT_A_TIME = ("flink", "prism")


def unavailable(reason):
    """On a user's machine the test is skipped. CI must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def needed(name):
    """What a server that must be up says of itself."""
    return servers.running(name) or unavailable(f"needs a server: sh scripts/servers start {name}")


def address(name, port="main"):
    facts = servers.running(name)
    return f"127.0.0.1:{facts['ports'][port] if facts else 9}"


def broker_url(kind):
    return {"embedded": None, "kinesis": "kinesis://us-east-1"}.get(kind, f"{kind}://{address(kind)}")


for variable in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "RDA_"))]:
    del os.environ[variable]
os.environ |= {
    "AWS_ACCESS_KEY_ID": USER,
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": f"http://{address('s3')}",
    "AWS_ENDPOINT_URL_KINESIS": f"http://{address('kinesis')}",
    "AWS_ENDPOINT_URL_DYNAMODB": f"http://{address('kinesis', 'dynamodb')}",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "STORAGE_EMULATOR_HOST": f"http://{address('gcs')}",
    "FSSPEC_GCS": '{"token": "anon", "project": "test"}',
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "NO_GCE_CHECK": "true",
    "RDA_SYSTEM_STREAMS": "off",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(item.get_closest_marker(name) for name in _ONE_AT_A_TIME):
            item.add_marker(pytest.mark.xdist_group("runners"))


def pytest_runtest_setup(item):
    for name in (_NEEDS.get(marker.name, marker.name) for marker in item.iter_markers()):
        if name in servers.RECIPES:
            needed(name)


@pytest.fixture(autouse=True)
def _workers_on_one_address(request, monkeypatch):
    """On `localhost` Beam settles for an IPv6 port whose IPv4 twin, which Flink dials, may be another server's."""
    if any(request.node.get_closest_marker(name) for name in _ONE_AT_A_TIME):
        from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool

        monkeypatch.setattr(Pool, "start", partial(Pool.start, host="127.0.0.1"))


def each_of(*names):
    """Parameters that carry the markers of their names. Those in brackets need no server."""
    return [name[1:-1] if name[0] == "(" else pytest.param(name, marks=getattr(pytest.mark, name)) for name in names]


def new_folder(kind):
    """An empty place in an object store."""
    import fsspec

    system = fsspec.filesystem(kind)
    if not system.exists("tests"):
        try:
            system.mkdir("tests")
        except Exception:
            assert system.exists("tests")  # another process of the test run has made it
    return f"{'gs' if kind == 'gcs' else kind}://tests/{secrets.token_hex(6)}"


@pytest.fixture(params=each_of("s3", "gcs"))
def bucket(request):
    return new_folder(request.param)


@pytest.fixture
def s3_bucket():
    return new_folder("s3")


def runner_options(name):
    """Workers are threads of this process."""
    more = ["--parallelism=2"] if name == "flink" else []
    return ["--runner=PortableRunner", f"--job_endpoint={address(name)}", "--environment_type=LOOPBACK", *more]


@pytest.fixture(params=each_of("flink", "prism"))
def runner(request):
    return runner_options(request.param)


@pytest.fixture
def faulty(bucket, monkeypatch):
    """A proxy through which the store of `bucket` is reached."""
    import fsspec

    kind, variable = ("s3", "AWS_ENDPOINT_URL") if bucket.startswith("s3") else ("gcs", "STORAGE_EMULATOR_HOST")
    with proxy(address(kind)) as server:
        monkeypatch.setenv(variable, server.url)
        fsspec.get_filesystem_class(kind).clear_instance_cache()
        yield server
    fsspec.get_filesystem_class(kind).clear_instance_cache()


@pytest.fixture(params=each_of("(embedded)", "nats", "kafka", "kinesis"))
def broker(request, monkeypatch):
    """Runs use this broker, whose transport it gives."""
    from beam_rda.core.storage import workspace_url
    from beam_rda.streams.connecting import broker_at, connect

    if url := broker_url(request.param):
        monkeypatch.setenv("RDA_STREAMS", url)
    request.getfixturevalue("in_a_scratch_folder")
    return connect(broker_at(url, workspace_url()))


@pytest.fixture
def name():
    """For a stream that no other test has."""
    return f"Test.{secrets.token_hex(6)}"


@pytest.fixture
def ldap():
    """A profile's `login` for a directory that knows USER by PASSWORD. `address("ldap")` offers StartTLS."""
    certificate = f"{needed('ldap')['folder']}/cert.pem"
    return {"ldap_url": f"ldaps://{address('ldap', 'tls')}", "ldap_user": LDAP_USER, "ldap_ca_file": certificate}


@pytest.fixture
def impala_profile(monkeypatch):
    """Spark stands in for Impala: LDAP and TLS, with an HDFS that takes names on trust."""
    monkeypatch.setenv("IMPALA_PASSWORD", PASSWORD)
    return {
        "kind": "impala",
        "host": "127.0.0.1",
        "port": needed("hiveserver")["ports"]["ldap"],
        "ca_file": f"{needed('kerberos')['folder']}/cert.pem",
        "user": USER,
        "password_env": "IMPALA_PASSWORD",
        "webhdfs": f"http://{address('hdfs', 'web')}",
        "staging": "/staging",
    }
