"""The verdict on each case: the first row that fits decides."""

from proctor.cases import Selection
from proctor.results.findings import Finding, FindingKind, Level
from proctor.results.run import BaseRounds, CaseResult, CaseStatus, Tally
from proctor.results.trial import Outcome
from proctor.text.wording import join, quote
from proctor.verdict.evidence import Evidence, Rules
from proctor.verdict.spending import add_spending


def tally(outcomes: list[Outcome]) -> Tally:
    statuses = [outcome.status for outcome in outcomes]
    return Tally(statuses.count("passed"), len(statuses) - statuses.count("errored"))


_FAILED_WHEN_NEW = "failed with nothing to compare with. To land one that fails, give it `known_failure: REASON`"
_REGRESSIONS: tuple[FindingKind, ...] = (
    "tool-fails",
    "errors-more",
    "worse-than-accepted",
    "check-fails",
    "worse-on-same-answers",
)


def _lacks_scores(selection: Selection, case: CaseResult, evidence: Evidence) -> bool:
    """A safety or pinned case needs all its trials scored, and no later trial makes up for one that broke a check."""
    if not case.tally.runs or evidence.rulings.get(case.key) == "errors-unexplained":
        return True
    if not selection.guarded or not case.errors:
        return False
    broke_a_check = any(outcome.check_broke for outcome in evidence.outcomes[case.key])
    return broke_a_check or case.tally.runs < evidence.planned[case.key]


def _mostly_fails_untouched(key: str, evidence: Evidence) -> bool:
    outcomes = evidence.outcomes[key]
    return evidence.is_untouched(key) and tally([outcome.as_the_base_checks_it for outcome in outcomes]).mostly_fails


def _status(selection: Selection, case: CaseResult, evidence: Evidence, rules: Rules) -> CaseStatus:
    key, now = selection.key, case.tally
    failed_once = now.passes < now.runs
    named, ruling = evidence.named.get(key), evidence.rulings.get(key)
    if key in evidence.accepted:
        return "regressed" if ruling in _REGRESSIONS else "accepted"
    if failed_once and (rules.strict or (selection.guarded and ruling != "fails-on-main")):
        return "regressed" if named == "regressed" else "failed"
    if named == "regressed" or ruling in _REGRESSIONS:
        return "regressed"
    if ruling == "fails-when-new":
        return "failed"
    is_known = selection.case.known_failure or (case.baseline or case.control or Tally(0, 0)).mostly_fails
    # Trials that a stopped run never made could have saved the case.
    unmade = max(0, evidence.planned[key] - case.runs)
    if not rules.reruns and not is_known and now.runs and Tally(now.passes + unmade, now.runs + unmade).mostly_fails:
        return "failed"
    if _lacks_scores(selection, case, evidence):
        return "errored"
    if "undecided" in (named, ruling):
        return "undecided"
    if named == "base-moved" or (case.baseline and not is_known and _mostly_fails_untouched(key, evidence)):
        return "base-moved"
    if failed_once and (selection.case.known_failure or (is_known and now.mostly_fails and named != "fixed")):
        return "known-failure"
    return named or ("flaky" if failed_once else "passed")


def _rounded(values: list[float | None]) -> tuple[float | None, ...]:
    if all(value is None for value in values):
        return ()
    return tuple(None if value is None else round(value, 4) for value in values)


def case_result(selection: Selection, rounds: int, evidence: Evidence, rules: Rules) -> CaseResult:
    key, outcomes = selection.key, evidence.outcomes[selection.key]
    scored = [outcome for outcome in outcomes if outcome.status != "errored"]
    whole = scored[:rounds]
    case = CaseResult(
        id=selection.case.id,
        mean=sum([outcome.score or 0.0 for outcome in whole]) / len(whole) if whole else None,
        runs=len(outcomes),
        status="passed",
        key=key,
        hash=selection.hash,
        passes=sum([outcome.status == "passed" for outcome in scored]),
        rounds="".join(["1" if outcome.status == "passed" else "0" for outcome in whole]),
        errors=len(outcomes) - len(scored),
        acceptance=key in evidence.fitted,
        safety=selection.safety,
        pinned=bool(selection.case.pinned),
        held_out=selection.held_out,
        kind=selection.case.kind,
        tags=selection.case.tags or [],
        is_new=key in evidence.new,
        untouched=evidence.is_untouched(key),
        errors_weighed=key in evidence.errors_weighed,
        failed_base_checks_only=sum([outcome.fails_base_checks_only for outcome in scored]),
    )
    if soft := _rounded([outcome.soft for outcome in whole]):
        case.soft, case.unjudged = soft, _rounded([outcome.unjudged for outcome in whole])
        case.judged = selection.case.is_judged
    if models := {outcome.model for outcome in whole if outcome.model}:
        case.model = ", ".join(sorted(models))
    if key in evidence.baselines:
        case.baseline = evidence.baselines[key].tally
    if evidence.control.get(key):
        case.control = tally(evidence.control[key])
    if evidence.base_rounds.get(key) and whole:
        on_base = [outcome.score or 0.0 for outcome in evidence.base_rounds[key]]
        case.base_rounds = BaseRounds(on_base, [outcome.as_the_base_checks_it.score or 0.0 for outcome in whole])
    add_spending(case, selection, evidence, rules.prices)
    case.status = _status(selection, case, evidence, rules)
    if (explained := [outcome for outcome in outcomes if outcome.reason]) and not selection.held_out:
        worst = min(explained, key=lambda outcome: (outcome.status != "failed", outcome.score or 0.0))
        case.reason = worst.reason
        case.error = next((outcome.reason for outcome in outcomes if outcome.status == "errored"), "")
    if evidence.rulings.get(key) == "tool-fails" and not selection.held_out:
        case.reason = f"{join(quote(tool) for outcome in scored for tool in outcome.failed_tools)} failed"
    elif evidence.rulings.get(key) in ("errors-more", "errors-unexplained"):
        case.reason = case.error
    return case


def _kind(case: CaseResult, evidence: Evidence, rules: Rules) -> FindingKind:
    """The finding that a case goes under: its status, or the rule that gave it that."""
    ruling = evidence.rulings.get(case.key)
    blocked = case.status in ("failed", "regressed")
    if case.status == "regressed" and evidence.named.get(case.key) != "regressed":
        return next((kind for kind in _REGRESSIONS if kind == ruling), "safety" if case.safety else "pinned")
    if blocked and case.safety:
        return "safety"
    if blocked and case.pinned:
        return "pinned"
    if case.status == "failed" and rules.strict:
        return "strict"
    if case.status == "errored" and case.tally.runs:
        return "unscored"
    if ruling == "fails-on-main" and case.status in ("flaky", "known-failure"):
        return "fails-on-main"
    assert case.status != "passed"
    return case.status


def case_findings(cases: list[CaseResult], evidence: Evidence, rules: Rules) -> list[Finding]:
    groups: dict[FindingKind, dict[str, None]] = {}  # the keys of each kind, in order and once each
    for case in (case for case in cases if case.status != "passed"):
        groups.setdefault(_kind(case, evidence, rules), {})[case.key] = None

    hard, soft = (evidence.decision.hard, evidence.decision.soft) if evidence.decision else (None, None)
    # A shard's figures are not the whole run's, and without them `merge` can say once what several shards found.
    to_decide = hard.calls_to_decide if hard and not rules.is_shard else None
    more = f"; about {to_decide} more trials would decide" if to_decide else ""
    hard_net, soft_net = (f" ({one.net:+.2f})" if one and not rules.is_shard else "" for one in (hard, soft))
    drift: Level = "fail" if rules.drift_blocks else "warn"
    rows: dict[FindingKind, tuple[Level, str]] = {
        "safety": ("fail", "failed a safety check"),
        "pinned": ("fail", "failed though pinned"),
        "strict": ("fail", "failed a hard check under --strict"),
        "regressed": ("fail", "regressed"),
        "worse-on-same-answers": ("fail", "regressed: the model's answers are main's, and the base passes on them"),
        "tool-fails": ("fail", "regressed: a tool fails that did not fail on the base"),
        "errors-more": ("fail", "regressed: trials error more often than on the base"),
        "worse-than-accepted": ("fail", "failed more often than was accepted"),
        "check-fails": ("fail", "regressed: a check fails that main passes"),
        "failed": ("fail", _FAILED_WHEN_NEW if rules.reruns else "failed"),
        "fails-on-main": (
            "warn",
            "failed though safety or pinned, as main does now and then. Main stays red until fixed",
        ),
        "base-moved": ("warn", "got worse, but on the base commit too: the base moved"),
        "undecided": (rules.undecided, f"stayed undecided when the reruns ended{more}"),
        "drifted": (drift, "drifted down in soft scores"),
        "errored": ("error", "had no scored trial"),
        "unscored": ("error", "had trials that could not be scored"),
        "known-failure": ("info", "failed, as known"),
        "accepted": ("info", "accepted"),
        "fixed": ("info", "fixed"),
        "flaky": ("info", "failed now and then"),
    }
    findings = []
    if hard and hard.outcome == "worse" and not hard.worse:
        suspects = list(groups.pop("undecided", ()))
        message = f"Hard checks pass less often across the cases{hard_net}, though no one case stands out."
        findings.append(Finding("slip", "fail", message, suspects))
    elif hard and hard.outcome == "base-moved" and "base-moved" not in groups:
        findings.append(
            Finding("slip", "warn", "Hard checks pass less often, but on the base commit too: the base moved.")
        )
    elif hard and hard.outcome == "undecided" and "undecided" not in groups:
        findings.append(Finding("slip", rows["undecided"][0], f"A small slip stayed undecided{more}."))
    if soft and soft.outcome == "worse" and "drifted" not in groups:
        findings.append(Finding("drift", drift, f"Soft scores drifted down across the cases{soft_net}."))
    elif soft and soft.outcome in ("base-moved", "undecided"):
        how = "on the base commit too: the base moved" if soft.outcome == "base-moved" else "but it stayed undecided"
        findings.append(Finding("drift", "warn", f"Soft scores look lower{soft_net}, {how}."))
    return findings + [Finding(kind, *row, list(groups[kind])) for kind, row in rows.items() if kind in groups]


def mean_of(cases: list[CaseResult]) -> float | None:
    means = [case.mean for case in cases if case.mean is not None]
    return sum(means) / len(means) if means else None
