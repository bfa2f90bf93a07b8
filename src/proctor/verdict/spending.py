"""What each case spends, beside what it spent before, and the rule that finds a rise. It asks for no trial."""

from collections.abc import Iterator, Sequence

from proctor.cases import Selection
from proctor.results.findings import Finding, Level
from proctor.results.run import CaseResult, SuiteResult
from proctor.results.spending import (
    CaseSpending,
    Measure,
    RouteUse,
    SuiteSpending,
    TrialUse,
    amounts,
    one_trial_of_each,
)
from proctor.results.trial import Outcome
from proctor.text.wording import join
from proctor.transcripts.transcript import ModelUse
from proctor.verdict.evidence import Evidence
from proctor.verdict.prices import Prices

_TESTED: tuple[Measure, ...] = ("cost", "tokens", "steps")
_LEAST_PART_IN_A_RISE = 1.05
"""Where spending rose as a whole, it is not held against a suite whose own rose by less."""


def _route_use(use: ModelUse) -> RouteUse:
    if use.usage is None:
        return RouteUse(use.route, use.model, use.answered_calls, None, None)
    return RouteUse(
        use.route, use.model, use.answered_calls, use.usage.input_tokens, use.usage.output_tokens, use.vendor
    )


def trial_uses(selection: Selection, scored: Sequence[Outcome]) -> list[TrialUse]:
    """What the agent used in those of the trials that say what it usually does.

    A crash cuts a trial short, and after a failover the tokens and their price are another model's. A request that was
    not answered is the provider's doing.
    """
    trials = []
    for outcome in scored:
        if not (outcome.uses or outcome.steps) or outcome.crashed:
            continue
        own = [use for use in outcome.uses if use.answered_calls and use.role not in selection.testing_roles]
        # Each request is a turn of some model, though the transcript may show only the last.
        steps = max(outcome.steps, sum(use.answered_calls for use in own))
        if steps and not any(use.failovers for use in own):
            trials.append(TrialUse(steps, list(map(_route_use, own))))
    return trials


def add_spending(case: CaseResult, selection: Selection, evidence: Evidence, prices: Prices) -> None:
    """Give a case's result what its trials used, and those to compare them with."""
    key, planned = selection.key, evidence.planned[selection.key]
    scored = [outcome for outcome in evidence.outcomes[key] if outcome.status != "errored"]
    # Reruns go to the cases that failed, so only the planned trials are like the baseline's.
    case.used, case.rise_accepted = trial_uses(selection, scored[:planned]), evidence.rises_accepted.get(key)
    if earlier := evidence.as_made.get(key):
        case.used, case.rise_accepted = earlier.used, earlier.rise_accepted
    baseline = evidence.baselines.get(key)
    now, before = case.used, baseline.used if baseline else []
    if not before and key in evidence.control:
        # Here it is the other way round: the first trials are why the base was asked, and the reruns are like its own.
        on_base = trial_uses(selection, [outcome for outcome in evidence.control[key] if outcome.status != "errored"])
        if on_base and (reruns := trial_uses(selection, scored[planned:])):
            now, before = reruns, on_base
    if now:
        is_taken_in = baseline is not None and baseline.rise_accepted == case.rise_accepted
        may_rise = case.rise_accepted is not None and not is_taken_in
        case.spending = CaseSpending(list(map(prices.spending, now)), list(map(prices.spending, before)), may_rise)


def suite_spending(cases: list[CaseResult]) -> SuiteSpending | None:
    """Over the cases that have something to compare with, or if none has, over all."""
    known = [case.spending for case in cases if case.spending]
    if paired := [case for case in known if case.before]:
        now, before = [case.now for case in paired], [case.before for case in paired]
        return SuiteSpending(len(paired), one_trial_of_each(now), one_trial_of_each(before))
    return SuiteSpending(len(known), one_trial_of_each([case.now for case in known])) if known else None


def _how_much(measure: Measure, before: float, now: float) -> str:
    if not before:
        return f"{measure} up from nothing"
    return (
        f"{measure} up {now / before - 1:.0%}" if now < 1.995 * before else f"{now / before:,.1f} times the {measure}"
    )


def _sizes(cases: list[CaseSpending], measures: list[Measure], least: float = 1.0) -> str:
    """Say how much each measure rose in these cases, such as "6.5 times the tokens, steps up 40%".

    One that is no more than `least` times what it was is left out.
    """
    parts = []
    for measure in measures:
        known = [case for case in cases if amounts(case.before, measure) and amounts(case.now, measure)]
        before = one_trial_of_each([case.before for case in known]).amount(measure) or 0.0
        now = one_trial_of_each([case.now for case in known]).amount(measure) or 0.0
        if now > least * before:
            parts.append(_how_much(measure, before, now))
    return ", ".join(parts)


def spending_findings(suites: list[SuiteResult], *, blocks: bool) -> Iterator[Finding]:
    """Find a rise in cost, tokens or steps that nobody has accepted."""
    compared = {
        case.key: case.spending
        for suite in suites
        for case in suite.cases
        if case.spending and case.spending.before and not case.spending.may_rise
    }
    if not compared:
        return
    from proctor.stats.rise import Amounts, find_rise  # numpy is slow to import

    suite_of = {case.key: suite.name for suite in reversed(suites) for case in suite.cases}
    rises = {}
    for measure in _TESTED:
        sides = {
            key: Amounts(amounts(case.before, measure), amounts(case.now, measure), suite_of[key])
            for key, case in compared.items()
        }
        if rise := find_rise({key: case for key, case in sides.items() if case.before and case.now}):
            rises[measure] = rise
    risen = {key for rise in rises.values() for key in rise.cases}
    # Cases count alike in the test, so cheap ones may have risen while the whole fell, which is no reason to warn.
    if not (sizes := _sizes([case for key, case in compared.items() if key in risen], list(rises))):
        return
    way_out = "name the cases to `proctor accept --cost`" if blocks else "record a new baseline once it is merged"
    advice = f"If that is meant, {way_out}."
    level: Level = "fail" if blocks else "warn"
    if any(rise.is_broad for rise in rises.values()):
        by_suite: dict[str, list[CaseSpending]] = {}
        for key, case in compared.items():
            if key in risen:
                by_suite.setdefault(suite_of[key], []).append(case)
        where = "" if len(by_suite) == len({suite_of[key] for key in compared}) else f" in {join(list(by_suite))}"
        names = [name for name, cases in by_suite.items() if _sizes(cases, list(rises), _LEAST_PART_IN_A_RISE)]
        yield Finding("cost", level, f"Spending rose{where}: {sizes}. {advice}", suites=names or list(by_suite))
    else:
        yield Finding("cost", level, f"rose in spending: {sizes}. {advice}", [key for key in compared if key in risen])
