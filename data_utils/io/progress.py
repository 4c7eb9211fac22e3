"""Notes and progress bars. Both go to standard error, which leaves standard output for results."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from precnet_keras.data_utils.io.addresses import without_passwords

_PATIENCE, _TICK = 1.5, 0.5  # seconds


def note(line: str) -> None:
    """Tell the user one thing, above any progress bar."""
    tqdm.write(without_passwords(line), file=sys.stderr)


def frame_bar(total: int, description: str) -> tqdm:
    """A bar that counts frames, shown only on a terminal."""
    return tqdm(total=total, desc=description, unit=" frames", disable=None, leave=False)


@contextmanager
def waiting(description: str, file: TextIO | None = None) -> Iterator[None]:
    """On a terminal, count the seconds of a long wait that has no steps to count."""
    done = threading.Event()

    def count() -> None:
        while not done.wait(_TICK):
            line.update()

    form = "{desc}: {elapsed}"
    with tqdm(
        desc=description, bar_format=form, file=file, delay=_PATIENCE, disable=None, leave=False
    ) as line:
        counter = threading.Thread(target=count, daemon=True)
        counter.start()
        try:
            yield
        finally:
            done.set()
            counter.join()
