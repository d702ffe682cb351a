import gc
import http.server
import re
import shutil
import socketserver
import threading
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import dns.message
import dns.reversename
import pytest
from hypothesis import HealthCheck, Phase, settings
from services import unavailable

from beam_rda.bots.nlp import ModelBot

settings.register_profile(
    "seeded",
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, phases=list(Phase), max_examples=3000, print_blob=True
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside test data, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        unavailable("needs the outside test data in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    """Relative paths, and so the default workspace, are the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RDA_WORKSPACE", raising=False)
    monkeypatch.setenv("RDA_SECRET", "a key for tests")


@pytest.fixture(scope="session")
def models():
    if not find_spec("transformers"):
        unavailable("needs the nlp extra: pip install '.[nlp]'")


@pytest.fixture(scope="session")
def nameserver():
    """A name server on loopback. It never answers about `slow.`, or about the address 192.0.2.99."""
    zone = {
        ("web1.", "A"): ["10.20.0.8", "10.20.0.7"],
        ("db1.", "AAAA"): ["2001:db8::1"],
        ("7.0.20.10.in-addr.arpa.", "PTR"): ["web1.example."],
        (dns.reversename.from_address("2001:db8::1").to_text(), "PTR"): ["db1.example."],
    }

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            query = dns.message.from_wire(self.request[0])
            name, kind = query.question[0].name.to_text(), dns.rdatatype.to_text(query.question[0].rdtype)
            self.server.asked.append(name)
            reply = dns.message.make_response(query)
            if (name, kind) in zone:
                reply.answer.append(dns.rrset.from_text_list(name, 60, "IN", kind, zone[name, kind]))
            elif all(known != name for known, _ in zone):
                reply.set_rcode(dns.rcode.NXDOMAIN)
            if name not in ("slow.", "99.2.0.192.in-addr.arpa."):
                self.request[1].sendto(reply.to_wire(), self.client_address)

    with socketserver.ThreadingUDPServer(("127.0.0.1", 0), Answer) as server:
        server.asked, server.address = [], f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def web(tmp_path):
    """A web server on loopback for the scratch folder. `web.asked` lists the paths that were requested."""

    class Files(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            self.server.asked.append(self.path)
            if "transcoded" in self.path:
                self.send_header("Content-Encoding", "gzip")
            super().end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def example_params(request, tmp_path):
    """Puts the catalogue's sample in the scratch folder, and gives a bot's example what it needs."""
    shutil.copytree(Path(__file__).parents[1] / "transforms/sample", tmp_path, dirs_exist_ok=True)

    def params(bot):
        if issubclass(bot, ModelBot):
            request.getfixturevalue("models")
        if "$city_db" in bot.example:
            return {"city_db": request.getfixturevalue("shared_data") / "maxmind/test-data/GeoLite2-City-Test.mmdb"}
        return {"nameserver": request.getfixturevalue("nameserver").address} if "$nameserver" in bot.example else {}

    return params


def pytest_collection_finish():
    """The collector would otherwise walk Beam's, Hypothesis's and torch's objects again and again."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


_THOROUGH = re.compile(
    r"test_every_bot\[prism-[123]"  # Flink runs them all
    r"|test_our_bots_conform\[runs_on_workers-dm:(?!skip|fail)"  # test_every_bot does it on real workers
    r"|test_in_s3\[.*(FullDisk|Refused|LostReply)"  # the same code meets these on a disk
    r"|installed_outside_the_checkout\[git"
    r"|test_a_listing_goes_past_its_first_page\[gcs"
)
"""Slow cases that mostly repeat others, and would take CI past its half hour."""


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow cases that mostly repeat others")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if _THOROUGH.search(item.nodeid)])
        items[:] = [item for item in items if not _THOROUGH.search(item.nodeid)]
