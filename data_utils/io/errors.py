"""The errors that a command reports in one line."""

import os
import tempfile

from precnet_keras.data_utils.io.addresses import without_passwords


class InputError(ValueError):
    """A file or a setting that the user can put right. The message is one line: what, why, and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class UnclearInput(InputError):
    """An intact file that holds no footage, or none that can be picked without an option."""


class WriteError(OSError):
    """A disk is full. The message is one line that names `path`, or without one the temporary folder."""

    def __init__(self, number: int, path: os.PathLike[str] | None = None) -> None:
        super().__init__(number, os.strerror(number), path)

    def __reduce__(self) -> tuple[type, tuple]:
        return WriteError, (self.errno, self.filename)

    def __str__(self) -> str:
        if self.filename:
            return f"Could not write {self.filename}: {self.strerror}."
        return (
            f"Could not write to the temporary folder, {tempfile.gettempdir()}: {self.strerror}. "
            "Set TMPDIR to a folder with more room."
        )
