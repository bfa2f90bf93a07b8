"""Running cases to a verdict: `run`, `gate`, `sweep`, `rescore`, `merge` and `accept`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.models.settings import RecordingMode
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.runner.last_failures import last_failures
from proctor.runner.request import RunRequest
from proctor.worker.loop import run_sync

if TYPE_CHECKING:
    import proctor.analysis.sweep
    import proctor.watch.rounds
else:
    from proctor.api.deferred import proctor


def run(
    project: ProjectOrFolder = ".",
    *,
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    record: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    executor: Literal["local", "ray"] = "local",
    in_process: bool = False,
    route: str | None = None,
    top_up: bool = False,
    on_progress: OnProgress | None = None,
) -> Run:
    """Lint the project, run its cases and score them. Any verdict is returned; a wrong setup raises `SetupError`.

    Args:
        project: A project, or its folder.
        suites: The suites to run. By default, all but those marked `when: sweep`.
        smoke: Run only the cases marked smoke.
        only: Run only these cases. Each is an id, "suite/id", or a glob for either.
        tags: Run only the cases that have one of these tags.
        kinds: Run only the cases of these kinds.
        failed: Run only the cases that failed in the last run.
        runs: The number of trials of each case, before any rerun.
        concurrency: The number of trials at once.
        record: Write the run to evals/_history, as a baseline.
        resume: Go on with the last run, keeping its finished trials.
        shard: Run only this share of the cases, such as `(1, 4)` for the first of four.
        strict: Fail if any trial fails a hard check.
        recordings: Takes the place of the `recordings` setting under [models].
        executor: Where the trials run.
        in_process: Run the project's code in this process and not in workers, for a debugger or for live objects.
        route: Run the agents on this "provider:model", in place of their roles' models.
        top_up: Record the run on main's kept answers, and pay only for the requests that differ.
        on_progress: Called with the counts so far as trials finish.
    """
    work = run_async(
        project,
        suites=suites,
        smoke=smoke,
        only=only,
        tags=tags,
        kinds=kinds,
        failed=failed,
        runs=runs,
        concurrency=concurrency,
        record=record,
        resume=resume,
        shard=shard,
        strict=strict,
        recordings=recordings,
        executor=executor,
        in_process=in_process,
        route=route,
        top_up=top_up,
        on_progress=on_progress,
    )
    return run_sync(work)


async def run_async(
    project: ProjectOrFolder = ".",
    *,
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    record: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    executor: Literal["local", "ray"] = "local",
    in_process: bool = False,
    route: str | None = None,
    top_up: bool = False,
    on_progress: OnProgress | None = None,
) -> Run:
    """Do what `run` does, on the caller's event loop."""
    from proctor.runner.run import run_suites

    project = open_project(project, in_process=in_process)
    request = RunRequest(
        **_choice(project, suites, only, tags, kinds, failed=failed),
        smoke=smoke,
        runs=runs,
        concurrency=concurrency,
        record=record or top_up,
        resume=resume,
        shard=shard,
        strict=strict,
        recordings=recordings,
        executor=executor,
        route=route,
        top_up=top_up,
    )
    return await run_suites(project, request, on_progress)


def watch(
    project: ProjectOrFolder = ".",
    *,
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    route: str | None = None,
    on_save: Callable[[list[str]], object] | None = None,
    on_progress: OnProgress | None = None,
) -> "Iterator[proctor.watch.rounds.Round]":
    """Yield a run now, and another after each save, with what was fixed and what broke. It never ends by itself.

    A request that an earlier round made gets the same answer, and is not paid for. `on_save` is called with the files
    that start each later round. `failed` picks its cases once. The other options are those of `run`.
    """
    from proctor.watch.rounds import watch

    project = open_project(project)
    request = RunRequest(
        **_choice(project, suites, only, tags, kinds, failed=failed),
        smoke=smoke,
        runs=runs,
        concurrency=concurrency,
        strict=strict,
        recordings=recordings,
        route=route,
    )
    return watch(project.root, request, on_save, on_progress)


def gate(
    project: ProjectOrFolder = ".",
    *,
    lane: str | None = None,
    base: str | None = None,
    fresh: bool = False,
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    record: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    executor: Literal["local", "ray"] = "local",
    in_process: bool = False,
    on_progress: OnProgress | None = None,
) -> Run:
    """Run the cases against their baseline, rerun those that look worse, and try them on the base commit.

    `lane` names a lane of proctor.toml, which runs only if the change needs it. `base` is the branch or commit to
    compare with, by default the main branch. With `fresh`, every request is live, and none of main's kept answers is
    reused. The other options are those of `run`.
    """
    work = gate_async(
        project,
        lane=lane,
        base=base,
        fresh=fresh,
        suites=suites,
        smoke=smoke,
        only=only,
        tags=tags,
        kinds=kinds,
        failed=failed,
        runs=runs,
        concurrency=concurrency,
        record=record,
        resume=resume,
        shard=shard,
        strict=strict,
        recordings=recordings,
        executor=executor,
        in_process=in_process,
        on_progress=on_progress,
    )
    return run_sync(work)


async def gate_async(
    project: ProjectOrFolder = ".",
    *,
    lane: str | None = None,
    base: str | None = None,
    fresh: bool = False,
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    record: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    executor: Literal["local", "ray"] = "local",
    in_process: bool = False,
    on_progress: OnProgress | None = None,
) -> Run:
    """Do what `gate` does, on the caller's event loop."""
    from proctor.gate.gate import gate_suites

    project = open_project(project, in_process=in_process)
    request = RunRequest(
        lane=lane,
        base=base,
        fresh=fresh,
        **_choice(project, suites, only, tags, kinds, failed=failed),
        smoke=smoke,
        runs=runs,
        concurrency=concurrency,
        record=record,
        resume=resume,
        shard=shard,
        strict=strict,
        recordings=recordings,
        executor=executor,
    )
    return await gate_suites(project, request, on_progress)


def sweep(
    project: ProjectOrFolder = ".",
    *,
    routes: Sequence[str] = (),
    suites: Sequence[str] = (),
    smoke: bool = False,
    only: Sequence[str] = (),
    tags: Sequence[str] = (),
    kinds: Sequence[str] = (),
    failed: bool = False,
    runs: int | None = None,
    concurrency: int | None = None,
    record: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    recordings: RecordingMode | None = None,
    executor: Literal["local", "ray"] = "local",
    on_progress: OnProgress | None = None,
) -> "proctor.analysis.sweep.Sweep":
    """Run the same cases on each of `routes`, or on every route under [roles]. The other options are those of `run`."""
    from proctor.analysis.sweep import sweep

    project = open_project(project)
    request = RunRequest(
        **_choice(project, suites, only, tags, kinds, failed=failed),
        smoke=smoke,
        runs=runs,
        concurrency=concurrency,
        record=record,
        resume=resume,
        shard=shard,
        strict=strict,
        recordings=recordings,
        executor=executor,
    )
    return run_sync(sweep(project, request, routes, on_progress))


def rescore(
    project: ProjectOrFolder,
    reference: str | None = None,
    *,
    record: bool = False,
    on_progress: OnProgress | None = None,
) -> Run:
    """Score a stored run again with the checks as they are now, without calling the agent.

    `reference` is a run's id, a part of one, or its JSON file. By default it is the last run, or with `record`, the
    runs that the baseline comes from.
    """
    from proctor.runner.rescore import rescore

    return run_sync(rescore(open_project(project), reference, record=record, on_progress=on_progress))


def merge(project: ProjectOrFolder | None, files: Sequence[Path | str], *, record: bool = False) -> Run:
    """Join the JSON files of a run's shards, and give the verdict. With no project, the result is not stored."""
    from proctor.shards.merge import merge_shards

    opened = None if project is None else open_project(project)
    return merge_shards([Path(file) for file in files], opened, record=record)


def accept(
    project: ProjectOrFolder,
    cases: Sequence[str],
    reason: str,
    *,
    days: int | None = None,
    base: str | None = None,
    cost: bool = False,
) -> Path:
    """Write a file that excuses these cases as they are now, or their removal, and return its path.

    The acceptance lasts for `days`. `base` is the branch or commit in which to look for a case that has been removed.
    With `cost`, it excuses a rise in their cost, tokens or steps, and nothing else.
    """
    from proctor.gate.accept import accept

    return run_sync(accept(open_project(project), cases, reason, days=days, base=base, cost=cost))


def _choice(
    project: Project,
    suites: Sequence[str],
    only: Sequence[str],
    tags: Sequence[str],
    kinds: Sequence[str],
    *,
    failed: bool,
) -> dict[str, Any]:
    """The fields of a request that name its cases."""
    names = {"suites": suites, "only": only, "tags": tags, "kinds": kinds}
    failures = last_failures(project.store) if failed else ()
    return {field: _as_tuple(values) for field, values in names.items()} | {"failed": failures}


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    """Take a lone string as one name, and not as a sequence of letters."""
    return (names,) if isinstance(names, str) else tuple(names)
