"""Keeping a run's progress in a file, from which the scoreboard shows it."""

import asyncio
from contextlib import suppress

from msgspec import structs

from proctor.errors import RunStopped
from proctor.results.progress import OnProgress, Progress
from proctor.store.runs import RunStore
from proctor.store.under_way import UnderWay

_SECONDS_BETWEEN_WRITES = 0.5


class ProgressFile:
    """Call it as trials end. It passes each call on, and writes the latest a moment later."""

    def __init__(self, store: RunStore, run: UnderWay, on_progress: OnProgress | None) -> None:
        self._store = store
        self._run = run
        self._on_progress = on_progress
        self._progress = store.under_way(run.id).progress
        self._due: asyncio.TimerHandle | None = None
        self._write()

    def __call__(self, progress: Progress) -> None:
        self._progress = progress
        self._due = self._due or asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_WRITES, self._write)
        if self._on_progress:
            self._on_progress(progress)

    def _write(self) -> None:
        self._due = None
        with suppress(RunStopped):  # the run has its own way to report a full disk
            self._store.save_under_way(structs.replace(self._run, progress=self._progress))

    def close(self) -> None:
        if self._due:
            self._due.cancel()
        if self._store.has_ended(self._run.id):
            self._store.progress_file(self._run.id).unlink(missing_ok=True)
        else:
            self._write()
