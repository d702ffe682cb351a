import ipaddress
from pathlib import Path

import apache_beam as beam
import polars as pl
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, launched, pipeline, rows

import beam_rda as rda
from beam_rda.bots import dictionaries
from beam_rda.values.networks import Prefixes

TEAMS = [{"id": "42", "team": "a"}, {"id": "42", "team": "b"}, {"id": None, "team": "n"}, {"id": "7", "team": "c"}]
ROWS = [{"k": 42}, {"k": None}, {"k": 1}]


@pytest.fixture(params=["inside the graph", "side input", "join"])
def enriched(request, monkeypatch):
    pl.DataFrame(TEAMS).write_parquet("teams.parquet")
    if request.param != "inside the graph":
        monkeypatch.setattr(dictionaries, "EMBEDDED_BYTES", 0)

    def run(given=ROWS, **settings):
        frames, _ = launched(
            given,
            rda.Enrich(dict="teams.parquet", src_key_cols="k", dict_key_cols="id", **settings),
            batch_bytes=100 if request.param == "join" else None,
        )
        return [tuple(row.values()) for frame in frames for row in rda.values.python.records_of(frame)]

    return run


def test_enrich(enriched):
    assert enriched() == [(42, "a"), (None, None), (1, None)]
    assert enriched([{"k": 42.0}], dedup_dict=False, how_type="inner") == [(42, "a"), (42, "b")]
    assert enriched(how_type="outer") == [(42, "a"), (None, None), (1, None), (None, "n"), ("7", "c")]


def test_values_that_are_there_are_replaced_only_on_request(enriched):
    given = [{"k": 42, "team": "own"}, {"k": 7, "team": None}, {"k": 1, "team": "own"}]
    assert [team for _, team in enriched(given)] == ["own", "c", "own"]
    assert [team for _, team in enriched(given, replace_values=True)] == ["a", "c", "own"]


def test_a_column_that_the_dictionary_lacks(enriched):
    with pytest.raises(rda.ColumnError, match="The dictionary has no column 'teem'. Did you mean 'team'"):
        enriched(enrich_cols="teem")
    assert enriched(ROWS[:1], enrich_cols="teem", return_empty_cols=True) == [(42, None)]


def test_a_dictionary_that_does_not_exist():
    with pytest.raises(rda.FileError, match="no such file. There is no dataset 'teams'"):
        rows(ROWS, rda.Enrich(dict="teams", src_key_cols="k"))
    assert (
        column("team", ROWS, rda.Enrich(dict="teams", src_key_cols="k", enrich_cols="team", return_empty_dict=True))
        == [None] * 3
    )


def test_a_dictionary_may_be_a_collection_or_a_dataset_of_the_same_run():
    with pipeline() as p:
        teams = p | "teams" >> beam.Create(TEAMS[2:])
        found = (
            p
            | beam.Create([{"id": 7}])
            | rda.Enrich(dict=teams, src_key_cols="id", enrich_cols="team", enrich_cols_as="t")
        )
        assert_that(found | rda.ToRows(), equal_to([{"id": 7, "t": "c"}]))
    assert rows(
        TEAMS, rda.Save("temp-teams"), rda.Empty(), rda.AddRow(id=7), rda.Enrich(dict="temp-teams", src_key_cols="id")
    ) == [{"id": 7, "team": "c"}]


def test_cidr_takes_the_longest_prefix():
    sites = [
        {"cidr": cidr, "site": cidr} for cidr in ("10.0.0.0/8", "10.1.0.0/16", "10.1.0.9", "::/0", "2001:db8::/32")
    ]
    expected = {
        "10.1.0.9": "10.1.0.9",
        "10.1.0.10": "10.1.0.0/16",
        "10.2.0.0": "10.0.0.0/8",
        " 10.2.0.0": "10.0.0.0/8",
        "::ffff:10.2.0.0": "10.0.0.0/8",
    }
    expected |= {"2001:DB8::1": "2001:db8::/32", "::1": "::/0"} | dict.fromkeys(
        ["11.0.0.0", "host.example", "10.1", "010.0.0.1", "10.0.0.256", None]
    )
    assert column("site", [{"ip": ip} for ip in expected], rda.EnrichUsingIpCidr(dict=sites, src_ip_col="ip")) == list(
        expected.values()
    )
    with pytest.raises(rda.ColumnError, match="Row 2 of the dictionary"):
        rows([], rda.EnrichUsingIpCidr(dict=[sites[0], {"cidr": "10.0.0.0/33"}], src_ip_col="ip"))


addresses = st.sampled_from([0, 1, 255, 256, 2**31, 2**32 - 2, 2**32 - 1]).map(ipaddress.IPv4Address) | st.sampled_from(
    [0, 2**64, 2**128 - 1]
).map(ipaddress.IPv6Address)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(addresses, st.sampled_from([0, 1, 23, 24, 31, 32])), max_size=8), st.lists(addresses, max_size=8)
)
def test_prefixes_equal_a_plain_search(pairs, wanted):
    networks = [ipaddress.ip_network(pair, strict=False) for pair in pairs]
    holding = [[at for at, network in enumerate(networks) if address in network] for address in wanted]
    expected = [max(some, key=lambda at: networks[at].prefixlen, default=None) for some in holding]
    assert Prefixes(networks).find(pl.Series(map(str, wanted), dtype=pl.String)).to_list() == expected


def test_of_hundreds_of_rules_the_first_that_matches_wins():
    rules = [{"rule": f"n >= {limit} and kind != 'skip'", "level": limit} for limit in range(300, 0, -1)]
    given = [{"n": n, "kind": "a"} for n in (500, 150, 1, 0, None)]
    assert column("level", given, rda.EnrichUsingRuleDict(dict=rules)) == [300, 150, 1, None, None]
    assert column("n", given, rda.FilterUsingDict(dict=rules, action="exclude")) == [0, None]


def test_faults_of_rules():
    with pytest.raises(rda.ColumnError, match="Rule 2 of the dictionary, at character 3"):
        rows([], rda.EnrichUsingRuleDict(dict=[{"rule": "*"}, {"rule": "a 1"}]))
    with pytest.raises(rda.ColumnError, match="no column 'b'"):
        rows([{"a": 1}], rda.EnrichUsingRuleDict(dict=[{"rule": "*"}, {"rule": "b = 1"}]))
    with pytest.raises(rda.RowError, match="not a date"):
        rows([{"t": "soon"}], rda.FilterUsingDict(dict=[{"rule": "t after -1d"}]))


def test_filter_by_keys():
    Path("ids.csv").write_text("id\n42\n")
    assert rows(ROWS, rda.FilterUsingDict(dict="ids.csv", src_key_cols="k", dict_key_cols="id")) == ROWS[:1]
    assert rows(
        "@dm:empty --> @dm:addrow id = 1 --> #dm:filter-using-dict dict = 'ids.csv' & src_key_cols = "
        "id & action = exclude"
    ) == [{"id": 1}]


def test_dns_asks_once_for_each_value_and_counts_time_outs_apart(nameserver):
    nameserver.asked.clear()
    given = [{"ip": ip} for ip in ("10.20.0.7", "2001:db8::1", "10.20.0.7", "192.0.2.1", "192.0.2.99", "junk", None)]
    frames, counts = launched(given, rda.DnsIpToName("ip", "name", nameserver=nameserver.address, timeout=1))
    assert frames[0]["name"].to_list() == ["web1.example", "db1.example", "web1.example", None, None, None, None]
    assert (counts["2 dm:dns-ip-to-name"]["dns_misses"], counts["2 dm:dns-ip-to-name"]["dns_timeouts"]) == (2, 1)
    assert nameserver.asked.count("7.0.20.10.in-addr.arpa.") == 1
    lookup = rda.DnsNameToIp("h", "h", keep_value=True, nameserver=nameserver.address)
    assert column("h", [{"h": h} for h in ("web1", "db1", "nope", "a..b")], lookup) == [
        "10.20.0.7",
        "2001:db8::1",
        "nope",
        "a..b",
    ]


def test_geo(shared_data):
    folder = shared_data / "maxmind/test-data"
    lookup = rda.Lookup("ip", folder / "GeoLite2-City-Test.mmdb", folder / "GeoLite2-ASN-Test.mmdb")
    found = rows(
        [{"ip": ip} for ip in ("216.160.83.58", "67.43.156.1", "1.128.0.1", "10.1.2.3", "not-an-ip", None, "9.9.9.9")],
        lookup,
    )
    assert [row["geo_status"] for row in found] == ["found", "found", "found", "private", "invalid", None, "not-found"]
    assert [found[0][f"geo_{name}"] for name in ("city_name", "continent_code", "network", "is_in_european_union")] == [
        "Milton",
        "NA",
        "216.160.83.56/29",
        0,
    ]
    assert (found[1]["geo_country_iso_code"], found[1]["geo_city_name"], found[2]["geo_autonomous_system_number"]) == (
        "BT",
        None,
        1221,
    )
    with pytest.raises(rda.FileError, match="not a MaxMind database"):
        rows([], rda.Lookup("ip", __file__))
