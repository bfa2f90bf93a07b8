"""A change cannot lower its own bar: the stricter of its settings and the base's apply."""

from msgspec import structs

from proctor.cases import Suite
from proctor.cases.selection import SuitePlan
from proctor.project.config import GateSettings


def stricter_settings(ours: GateSettings, base: GateSettings) -> GateSettings:
    return GateSettings(
        floor=max(ours.floor, base.floor),
        alpha=max(ours.alpha, base.alpha),
        drop=min(ours.drop, base.drop),
        reruns=max(ours.reruns, base.reruns),
        undecided=max(ours.undecided, base.undecided, key=("warn", "error", "block").index),
        drift="block" if "block" in (ours.drift, base.drift) else "warn",
        cost="block" if "block" in (ours.cost, base.cost) else "warn",
        control=ours.control and base.control,
        reuse=ours.reuse and base.reuse,
        setup=ours.setup,
        stale_days=min(ours.stale_days, base.stale_days),
    )


_LabelFloors = float | dict[str, float] | None


def _higher(ours: _LabelFloors, base: _LabelFloors, labels: set[str]) -> _LabelFloors:
    if base is None or base == ours:
        return ours
    mine, theirs = (side if isinstance(side, dict) else dict.fromkeys(labels, side or 0.0) for side in (ours, base))
    return {label: max(mine.get(label, 0.0), theirs.get(label, 0.0)) for label in mine | theirs}


def with_stricter_floors(suite: SuitePlan, bar: Suite | None, our_floor: float, base_floor: float) -> SuitePlan:
    own = suite.settings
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
