"""The local run store: for each run, ID.db holds its trials, and ID.json its record once it has ended.

Until then, ID.progress says how far it has got.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from proctor.errors import ProctorError, SetupError, suggest
from proctor.files.io import decode_stored, private_folder, read_bytes, write_whole
from proctor.files.layout import HISTORY
from proctor.results.run import FORMAT, Run
from proctor.store import under_way
from proctor.store.trial_log import RunInProgress, TrialLog

_RECENT = ("last", "previous")
_ENDINGS = (".db-wal", ".db-shm", ".progress", ".db", ".json")
"""In the order of deleting: trials that outlived their record would pass for an unfinished run."""

_log = logging.getLogger(__name__)


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%dT%H%M%S}.{started.microsecond // 1000:03}-{os.urandom(3).hex()}"


def started_at(run_id: str) -> datetime | None:
    """When the run with this id began, to the millisecond. None for an id that Proctor did not make."""
    try:
        return datetime.strptime(run_id.partition("-")[0], "%Y%m%dT%H%M%S.%f").replace(tzinfo=UTC)
    except ValueError:
        return None


def read_run(path: Path) -> Run:
    return decode_stored(read_bytes(path), Run, FORMAT, str(path))


class RunStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / ".proctor" / "runs"
        self.sweep_file = root / ".proctor" / "sweep.json"

    def ids(self, *, unfinished_too: bool = False) -> list[str]:
        """Newest first."""
        return sorted((path.stem for path in self.folder.glob("*.db" if unfinished_too else "*.json")), reverse=True)

    def has_ended(self, run_id: str) -> bool:
        return (self.folder / f"{run_id}.json").exists()

    def has_trials(self, run_id: str) -> bool:
        return (self.folder / f"{run_id}.db").is_file()

    def writer(self, run_id: str) -> TrialLog:
        return TrialLog(private_folder(self.root, "runs") / f"{run_id}.db", write=True)

    def reader(self, run_id: str) -> TrialLog:
        return TrialLog(self.folder / f"{run_id}.db")

    def read(self, run_id: str) -> Run:
        return read_run(self.folder / f"{run_id}.json")

    def runs(self) -> Iterator[Run]:
        """Those that have ended and can be read, newest first. Each is read only when it is reached."""
        return filter(None, map(self.read_if_sound, self.ids()))

    def read_if_sound(self, run_id: str) -> Run | None:
        """None for a run that has not ended, or whose record is damaged."""
        try:
            return self.read(run_id) if self.has_ended(run_id) else None
        except SetupError as error:
            _log.warning("Left out run %s. %s", run_id, error.problems[0].message)
            return None

    def sizes(self) -> Counter[str]:
        """The bytes that each run takes, by its id."""
        sizes = Counter[str]()
        for entry in os.scandir(self.folder):
            if entry.name.endswith(_ENDINGS):
                with suppress(FileNotFoundError):
                    sizes[entry.name.rpartition(".")[0]] += entry.stat().st_size
        return sizes

    def is_in_progress(self, run_id: str) -> bool:
        try:
            TrialLog(self.folder / f"{run_id}.db", wait=0.01).close()
        except RunInProgress:
            return True
        except ProctorError:
            pass  # it has no trials, or they are damaged
        return False

    def progress_file(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.progress"

    def save_under_way(self, run: under_way.UnderWay) -> None:
        write_whole(self.progress_file(run.id), msgspec.json.encode(run))

    def under_way(self, run_id: str) -> under_way.UnderWay:
        """As much as is known of a run that has not ended."""
        path = self.progress_file(run_id)
        try:
            return decode_stored(read_bytes(path), under_way.UnderWay, under_way.FORMAT, str(path))
        except SetupError:
            return under_way.UnderWay(id=run_id, started=started_at(run_id) or datetime.fromtimestamp(0, UTC))

    def delete(self, run_id: str) -> bool:
        """False if another process is using the run."""
        if self.is_in_progress(run_id):
            return False
        try:
            for ending in _ENDINGS:
                (self.folder / f"{run_id}{ending}").unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def save(self, run: Run) -> None:
        write_whole(private_folder(self.root, "runs") / f"{run.id}.json", msgspec.json.encode(run))

    def find_ended(self, reference: str) -> Run:
        """As `find`, but an older run is never taken for a last one that did not end."""
        newest = self.ids(unfinished_too=True)[:1] if reference == "last" else []
        if newest and not self.has_ended(newest[0]) and newest[0] > max(self.ids(), default=""):
            raise SetupError.of("The last run did not end.", "Go on with --resume, or name another run.")
        return self.find(reference)

    def find(self, reference: str = "last") -> Run:
        """A run by a JSON file's path, by a unique part of its id, or as "last" or "previous"."""
        if Path(reference).is_file():
            return read_run(Path(reference))
        if reference in _RECENT:
            local, place = self.ids(), _RECENT.index(reference)
            if place < len(local):
                return self.read(local[place])
            raise SetupError.of(f"There is no {reference} run.", "Make one with: proctor run")
        paths = {path.stem: path for folder in (self.root / HISTORY, self.folder) for path in folder.glob("*.json")}
        # A shard's whole id is also a part of the merged run's.
        matching = [reference] if reference in paths else [run_id for run_id in paths if reference in run_id]
        if len(matching) != 1:
            count = f"{len(matching)} runs match" if matching else "No run or file matches"
            raise SetupError.of(f'{count} "{reference}".', suggest(reference, matching or paths, "runs"))
        return read_run(paths[matching[0]])
