import gzip
import hashlib

from beam_rda.streams import packing


def test_a_record_inflates_only_to_the_limit_which_an_aggregate_shares(monkeypatch):
    monkeypatch.setattr(packing, "_LARGEST", 1000)
    fits, large = gzip.compress(b"a" * 600), gzip.compress(b"a" * 1001)
    assert [packing.unpacked(each, "gzip") for each in (large, fits[:-9])] == [[large], [fits[:-9]]]
    body = (bytes([0x1A, len(fits) + 2, 0x1A, len(fits)]) + fits) * 2
    assert packing.unpacked(b"\xf3\x89\x9a\xc2" + body + hashlib.md5(body).digest(), "gzip") == [b"a" * 600, fits]
