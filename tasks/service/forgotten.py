"""Follows the file in which `jobrec forget` lists the forgotten users."""

import logging
from contextlib import suppress
from pathlib import Path

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.sources.forgotten import FORGOTTEN, Forgotten

log = logging.getLogger("jobrec.serve")


class ForgottenFile:
    """Cheap enough to ask in every request. Threads may share it.

    Raises:
        InputError: The file cannot be read at the start. If that happens later, those known so far stay forgotten.
    """

    def __init__(self, out: Path) -> None:
        self._path = out / FORGOTTEN
        self._known = self._stamp(), Forgotten.read(out)

    def latest(self) -> Forgotten:
        (before, forgotten), stamp = self._known, self._stamp()
        if stamp != before:
            try:
                forgotten = Forgotten.read(self._path.parent)
            except InputError as error:
                log.error("%s", error)
            self._known = stamp, forgotten
        return forgotten

    def _stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
        return None
