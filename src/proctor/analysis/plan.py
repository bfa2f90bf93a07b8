"""`proctor plan` says what the suites can detect, what a smaller change would take, and what the gate will cost."""

import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain, cycle
from statistics import fmean, harmonic_mean

from msgspec import Struct

from proctor.baselines.history import history_of
from proctor.baselines.pooling import Baseline, find_baselines
from proctor.cases.selection import SuitePlan, selections_of
from proctor.errors import SetupError
from proctor.project.project import Project
from proctor.results.run import Run
from proctor.stats import power
from proctor.stats.protocol import SequentialSettings
from proctor.stats.summary import summarize
from proctor.text.display import one_line, table
from proctor.text.wording import counted, dollars

FORMAT = 1
CHANGE = 0.03
PULL_REQUESTS = 100
RECORDED_RUNS = 5
# For cases that have not been run twice: a kept-up suite, in which about one case in five flakes.
ASSUMED_SPREAD, ASSUMED_VARIANCE, ASSUMED_CALLS = 0.24, 0.04, 1.3
MAX_LISTED = 10
_TYPICAL_RECORDS = ([True] * 5,) * 4 + ([True] * 4 + [False],)
_CONFIRMING_ROUNDS = 3
"""What a gate gives a case that it cannot compare, and on each side, a suite that is under its floor."""


logger = logging.getLogger(__name__)


class TrialBill(Struct, frozen=True):
    """The requests that a trial is billed for, the judge's and the simulated user's included. None is unknown."""

    requests_a_trial: float | None = None
    cost_a_request: float | None = None

    def requests(self, trials: float) -> float | None:
        return None if self.requests_a_trial is None else trials * self.requests_a_trial

    def cost(self, trials: float) -> float | None:
        requests = self.requests(trials)
        return None if requests is None or self.cost_a_request is None else requests * self.cost_a_request


class SuitePower(Struct):
    """What one suite can detect."""

    name: str
    cases: int
    assumed: bool
    """No case has been run twice, so the noise between trials is a typical figure."""
    mean: float | None
    spread: float
    smallest_drop: float
    """The smallest drop, spread over all cases, that the gate catches about four times in five."""
    common_rule: float
    """The smallest drop by the rule of thumb 1.96 * sd * sqrt(2 / n)."""
    cases_needed: int
    """For the gate to catch the plan's `change`."""
    common_rule_cases: int
    runs_needed: int
    """Of each version, for these very cases to show it."""
    calls_needed: int
    """Trials, of both versions together."""
    cost_needed: float | None
    requests_needed: float | None


class Plan(Struct):
    """What each suite can detect, and what the gate will cost."""

    format: int
    change: float
    suites: list[SuitePower]
    pull_requests: int
    calls_a_pull_request: float
    """Trials, as are the other calls here."""
    calls_a_month: int
    cost_a_call: float | None
    """In US dollars, the judge included. None is unknown, which is not free."""
    cost_a_month: float | None
    requests_a_pull_request: float | None = None
    requests_a_month: float | None = None
    cost_a_request: float | None = None
    flaky: dict[str, str] = {}
    """Passes out of trials, by case, the noisiest first."""
    always_fail: list[str] = []
    always_pass: list[str] = []


def plan(
    project: Project, suites: Sequence[str] = (), *, change: float = CHANGE, pull_requests: int = PULL_REQUESTS
) -> Plan:
    """Plan from the recorded baseline, and from local runs for the cases that have none. Calls no model."""
    _check_options(change, pull_requests)
    project.require_readable()
    chosen = project.select(suites)
    selections = selections_of(chosen)
    hashes = {key: selection.hash for key, selection in selections.items()}
    newest = next(chain(history_of(project), project.store.runs()), None)
    judge = newest.judge if newest else None
    recorded = find_baselines(history_of(project), hashes, judge)
    local = (run for run in project.store.runs() if not run.watched)  # those repeat each other's answers
    known = recorded | find_baselines(local, {key: hashes[key] for key in hashes.keys() - recorded}, judge)

    logger.info("Found earlier trials for %d of %d cases", len(known), len(selections))
    bill = trial_bill(project)
    # One failure fails a safety suite, so it has no smallest drop to speak of.
    compared = [suite for suite in chosen if not suite.settings.safety] or chosen
    members = {suite.name: [selection.key for selection in suite.selections] for suite in compared}
    if len(members) > 1:
        members["(together)"] = list(selections_of(compared))
    settings = project.config.gate.test
    powers = [
        _measured_power(name, len(keys), [known[key] for key in keys if key in known], change, settings, bill)
        for name, keys in members.items()
    ]
    calls = _calls_a_pull_request(project, chosen, known, recorded)
    listed = [key for key, selection in selections.items() if key in known and not selection.held_out]
    tallies = {key: known[key].tally for key in listed if len(known[key].trials) > 1}
    flaky = [key for key, tally in tallies.items() if 0 < tally.passes < tally.runs]
    flaky.sort(key=lambda key: abs(tallies[key].passes / tallies[key].runs - 0.5))
    month = round(calls * pull_requests)
    return Plan(
        format=FORMAT,
        change=change,
        suites=powers,
        pull_requests=pull_requests,
        calls_a_pull_request=calls,
        calls_a_month=month,
        cost_a_call=bill.cost(1),
        cost_a_month=bill.cost(month),
        requests_a_pull_request=bill.requests(calls),
        requests_a_month=bill.requests(month),
        cost_a_request=bill.cost_a_request,
        flaky={key: str(tallies[key]) for key in flaky},
        always_fail=[key for key, tally in tallies.items() if tally.passes == 0],
        always_pass=[key for key, tally in tallies.items() if tally.passes == tally.runs],
    )


def plan_for_size(
    cases: int, spread: float = ASSUMED_SPREAD, *, change: float = CHANGE, pull_requests: int = PULL_REQUESTS
) -> Plan:
    """Plan for a suite that is not written yet, from its size and the standard deviation of its cases' scores."""
    _check_options(change, pull_requests)
    if cases < 1 or not 0 <= spread <= 1:
        raise SetupError.of(
            f"{cases} cases with sd {spread} is no suite.", "Give 1 case or more, and an sd from 0 to 1."
        )
    variance = min(ASSUMED_VARIANCE, spread**2)
    suite = _suite_power(
        "(planned)", cases, None, spread, variance, RECORDED_RUNS, change, SequentialSettings(), TrialBill()
    )
    calls = ASSUMED_CALLS * cases
    return Plan(
        format=FORMAT,
        change=change,
        suites=[suite],
        pull_requests=pull_requests,
        calls_a_pull_request=calls,
        calls_a_month=round(calls * pull_requests),
        cost_a_call=None,
        cost_a_month=None,
    )


def _check_options(change: float, pull_requests: int) -> None:
    if not 0.001 <= change < 1:
        raise SetupError.of(f"The change is {change:g}.", "Give a share from 0.001 to under 1: 3 points is 0.03.")
    if pull_requests < 0:
        raise SetupError.of(f"There cannot be {pull_requests} pull requests.", "Give how many there are in a month.")


def trial_bill(project: Project) -> TrialBill:
    """Return what one trial took in the newest run that made any, here or in the history.

    One that reused answers says nothing of what a live trial costs, so it counts only where the project always replays.
    """

    replays = project.config.models.recordings in ("replay", "fill")

    def first_with_trials(runs: Iterable[Run]) -> Run | None:
        measured = (run for run in runs if run.command in ("run", "gate") and not run.top_up)
        return next((run for run in measured if run.agent_calls and (replays or not run.model_requests.reused)), None)

    newest = [first_with_trials(project.store.runs()), first_with_trials(history_of(project))]
    run = max(filter(None, newest), key=lambda run: run.id, default=None)
    if run is None or not run.uses:
        return TrialBill()
    logger.debug("Taking the requests of a trial, and their cost, from run %s", run.id)
    live = run.model_requests.live
    return TrialBill(live / run.agent_calls, None if run.cost is None else run.cost / max(live, 1))


def _measured_power(
    name: str, cases: int, known: list[Baseline], change: float, settings: SequentialSettings, bill: TrialBill
) -> SuitePower:
    """Work out a suite's power from its cases' earlier trials, or from typical figures if there are none."""
    if not known:
        return _suite_power(name, cases, None, ASSUMED_SPREAD, None, RECORDED_RUNS, change, settings, bill)
    scores = [baseline.scores for baseline in known]
    summary = summarize(scores, [[trial.passed for trial in baseline.trials] for baseline in known])
    variances = [
        sum((score - mean) ** 2 for score in trials) / (len(trials) - 1)
        for trials, mean in zip(scores, map(fmean, scores), strict=True)
        if len(trials) > 1
    ]
    variance = fmean(variances) if variances else None
    runs = harmonic_mean([len(trials) for trials in scores])
    graded = any(0 < score < 1 for trials in scores for score in trials)
    return _suite_power(
        name, cases, summary.mean, summary.spread, variance, runs, change, settings, bill, graded=graded
    )


def _suite_power(
    name: str,
    cases: int,
    mean: float | None,
    spread: float,
    variance: float | None,
    runs: float,
    change: float,
    settings: SequentialSettings,
    bill: TrialBill,
    *,
    graded: bool = False,
) -> SuitePower:
    """Work out what a suite can detect.

    `spread` is the standard deviation between cases, `variance` is that between trials of one case, and `runs` is how
    many trials a case's baseline has. `graded` says that some scores lie between 0 and 1.
    """
    noise = ASSUMED_VARIANCE if variance is None else variance
    repeats = power.runs_needed(change, cases, noise, settings.alpha, graded=graded)
    return SuitePower(
        name=name,
        cases=cases,
        assumed=mean is None or variance is None,
        mean=mean,
        spread=spread,
        smallest_drop=power.smallest_drop(cases, runs, noise, settings, graded=graded),
        common_rule=power.common_rule(spread, cases),
        cases_needed=power.cases_needed(change, runs, noise, settings, graded=graded),
        common_rule_cases=power.common_rule_cases(spread, change),
        runs_needed=repeats,
        calls_needed=2 * repeats * cases,
        cost_needed=bill.cost(2 * repeats * cases),
        requests_needed=bill.requests(2 * repeats * cases),
    )


def _calls_a_pull_request(
    project: Project, suites: list[SuitePlan], known: Mapping[str, Baseline], recorded: Container[str]
) -> float:
    """Estimate a gate's trials on a harmless change, on both sides. Only the `recorded` cases have a baseline."""
    from proctor.runner.session import SAFETY_ROUNDS
    from proctor.stats.simulate import clean_calls

    gate, selections = project.config.gate, selections_of(suites)
    usual = [key for key, item in selections.items() if not item.safety]
    compared = [key for key in usual if gate.control or key in recorded]
    typical = cycle(_TYPICAL_RECORDS)
    records = [[trial.passed for trial in known[key].trials] if key in known else next(typical) for key in compared]
    # The base commit is asked afresh about a case that has no baseline, or one in which it fails.
    unrecorded = {
        place
        for place, key in enumerate(compared)
        if gate.control and (key not in recorded or known[key].tally.mostly_fails)
    }
    calls = clean_calls(records, gate.test, control=gate.control, unrecorded=unrecorded) if records else 0.0
    calls += _CONFIRMING_ROUNDS * (len(usual) - len(compared)) + SAFETY_ROUNDS * (len(selections) - len(usual))
    under_floor = selections_of([suite for suite in suites if _is_under_floor(suite, known, gate.floor)])
    calls += (_CONFIRMING_ROUNDS * (2 if gate.control else 1) - 1) * len(under_floor)
    # A trial that errors is made again.
    scored = sum(len(baseline.trials) for baseline in known.values())
    return calls * (1 + sum(baseline.errors for baseline in known.values()) / max(scored, 1))


def _is_under_floor(suite: SuitePlan, known: Mapping[str, Baseline], usual_floor: float) -> bool:
    counted_cases = (item for item in suite.selections if item.key in known and not item.case.known_failure)
    means = [known[item.key].mean for item in counted_cases]
    floor = usual_floor if suite.settings.floor is None else suite.settings.floor
    return bool(means) and not suite.settings.safety and fmean(means) < floor


def _bill(trials: float, requests: float | None, cost: float | None) -> str:
    text = counted(round(trials), "trial")
    if requests is not None:
        text += f", {counted(round(requests), 'request')}"
    return text if cost is None else f"{text}, {dollars(cost)}"


def _first_few(names: Sequence[str]) -> str:
    more = f", and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(map(one_line, names[:MAX_LISTED])) + more


def render(plan: Plan) -> str:
    detectable: list[tuple[str, ...]] = [("", "cases", "mean", "sd", "the gate", "1.96*sd*sqrt(2/n)")]
    needed = [("", "cases for the gate", "by that rule", "or runs of both versions on today's cases")]
    for suite in plan.suites:
        name = one_line(suite.name) + (" *" if suite.assumed else "")
        mean = "-" if suite.mean is None else f"{suite.mean:.2f}"
        figures = (f"{figure:.2f}" for figure in (suite.spread, suite.smallest_drop, suite.common_rule))
        detectable.append((name, f"{suite.cases:,}", mean, *figures))
        runs = f"{suite.runs_needed:,} ({_bill(suite.calls_needed, suite.requests_needed, suite.cost_needed)})"
        needed.append((name, f"{suite.cases_needed:,}", f"{suite.common_rule_cases:,}", runs))
    lines = ["The smallest drop in the mean that can be seen", *table(detectable)]
    lines += ["  The gate's figure is for a slip spread over all cases, caught 4 times in 5. Broken cases show far"]
    lines += ["  sooner, though the rule takes them for noise. The rule's figure is caught about half the time."]
    if any(suite.assumed for suite in plan.suites):
        lines += ["  * Typical noise is assumed. Measure it with: proctor run --record"]
    lines += ["", f"To see a change of {plan.change:g} (for the gate, set drop = {plan.change:g})", *table(needed), ""]
    cost = None if plan.cost_a_call is None else plan.calls_a_pull_request * plan.cost_a_call
    unknown = " (the price of a request is unknown)" if plan.cost_a_call is None else ""
    month = _bill(plan.calls_a_month, plan.requests_a_month, plan.cost_a_month)
    lines += [
        f"A harmless pull request: about {_bill(plan.calls_a_pull_request, plan.requests_a_pull_request, cost)}",
        f"{plan.pull_requests:,} of them a month: about {month}{unknown}",
        "That is if each touches every case. A case that kept answers show to be untouched costs nothing.",
    ]
    if plan.flaky:
        lines += ["", f"{counted(len(plan.flaky), 'flaky case')}, where most reruns go:"]
        lines += ["  " + _first_few([f"{key} {tally}" for key, tally in plan.flaky.items()])]
    if plan.always_fail:
        lines += ["", f"{counted(len(plan.always_fail), 'case')} never passed, and so can show no regression:"]
        lines += ["  " + _first_few(plan.always_fail)]
    if plan.always_pass:
        lines += ["", f"{counted(len(plan.always_pass), 'case')} never failed: the best guards, but blind to any gain."]
    return "\n".join(lines)
