"""Acceptances: the failures that someone excused, in files that reviewers see, and which cases they fit."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec

from proctor.baselines.pooling import Baseline
from proctor.cases import Selection
from proctor.files.io import decode_stored, digest, read_bytes, write_whole
from proctor.files.layout import ACCEPTED
from proctor.results.run import Tally

FORMAT = 2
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
    rates: dict[str, Tally] = {}
    """For each case that had been seen to fail, its passes then. It is not excused at a clearly lower rate."""
    may_spend_more: list[str] = []
    """The cases whose rise in cost, tokens or steps is accepted. That excuses no failure and no edit."""


def read_acceptances(root: Path) -> dict[str, Acceptance]:
    """By path from the project's root."""
    names = {f"{ACCEPTED}/{path.name}": path for path in sorted((root / ACCEPTED).glob("*.json"))}
    return {name: decode_stored(read_bytes(path, name), Acceptance, FORMAT, name) for name, path in names.items()}


def write_acceptance(root: Path, name: str, acceptance: Acceptance) -> Path:
    path = root / ACCEPTED / f"{name}.json"
    write_whole(path, msgspec.json.format(msgspec.json.encode(acceptance)) + b"\n")
    return path


LONGEST_FOR_GUARDED = timedelta(days=90)


def standings(selections: Iterable[Selection], names: Collection[str]) -> dict[str, str]:
    """For each named case, a hash of how it stands: its content and marks, in every way that it is run."""
    marks: dict[str, list[str]] = {}
    for item in selections:
        if item.name in names:
            marks.setdefault(item.name, []).append(
                f"{item.hash}{bool(item.case.pinned)}{bool(item.case.known_failure)}"
            )
    return {name: digest("".join(sorted(parts)).encode()) for name, parts in marks.items()}


def fitting(
    acceptances: Mapping[str, Acceptance], selections: Mapping[str, Selection], now: datetime
) -> dict[str, Acceptance]:
    """By selection key, the newest acceptance that covers the case as it is now and has not expired."""
    live = sorted(
        (item for item in acceptances.values() if not item.expires or item.expires > now), key=lambda a: a.made
    )
    if not live:
        return {}
    standing = standings(selections.values(), {name for acceptance in live for name in acceptance.cases})
    return {
        key: acceptance
        for key, item in selections.items()
        if item.name in standing
        for acceptance in live
        if acceptance.cases.get(item.name) == standing[item.name]
        and item.name not in acceptance.edits_only
        and (not item.guarded or (acceptance.expires and acceptance.expires - now <= LONGEST_FOR_GUARDED))
    }


def rises_accepted(
    acceptances: Mapping[str, Acceptance], selections: Mapping[str, Selection], now: datetime
) -> dict[str, datetime]:
    """By selection key, when a rise in the case's spending was last accepted."""
    live = (item for item in acceptances.values() if not item.expires or item.expires > now)
    made = {name: item.made for item in sorted(live, key=lambda item: item.made) for name in item.may_spend_more}
    return {key: made[item.name] for key, item in selections.items() if item.name in made} if made else {}


def in_force(
    fitted: Mapping[str, Acceptance], selections: Mapping[str, Selection], baselines: Mapping[str, Baseline]
) -> set[str]:
    """An acceptance is spent once a recorded run has taken it in. From then on the new baseline guards the case.

    A baseline cannot excuse a safety or pinned case, so there the run must also have found the case fixed.
    """

    def is_spent(key: str, made: datetime) -> bool:
        if (baseline := baselines.get(key)) is None or not baseline.saw_acceptance or baseline.recorded <= made:
            return False
        return not selections[key].guarded or all(trial.passed for trial in baseline.trials)

    return {key for key, acceptance in fitted.items() if key in selections and not is_spent(key, acceptance.made)}


def is_clearly_under(now: Tally, accepted: Tally | None, chance: float = 0.05) -> bool:
    """Whether a case passes less often than was accepted, by more than has this `chance`."""
    return accepted is not None and now.is_under(accepted) and now.chance_of_so_few(accepted) <= chance
