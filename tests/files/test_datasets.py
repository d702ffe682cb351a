from pathlib import Path

import pytest
from support import column, command, rows

import beam_rda as rda


def test_save_replaces_or_appends_and_recall_keeps_the_order():
    rows([{"n": 0}], rda.Save("a"))
    rows([{"n": 2}, {"n": 1}], rda.Save("a"))
    rows([{"m": "x"}], rda.Save("a", append=True))
    assert rows(rda.Recall("a")) == [{"n": 2, "m": None}, {"n": 1, "m": None}, {"n": None, "m": "x"}]


def test_a_run_sees_what_it_saves_and_may_overwrite_what_it_reads():
    rows([{"n": 1}], rda.Save("a"))
    steps = [
        rda.Recall("a"),
        rda.Eval(n="n + 1"),
        rda.Save("a", append=True),
        rda.Recall("a"),
        rda.Eval(n="n * 10"),
        rda.Save("a"),
    ]
    assert column("n", *steps) == column("n", rda.Recall("a")) == [10, 20]


def test_replacing_and_then_appending_one_input_can_be_rerun():
    Path("in.csv").write_text("n\n1\n")
    for _ in range(2):
        rows(rda.LoadFile("in.csv"), rda.Save("a"), rda.Eval(n="2"), rda.Save("a", append=True))
        assert column("n", rda.Recall("a")) == [1, 2]


def test_a_temporary_dataset_lasts_for_the_run():
    assert rows([{"n": 1}], rda.Save("temp-a"), rda.Empty(), rda.Recall("temp-a")) == [{"n": 1}]
    with pytest.raises(rda.FileError, match="no dataset 'temp-a'"):
        rows(rda.Recall("temp-a"))
    assert rows(rda.Recall("temp-a", return_empty=True), rda.Mask("n")) == []


def test_concat_matches_whole_names_in_their_order():
    for name in ("set-b", "set-a", "set-ab"):
        rows([{"s": name}], rda.Save(name))
    assert column("s", rda.Concat("set-.")) == ["set-a", "set-b"]
    assert column("s", [{"s": 0}], rda.Sort("s"), rda.ConcatInputDataset("set-."), rda.AddRow(s=9)) == [
        0,
        "set-a",
        "set-b",
        9,
    ]
    with pytest.raises(rda.FileError, match="No dataset's name matches"):
        rows(rda.Concat("set"))


def test_a_bound_schema_is_applied_on_every_later_save():
    rows([{"n": 1}], rda.Save("a", schema={"properties": {"n": {"maximum": 5}}}))
    with pytest.raises(rda.RowError, match="column 'n'"):
        rows([{"n": 2}, {"n": 9}], rda.Save("a"))
    assert rows(rda.Recall("a")) == [{"n": 1}]


@pytest.mark.parametrize("name", ["../x", "a/b", ".", ""])
def test_a_name_cannot_leave_the_workspace(name):
    with pytest.raises(rda.ParameterError, match="a dataset's name"):
        rda.Save(name)


def test_list_show_and_rm(monkeypatch):
    monkeypatch.setenv("RDA_WORKSPACE", "elsewhere")
    for _ in range(2):
        rows([{"n": 1}, {"n": 2}], rda.Save("a"))
    name, count, columns, _, version, _ = command("datasets", "list").stdout.splitlines()[2].split()
    assert (name, count, columns, version) == ("a", "2", "1", "2")
    assert command("datasets", "show", "a").stdout == "n: int64\n\nn\n─\n1\n2\n"
    assert command("datasets", "rm", "a").returncode == 0
    gone = command("datasets", "show", "a")
    assert (gone.returncode, list(Path("elsewhere/datasets").iterdir())) == (1, [])
    assert "no dataset 'a'" in gone.stderr
