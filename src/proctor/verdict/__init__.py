"""The one verdict function: from trials and what they were compared with, to results and findings. All pure."""

from proctor.cases.selection import SuitePlan
from proctor.results import Finding, SuiteResult, Verdict
from proctor.verdict.cases import case_findings, case_result
from proctor.verdict.evidence import Evidence, Rules
from proctor.verdict.suites import label_counts, suite_findings, suite_result


def decide(plans: list[SuitePlan], evidence: Evidence, rules: Rules) -> tuple[list[SuiteResult], list[Finding]]:
    suites = []
    for plan in plans:
        # Every case has at least this many trials, whatever its results were, so their mean is fair.
        rounds = min(max(len(evidence.outcomes[item.key]), evidence.planned[item.key]) for item in plan.selections)
        cases = [case_result(item, rounds, evidence, rules) for item in plan.selections]
        ids = [case.id for case in cases]
        if len(set(ids)) < len(ids):
            for case, item in zip(cases, plan.selections, strict=True):
                case.id = case.id if item.home == plan.name else item.name
        suite = suite_result(plan, cases, label_counts(plan, evidence, rounds), rules)
        outcomes = [outcome for item in plan.selections for outcome in evidence.outcomes[item.key]]
        seconds = sorted(outcome.seconds for outcome in outcomes if outcome.status != "errored")
        suite.latency = round(seconds[len(seconds) // 2], 4) if seconds else None
        costs = [use.cost for outcome in outcomes for use in outcome.uses]
        suite.cost = sum(filter(None, costs)) if costs and None not in costs else None
        suite.baseline_mean = evidence.baseline_mean([item.key for item in plan.selections])
        suites.append(suite)
    findings = case_findings(suites, evidence, rules)
    if not rules.is_shard:
        complete = all(len(evidence.outcomes[key]) >= wanted for key, wanted in evidence.planned.items())
        findings += suite_findings(plans, suites, complete=complete)
    return suites, findings


def worst(findings: list[Finding]) -> Verdict:
    levels = {finding.level for finding in findings}
    return "fail" if "fail" in levels else "error" if "error" in levels else "warn" if "warn" in levels else "pass"
