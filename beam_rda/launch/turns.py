"""What a sink needs inside a loop, where it is reached many times and takes values from the rows."""

import hashlib
from collections import Counter
from collections.abc import Collection
from typing import Any

from beam_rda.core.run import Rows
from beam_rda.errors import ParameterError
from beam_rda.files import identity
from beam_rda.files.savefile import Sink
from beam_rda.launch.places import Place


def _filled_in(text: str, values: Collection[object]) -> list[tuple[int, int]]:
    return [(start, end) for start, end in getattr(text, "spans", ()) if text[start:end] in values]


def check_path(path: str, from_rows: Collection[str]) -> None:
    """A value from the rows may be a whole path. As a part of one, it must not lead to another folder."""
    for start, end in _filled_in(path, from_rows):
        name = path[path.rfind("/", 0, start) + 1 :].partition("/")[0]
        leads_away = "/" in path[start:end] or name in ("", ".", "..") or (start == 0 and path.startswith("~"))
        if leads_away and end - start < len(path):
            raise ParameterError(
                "A value from the rows would lead this path to another folder: it holds a slash, or makes a name "
                "that is empty, '.', '..' or starts with '~'."
            )


class LoadIds:
    """A sink knows a rerun by its input, which the turns of a loop share. So each turn keeps loads of its own."""

    def __init__(self, written: Collection[Place] = ()) -> None:
        self.written = set(written)
        self.uses: Counter[Any] = Counter()

    def give(self, sink: Sink, place: Place, rows: Rows, label: str, turn: tuple[Any, ...], is_in_job: bool) -> None:
        """`is_in_job`: an earlier step of this job writes there too, and the sinks tell themselves apart."""
        is_again = place in self.written and (bool(turn) or not is_in_job)
        self.written.add(place)
        if not rows.bounded or not (is_again or (turn and not _filled_in(place.name, turn))):
            return
        self.uses[label, turn] += 1
        sink.turn = int(_digest(label, turn, self.uses[label, turn])[:12], 16)
        if any(isinstance(each, int) for each in turn) and not sink.load_id and (rows.files or rows.ranges):
            # Other input may put a row in another chunk, so a chunk is known only by the whole input.
            sink.is_chunk = not rows.incremental
            sink.load_id = _digest(
                *((identity.glance(file), file.start, file.end) for file in rows.files), *rows.ranges
            )


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()
