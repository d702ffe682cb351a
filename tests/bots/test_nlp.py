import pytest
from support import column, rows

import beam_rda as rda
from beam_rda.bots import nlp


def test_keywords_come_best_first():
    given = [{"t": "The billing database server is down, and the disk is full."}, {"t": "of the"}, {"t": None}]
    assert column("keywords", given, rda.ExtractKeywords("t")) == ["billing database server,disk,full", None, None]


def test_named_entities_are_found_even_late_in_a_long_text(models):
    given = [{"t": "It was a quiet day. " * 150 + "Angela Merkel flew to Madrid."}, {"t": None}]
    found = rows(given, rda.ExtractNamedEntities(description_col="t", extract_ner_labels="PERSON,LOC"))
    assert [list(row.values())[1:] for row in found] == [
        ["Angela Merkel,Madrid", "Angela Merkel", "Madrid"],
        [None] * 3,
    ]


def test_sentiment_loads_its_model_once(models):
    nlp._loaded.cache_clear()
    given = [{"t": "I love this, it works wonderfully."}, {"t": "This is awful and broken. " * 200}, {"t": ""}]
    good, bad, blank = rows(given, rda.AnalyzeSentiment(description_col="t"), batch_bytes=100)
    assert (good["sentiment"], bad["sentiment"], blank["sentiment"]) == ("positive", "negative", None)
    assert -1 <= bad["polarity"] < -0.9 < 0.9 < good["polarity"] <= 1
    assert nlp._loaded.cache_info().misses == 1


def test_a_summary_is_shorter_and_on_topic(models):
    text = (
        "The database server ran out of disk space on Monday night. "
        + "Engineers looked at many charts and talked for hours. " * 3
        + "They deleted old backups, and the database came back."
    )
    [summary] = column("summary", [{"t": text}], rda.Summarize(description_col="t", max_tokens=25))
    assert "database" in summary
    assert len(summary) < len(text) / 2


def test_a_model_that_cannot_be_loaded_is_named(models, tmp_path):
    with pytest.raises(rda.ParameterError, match="Cannot load the model"):
        rows([{"t": "x"}], rda.AnalyzeSentiment(description_col="t", model=tmp_path))
