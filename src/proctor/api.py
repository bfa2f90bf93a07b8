"""What the commands do, as functions. Each that runs an agent has an async twin, and works inside a notebook."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from proctor.errors import Problem, SetupError
from proctor.models.settings import RecordingMode
from proctor.project.project import Project
from proctor.results import Run, Trial
from proctor.runner.loop import run_sync
from proctor.runner.request import OnProgress, RunRequest

Where = Project | Path | str
"""A project, or its folder."""


class RunOptions(TypedDict, total=False):
    """The command line's options, by the same names."""

    smoke: bool
    only: Sequence[str]
    runs: int
    concurrency: int
    record: bool
    resume: bool
    shard: tuple[int, int]
    strict: bool
    recordings: RecordingMode
    executor: Literal["local", "ray"]


class PlainRunOptions(RunOptions, total=False):
    route: str


class GateOptions(RunOptions, total=False):
    lane: str
    base: str


def _open(project: Where) -> Project:
    return project if isinstance(project, Project) else Project(project)


def _request(suites: Sequence[str], options: Any) -> RunRequest:
    only = options.get("only", ())
    return RunRequest(**options | {"suites": tuple(suites), "only": (only,) if isinstance(only, str) else tuple(only)})


async def lint_async(project: Where = ".") -> list[Problem]:
    from proctor.lint import find_problems
    from proctor.runner.local import local_executor

    try:
        opened = _open(project)
    except SetupError as error:
        return list(error.problems)
    async with local_executor(opened) as local:
        return await find_problems(opened, local.agent, advice=True)


def lint(project: Where = ".") -> list[Problem]:
    """Every error and warning that needs no model call."""
    return run_sync(lint_async(project))


async def run_async(
    *suites: str, project: Where = ".", on_progress: OnProgress | None = None, **options: Unpack[PlainRunOptions]
) -> Run:
    from proctor.runner.run import run_suites

    return await run_suites(_open(project), _request(suites, options), on_progress)


def run(
    *suites: str, project: Where = ".", on_progress: OnProgress | None = None, **options: Unpack[PlainRunOptions]
) -> Run:
    """Lint, run and score. A wrong setup raises `SetupError`; any verdict is returned."""
    return run_sync(run_async(*suites, project=project, on_progress=on_progress, **options))


async def gate_async(
    *suites: str, project: Where = ".", on_progress: OnProgress | None = None, **options: Unpack[GateOptions]
) -> Run:
    from proctor.gate.lane import gate_suites

    return await gate_suites(_open(project), _request(suites, options), on_progress)


def gate(
    *suites: str, project: Where = ".", on_progress: OnProgress | None = None, **options: Unpack[GateOptions]
) -> Run:
    """The same against the baseline, with reruns and trials of the base commit."""
    return run_sync(gate_async(*suites, project=project, on_progress=on_progress, **options))


def rescore(run: str = "last", *, project: Where = ".", record: bool = False) -> Run:
    """Score a stored run with today's checks and judge, without calling the agent."""
    from proctor.runner.rescore import rescore as score_again

    return run_sync(score_again(_open(project), run, record=record))


def accept(*cases: str, reason: str, project: Where = ".", days: int | None = None, base: str | None = None) -> Path:
    """Excuse cases as they are now, and return the file to commit."""
    from proctor.gate.accept import accept as write

    return run_sync(write(_open(project), cases, reason, days=days, base=base))


def show(case: str, *, project: Where = ".", run: str | None = None, held_out: bool = False) -> list[Trial]:
    """A case's stored trials, from `run` or from the newest run that has any."""
    from proctor.runner.stored import find_trials

    return find_trials(_open(project), case, run, held_out=held_out)
