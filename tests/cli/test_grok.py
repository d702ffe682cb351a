import gzip
from pathlib import Path

import pytest
from support import command

from beam_rda.languages.grok.library import built_in
from beam_rda.languages.grok.progress import Progress

LINE = '10.0.0.7 - - [01/Mar/2026:06:25:14 +0000] "GET / HTTP/1.1" 200 12 "-" "curl"'


def test_captures_and_how_far_a_failing_line_got():
    Path("app.log.gz").write_bytes(gzip.compress("\ufeffé\x1b took 5 ms\r\nb\ttook 6 s\r\nc took 7 ms\r\n".encode()))
    Path("patterns").write_text("TOOK took %{INT:ms:int} ms")
    result = command("grok", r"%{NOTSPACE:who}\s%{TOOK}", "app.log.gz", "--patterns-dir", "patterns", "--limit", "1")
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "app.log.gz:1: matches.",
        r"  who  é\x1b",
        "  ms   5",
        "",
        "app.log.gz:2: no match.",
        r"  got to  b\ttook 6 s",
        "                    ^",
        "  wanted  took %{INT:ms:int} ms",
        "                             ^",
        "  in      TOOK",
        "",
        "2 of 3 lines match.",
    ]


def test_stdin_and_a_wrong_pattern():
    result = command("grok", "%{INT:n}", "-", input="a 1\n")
    assert (result.returncode, result.stdout) == (0, "stdin:1: matches.\n  n  1\n\n1 of 1 lines match.\n")
    assert command("grok", "a %{IPP}", "-").stderr.startswith("PATTERN:1:3: There is no grok pattern IPP.")


@pytest.mark.parametrize(
    ("pattern", "line", "rest", "wanted"),
    [
        ("%{COMBINEDAPACHELOG}", LINE.replace("Mar", "Foo"), "Foo/2026", "%{MONTH}"),
        ("%{COMBINEDAPACHELOG}", LINE.replace(' "-" "curl"', ""), "", " "),
        ("(?i)A (b c|d e f) g", "x a d e z", "z", "f"),
        ("^a(?!b)c", "ab", "b", "(?!b)"),
        (r"(?<w>\w+) \k<w> %{INT}", "é no no x", "x", "%{INT}"),
        ("%{IP:a}", "noise", "noise", "%{IP:a}"),
        (" ".join(["%{IPORHOST}"] * 40) + " %{INT:n}", "::1 " * 40 + "x", "x", "%{INT:n}"),
    ],
)
def test_the_place_in_the_line_and_in_the_pattern(pattern, line, rest, wanted):
    stop = Progress(pattern, built_in()).stop_in(line)
    assert (line[stop.position :][:8], stop.text[stop.start : stop.end]) == (rest, wanted)
