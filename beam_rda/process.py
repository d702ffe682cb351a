"""What only a command may do: set the whole process up for speed, and end it."""

import gc
import io
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from beam_rda.errors import RdaError

interrupted = threading.Event()
"""An interrupt that lands in a finalizer is lost, so a loop without end looks here too."""


def _interrupt(*_: object) -> NoReturn:
    interrupted.set()
    raise KeyboardInterrupt


def _tune() -> None:
    # Batches are large and short-lived. An allocator that hands their pages back at once pays to fault them in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000,oversize_threshold:0,narenas:1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux":
        import ctypes

        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
        mallopt(-8, 1)  # M_ARENA_MAX: the thresholds hold only for the main arena
        mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
        mallopt(-1, 128 << 20)  # M_TRIM_THRESHOLD
    gc.set_threshold(1_000_000, 10, 10)  # importing Beam makes many objects and no garbage
    sys.setswitchinterval(0.001)
    logging.getLogger().addFilter(lambda record: "apitools" not in str(record.msg))


def main(command: Callable[[], object]) -> NoReturn:
    """Run a command. A user's mistake gets its message and status 1, with the traceback only under `--traceback`."""
    _tune()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    status: object = 0
    try:
        command()
        sys.stdout.flush()
    except SystemExit as stop:
        status = stop.code
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os._exit(141)
    except BaseException as error:  # a panic in Polars is no Exception
        if "--traceback" in sys.argv:
            traceback.print_exc()
        elif isinstance(error, RdaError | OSError):
            print(error, file=sys.stderr)
        else:  # a library's message may quote a cell
            print(
                f"beam_rda failed with an unexpected {type(error).__name__}. Run again with --traceback to see it.",
                file=sys.stderr,
            )
        status = 1
    if status == 130:
        print("Interrupted.", file=sys.stderr)
    if isinstance(status, str):
        print(status, file=sys.stderr)
    if status != 130:  # a command that fails has often printed why
        try:
            sys.stdout.flush()
        except OSError:
            status = status or 141
    # Worker threads may still be busy after a failure, and tearing Beam's modules down takes a noticeable time.
    os._exit(status if isinstance(status, int) else bool(status))
