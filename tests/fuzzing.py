"""Damaged input for the parsers. `pytest --hypothesis-profile=long` runs property tests long, with fresh seeds."""

import re
from contextlib import contextmanager

from hypothesis import settings
from hypothesis import strategies as st

from beam_rda.errors import TextError

ODD = ["", " ", "\n", "\r", "\t", "\0", "\\", "'", '"', "é", "ı", "ſ", "٣", "²", "\ufeff", "😀", "0", "9" * 25, "-"]


def share(times):
    """So many times the profile's number of cases."""
    return settings(max_examples=int(times * settings().max_examples))


def damaged(samples, pieces=""):
    """A sample with a few spans replaced: by odd characters, or by the words of `pieces` or of the samples."""
    words = sorted({*pieces.split(), *" ".join(samples).split()})

    def edited(random):
        text = random.choice(samples)
        for _ in range(random.choice([1, 1, 1, 2, 3])):
            at = random.randint(0, len(text))
            tokens = [found.span() for found in re.finditer(r"\w+|\W|$", text)]
            start, end = random.choice([(at, at), (at, at + random.randint(1, 4)), *random.choices(tokens, k=2)])
            text = text[:start] + random.choice(random.choice([ODD, words, words])) + text[end:]
        return text

    return st.randoms(use_true_random=True).map(edited)


@contextmanager
def or_refused_in(text):
    """The block may refuse the text, if it points at a place in it."""
    try:
        yield
    except TextError as error:
        assert 0 <= error.start <= error.end <= len(text) + 1
