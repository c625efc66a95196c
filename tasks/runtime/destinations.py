"""Sends the current release to the places of [publish], and records them for `rollback` and `forget`.

The record has each URL as the settings have it: with `${NAME}`, or with *** for a password.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.secrets import MASK, Address, is_url, sqlite_file
from jobrec.pipeline.settings import loading
from jobrec.pipeline.sources.forgotten import Forgotten
from jobrec.tasks.runtime.cache import Entry, read_table
from jobrec.tasks.runtime.disk import keeping_private, private_bits
from jobrec.tasks.runtime.fingerprints import digest
from jobrec.tasks.runtime.release import RELEASES, RUN_RECORD
from jobrec.tasks.runtime.remote import Remote
from jobrec.tasks.runtime.replacing import replace_text

RECORD = "destinations.json"


def is_sent(out: Path, remote: Remote) -> bool:
    record, version = read_table(out / RECORD), _version(out)
    try:
        return all(
            (own := record.get(address.place, {})).get("sent") == version
            and (own["url"], own["target"]) == (address.shown, _target(address, remote.folder))
            and own["out"] == str(out.resolve())
            for address in remote.destinations
        )
    except InputError:  # A variable is not set.
        return False


def send(out: Path, remote: Remote, again: bool = False) -> None:
    """One that fails does not hold back the other. Unless `again`, one that has this release is left alone."""
    if not (out / "current").exists():
        raise InputError(f"Nothing is published in {out}, so there is nothing to send. Run without --task first.")
    origin = {
        "out": str(out.resolve()),
        "folder": str(remote.folder),
        "data": remote.data_name,
        "config": remote.config,
    }
    if faults := _send(out, [(address, origin) for address in remote.destinations], again)[1]:
        raise InputError("\n".join(faults))


def resend(out: Path) -> tuple[list[str], list[str]]:
    """To the recorded places. Returns those that now have the current release, and what failed for the others."""
    if not (recorded := _recorded(out)):
        return [], []
    wanted, faults = [], []
    for place, own in recorded.items():
        if MASK in own["url"]:
            _recall_passwords(own)
        try:
            if own["out"] != str(out.resolve()):  # A trial on a copy must not change what the site reads.
                raise InputError(f"{place}: the lists in {own['target']} were sent from {own['out']}, not from here.")
            if (target := _target(address := Address.of(place, own["url"]), Path(own["folder"]))) != own["target"]:
                raise InputError(f"{place}: {own['url']} is now {target}, but the lists went to {own['target']}.")
            wanted.append((address, own))
        except InputError as error:
            faults.append(str(error))
    sent, failed = _send(out, wanted, again=False)
    return sent, faults + failed


def holding(out: Path) -> list[str]:
    """The places that have the current release."""
    return [own["target"] for own in _recorded(out).values() if own["sent"] == _version(out)]


def _recorded(out: Path) -> dict[str, Any]:
    return {place: own for place, own in read_table(out / RECORD).items() if place != "former"}


def former(out: Path) -> list[str]:
    return list(read_table(out / RECORD).get("former", []))


def _send(out: Path, wanted: Sequence[tuple[Address, dict[str, Any]]], again: bool) -> tuple[list[str], list[str]]:
    sent, faults = [], []
    # With this lock, `current` stays as it is. So the last sender always sends the latest.
    with FileLock(out / RELEASES / ".lock"):
        for address, origin in wanted:
            try:
                sent.append(_send_one(out, address, origin, again))
            except InputError as error:
                faults.append(str(error))
    return sent, faults


def _send_one(out: Path, address: Address, origin: dict[str, Any], again: bool) -> str:
    from jobrec.pipeline.remote import lists, uploads  # A cached run is spared the import.

    folder, version, release = Path(origin["folder"]), _version(out), Entry((out / "current").resolve())
    target, before = _target(address, folder), _recorded(out).get(address.place, {})
    own = origin | {"url": address.shown, "target": target, "sent": version}
    is_known = (before.get("target"), before.get("out")) == (target, origin["out"])

    def begin(has_lists: bool) -> None:
        """Called once the place has answered, so that a mistyped one is never recorded."""
        is_sample = read_table(release.folder / RUN_RECORD).get("settings", {}).get("sample", 1) < 1
        if is_sample and has_lists and not (is_known or again):
            raise InputError(
                f"{address.place}: {target} has another folder's lists, and these are for only a sample of the users. "
                f"To leave it alone, pass --set {address.place}=. To replace them, pass --force Publish."
            )
        _note(out, address.place, own | {"sent": None})  # After a kill, `forget` must know of it.

    if again or not is_known or before["sent"] != version:
        if not release.exists():
            raise InputError(f"{address.place}: the release in {out} is damaged, so it was not sent.")
        with keeping_private(private_bits([release.folder / "summary.json"], folder)):
            if address.place == "publish.sql":
                lists.load_lists(address, folder, release.folder, begin)
            else:
                files, forgotten = list(release.record()["files"]), len(Forgotten.read(out))
                uploads.upload(address, release.folder, files, version, forgotten, begin)
    _note(out, address.place, own)
    return target


def _note(out: Path, place: str, own: dict[str, Any]) -> None:
    record = read_table(out / RECORD)
    earlier = {*record.get("former", []), record.get(place, own)["target"]} - {own["target"]}
    record |= {place: own, "former": sorted(earlier)}
    replace_text(out / RECORD, json.dumps(record, indent=2) + "\n", like=out / RELEASES)


def _version(out: Path) -> str:
    """`forget` changes a release under its old name, and may change only the one before it."""
    release = (out / "current").resolve()
    checksums = {name: own[0] for name, own in Entry(release).record().get("checksums", {}).items()}
    return digest([release.name, checksums, Forgotten.read(out).erased])


def _target(address: Address, folder: Path) -> str:
    return f"sqlite:///{path}" if (path := sqlite_file(address, folder)) else address.target


def _recall_passwords(origin: dict[str, Any]) -> None:
    """Reading the settings' files again lets `Address.of` fill in a password that is written there."""
    with suppress(InputError):
        loading.user_layers(None if is_url(origin["data"]) else Path(origin["data"]), origin["config"], [])
