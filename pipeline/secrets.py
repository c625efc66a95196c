"""URLs that may hold a password. Settings and Luigi's parameters keep only the form without it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from jobrec.pipeline.errors import InputError

MASK = "***"
VARIABLE = re.compile(r"\$\{(\w+)\}")
SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# Up to the last @, since people paste passwords without escaping them. A port and an @ in a parameter are no password.
_LOGIN = re.compile(r"(?P<before>://[^:/?#]*:)(?!\d+/[^@]*\?)(?P<secret>.+)(?=@)", re.DOTALL)
_PARAMETER = re.compile(
    r"(?P<before>\b[\w-]*(password|passwd|pwd|secret|token|signature|sig)=)(?P<secret>'[^']*'|[^&\s\"']+)",
    re.IGNORECASE,
)
_NOISE = r"^([A-Z_]+:|PGRES_\w+|\[libpq\]|(Failed to [\w ]+|Execution error \S+|\w+\(\) failed):|\s)+"
# By its place and its concealed form, what was given to this process. It lets a task be made again from its parameters.
_given: dict[tuple[str, str], str] = {}


def concealed(text: str) -> str:
    """With *** for each password. A `${NAME}` is no secret, and stays."""

    def mask(found: re.Match[str]) -> str:
        return found[0] if VARIABLE.fullmatch(found["secret"]) else found["before"] + MASK

    return _PARAMETER.sub(mask, _LOGIN.sub(mask, text))


def conceal(place: str, text: str) -> str:
    """Conceals it, and remembers it for `reveal`."""
    if (shown := concealed(text)) != text:
        _given[place, shown] = text
    return shown


def reveal(place: str, shown: str) -> str:
    return _given.get((place, shown), shown)


def is_url(text: str) -> bool:
    return bool(SCHEME.match(text) or VARIABLE.match(text))


@dataclass(frozen=True)
class Address:
    """The URL of a database or a folder."""

    place: str  # The setting or argument that has it.
    given: str = field(repr=False)

    @classmethod
    def of(cls, place: str, shown: str) -> "Address":
        return cls(place, reveal(place, shown))

    @property
    def shown(self) -> str:
        return concealed(self.given)

    @property
    def target(self) -> str:
        """What it names now that its variables are filled in, whatever the password is."""
        return concealed(self._expanded()).replace(f":{MASK}@", "@")

    def url(self) -> str:
        """For connecting. A password that is only *** is left out, so that the client looks in its usual places."""

        def escape(found: re.Match[str]) -> str:
            if found["secret"] == MASK:
                return found["before"].removesuffix(":")
            return found["before"] + quote(unquote(found["secret"]), safe="")

        return re.sub(r"(?<=[?&])\w+=\*\*\*(&|$)", "", _LOGIN.sub(escape, self._expanded())).rstrip("?&")

    def _expanded(self) -> str:
        if unset := [name for name in VARIABLE.findall(self.given) if not os.environ.get(name)]:
            raise InputError(f"{self.place} needs the environment variable {unset[0]}, which is not set.")
        return VARIABLE.sub(lambda found: os.environ[found[1]], self.given).strip()

    def scrubbed(self, message: str) -> str:
        """A library's message may quote the URL or a part of it."""
        secrets = {own["secret"] for pattern in (_LOGIN, _PARAMETER) for own in pattern.finditer(self._expanded())}
        forms = {form for own in secrets for form in (own, unquote(own), quote(unquote(own), safe=""))}
        for form in sorted(forms, key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", MASK, message)
        return message

    @contextmanager
    def guarded(self, doing: str, place: str | None = None) -> Iterator[None]:
        """Any failure becomes a message with no secret, and with no traceback that could show one."""
        target = self.target
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = self.scrubbed(_cause(error))
            raise InputError(f"{place or self.place}: cannot {doing} {target}: {cause}") from None


def sqlite_file(address: Address, folder: Path) -> Path | None:
    """A relative path is looked for in `folder`, and then in the current folder."""
    scheme, _, rest = address.url().partition(":///")
    if scheme.lower().partition("+")[0] != "sqlite":
        return None
    path = Path(unquote(rest.partition("?")[0]))
    return path.absolute() if path.exists() and not (folder / path).exists() else folder / path


def _cause(error: Exception) -> str:
    """Without the driver's prefixes and its copy of the query."""
    text = re.sub(_NOISE, "", str(error) or type(error).__name__)
    text = re.sub(r"\nLINE \d+:.*\n *\^", "", re.split(r"\s*Query was:|\. SQLSTATE:", text)[0])
    return " ".join(text.split())


@contextmanager
def needing_extra(extra: str, place: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f"{place} needs the extra `{extra}`. In jobrec's folder, run: pip install '.[{extra}]'"
        ) from None
