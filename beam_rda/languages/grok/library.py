"""Named patterns: the built-in ones, and files in Logstash's layout."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

Library = dict[str, str]


def read_patterns(texts: Iterable[str]) -> Library:
    """The `NAME pattern` lines of these files. A later definition replaces an earlier one."""
    lines = (line.lstrip().removesuffix("\r") for text in texts for line in text.split("\n"))
    pairs = (line.split(maxsplit=1) for line in lines if not line.startswith("#"))
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2}


@cache
def built_in() -> Library:
    return read_patterns(path.read_text("utf-8") for path in sorted(Path(__file__).with_name("patterns").iterdir()))
