"""Reads recordings of format 1: a folder for each case, with a file for each answer that a request's hash names."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from proctor.files.io import decode_stored, read_bytes
from proctor.models.answers.kept import Destination, Exchange, KeptCase, KeptRequest, KeptTrial
from proctor.models.exchange import Answer

_NAME = re.compile(r"(?P<trial>\d+)-(?P<hash>[0-9a-f]{20})-(?P<repeat>\d+)\.json")
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


class _Recording(Struct):
    answer: Answer


def read_folder(folder: Path, key: str, name: str, only: int | None = None) -> KeptCase:
    """Read a case's trials, or `only` one. Messages call the folder `name`."""
    files = [found for path in folder.glob(f"{only or '*'}-*.json") if (found := _NAME.fullmatch(path.name))]
    trials: dict[int, KeptTrial] = {}
    for found in sorted(files, key=lambda found: (int(found["trial"]), int(found["repeat"]), found["hash"])):
        file, number = f"{name}/{found[0]}", int(found["trial"])
        answer = decode_stored(read_bytes(folder / found[0], file), _Recording, 1, file).answer
        request = KeptRequest(Destination(""), body=_body(folder / f"{found['hash']}.request"), hash=found["hash"])
        trial = trials.setdefault(number, KeptTrial(number, _UNKNOWN_TIME))
        trial.exchanges.append(Exchange("", request, answer, _UNKNOWN_TIME))
    return KeptCase(key, trials=list(trials.values()))


def remove_folder(folder: Path) -> None:
    """Delete the recordings in a folder, and the folder itself unless it holds anything else."""
    for path in folder.iterdir():
        if _NAME.fullmatch(path.name) or path.suffix == ".request":
            path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _body(path: Path) -> dict[str, Any]:
    """A request's file was written only for people to read, so it may be missing."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except (OSError, ValueError):
        return {}
