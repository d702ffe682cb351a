import threading

from beam_rda.errors import UnreachableError
from beam_rda.streams.leases import leased


def test_a_lease_waits_for_its_turn_and_outlasts_a_renewal_that_fails():
    answers, renewed, released = [False, True, None], threading.Event(), []

    def hold(owner):
        if not answers:
            return renewed.set()
        if (answer := answers.pop(0)) is None:
            raise UnreachableError("No answer.")
        return answer

    with leased(hold, released.append, 0.04):
        assert (renewed.wait(10), released) == (True, [])
    assert len(released) == 1
