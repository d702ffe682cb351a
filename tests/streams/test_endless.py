from beam_rda.streams.endless import Fetched, Hold, holds_of, passed
from beam_rda.streams.transport import Messages, Span


def holds(seconds, partition="0"):
    """Of one fetch from offset 10 on, in windows of a minute."""
    offsets = list(range(10, 10 + len(seconds)))
    messages = Messages([b""] * len(seconds), offsets, [each * 10**6 for each in seconds])
    return list(holds_of(Fetched(messages, 0, Span("s", partition, "id", 10, offsets[-1] + 1), 0), 60 * 10**6))


def positions(holds, second):
    spans, waiting = passed(holds, second * 10**6)
    return {span.partition: span.end for span in spans}, waiting


def test_the_position_stops_where_a_published_window_ends_also_within_a_fetch():
    reached, waiting = positions(holds([58, 59, 60, 61, 125]), 60)
    assert (reached, positions(waiting, 120)[0], positions(waiting, 180)) == ({"0": 12}, {"0": 14}, ({"0": 15}, []))


def test_the_position_never_passes_a_message_whose_window_is_open():
    assert positions(holds([59, 61, 58]), 60)[0] == {"0": 11}
    both = [*holds([1, 2]), *holds([1, 2], "1")]
    reached, waiting = positions([*both, Hold(10**9, "s/0", 11)], 60)
    assert (reached, positions(waiting, 1000)) == ({"1": 12}, ({"0": 12}, []))
    assert positions([*both, Hold(10**9, None, 0)], 60)[0] == {}
