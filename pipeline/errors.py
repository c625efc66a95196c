"""Failures that are the user's to fix, and so are shown as a message with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """A file, setting or argument cannot be used. The message names the place and the cause."""


class UnknownIdError(InputError):
    """A saved model was asked about an id that it does not know."""


class NotListedError(InputError):
    """An explanation was asked for an entry that is not in the list, or for a user or job that gets no list."""


class ModelError(InputError):
    """A model folder is missing, damaged, or from a newer jobrec."""


@contextmanager
def refusing_os_errors(folder: Path) -> Iterator[None]:
    """A file that cannot be read or written is the user's to fix. `folder` is named if the error names no file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror or error}.") from None
