"""A change cannot lower its own bar: the stricter settings apply, and weakened cases head the report."""

from collections.abc import Collection, Mapping

from msgspec import structs

from proctor.cases.selection import SuitePlan, name_of
from proctor.gate.manifest import Manifest, Standing
from proctor.project.config import GateSettings
from proctor.results import Finding


def stricter_settings(ours: GateSettings, base: GateSettings) -> GateSettings:
    return GateSettings(
        floor=max(ours.floor, base.floor),
        alpha=max(ours.alpha, base.alpha),
        drop=min(ours.drop, base.drop),
        reruns=max(ours.reruns, base.reruns),
        undecided="block" if "block" in (ours.undecided, base.undecided) else "warn",
        drift="block" if "block" in (ours.drift, base.drift) else "warn",
        control=ours.control and base.control,
        stale_days=min(ours.stale_days, base.stale_days),
    )


_LabelFloors = float | dict[str, float] | None


def _higher(ours: _LabelFloors, base: _LabelFloors, labels: set[str]) -> _LabelFloors:
    if base is None or base == ours:
        return ours
    mine, theirs = (side if isinstance(side, dict) else dict.fromkeys(labels, side or 0.0) for side in (ours, base))
    return {label: max(mine.get(label, 0.0), theirs.get(label, 0.0)) for label in mine | theirs}


def with_stricter_floors(suite: SuitePlan, base: Manifest, our_floor: float, base_floor: float) -> SuitePlan:
    own, bar = suite.settings, base.suites.get(suite.name)
    floor = our_floor if own.floor is None else own.floor
    if bar is None:
        settings = structs.replace(own, floor=max(floor, base_floor) if own.floor is None else floor)
    else:
        labels = {*filter(None, (item.label for item in suite.selections)), *suite.labels_elsewhere}
        settings = structs.replace(
            own,
            floor=max(floor, base_floor if bar.floor is None else bar.floor),
            min_precision=_higher(own.min_precision, bar.min_precision, labels),
            min_recall=_higher(own.min_recall, bar.min_recall, labels),
        )
    return structs.replace(suite, settings=settings)


def _weakening(before: Standing, now: Standing | None, still_run: bool) -> str | None:
    if now is None or not still_run:
        return "removed"
    if before.safety and not now.safety:
        return "taken out of safety"
    if before.hash != now.hash and before.safety == now.safety:
        return "edited"
    if before.pinned and not now.pinned:
        return "unpinned"
    if now.known_failure and not before.known_failure:
        return "marked as known to fail"
    return "taken out of smoke" if before.smoke and not now.smoke else None


def weakened_cases(base: Manifest, ours: Manifest, accepted: Collection[str]) -> list[Finding]:
    """`accepted` has the names of the cases that a new acceptance covers as they are now."""
    by_hash: Mapping[str, Standing] = {
        standing.hash: standing for key, standing in ours.cases.items() if key not in base.cases
    }
    # A case also goes when a suite stops including it, or when its suite leaves the lanes.
    dropped = {
        key
        for name, bar in base.suites.items()
        if (suite := ours.suites.get(name))
        for key in (bar.keys if suite.when and suite.when != bar.when else set(bar.keys) - set(suite.keys))
        if key in ours.cases
    }
    groups: dict[tuple[bool, str], list[str]] = {}
    for key, before in base.cases.items():
        now = ours.cases.get(key)
        guarded = before.safety or before.pinned
        how = _weakening(before, now or by_hash.get(before.hash), key not in dropped)
        if how is None and now is None:
            how, guarded = "moved or renamed", False
        if how and name_of(key) not in accepted:
            groups.setdefault((guarded and how != "taken out of smoke", how), []).append(key)
    way_through = ", though safety or pinned. If that is meant: proctor accept CASE --reason TEXT"
    return [
        Finding("bar", "fail" if guarded else "warn", f"{how} by this change{way_through if guarded else ''}", keys)
        for (guarded, how), keys in sorted(groups.items(), key=lambda group: not group[0][0])
    ]
