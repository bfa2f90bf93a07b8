"""The evidence that a red gate's report gives on each finding that blocks. It takes no further trial."""

from collections.abc import Iterator, Mapping
from itertools import islice

from proctor.ci.answers import may_quote_requests
from proctor.contrast.groups import MOST_TRIALS, contrasts_of, for_a_report
from proctor.contrast.kept import as_trial
from proctor.contrast.sides import CaseSides
from proctor.gate.plan import GatePlan
from proctor.gate.reuse.kept import Kept
from proctor.gate.reuse.screening import Screening
from proctor.results.contrast import Contrast
from proctor.results.findings import Finding, FindingKind
from proctor.results.run import CaseResult
from proctor.runner.session import Measurement
from proctor.verdict.decide import decide

_CONFIRMED: tuple[FindingKind, ...] = (
    "safety", "pinned", "strict", "regressed", "worse-on-same-answers", "tool-fails", "errors-more",
    "worse-than-accepted", "check-fails", "drifted", "bar",
)  # fmt: skip
_ON_NO_ONE_CASE: tuple[FindingKind, ...] = ("slip", "drift", "floor", "undecided")
"""These name only suspects, or no case at all. They are explained where nothing else is."""
_WORSE = ("regressed", "failed", "drifted")
"""A case that blocks only because it was edited has no worse trials to explain."""


def find_contrasts(
    measurement: Measurement,
    plan: GatePlan,
    screening: Screening,
    cases: Mapping[str, CaseResult],
    findings: list[Finding],
) -> list[Contrast]:
    verdict = decide(findings)
    if verdict not in ("fail", "error"):
        return []
    log, trials = measurement.log, measurement.trials
    log.index()

    def kept_of(key: str) -> list[Kept]:
        """Where the change's trials went on from only some of main's, those are the ones to compare with."""
        like = screening.cases[key].like if key in screening.cases else []
        return like or (screening.kept[key].all if key in screening.kept else [])

    def read(key: str) -> CaseSides:
        change, base = (list(islice(log.trials(key, control=side), MOST_TRIALS)) for side in (False, True))
        if not trials.scored(key, control=True):
            item = plan.versions.on_base.get(key, trials.selections[key])
            aliases = measurement.session.project.config.agents[trials.selections[key].agent].aliases
            base = [as_trial(key, one.answers, one.outcome, item.testing_roles, aliases) for one in kept_of(key)]
            log.set_kept_trials(key, base)
        return CaseSides(key, base, change).with_tools_renamed(plan.edits.renamed_tools)

    def explain(finding: Finding) -> Iterator[Contrast]:
        troubled = (key for key, case in cases.items() if case.reason and case.status != "known-failure")
        outcomes = {
            key: trials.outcomes(key)
            for key in finding.cases or troubled
            if key in trials.selections and not trials.selections[key].held_out and trials.outcomes(key)
            if trials.scored(key, control=True) or kept_of(key)
            if finding.kind != "bar" or (cases[key].status in _WORSE if key in cases else trials.scored(key))
        }
        may_quote, is_confirmed = may_quote_requests(plan.base_config), finding.kind in _CONFIRMED
        for contrast in contrasts_of(finding.kind, outcomes, read, is_confirmed=is_confirmed):
            if is_confirmed or contrast.diffs:
                yield for_a_report(contrast, may_quote=may_quote)

    blocking = [finding for finding in findings if finding.level == verdict]
    found = [one for finding in blocking if finding.kind in _CONFIRMED and finding.cases for one in explain(finding)]
    others = [finding for finding in blocking if finding.kind in _ON_NO_ONE_CASE]
    return found or [one for finding in others[:1] for one in explain(finding)]
