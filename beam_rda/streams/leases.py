"""A group's turn at a stream, on a server. It lapses unless it is renewed, so that a killed reader's passes on."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from beam_rda.errors import StreamError


@contextmanager
def leased(hold: Callable[[str], bool], release: Callable[[str], object], seconds: float) -> Iterator[None]:
    """`hold` takes or renews the lease for an owner, unless another has it."""
    owner, released = secrets.token_hex(8), threading.Event()

    def renew() -> None:
        while not released.wait(seconds / 4):
            with suppress(StreamError):
                hold(owner)
        with suppress(StreamError):
            release(owner)

    while not hold(owner):
        time.sleep(seconds / 50)
    (keeper := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
