"""Put off Ctrl-C and SIGTERM until the run is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that gets the number of each signal received. A second Ctrl-C is not put off."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    main = threading.current_thread() is threading.main_thread()  # Python gives signals to no other.
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def exit_for(number: int) -> BaseException:
    """The exception that ends a program as that signal would have, but lets it clean up."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
