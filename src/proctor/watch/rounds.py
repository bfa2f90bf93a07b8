"""One run after another, each started by a save. Here such a run is a round."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from proctor.errors import ProctorError, SetupError
from proctor.files.layout import CONFIG
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.runner.record import save
from proctor.runner.request import RunRequest
from proctor.runner.run import USUAL_ROUNDS, conclude, on_requested_route
from proctor.runner.scheduler import Executor
from proctor.runner.session import Measurement, begin, open_session
from proctor.store.runs import RunStore
from proctor.transcripts.transcript import ModelUse
from proctor.watch.answers import EarlierAnswers
from proctor.watch.files import ProjectFiles
from proctor.watch.moves import Move, Standings
from proctor.worker.loop import run_sync

_log = logging.getLogger(__name__)


class Round(Struct, kw_only=True):
    """What came of a save."""

    run: Run | None = None
    problem: str = ""
    """Why there is no run, as when a file was saved half-edited."""
    moves: list[Move] | None = None
    """None if there is no earlier score to compare with."""
    outputs: list[str] = []
    """Files that the agent was found to write, so that a change to them during a round starts no other."""


class _Watcher:
    def __init__(self, root: Path, request: RunRequest, on_progress: OnProgress | None) -> None:
        self._root = root
        self._request = request
        self._on_progress = on_progress
        self._answers = EarlierAnswers()
        self._standings = Standings(RunStore(root))
        self._unreported: list[ModelUse] = []
        """What was spent on rounds that were given up. The next one that ends has it in its bill."""
        self.files = ProjectFiles(root)

    async def round(self) -> Round | None:
        """None if a source was saved meanwhile. To finish would be to pay for a version that is gone."""
        running = asyncio.create_task(self._run())
        try:
            while not (await asyncio.wait([running], timeout=self.files.pause))[0]:
                if await asyncio.to_thread(self.files.has_a_newer_source):
                    _log.info("A file was saved, so the round is given up.")
                    break
        finally:
            running.cancel()
            await asyncio.wait([running])
        if running.cancelled():
            return None
        try:
            run = running.result()
        except (ProctorError, OSError) as error:
            return Round(problem=str(error))
        return Round(run=run, moves=self._standings.moves_in(run))

    def _open(self) -> Project:
        if not (self._root / CONFIG).is_file():  # or a project further up would be opened in its place
            raise SetupError.of(f"There is no {CONFIG} in {self._root} any more.", "Put it back.")
        project = Project(self._root)
        project.in_process = False  # only a new process is sure to see every edit
        self.files.add_sources_of(project)
        return project

    async def _run(self) -> Run:
        request, measurement = self._request, None
        project = await on_requested_route(self._open(), request.route)
        try:
            async with open_session(project, "run", request) as session:
                project, workers = session.project, session.loaded.workers
                self.files.add_sources(session.sources)
                suites = project.select(request.suites, smoke=request.smoke, narrowing=request.narrowing)
                # Recordings are answers that the user has chosen, and take the place of these.
                executor: Executor = self._answers if session.loaded.recordings == "off" else workers
                measurement = await begin(session, suites, self._on_progress, executor)
                self._answers.begin_round(project, measurement.trials.selections, workers)
                return await self._measure(measurement)
        finally:
            # Nothing could resume it, and `show` would stop at a last run that did not end.
            if measurement and not project.store.has_ended(measurement.start.id):
                self._unreported += measurement.trials.uses
                project.store.delete(measurement.start.id)

    async def _measure(self, measurement: Measurement) -> Run:
        rounds = measurement.rounds(USUAL_ROUNDS)
        await measurement.trials.make_rounds(rounds)
        measurement.session.loaded.share.extra_uses += self._unreported
        run = await conclude(measurement, rounds)
        run.watched, self._unreported = True, []
        save(measurement, run)
        return run


def watch(
    root: Path, request: RunRequest, on_save: Callable[[list[str]], object] | None, on_progress: OnProgress | None
) -> Iterator[Round]:
    """Yield a round now, and another after each save, for ever."""

    def names(paths: list[Path]) -> list[str]:
        return [Path(os.path.relpath(path, root)).as_posix() for path in paths]

    watcher = _Watcher(root, request, on_progress)
    cause: list[Path] = []
    while True:
        ended = run_sync(watcher.round())
        if ended:
            ended.outputs = names(watcher.files.set_aside_outputs(cause))
            yield ended
        cause = watcher.files.wait(at_once=ended is None)
        if on_save:
            on_save(names(cause))
