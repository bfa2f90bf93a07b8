"""Scoring a stored trial again, with no agent and no fixture."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from proctor.cases import Case, Selection
from proctor.cases.placeholders import filled_case
from proctor.cases.scoring import AskJudge, function_name, run_checks
from proctor.checks import Score
from proctor.errors import TrialError
from proctor.results.trial import CheckResult, Trial
from proctor.transcripts.transcript import Transcript
from proctor.user_code.calling import wants


def filled_from(case: Case, trial: Trial) -> Case:
    """The case with the values that its placeholders had in a stored trial. One that is missing is a `TrialError`."""

    def value_of(name: str) -> Any:
        if name not in trial.values:
            raise TrialError(f"${{{name}}} was not stored with the trial; run the case again")
        return trial.values[name]

    return filled_case(case, value_of)


def case_as_run(selection: Selection, trial: Trial) -> Case:
    """The case as a page or a sheet shows it beside a stored trial. A placeholder with no stored value stays."""
    if not selection.has_placeholders:
        return selection.case
    return filled_case(selection.case, lambda name: trial.values.get(name, f"${{{name}}}"))


def stored_score(trial: Trial, check: str, turn: int | None) -> Score | None:
    """What a check said when the trial was made, if it gave a score."""
    for result in trial.checks:
        if result.check == check and turn in (None, result.turn) and result.score is not None:
            return Score(result.score, result.reason)
    return None


async def call_check(function: Callable[..., Any], transcript: Transcript, _: int | None, *, seconds: float) -> Any:
    """Run a check function that needs no fixture."""
    value = function(transcript)
    return await asyncio.wait_for(value, seconds) if inspect.isawaitable(value) else value


async def score_stored(case: Case, trial: Trial, *, safety: bool, judge: AskJudge, seconds: float) -> list[CheckResult]:
    """A filled case's checks on a stored trial. A function that needs the live fixture keeps its stored score."""

    async def call(function: Callable[..., Any], transcript: Transcript, turn: int | None) -> Any:
        if not wants(function, 1, "fixture"):
            return await call_check(function, transcript, turn, seconds=seconds)
        if score := stored_score(trial, function_name(function), turn):
            return score
        raise TrialError("it needs the live fixture; run the case again")

    return await run_checks(case, trial.turns, safety=safety, call=call, judge=judge)
