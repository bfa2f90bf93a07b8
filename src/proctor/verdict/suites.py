"""A suite's result from those of its cases, and the rules on whole suites. Those on floors are in floors.py."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from math import lcm
from typing import Literal

from msgspec import Struct, structs

from proctor.cases.selection import SuitePlan, name_of
from proctor.files.io import digest
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, GroupScore, LabelScores, SuiteResult, TrialCounts
from proctor.results.trial import Outcome
from proctor.stats.summary import Summary, summarize
from proctor.verdict.cases import case_result, mean_of
from proctor.verdict.evidence import Evidence, Rules
from proctor.verdict.floors import missed_floors
from proctor.verdict.spending import suite_spending

MAX_ERROR_SHARE = 0.05
OTHER = "(other)"

LabelCounts = Counter[tuple[str, str]]
"""Trials by expected label and given label."""


class SuitePart(Struct, kw_only=True):
    """The cases of a suite that one machine ran: all of them, unless the run was split into shards."""

    cases: list[CaseResult]
    places: list[int]
    """Where each case stands in the suite."""
    agents: list[str]
    role: str | None
    rounds: int
    """The whole rounds that its means and `labels` come from."""
    labels: LabelCounts
    base_labels: LabelCounts
    seconds: list[float]
    """The time of each scored trial."""
    costs: list[float | None]
    """What was spent, in any number of sums. None is an unknown one."""
    trial_cost: float | None
    baseline_mean: float | None


def _total(costs: list[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known) if costs and len(known) == len(costs) else None


def weighted_mean(values: Sequence[tuple[float | None, int]]) -> float | None:
    """The mean of values with weights. None if there is no weight, or if a value that has one is unknown."""
    weighed = [(value, weight) for value, weight in values if weight]
    total = _total([None if value is None else value * weight for value, weight in weighed])
    return None if total is None else total / sum(weight for _, weight in weighed)


def _label_counts(plan: SuitePlan, scored: Mapping[str, list[Outcome]], rounds: int) -> LabelCounts:
    labelled = {item.key: label for item in plan.selections if (label := item.label)}
    known = set(labelled.values()) | plan.labels_elsewhere
    return Counter(
        (expected, outcome.label if outcome.label and outcome.label in known else OTHER)
        for key, expected in labelled.items()
        for outcome in scored.get(key, [])[:rounds]
    )


def suite_part(plan: SuitePlan, evidence: Evidence, rules: Rules) -> SuitePart:
    """The results of the planned cases, from their trials."""
    keys = [item.key for item in plan.selections]
    # Every case has at least this many trials, whatever its results were, so their mean is fair.
    # A shard cannot tell: its part of a suite may be just the one case that was rerun.
    made = {} if rules.is_shard else evidence.outcomes
    rounds = min(max(len(made.get(key, ())), evidence.planned[key]) for key in keys)
    scored = {key: [outcome for outcome in evidence.outcomes[key] if outcome.status != "errored"] for key in keys}
    seconds = [outcome.seconds for outcomes in scored.values() for outcome in outcomes]
    agent_cost = _total(
        [
            use.full_cost
            for item in plan.selections
            for outcome in scored[item.key]
            for use in outcome.uses
            if use.role not in item.testing_roles
        ]
    )
    return SuitePart(
        cases=[case_result(item, rounds, evidence, rules) for item in plan.selections],
        places=list(range(len(keys))),
        agents=sorted({item.agent for item in plan.selections}),
        role=plan.settings.role or plan.selections[0].role,
        rounds=rounds,
        labels=_label_counts(plan, scored, rounds),
        base_labels=_label_counts(plan, evidence.base_rounds, rounds),
        seconds=seconds,
        costs=[use.cost for key in keys for outcome in evidence.outcomes[key] for use in outcome.uses],
        trial_cost=None if agent_cost is None else agent_cost / len(seconds),
        baseline_mean=evidence.baseline_mean(keys),
    )


def _label_scores(parts: list[tuple[LabelCounts, int]]) -> LabelScores | None:
    """Precision and recall, in which every case weighs the same however many rounds its part had."""
    trials: LabelCounts = Counter()
    weights: LabelCounts = Counter()
    common = lcm(*(rounds for _, rounds in parts))
    for counts, rounds in parts:
        trials.update(counts)
        weights.update({pair: count * common // rounds for pair, count in counts.items()})
    if not trials:
        return None
    confusion: dict[str, dict[str, int]] = {}
    given: Counter[str] = Counter()
    wanted: Counter[str] = Counter()
    for (expected, label), count in sorted(trials.items()):
        confusion.setdefault(expected, {})[label] = count
        given[label] += weights[expected, label]
        wanted[expected] += weights[expected, label]
    return LabelScores(
        confusion,
        precision={label: weights[label, label] / given[label] if given[label] else None for label in confusion},
        recall={label: weights[label, label] / wanted[label] for label in confusion},
    )


def _median_seconds(seconds: list[float]) -> float | None:
    return round(sorted(seconds)[len(seconds) // 2], 4) if seconds else None


def _name_apart(suite: str, cases: list[CaseResult]) -> None:
    """Give each case its own id, or if any two in the suite clash, give included ones their full name."""
    names = [name_of(case.key).partition("/") for case in cases]
    clash = len({case_id for _, _, case_id in names}) < len(cases)
    for case, (home, _, case_id) in zip(cases, names, strict=True):
        case.id = f"{home}/{case_id}" if clash and home != suite else case_id


def _counts(cases: list[CaseResult]) -> TrialCounts:
    passed, errored = sum([case.passes for case in cases]), sum([case.errors for case in cases])
    return TrialCounts(passed, sum([case.runs for case in cases]) - passed - errored, errored)


def _summary(cases: list[CaseResult], rounds: int) -> Summary | None:
    """pass^k stops at `rounds`, which every part made, so that it never rests on the low parts alone."""
    scored = [case for case in cases if case.rounds]
    if not scored:
        return None
    summary = summarize([case.scores for case in scored], [[mark == "1" for mark in case.rounds] for case in scored])
    pass_k, pass_at_k = (dict(islice(chances.items(), rounds)) for chances in (summary.pass_k, summary.pass_at_k))
    return structs.replace(summary, pass_k=pass_k, pass_at_k=pass_at_k)


def _groups(cases: list[CaseResult]) -> list[GroupScore]:
    members: dict[tuple[Literal["kind", "tag"], str], list[CaseResult]] = {}
    for case in cases:
        if case.rounds and not case.held_out:
            if case.kind:
                members.setdefault(("kind", case.kind), []).append(case)
            for tag in dict.fromkeys(case.tags):
                members.setdefault(("tag", tag), []).append(case)
    groups = [
        GroupScore(by, name, len(group), summary.mean, summary.margin)
        for (by, name), group in members.items()
        if (summary := _summary(group, 1))
    ]
    return sorted(groups, key=lambda group: (group.mean, -group.cases, group.by, group.name))


def suite_result(plan: SuitePlan, parts: list[SuitePart], usual_floor: float) -> SuiteResult:
    """A suite's figures from its parts. Of `plan` it needs the name and settings, and not the cases."""
    placed = {place: case for part in parts for place, case in zip(part.places, part.cases, strict=True)}
    cases = [placed[place] for place in sorted(placed)]
    _name_apart(plan.name, cases)
    summary = _summary(cases, min(part.rounds for part in parts))
    base_labels = None
    if any(part.base_labels for part in parts):  # a shard that did not look low has no reason to differ from the base
        base_labels = _label_scores([(part.base_labels or part.labels, part.rounds) for part in parts])
    held_out = [case for case in cases if case.held_out]
    floor = usual_floor if plan.settings.floor is None else plan.settings.floor
    return SuiteResult(
        plan.name,
        mean_of(cases),
        summary.margin if summary else None,
        summary.pass_k if summary else {},
        _counts(cases),
        cases,
        summary,
        safety=bool(plan.settings.safety),
        subset=plan.subset,
        agents=sorted({agent for part in parts for agent in part.agents}),
        role=min(parts, key=lambda part: part.places[0]).role,
        case_set=digest("".join(sorted([case.hash for case in cases])).encode()),
        floor=None if plan.settings.safety else floor,
        baseline_mean=weighted_mean([(part.baseline_mean, len(part.cases)) for part in parts]),
        tuned_mean=mean_of([case for case in cases if not case.held_out]) if held_out else None,
        held_out_mean=mean_of(held_out),
        groups=_groups(cases),
        labels=_label_scores([(part.labels, part.rounds) for part in parts]),
        base_labels=base_labels,
        latency=_median_seconds([seconds for part in parts for seconds in part.seconds]),
        cost=_total([cost for part in parts for cost in part.costs]),
        trial_cost=weighted_mean([(part.trial_cost, len(part.seconds)) for part in parts]),
        spending=suite_spending(cases),
    )


def _error_findings(cases: list[CaseResult]) -> Iterator[Finding]:
    """Errors that no sound base commit was shown to share."""
    total = sum(case.runs for case in cases)
    errored = sum(case.errors for case in cases if not case.errors_weighed)
    if errored > MAX_ERROR_SHARE * total:
        yield Finding("errors", "error", f"{errored} of {total} trials errored, over {MAX_ERROR_SHARE:.0%}.")


def _empty_comparison_findings(cases: list[CaseResult]) -> Iterator[Finding]:
    """Two agents that both pass nothing, as with a key that is missing and hidden, say nothing of the change."""
    excused = [case for case in cases if case.control and case.status in ("base-moved", "known-failure")]
    used_to_fail = all(case.baseline and case.baseline.mostly_fails for case in excused)
    if not used_to_fail and not any(case.passes or (case.control and case.control.passes) for case in cases):
        yield Finding("stopped", "error", "No trial passed, on the change or on the base, so nothing was compared.")


def suite_findings(plans: list[SuitePlan], suites: list[SuiteResult], *, complete: bool = True) -> list[Finding]:
    """A run that is not `complete` has too few trials to be under a floor."""
    cases = list({case.key: case for suite in suites for case in suite.cases}.values())
    floors = [miss.finding for miss in missed_floors(plans, suites)] if complete else []
    return [*floors, *_error_findings(cases), *_empty_comparison_findings(cases)]
