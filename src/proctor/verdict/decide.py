"""The verdict. `run`, `gate`, lanes and merged shards all get theirs from `decide`."""

from collections.abc import Iterable

from msgspec import structs

from proctor.cases.selection import SuitePlan
from proctor.results.findings import Finding
from proctor.results.run import Run, SuiteResult, Verdict
from proctor.verdict.cases import case_findings
from proctor.verdict.evidence import Evidence, Rules
from proctor.verdict.suites import suite_findings, suite_part, suite_result

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "error", "warn")


def decide(findings: Iterable[Finding], *, needed: bool = True) -> Verdict:
    """The level of the worst finding. A lane that was not `needed` measured nothing, and only has remarks."""
    if not needed:
        return "not-needed"
    levels = {finding.level for finding in findings}
    return next((level for level in _WORST_FIRST if level in levels), "pass")


def _concerns(finding: Finding, suite: SuiteResult, keys: set[str]) -> bool:
    """Say whether a finding counts against a suite, whose cases have these keys."""
    if finding.suites:
        return suite.name in finding.suites
    if finding.kind == "floor":  # it was stored with no suites, and is known by the suite's own figures
        return (suite.mean or 0) < (suite.floor or 0)
    if finding.kind == "errors":
        return suite.trials.errored > 0
    if finding.kind == "bar" and any(key.startswith(f"{suite.name}/") for key in finding.cases):
        return True  # a case that was removed is no longer among the keys
    return not finding.cases or not keys.isdisjoint(finding.cases)


def suite_verdicts(run: Run) -> list[Verdict]:
    """Give each suite the run's verdict, leaving out the findings on other suites.

    If that leaves no suite with the run's own verdict, they all get it.
    """
    verdicts = []
    for suite in run.suites:
        keys = {case.key for case in suite.cases}
        verdicts.append(decide(finding for finding in run.findings if _concerns(finding, suite, keys)))
    return verdicts if run.verdict in verdicts else [run.verdict] * len(verdicts)


def with_findings(run: Run, findings: list[Finding]) -> Run:
    """The run with these findings in place of its own, and the verdict that follows from them."""
    return structs.replace(run, findings=findings, verdict=decide(findings, needed=run.verdict != "not-needed"))


def assess(plans: list[SuitePlan], evidence: Evidence, rules: Rules) -> tuple[list[SuiteResult], list[Finding]]:
    """Each suite's result, and what the rules find in the results."""
    suites = [suite_result(plan, [suite_part(plan, evidence, rules)], rules.floor) for plan in plans]
    findings = case_findings([case for suite in suites for case in suite.cases], evidence, rules)
    if not rules.is_shard:
        findings += suite_findings(plans, suites, complete=evidence.is_complete)
    return suites, findings
