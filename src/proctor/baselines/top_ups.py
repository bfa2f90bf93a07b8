"""Which cases of a top-up may become a baseline.

A recorded gate reruns what looks worse, and holds what it confirms. A top-up has no reruns, so it holds on suspicion:
that only leaves the baseline where it was until the next recorded run.
"""

from collections.abc import Iterable
from math import sqrt
from statistics import NormalDist, fmean, pvariance

from proctor.baselines.history import history_of
from proctor.baselines.pooling import SURPRISE, Baseline, find_baselines, hold_regressed
from proctor.baselines.renames import newest_results
from proctor.project.project import Project
from proctor.results.run import CaseResult, Run


def hold_top_up(project: Project, run: Run) -> None:
    """Mark the cases whose baseline must not move to this run."""
    history, hashes = history_of(project), {key: case.hash for key, case in run.cases.items()}
    cases = [case for suite in run.suites for case in suite.cases]
    newest = newest_results((other for other in history if other.id != run.id), hashes, project.selections)
    held_now = {key for key, case in newest.items() if case.held}
    # Were each top-up held only against the last, a case could sink by steps too small to notice.
    for with_top_ups in (True, False):
        earlier = (other for other in history if other.id != run.id and (with_top_ups or not other.top_up))
        baselines = find_baselines(earlier, hashes, run.judge, project.selections, project.selections)
        hold_regressed(run, baselines)
        pairs = [(case, baselines[case.key]) for case in cases if case.key in baselines and case.status != "accepted"]
        all_slipped = _has_slipped({case.key: (case, baseline) for case, baseline in pairs}.values())
        for case, baseline in pairs:
            is_still_worse = case.key in held_now and fmean(_scores(case, baseline)) < baseline.mean
            case.held |= (
                all_slipped or is_still_worse or _has_slipped([(case, baseline)]) or _has_broken(case, baseline)
            )
            if project.config.gate.cost == "block":
                case.used, case.rise_accepted = baseline.used, baseline.rise_accepted


def _scores(case: CaseResult, baseline: Baseline) -> list[float]:
    """The baseline of another version of the case knows only its hard checks."""
    return case.scores if baseline.checks is None else [float(mark) for mark in case.rounds]


def _has_slipped(pairs: Iterable[tuple[CaseResult, Baseline]]) -> bool:
    """Whether these cases together score lower than chance would often make them."""
    fall = variance = 0.0
    for case, baseline in pairs:
        now, before = _scores(case, baseline), baseline.scores
        fall += fmean(before) - fmean(now)
        variance += pvariance([*now, *before]) * (1 / len(now) + 1 / len(before))
    return variance > 0 and NormalDist().cdf(-fall / sqrt(variance)) <= SURPRISE


def _has_broken(case: CaseResult, baseline: Baseline) -> bool:
    """Whether something went wrong that never did in the baseline: a hard check, a tool or a trial's measurement."""
    tools = baseline.tools or {}
    has_new_tool_failure = any(
        calls.failures and not (tool in tools and tools[tool].failures) for tool, calls in case.tools.items()
    )
    has_new_failure = "0" in case.rounds and not baseline.tally.failures
    return has_new_failure or has_new_tool_failure or bool(case.errors and not baseline.errors)
