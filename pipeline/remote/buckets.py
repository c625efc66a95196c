"""A folder behind an fsspec URL, such as a prefix in S3."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.secrets import SCHEME, Address, needing_extra


@contextmanager
def opened(address: Address, doing: str) -> Iterator[tuple[Any, str]]:
    """Its file system, and its path there. Errors meanwhile say that it cannot be `doing`."""
    import fsspec

    url = address.url()
    scheme = found[1].lower() if (found := SCHEME.match(url)) else ""
    if scheme.startswith(("postgres", "sqlite")):
        setting = "publish.sql" if address.place.startswith("publish") else "[data.sql], which `jobrec init URL` writes"
        raise InputError(f"{address.place} must be a folder. A database goes in the setting {setting}.")
    if scheme in ("s3", "s3a"):
        with needing_extra("s3", address.place):
            import s3fs  # noqa: F401
    with address.guarded(doing):
        # A remembered listing would hide what has changed since an earlier run in this process.
        system, root = fsspec.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False)
        yield system, root.rstrip("/")


def read_bytes(address: Address, name: str) -> bytes | None:
    with opened(address, "read") as (system, root):
        try:
            return bytes(system.cat_file(f"{root}/{name}"))
        except FileNotFoundError:
            return None
