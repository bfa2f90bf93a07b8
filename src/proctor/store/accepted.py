"""Acceptances: what someone excused, and why, in files that reviewers see."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from proctor.store.files import decode_stored, read_bytes, write_whole

ACCEPTED = "evals/_accepted"
FORMAT = 1
REMOVED = "removed"

_Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class Acceptance(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    reason: str
    made: _Moment
    expires: _Moment | None = None
    cases: dict[str, str]
    """Each case as suite/id, with a hash of how it stood, or "removed"."""
    edits_only: list[str] = []
    """Those whose edit is accepted, and whose failure would not be."""


def read_acceptances(root: Path) -> dict[str, Acceptance]:
    """By path from the project's root."""
    names = {f"{ACCEPTED}/{path.name}": path for path in sorted((root / ACCEPTED).glob("*.json"))}
    return {name: decode_stored(read_bytes(path, name), Acceptance, FORMAT, name) for name, path in names.items()}


def write_acceptance(root: Path, name: str, acceptance: Acceptance) -> Path:
    path = root / ACCEPTED / f"{name}.json"
    write_whole(path, msgspec.json.format(msgspec.json.encode(acceptance)) + b"\n")
    return path
