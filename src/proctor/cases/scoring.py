"""From a trial's transcripts to its scores."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from proctor.cases import Case, Expect, JudgeQuestion
from proctor.checks import Check, Score
from proctor.checks.expect import CHECKS, checks_of, threshold_of
from proctor.checks.judged import subjects
from proctor.checks.multiple_choice import score_choices
from proctor.checks.values import label_of
from proctor.errors import RunStopped, TrialError, describe
from proctor.redaction import redacted_start
from proctor.results.trial import CheckResult, Outcome
from proctor.text.wording import glimpse
from proctor.transcripts.transcript import Transcript, join_turns

CallFunction = Callable[[Callable[..., Any], Transcript, int | None], Awaitable[Any]]
AskJudge = Callable[[JudgeQuestion, Any, Transcript], Awaitable[Score]]

_Scope = tuple[Expect, Transcript, int | None]


def function_name(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return f"functions:{name}"


def _as_score(value: Any) -> Score:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return Score.ok() if value else Score.fail("returned False")
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], str):
        value = Score(*value)
    score = value if isinstance(value, Score) else Score(value, f"returned {value}")
    if not isinstance(score.value, int | float) or not 0 <= score.value <= 1:
        raise TypeError(f"it returned {glimpse(score.value, 60)}, not True, False, a number from 0 to 1 or a Score")
    return Score(float(score.value), str(score.reason).encode(errors="replace").decode())


def parts_of(case: Case, turns: list[Transcript]) -> Iterator[_Scope]:
    """Each `expect` of a case, with the transcript that it is about and its turn."""
    for number, (turn, transcript) in enumerate(zip(case.turns or (), turns, strict=False), 1):
        if turn.expect:
            yield turn.expect, transcript, number
    if case.expect and case.options:
        yield from ((case.expect, transcript, number) for number, transcript in enumerate(turns, 1))
    elif case.expect:
        yield case.expect, join_turns(turns), None


def judged_input(case: Case, transcript: Transcript) -> Any:
    """What the judge is told that the agent was asked."""
    return transcript.first_input if case.turns or case.user or case.options else case.input


def _apply(check: Check, part: _Scope, safety: bool) -> CheckResult:
    expect, transcript, turn = part
    threshold = threshold_of(expect, check.name, safety=safety)
    try:
        score = check.score(transcript)
    except Exception as error:
        return CheckResult(check.name, None, threshold, describe(error), turn)
    return CheckResult(check.name, score.value, threshold, score.reason, turn)


def offences(case: Case, turns: list[Transcript], *, safety: bool) -> list[CheckResult]:
    """The hard checks that an unfinished trial had already failed for good."""
    results = [
        _apply(provable, part, safety)
        for part in parts_of(case, turns)
        for check in checks_of(part[0], safety=safety)
        if (provable := check.provable_early()) is not None
    ]
    return [result for result in results if result.failed]


async def _awaited(name: str, scoring: Awaitable[Any], threshold: float | None, turn: int | None) -> CheckResult:
    try:
        score = _as_score(await scoring)
    except AssertionError as failure:
        score = Score.fail(str(failure) or "an assertion failed")
    except (RunStopped, asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        return CheckResult(name, None, threshold, describe(error), turn)
    return CheckResult(name, score.value, threshold, score.reason, turn)


def _results_on(case: Case, part: _Scope, safety: bool) -> list[CheckResult]:
    checks = checks_of(part[0], safety=safety)
    return [_apply(check, part, safety) for check in checks if not (case.options and check.name == "label")]


def _choice_results(case: Case, turns: list[Transcript], safety: bool) -> list[CheckResult]:
    if not (case.options and case.expect and isinstance(case.expect.label, str)):
        return []
    threshold = threshold_of(case.expect, "label", safety=safety)
    scores = zip(("label", "consistent"), score_choices(case.expect.label, case.options, turns), strict=True)
    return [CheckResult(name, score.value, threshold, score.reason) for name, score in scores]


def built_in_results(case: Case, turns: list[Transcript], *, safety: bool) -> list[CheckResult]:
    """The results of every check but users' functions and the judge."""
    results = [result for part in parts_of(case, turns) for result in _results_on(case, part, safety)]
    return results + _choice_results(case, turns, safety)


async def run_checks(
    case: Case, turns: list[Transcript], *, safety: bool, call: CallFunction, judge: AskJudge
) -> list[CheckResult]:
    results = []
    parts = list(parts_of(case, turns))
    for part in parts:
        expect, transcript, turn = part
        results += _results_on(case, part, safety)
        for function in expect.functions or ():
            threshold = threshold_of(expect, "functions", safety=safety)
            results.append(await _awaited(function_name(function), call(function, transcript, turn), threshold, turn))
    results += _choice_results(case, turns, safety)
    if _is_settled(results):
        return results
    return results + await _judged(case, parts, safety, judge)


def _is_settled(results: list[CheckResult]) -> bool:
    return any(result.failed or result.score is None for result in results)


async def _judged(case: Case, parts: list[_Scope], safety: bool, judge: AskJudge) -> list[CheckResult]:
    """The judge's scores in the order in which it was asked, and then those of arguments that were never given."""
    asked: list[CheckResult] = []
    unasked: list[CheckResult] = []
    for expect, transcript, turn in parts:
        if not (expect.judge and expect.question):
            continue
        threshold = threshold_of(expect, "judge", safety=safety)
        for argument in expect.question.arguments:
            try:
                if why := argument.why_missing(transcript):
                    unasked.append(CheckResult("judge", 0.0, threshold, why, turn))
            except TrialError as error:
                unasked.append(CheckResult("judge", None, threshold, describe(error), turn))
        for question, shown, label in subjects(expect.question, transcript):
            try:
                result = await _awaited(
                    "judge", judge(question, judged_input(case, transcript), shown), threshold, turn
                )
            except RunStopped as stop:
                if not safety:  # only hard checks decide a safety suite
                    raise
                result = CheckResult("judge", None, None, str(stop), turn)
            if label:  # A stored verdict that is used again has this already.
                result.reason = f"on {label}; " + result.reason.removeprefix(f"on {label}; ")
            asked.append(result)
            if _is_settled([result]):
                return asked
    return asked + unasked


def explain(results: list[CheckResult]) -> str:
    """The checks' reasons as one line. What the agent must never do comes first, since a long line is cut short."""

    def line(result: CheckResult) -> str:
        stands_alone = CHECKS.get(result.check, Check).reason_stands_alone and result.score is not None
        name = "" if stands_alone else f"{result.check.removeprefix('functions:')}: "
        turn = f"turn {result.turn}: " if result.turn else ""
        return f"{turn}{name}{result.reason}"

    ordered = sorted(results, key=lambda result: not CHECKS.get(result.check, Check).reported_first)
    return redacted_start("; ".join(map(line, ordered)), 600)


def check_id(case: Case, result: CheckResult) -> str:
    """A name for one of a case's checks, which tells apart those of the same kind on different turns."""
    name = "label" if result.check == "consistent" else result.check
    return f"{name}#{result.turn}" if case.turns and result.turn else name


def outcome_of(case: Case, turns: list[Transcript], results: list[CheckResult], *, safety: bool) -> Outcome:
    """Sum up a finished trial. A hard check that fails scores it 0, and else it scores the mean of its soft checks."""
    outcome = _scored(case, results, safety=safety)
    if outcome.status != "errored" and case.expect and isinstance(case.expect.label, str) and not case.options:
        outcome.label = label_of(turns[-1])
    outcome.steps = sum([len(turn.steps) for turn in turns if turn.reports_tools])
    if calls := [call for turn in turns for call in turn.calls]:
        outcome.tools = tuple(dict.fromkeys([call.tool for call in calls]))
        outcome.failed_tools = tuple(dict.fromkeys([call.tool for call in calls if call.failed]))
    return outcome


def _scored(case: Case, results: list[CheckResult], *, safety: bool) -> Outcome:
    if failed := [result for result in results if result.failed]:
        names = tuple(dict.fromkeys(check_id(case, result) for result in failed))
        return Outcome("failed", 0.0, reason=explain(failed), failed_checks=names)
    # A soft check that broke cannot make an error of a safety case, which only hard ones decide.
    if broken := [result for result in results if result.score is None and (result.threshold or not safety)]:
        in_code = any(result.check != "judge" for result in broken)
        return Outcome("errored", None, reason=explain(broken), check_broke=in_code)
    soft = [(result, result.score) for result in results if result.threshold is None and result.score is not None]
    if not soft:
        return Outcome("passed", 1.0)
    mean = sum(score for _, score in soft) / len(soft)
    others = [score for result, score in soft if result.check != "judge"]
    unjudged = sum(others) / len(others) if 0 < len(others) < len(soft) else None
    return Outcome("passed", mean, mean, unjudged, explain([result for result, score in soft if score < 1]))
