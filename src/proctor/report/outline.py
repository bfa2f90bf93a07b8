"""The sentences of a report, which every format shares."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct

from proctor.results.findings import Finding
from proctor.results.run import CaseResult, GroupScore, RequestCounts, Run, SuiteResult
from proctor.results.spending import Measure, Spending, one_trial_of_each
from proctor.text.display import one_line
from proctor.text.wording import counted, dollars, join
from proctor.transcripts.transcript import ModelUse

_LOWEST_GROUPS = 3
_LEVELS = ("fail", "error", "warn", "info")
_MEASURES: tuple[Measure, ...] = get_args(Measure)
_ABOUT_THE_LANE = ("slip", "drift")
"""Findings whose message is a whole sentence, though they name cases."""
_ABOUT_THE_RULES = ("bar", "acceptance")
"""Findings on what the change did to its own cases and settings, and not on how any case scored."""
_QUIET = ("flaky", "known-failure", "accepted")
"""Findings on failures that are no news."""
_EXPECTED = ("known-failure", "accepted")
"""The statuses of cases that were known to fail."""


class CaseLine(Struct, frozen=True):
    """A case as a report lists it under a finding."""

    name: str
    movement: str = ""
    reason: str = ""


def sentence(finding: Finding) -> str:
    """Say what a finding found, such as "2 cases regressed"."""
    if finding.cases and finding.kind not in _ABOUT_THE_LANE:
        return f"{counted(len(finding.cases), 'case')} {finding.text}"
    return finding.text


def is_about_the_rules(finding: Finding) -> bool:
    return finding.kind in _ABOUT_THE_RULES


def ordered_findings(run: Run) -> list[Finding]:
    """Sort the findings for a report: edits to the cases and settings first, and then the worst."""
    return sorted(run.findings, key=lambda item: (item.kind not in _ABOUT_THE_RULES, _LEVELS.index(item.level)))


def is_beside_the_point(finding: Finding, run: Run) -> bool:
    """Whether a finding lists failures that are no news, in a report that has a red verdict to explain."""
    return finding.kind in _QUIET and run.verdict in ("fail", "error")


def headline(run: Run) -> str:
    """Give the main reason for the verdict in one sentence."""
    deciding = [finding for finding in run.findings if finding.level == run.verdict]
    if deciding:
        # A stop is the cause of the errors that follow from it.
        stops = [finding for finding in deciding if finding.kind == "stopped"]
        return sentence((stops or deciding)[0])
    if run.verdict == "not-needed":
        return "Nothing that this lane watches has changed"
    cases = run.cases.values()
    if cases and all(case.untouched for case in cases):
        return f"This change touches no {'chosen case' if run.is_narrowed else 'case'}"
    passing = sum(case.passes > 0 and case.passes == case.tally.runs for case in cases)
    text = f"{counted(passing, 'chosen case' if run.is_narrowed else 'case')} passed"
    return text if passing == len(cases) else f"{text}, of {len(cases):,}"


def bill(uses: Sequence[ModelUse]) -> str:
    """Say what was paid for, such as "8 requests (412 reused), 9,300 tokens, $0.02"."""
    requests = RequestCounts.of(uses)
    parts = [counted(requests.live, "request") + (f" ({requests.reused:,} reused)" if requests.reused else "")]
    paid = [use for use in uses if use.live_calls]
    tokens = [use.usage.total - use.saved_tokens for use in paid if use.usage]
    if paid and len(tokens) == len(paid):
        parts.append(counted(sum(tokens), "token"))
    costs = [use.cost for use in uses if use.cost is not None]
    return ", ".join([*parts, dollars(sum(costs)) if len(costs) == len(uses) else "cost unknown"])


def spending(run: Run) -> str:
    """Say what the run took, such as "47 trials, 255 requests, 310,200 tokens, $0.11, 19 s"."""
    trials = counted(run.agent_calls, "trial")
    if run.control_calls:
        trials += f" ({run.control_calls:,} on the base)"
    seconds = f"{run.seconds:.0f} s" if run.seconds >= 10 else f"{run.seconds:.1f} s"
    return ", ".join([trials, bill(run.uses), seconds] if run.uses else [trials, seconds])


def _amount(spending: Spending, measure: Measure) -> str:
    amount = spending.amount(measure)
    if amount is None:
        return "unknown"
    if measure == "cost":
        return dollars(amount)
    return f"{amount:,.0f}" if amount >= 100 or measure == "tokens" else f"{round(amount, 1):g}"


def _beside(now: Spending, before: Spending | None, source: str) -> str:
    """List the known amounts, such as "12 requests (baseline 10), $0.04 (baseline $0.03)"."""
    parts = []
    for measure in _MEASURES:
        amount = _amount(now, measure)
        # Steps are mostly just the requests.
        if now.amount(measure) is None or (measure == "steps" and now.steps == now.requests):
            continue
        unit = "" if measure == "cost" else f" {measure.removesuffix('s') if amount == '1' else measure}"
        parts.append(amount + unit + (f" ({source} {_amount(before, measure)})" if before else ""))
    return ", ".join(parts)


def suite_spending(run: Run, suite: SuiteResult) -> str:
    """Say what the agent spends on one trial of each case, beside the baseline. It is empty if that is unknown."""
    if not (spending := suite.spending):
        return ""
    cases = "each case" if spending.cases == len(suite.cases) else f"{spending.cases:,} of the cases"
    source = "baseline" if any(case.baseline for case in suite.cases) else "base"
    is_cached = spending.now.cost and any(use.usage and use.usage.cache_read_tokens for use in run.uses)
    uncached = ", without cache discounts" if is_cached else ""
    return f"the agent, for one trial of {cases}{uncached}: {_beside(spending.now, spending.before, source)}"


def movement(case: CaseResult) -> str:
    """Say how often a case passed before and now, such as "5/5 -> 0/7 (base today 6/6)"."""
    text = f"{case.baseline} -> {case.tally}" if case.baseline else str(case.tally)
    if case.control:
        also = ", fails too" if (case.safety or case.pinned) and case.control.passes < case.control.runs else ""
        text += f" (base today {case.control}{also})"
    return text + (f", {case.errors} errored" if case.errors else "")


def case_lines(finding: Finding, cases: dict[str, CaseResult]) -> list[CaseLine]:
    """List the cases of a finding. Held-out cases are only counted."""
    if finding.kind in _ABOUT_THE_RULES:
        return [CaseLine(key) for key in finding.cases]
    lines = []
    held_out = 0
    for key in finding.cases:
        case = cases.get(key)
        if case is None:
            lines.append(CaseLine(key))
        elif not case.runs:
            continue  # the run was stopped before it, which says nothing of this case
        elif case.held_out:
            held_out += 1
        elif finding.kind == "cost" and case.spending:
            now, before = one_trial_of_each([case.spending.now]), one_trial_of_each([case.spending.before])
            lines.append(CaseLine(key, _beside(now, before, "was")))
        else:
            lines.append(CaseLine(key, movement(case), case.reason))
    if held_out:
        lines.append(CaseLine(f"({counted(held_out, 'held-out case')})"))
    return lines


def baseline_age(run: Run) -> str:
    """Say how old the baseline is, such as "2 days old". The text is empty if there is none."""
    if not run.comparison or not run.comparison.recorded:
        return ""
    days = (run.started - run.comparison.recorded).days
    return f"{counted(days, 'day')} old" if days > 0 else "from today"


def score(suite: SuiteResult | GroupScore) -> str:
    """Give a suite's or a group's mean score with its margin of error."""
    return "no score" if suite.mean is None or suite.margin is None else f"{suite.mean:.2f} ±{suite.margin:.2f}"


def other_scores(suite: SuiteResult) -> Iterator[str]:
    """Yield the scores that qualify a suite's mean: the one corrected for the judge, and that of the held-out cases."""
    if suite.corrected:
        yield str(suite.corrected)
    if suite.held_out_mean is not None and suite.tuned_mean is not None:
        gap = suite.held_out_mean - suite.tuned_mean
        yield f"tuned {suite.tuned_mean:.2f}, held out {suite.held_out_mean:.2f}: a gap of {gap:+.2f}"


def lowest_groups(suite: SuiteResult) -> str:
    """Name the few kinds and tags that score lowest. The text is empty if none is under the suite's own mean."""
    mean = suite.mean if suite.tuned_mean is None else suite.tuned_mean
    low = [group for group in suite.groups if round(group.mean, 2) < round(mean or 0.0, 2)][:_LOWEST_GROUPS]
    named = [f"{group.by} {group.name} {group.mean:.2f} ({counted(group.cases, 'case')})" for group in low]
    return f"lowest: {', '.join(named)}" if named else ""


def statistics(suite: SuiteResult) -> str:
    """Give a suite's spread, standard error and pass^k. The text is empty if it has no score."""
    if not (summary := suite.summary):
        return ""
    rounds = str(len(summary.pass_k))
    repeats = ""
    if rounds != "1" and suite.hard_checks_tell:
        repeats = f", pass^{rounds} {summary.pass_k[rounds]:.2f}, pass@{rounds} {summary.pass_at_k[rounds]:.2f}"
    return f"spread {summary.spread:.2f}, standard error {summary.standard_error:.3f}{repeats}"


def has_risen_in_spending(run: Run, suite: SuiteResult) -> bool:
    """Whether a rise in spending was found that takes in this suite, so that its amounts are no mere detail."""
    rises = (finding for finding in run.findings if finding.kind == "cost" and not finding.cases)
    return any(not finding.suites or suite.name in finding.suites for finding in rises)


def bills_by_role(run: Run) -> str:
    """Say what each role's requests cost. The text is empty unless there are several roles."""
    roles = dict.fromkeys(use.role for use in run.uses)
    bills = (f"{role}: {bill([use for use in run.uses if use.role == role])}" for role in roles)
    return f"Paid for the role {'; for '.join(bills)}." if len(roles) > 1 else ""


def _too_small_to_notice(run: Run) -> str:
    """Say what a run of this size could have missed. A red gate has noticed something, and needs no such remark."""
    if run.comparison is None:
        noise = {suite.name: f"under {suite.summary.noise:.2f}" for suite in run.suites if suite.summary}
        if not noise:
            return ""
        sizes = join(size if len(run.suites) == 1 else f"{size} in {name}" for name, size in noise.items())
        return f"In the mean alone, a change {sizes} is noise at this size."
    drop = run.comparison.smallest_drop
    if drop is None or run.verdict not in ("pass", "warn"):
        return ""
    cases = "every case that was tested live" if any(case.untouched for case in run.cases.values()) else "every case"
    size = f" (a drop under {drop:.2f})" if drop < 1 else ""
    return f"This run was too small to notice {cases} getting a little worse{size}."


def untouched_note(run: Run) -> str:
    """Say how many cases make the requests that main made, and what the run paid. It is empty if none does."""
    cases = run.cases
    if not (untouched := sum(case.untouched for case in cases.values())):
        return ""
    verb = "is" if untouched == 1 else "are"
    cost = "cost unknown" if run.cost is None else dollars(run.cost)
    paid = f"{counted(run.model_requests.live, 'request')}, {cost}"
    return f"{untouched:,} of {counted(len(cases), 'case')} {verb} untouched by this change. {paid}."


def closing_notes(run: Run) -> Iterator[str]:
    """Yield the remarks that end a report: what the run could have missed, and how it was measured."""
    if run.is_narrowed:
        how = f" by {one_line(shlex.join(run.narrowed_by), 100)}" if run.narrowed_by else ""
        yield f"This run was narrowed{how}, so it says nothing of the other cases."
    if untouched := untouched_note(run):
        yield untouched
    comparison = run.comparison
    if comparison and comparison.net is not None and any(finding.kind == "fixed" for finding in run.findings):
        yield f"Net change in the share of trials that pass: {comparison.net:+.2f}."
    if limit := _too_small_to_notice(run):
        yield limit
    cases = [case for suite in run.suites for case in suite.cases]
    errors = Counter(case.error for case in cases if case.errors and case.error and case.status != "errored")
    if errors:
        [(error, count)] = errors.most_common(1)
        yield f"Trials errored in {counted(count, 'case')} that also had scored ones: {error}"
    for use in run.uses:
        if use.failovers:
            yield f'The role "{use.role}" failed over to {use.route} for {counted(use.failovers, "request")}.'
    if run.replayed:
        yield "Model answers were replayed from evals/_recordings."
    if run.shard:
        yield f"This is shard {run.shard[0]}/{run.shard[1]}. Floors, errors and spending wait for `proctor merge`."
    if run.advisory:
        yield "This lane is advisory: it reports, and never blocks."


def first_to_look_at(run: Run) -> CaseResult | None:
    """Return the case to read first. In a red run that is one which blocks, and it is never a known failure."""
    cases = run.cases
    findings = sorted(run.findings, key=lambda finding: _LEVELS.index(finding.level))
    if run.verdict in ("fail", "error"):
        findings = [finding for finding in findings if finding.level == run.verdict]
    for finding in findings:
        if finding.kind in ("acceptance", "fixed"):
            continue
        keys = finding.cases
        if not keys and finding.kind in ("floor", "slip", "drift", "errors", "stopped"):
            suites = [suite for suite in run.suites if not finding.suites or suite.name in finding.suites]
            scored = [case for suite in suites for case in suite.cases if case.errors or finding.kind != "errors"]
            keys = [case.key for case in sorted(scored, key=lambda case: case.mean or 0.0)]
        for key in keys:
            if key in cases and cases[key].reason and cases[key].status not in _EXPECTED:
                return cases[key]
    # With nothing to explain, a case that lost marks in a soft check is still worth reading.
    others = () if run.verdict in ("fail", "error") else cases.values()
    return next((case for case in others if case.reason and case.status == "passed"), None)


def next_commands(run: Run) -> list[list[str]]:
    """List the commands that lead on from a report, each as the arguments of `proctor`."""
    is_blamed_on_a_change = run.verdict == "fail" and bool(run.comparison and run.comparison.base)
    commands = [["why"]] if is_blamed_on_a_change and not run.causes else []
    if case := first_to_look_at(run):
        commands.append(["show", case.key, *["--base"] * (is_blamed_on_a_change and not case.is_new)])
    return commands
