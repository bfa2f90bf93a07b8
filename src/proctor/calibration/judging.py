"""Asks the judge many questions outside a run, several at a time and under the project's budget."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from proctor.errors import SetupError, TrialError
from proctor.files.layout import CONFIG, RECORDINGS
from proctor.judge.judge import ROLE, Judge
from proctor.models.answers.recordings import Recordings
from proctor.models.concurrency import for_each
from proctor.models.pool import Meter
from proctor.models.spending import BudgetSpent, total_uses
from proctor.project.project import Project
from proctor.results.progress import OnProgress, Progress
from proctor.transcripts.transcript import ModelUse

Q = TypeVar("Q")
A = TypeVar("A")


@dataclass
class Answers(Generic[A]):
    """The judge's answers, by the name of the question."""

    given: dict[str, A] = field(default_factory=dict)
    uses: list[ModelUse] = field(default_factory=list)
    fault: str | None = None
    """Why some are missing: what stopped the work, or else the first error."""


async def ask_each(
    project: Project,
    questions: Mapping[str, Q],
    ask: Callable[[Judge, Meter, Q], Awaitable[A]],
    on_progress: OnProgress | None = None,
) -> Answers[A]:
    """Call `ask` for each question. One on which the judge breaks is left out, and `fault` says why."""
    if problems := project.config.table.problems([ROLE]):
        raise SetupError.of(problems[0].message, problems[0].fix, CONFIG)
    answers: Answers[A] = Answers()
    errors = 0
    pool, judge = project.model_pool(), project.judge()
    recordings = Recordings(project.root / RECORDINGS, project.config.models.recordings, outside_trials=True)

    async def ask_one(name: str) -> None:
        nonlocal errors
        meter = pool.meter(name, 1)
        try:
            with recordings.on(meter):
                answer = await ask(judge, meter, questions[name])
            if any(use.failovers for use in meter.uses):
                raise TrialError("The judge was down, and another model's verdict says nothing of it.")
            answers.given[name] = answer
        except TrialError as error:
            answers.fault = answers.fault or str(meter.note(error))
            errors += 1
        finally:
            answers.uses = total_uses([*answers.uses, *meter.uses])
            if on_progress:
                on_progress(Progress(len(answers.given) + errors, len(questions), 0, errors))

    with project.inside():
        try:
            stop = await for_each(questions, ask_one, project.config.run.concurrency)
        finally:
            await pool.aclose()
    if stop:
        # There is no run to resume: the judge's cache keeps what was paid for.
        answers.fault = stop.without_resume if isinstance(stop, BudgetSpent) else str(stop)
    return answers
