"""Bots that hide values."""

from typing import Annotated, Literal

import polars as pl
from pydantic import BeforeValidator, Field

from beam_rda.bots.lineage import holds_other_rows, neighbours
from beam_rda.core.parameters import Columns, Regex, lower, split
from beam_rda.core.run import Run
from beam_rda.core.shapes import ValueBot
from beam_rda.languages import regex
from beam_rda.values import hidden, privacy
from beam_rda.values.columns import HIDDEN, get, has, put
from beam_rda.values.privacy import secret_in
from beam_rda.values.text import key_of, text_of

Character = Annotated[str, Field(min_length=1, max_length=1)]
SecretName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Hiding(ValueBot):
    masks = True

    columns: Columns
    scrub_source: bool = True
    """Also hide the value in the text that it was cut out of, such as `raw` after grok."""

    def cover(self, values: pl.Series) -> pl.Series:
        raise NotImplementedError

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        plain = {name: get(frame, name) for name in self.columns}
        covers = {name: self.cover(values) for name, values in plain.items()}
        if self.scrub_source:
            frame = self._scrubbed(frame, {name: text_of(values) for name, values in plain.items()}, covers)
        for name, cover in covers.items():
            frame = put(frame, name, cover)
        return frame

    def _scrubbed(self, frame: pl.DataFrame, plain: dict[str, pl.Series], covers: dict[str, pl.Series]) -> pl.DataFrame:
        """Where a value has changed since it was cut out, and so cannot be found, the whole text is masked."""
        lineage, lost = self.batch.lineage, dict.fromkeys(plain, pl.repeat(False, frame.height, eager=True))
        sources = {name: [each for each in lineage.get(name, ()) if not each.startswith(HIDDEN)] for name in plain}
        pieces = {
            name: [each for each in neighbours(lineage, name) if frame.schema.get(each) == pl.String] for name in plain
        }
        for holder in dict.fromkeys(each for every in (*sources.values(), *pieces.values()) for each in every):
            if not has(frame, holder):
                continue
            text, whole = text_of(get(frame, holder)), pl.repeat(False, frame.height, eager=True)
            for name in (name for name in plain if holder in sources[name] or holder in pieces[name]):
                present = (plain[name] != "").fill_null(False)
                if holds_other_rows(lineage, holder, name):
                    whole = text.is_not_null()
                elif holder in sources[name]:
                    found = pl.select(pl.lit(text).str.contains(pl.lit(plain[name]), literal=True)).to_series()
                    missing = present & ~found.fill_null(True)
                    whole, lost[name] = whole | missing, lost[name] | missing
                else:  # a piece need not hold the value, so only the sources can tell that it has changed
                    whole |= lost[name]
                text = privacy.replaced(text, plain[name], covers[name]).zip_with(present, text)
                kinds = [kind for kind in privacy.KINDS if HIDDEN + kind in lineage[name]]
                if kinds and plain[name].has_nulls():  # a line that did not parse still holds its addresses
                    text = privacy.redacted(text.set(present, None), kinds, "*").zip_with(plain[name].is_null(), text)
            self.step.count(source_masked_whole=whole.sum())
            frame = put(frame, holder, privacy.masked(text).zip_with(whole, text) if whole.any() else text)
        return frame


class Mask(Hiding, name="dm:mask"):
    """Mask values, keeping their length. Numbers are masked as text, and null stays null."""

    example = "@dm:mask  columns = 'ip' & pos = 3"

    pos: Annotated[int, Field(gt=-(2**31), lt=2**31)] = 0
    """3 shows the first three characters, and -3 the last three. A value no longer than that is masked whole."""
    char: Character = "*"

    def cover(self, values: pl.Series) -> pl.Series:
        return privacy.masked(text_of(values), self.pos, self.char)


class Pseudonymize(Hiding, name="dm:pseudonymize"):
    """Replace each value with an HMAC of it alone, so that rows still join across columns and runs."""

    example = "@dm:pseudonymize  columns = 'user' & secret_env = 'RDA_SECRET'"

    secret_env: SecretName
    """The name of the environment variable that holds the key."""

    def look(self, run: Run) -> None:
        if run.in_process:
            secret_in(self.secret_env)

    def cover(self, values: pl.Series) -> pl.Series:
        return privacy.pseudonyms(key_of(values), secret_in(self.secret_env))


class Redact(ValueBot, name="dm:redact"):
    """Mask personal data inside free text."""

    masks = True
    example = "@dm:redact  columns = 'note' & kinds = 'email,card'"

    columns: Columns
    kinds: Annotated[list[Annotated[Literal["email", "ip", "card", "ssn"], lower]], BeforeValidator(split)] | None = (
        None
    )
    """By default all four, or none if `expr` is given. A card's number must pass Luhn's check."""
    expr: Regex | None = None
    """A Python regex whose matches are masked too."""
    char: Character = "*"

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        kinds = self.kinds if self.kinds is not None else [] if self.expr else list(privacy.KINDS)
        for name in self.columns:
            text, spans = text_of(get(frame, name)), None
            if self.expr:
                spans, failed = regex.compiled(self.expr).spans(text)
                frame = hidden.flag(frame, failed, name, regex.TOO_HARD)
            frame = put(frame, name, privacy.redacted(text, kinds, self.char, spans))
        return frame
