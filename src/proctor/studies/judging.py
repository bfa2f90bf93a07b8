"""Many questions to the judge outside a run, side by side and under the project's budget."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from proctor.errors import RunStopped, SetupError, TrialError
from proctor.judge.judge import ROLE, Judge
from proctor.models.pool import Meter
from proctor.models.spending import total_uses
from proctor.project.config import CONFIG
from proctor.project.project import Project
from proctor.runner.local import local_executor
from proctor.runner.request import OnProgress, Progress
from proctor.transcript import ModelUse

Q = TypeVar("Q")
A = TypeVar("A")


@dataclass
class Answers(Generic[A]):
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
    if problems := project.config.table.problems([ROLE]):
        raise SetupError.of(problems[0].message, problems[0].fix, CONFIG)
    answers: Answers[A] = Answers()
    queue, errors, stopped = iter(questions.items()), 0, False

    async def work() -> None:
        nonlocal errors, stopped
        while not stopped and (item := next(queue, None)):
            meter = local.pool.meter(item[0], 1)
            try:
                answer = await ask(local.judge, meter, item[1])
                if any(use.failovers for use in meter.uses):
                    raise TrialError("The judge was down, and another model's verdict says nothing of it.")
                answers.given[item[0]] = answer
            except TrialError as error:
                answers.fault, errors = answers.fault or str(meter.note(error)), errors + 1
            except RunStopped as stop:
                # There is no run to resume: the judge's cache keeps what was paid for.
                answers.fault, stopped = str(stop).replace(" with --resume", ""), True
            answers.uses = total_uses([*answers.uses, *meter.uses])
            if on_progress:
                on_progress(Progress(len(answers.given) + errors, len(questions), 0, errors))

    async with local_executor(project) as local:
        await asyncio.gather(*(work() for _ in range(project.config.run.concurrency)))
    return answers
