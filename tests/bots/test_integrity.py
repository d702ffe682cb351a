import datetime as dt
import hashlib
import hmac
import json
from decimal import Decimal
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from support import column, pipeline, rows

import beam_rda as rda
from beam_rda.core.run import Run
from beam_rda.files.schemas import JsonSchema
from beam_rda.values import hidden
from beam_rda.values.frames import settled
from beam_rda.values.python import frame_of

SUM = "rda_row_checksum"
VARIED = [
    {
        "n": 1,
        "x": 1.0,
        "s": "é\x1e",
        "t": dt.datetime(2024, 1, 1, 0, 0, 0, 5000),
        "m": 2**70,
        "d": Decimal("1.50"),
        "o": {"b": [1.0], "a": None},
    },
    {"n": None, "x": 1e-7, "s": "", "t": None, "m": "x", "d": Decimal("0.00"), "o": {"b": [], "a": True}},
    {"n": -5, "x": float("nan"), "s": None, "t": None, "m": 1.5, "d": None, "o": None},
]


def test_the_checksum_encoding_is_the_documented_one_for_ever():
    encoded = [
        'rda1|d=n1.5|m=n1180591620717411303424|n=n1|o=j{"b":[1]}|s=sé\x1b\x1e|t=s2024-01-01T00:00:00.005Z|x=n1',
        'rda1|d=n0|m=sx|o=j{"a":true,"b":[]}|s=s|x=n0.0000001',
        "rda1|m=n1.5|n=n-5|x=sNaN",
    ]
    messages = [text.replace("|", "\x1e").replace("=", "\x1f").encode() for text in encoded]
    sums = [hashlib.sha256(message).hexdigest() for message in messages]
    whole = hashlib.sha256(f"rda1:3:{sum(int(each, 16) for each in sums) % 2**256:064x}".encode()).hexdigest()
    found = rows(VARIED, rda.AddChecksum(checksum_type="rows-and-dataset"))
    assert [(row[SUM], row["rda_dataset_checksum"]) for row in found] == [(each, whole) for each in sums]
    assert column(SUM, VARIED, rda.AddChecksum(secret_env="RDA_SECRET")) == [
        hmac.new(b"a key for tests", message, "sha256").hexdigest() for message in messages
    ]


def test_rows_that_differ_get_different_checksums():
    pairs = [
        ("ab", "c"),
        ("a", "bc"),
        (None, ""),
        ("", None),
        (None, None),
        (1, None),
        ("1", None),
        ("a\x1eb\x1fsc", None),
        ("a", "c"),
    ]
    assert len(set(column(SUM, [{"a": a, "b": b} for a, b in pairs], rda.AddChecksum()))) == len(pairs)


@pytest.mark.parametrize("path", ["out.parquet", "out.jsonl", "out.json", "out/"])
def test_a_checksum_survives_a_file(path):
    rows(VARIED, rda.AddChecksum(checksum_type="rows-and-dataset"), rda.SaveFile(path))
    assert len(rows(rda.LoadFile(path), rda.Sort("n"), rda.VerifyChecksum(checksum_type="rows-and-dataset"))) == 3


def test_changed_dropped_and_repeated_rows_are_revealed():
    whole = {"checksum_type": "rows-and-dataset"}
    signed = rows([{"n": n} for n in range(3)], rda.AddChecksum(**whole))
    messages = column(
        "meta_verify_checksum_message", [signed[0] | {"n": 9}, *signed[1:]], rda.VerifyChecksum(action="tag", **whole)
    )
    assert messages == ["the row does not match its checksum", None, None]
    for tampered in (signed[1:], signed + signed[:1], [signed[0], signed[0], signed[2]]):
        with pytest.raises(rda.RowError, match="added, dropped or repeated"):
            rows(tampered, rda.VerifyChecksum(**whole))


def test_check_columns_fails_or_skips_the_block():
    with pytest.raises(rda.ColumnError, match="no column 'b'.*must not have the column 'a'"):
        rows([{"a": 1}], rda.CheckColumns("b", "a"))
    Path("out.csv").write_text("kept")
    after = [
        rda.Mask("b"),
        rda.AddRow(a=2),
        rda.Dedup(),
        rda.Sort("b"),
        rda.SaveFile("out.csv"),
        rda.Save("set"),
        rda.SaveFile("parts/"),
    ]
    assert rows([{"a": 1}], rda.CheckColumns("b", action="skip-block"), *after) == []
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "kept")]


def test_check_integrity():
    Path("rules.csv").write_text("columns,type,nullable,min,max,regex,action\nn|m,int,no,0,9,,\ns,,,,,[a-z]+,tag\n")
    given = [{"n": n, "s": s} for n, s in [(1, "a"), (1, "A"), (None, "a"), (10, "a"), ("x", "a"), (-1, None)]]
    good = column("meta_check_integrity_message", given, rda.CheckIntegrity(dict="rules.csv"), rejects="bad.jsonl")
    assert good == [None, "s: the value does not match [a-z]+"]
    reasons = {
        "a value is required",
        "the value is above 9",
        "the value is not of the type int",
        "the value is below 0",
    }
    assert set(column("reason", rda.LoadFile("bad.jsonl"))) == reasons
    with pytest.raises(rda.RowError, match="action = 'fail'"):
        rows(
            given,
            rda.CheckIntegrity(dict=[{"columns": "n", "max": 5, "action": "fail"}], action="tag"),
            rejects="bad.jsonl",
        )
    with pytest.raises(rda.ColumnError, match="Rule 1 of the dictionary: type"):
        rows(given, rda.CheckIntegrity(dict=[{"columns": "n", "type": "whole"}]))


def test_validate_data_names_the_column_and_the_rule_and_never_the_value():
    schema = {
        "required": ["id", "gone"],
        "properties": {"id": {"maxLength": 2}, "age": {"type": "integer"}, "gone": {"type": ["string", "null"]}},
    }
    given = [{"id": "a", "age": None, "gone": None}, {"id": "secret"}, {"age": 3}]
    assert column("meta_validate_data_message", given, rda.ValidateData(schema, action="tag")) == [
        None,
        "id: it fails the schema's rule /properties/id/maxLength",
        "id: a value is required",
    ]


def test_a_ref_is_fetched_from_the_network_only_if_allowed(web):
    Path("id.json").write_text('{"type": "integer"}')
    Path(".rda/schemas").mkdir(parents=True)
    Path(".rda/schemas/near.json").write_text('{"properties": {"id": {"$ref": "../../id.json"}}}')
    assert rows([{"id": 1}], rda.ValidateData("near")) == [{"id": 1}]
    schema = {"properties": {"id": {"$ref": f"{web.url}/id.json"}}}
    with pytest.raises(rda.ParameterError, match="unless allow_network"):
        rows([{"id": "x"}], rda.ValidateData(schema))
    assert web.asked == []
    with pytest.raises(rda.RowError, match="column 'id'"):
        rows([{"id": "x"}], rda.ValidateData(schema, allow_network=True))


@pytest.mark.parametrize(
    ("draft", "uri"),
    [
        ("draft7", "http://json-schema.org/draft-07/schema#"),
        ("draft2020-12", "https://json-schema.org/draft/2020-12/schema"),
    ],
)
def test_the_json_schema_suite_passes_wherever_the_instance_is_a_row(shared_data, draft, uri, monkeypatch):
    remotes = shared_data / "json-schema/remotes"
    monkeypatch.setattr(
        "beam_rda.files.schemas._read",
        lambda url: json.loads((remotes / url.removeprefix("http://localhost:1234/")).read_text()),
    )
    run, wrong, count = Run.of(pipeline()), [], 0
    for path in sorted((shared_data / "json-schema/tests" / draft).glob("*.json")):
        for group in json.loads(path.read_text()):
            document = {"$schema": uri} | group["schema"] if isinstance(group["schema"], dict) else group["schema"]
            for case in (case for case in group["tests"] if isinstance(case["data"], dict)):
                count += 1
                flagged = JsonSchema.find(document, run, allow_network=True).flag(settled(frame_of([case["data"]])))
                if (hidden.ERROR not in flagged.columns) != case["valid"]:
                    wrong.append((path.name, group["description"], case["description"]))
    assert count > 250
    assert wrong == []


def test_validation_agrees_with_the_reference_validator():
    schema = {
        "required": ["a"],
        "properties": {"a": {"minimum": 1, "multipleOf": 2}, "b": {"pattern": "^x", "enum": ["xa", "ya"]}},
    }
    table = pl.DataFrame({"a": [None, 0, 2, 3]}).join(pl.DataFrame({"b": [None, "xa", "ya", "xb"]}), how="cross")
    expected = [
        jsonschema.Draft202012Validator(schema).is_valid({k: v for k, v in row.items() if v is not None})
        for row in table.to_dicts()
    ]
    assert [
        message is None
        for message in column("meta_validate_data_message", table, rda.ValidateData(schema, action="tag"))
    ] == expected
