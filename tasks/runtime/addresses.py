"""Folders and server addresses as users give them."""

import re
from pathlib import Path

from jobrec.pipeline.errors import InputError


def local_path(given: str | Path) -> Path:
    """The absolute path. A URL is refused, since it would become a local folder called `s3:`."""
    if scheme := re.match(r"([a-z][a-z0-9+.-]+):/", str(given), re.IGNORECASE):
        raise InputError(
            f"{scheme[1]}://...: this takes local folders only. To upload the outputs, see the setting publish.url."
        )
    return Path(given).absolute()


def login_of(address: str) -> str:
    return address.split("://", 1)[-1].rpartition("@")[0]


def redacted(text: str, address: str | None) -> str:
    """The text without the password of an address such as http://user:password@host."""
    login = login_of(address or "")
    user, colon, _ = login.partition(":")
    return text.replace(f"{login}@", f"{user}:***@" if colon else "***@") if login else text


def unreachable(server: str, address: str, error: Exception, option: str) -> InputError:
    # A parsing error may quote part of the password, so it is not shown.
    cause = error if isinstance(error, OSError) or "@" not in address else "not a valid address"
    return InputError(
        redacted(f"No {server} answers at {address} ({cause}). Start one, or leave out {option}.", address)
    )
