"""Scoring a made-up transcript with every check that needs no model, and keeping note of those that do."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from proctor.agents.capture import refusing_model_requests
from proctor.cases import Case, JudgeQuestion
from proctor.cases.scoring import CallFunction, built_in_results, check_id, function_name, outcome_of, run_checks
from proctor.checks import Score
from proctor.judge.prompt import write_question
from proctor.results.trial import Outcome
from proctor.transcripts.answers import plain
from proctor.transcripts.transcript import Transcript
from proctor.user_code.calling import wants

_SLACK = 1e-9


class Scored(NamedTuple):
    """The outcome is what it would be if each check that could not be run gave full marks."""

    outcome: Outcome
    for_the_judge: list[str]
    """What the judge would have been asked. It is empty in a safety suite, where the judge decides nothing."""
    not_run: dict[str, str]
    """Why each of the project's functions was not run, by the name of its check."""

    def is_worse_than(self, score: float, *, safety: bool) -> bool:
        """Whether a run would show a difference from a passing trial with this score."""
        if self.outcome.status != "passed":
            return True
        return not safety and (self.outcome.score or 0) < score - _SLACK


def failing_checks(case: Case, turns: list[Transcript], *, safety: bool) -> list[str]:
    """The built-in checks that fail, break or lose marks. It is quick, and runs none of the project's functions."""
    return [
        check_id(case, result)
        for result in built_in_results(case, turns, safety=safety)
        if result.score is None or result.failed or (result.threshold is None and not safety and result.score < 1)
    ]


class Scorer:
    """Runs checks on one case's behalf. A function that has once asked for a model is not called again."""

    def __init__(self, call: CallFunction | None, *, has_fixture: bool = False) -> None:
        """`call` runs one of the project's functions, and gives it the live fixture only if `has_fixture`.

        It is None once the case's code has cost a worker.
        """
        self._call = call
        self._has_fixture = has_fixture
        self._asks_a_model: list[Callable[..., Any]] = []

    async def score(self, case: Case, turns: list[Transcript], *, safety: bool) -> Scored:
        questions: list[str] = []
        not_run: dict[str, str] = {}

        async def judge(question: JudgeQuestion, input: Any, transcript: Transcript) -> Score:
            if not safety:
                questions.append(write_question(question, plain(input), transcript))
            return Score.ok()

        async def call(function: Callable[..., Any], transcript: Transcript, turn: int | None) -> Any:
            name = function_name(function)
            if self._call is None:
                not_run[name] = "the case's own code ended or hung its worker"
                return True
            if not self._has_fixture and wants(function, 1, "fixture"):
                not_run[name] = f"{name.partition(':')[2]} reads the live fixture"
                return True
            if function not in self._asks_a_model:
                with refusing_model_requests() as refused:
                    try:
                        # A copy, since a check may change what it is given, and other transcripts share its parts.
                        value = await self._call(function, plain(transcript, Transcript), turn)
                    except Exception:
                        if not refused:
                            raise
                if not refused:
                    return value
                self._asks_a_model.append(function)
            not_run[name] = f"{name.partition(':')[2]} asks a model"
            return True

        results = await run_checks(case, turns, safety=safety, call=call, judge=judge)
        await asyncio.sleep(0)  # a long audit must not keep its worker from showing that it is alive
        return Scored(outcome_of(case, turns, results, safety=safety), questions, not_run)
