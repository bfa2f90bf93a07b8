"""Shards joined into one run. Each decided its own cases; means, floors, errors and spending are decided here."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

from msgspec import structs

from proctor.cases import Suite
from proctor.cases.selection import SuitePlan
from proctor.contrast.groups import joined
from proctor.models.spending import total_uses
from proctor.results.findings import Finding, FindingKind
from proctor.results.run import Comparison, LabelScores, RequestCounts, Run, SuiteResult, SuiteShare
from proctor.verdict.decide import with_findings
from proctor.verdict.spending import spending_findings
from proctor.verdict.suites import (
    LabelCounts,
    SuitePart,
    suite_findings,
    suite_result,
    weighted_mean,
)

_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)


class _StoredPart(NamedTuple):
    """One shard's record, and what it holds of one suite."""

    run: Run
    suite: SuiteResult
    share: SuiteShare


def _counts(scores: LabelScores | None) -> LabelCounts:
    confusion = scores.confusion if scores else {}
    return Counter({(label, given): count for label, row in confusion.items() for given, count in row.items()})


def _as_part(stored: _StoredPart, usual_rounds: int) -> SuitePart:
    run, suite, share = stored
    # A record has no cost both where nothing was spent and where the price is unknown.
    spent_nothing = suite.cost is None and not (run.uses and run.cost is None)
    return SuitePart(
        cases=[structs.replace(case) for case in suite.cases],
        places=share.case_places,
        agents=suite.agents,
        role=suite.role,
        rounds=max(len(case.rounds) for case in suite.cases) or usual_rounds,
        labels=_counts(suite.labels),
        base_labels=_counts(suite.base_labels),
        seconds=share.seconds,
        costs=[] if spent_nothing else [suite.cost],
        trial_cost=suite.trial_cost,
        baseline_mean=suite.baseline_mean,
    )


def _suite(stored: list[_StoredPart]) -> tuple[SuitePlan, SuiteResult]:
    _, first, share = stored[0]
    # The floors are those that the shards applied, so a gate's stricter ones hold here too.
    settings = Suite(
        safety=first.safety, floor=first.floor, min_precision=share.min_precision, min_recall=share.min_recall
    )
    plan = SuitePlan(first.name, settings, [], first.subset)
    most_rounds = max(len(case.rounds) for part in stored for case in part.suite.cases) or 1
    suite = suite_result(plan, [_as_part(part, most_rounds) for part in stored], usual_floor=0)
    suite.route = next(part.suite.route for part in stored if part.suite.role == suite.role)
    return plan, suite


def _suites(shards: Sequence[Run]) -> list[tuple[SuitePlan, SuiteResult]]:
    by_place: dict[int, list[_StoredPart]] = {}
    for run in shards:
        for suite in run.suites:
            assert run.shard_notes
            share = run.shard_notes.suites[suite.name]
            by_place.setdefault(share.place, []).append(_StoredPart(run, suite, share))
    return [_suite(by_place[place]) for place in sorted(by_place)]


def _comparison(shards: Sequence[Run]) -> Comparison | None:
    made = [(run.comparison, len(run.cases)) for run in shards if run.comparison]
    if not made:
        return None
    return Comparison(
        base=made[0][0].base,
        recorded=max((part.recorded for part, _ in made if part.recorded), default=None),
        controlled=any(part.controlled for part, _ in made),
        cost_blocks=any(part.cost_blocks for part, _ in made),
        smallest_drop=max((part.smallest_drop for part, _ in made if part.smallest_drop is not None), default=None),
        net=weighted_mean([(part.net, size) for part, size in made if part.net is not None]),
    )


def _findings(shards: Sequence[Run], plans: list[SuitePlan], whole: Run) -> list[Finding]:
    """Every shard's findings and those on whole suites, in the order that one machine gives them."""
    grouped: dict[tuple[str, str, str], Finding] = {}
    places = {key: place for place, key in enumerate(whole.cases)}
    has_baseline = bool(whole.comparison and whole.comparison.recorded)
    for finding in (finding for run in shards for finding in run.findings):
        if has_baseline and finding.kind == "no-baseline":
            continue
        same = grouped.setdefault((finding.kind, finding.level, finding.text), finding)
        if same.cases != finding.cases:
            keys = sorted({*same.cases, *finding.cases}, key=lambda key: (places.get(key, -1), key))
            grouped[finding.kind, finding.level, finding.text] = structs.replace(same, cases=keys)
    kinds = {finding.kind for finding in grouped.values()}
    on_suites = suite_findings(plans, whole.suites, complete="stopped" not in kinds)
    on_suites += spending_findings(whole.suites, blocks=bool(whole.comparison and whole.comparison.cost_blocks))
    if "override" in kinds:  # a maintainer excused the errors of this commit, though never a failure
        on_suites = [finding for finding in on_suites if finding.level != "error"]
    # What is said of the measurement itself keeps the order in which the shards said it.
    last = _KINDS.index("stopped")
    return sorted([*grouped.values(), *on_suites], key=lambda finding: min(_KINDS.index(finding.kind), last))


def merged(shards: Sequence[Run], run_id: str) -> Run:
    """`shards` must be the whole set, in order."""
    suites, uses = _suites(shards), total_uses(use for run in shards for use in run.uses)
    whole = structs.replace(
        shards[0],
        id=run_id,
        shard=None,
        shard_notes=None,
        started=min(run.started for run in shards),
        seconds=max(run.seconds for run in shards),
        dirty=any(run.dirty for run in shards),
        agent_calls=sum(run.agent_calls for run in shards),
        control_calls=sum(run.control_calls for run in shards),
        judge_calls=sum(run.judge_calls for run in shards),
        uses=uses,
        model_requests=RequestCounts.of(uses),
        judge=next((run.judge for run in shards if run.judge), None),
        prompts={agent: version for run in shards for agent, version in run.prompts.items()},
        comparison=_comparison(shards),
        contrasts=joined(contrast for run in shards for contrast in run.contrasts),
        suites=[suite for _, suite in suites],
    )
    if any(run.replayed for run in shards):
        whole.mark_replayed()
    return with_findings(whole, _findings(shards, [plan for plan, _ in suites], whole))
