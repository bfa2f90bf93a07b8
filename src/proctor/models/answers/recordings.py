"""A folder of committed recordings, which are replayed with no key and no network."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from proctor.errors import RunStopped, SetupError, TrialError
from proctor.files.io import NewerFormat, read_bytes, write_whole
from proctor.models.answers import first_format
from proctor.models.answers.case_file import FILE_NAME, decode_case, encode_case, file_name, slug_of
from proctor.models.answers.ids import mark_fresh_ids
from proctor.models.answers.kept import KeptCase
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.models.settings import RecordingMode

if TYPE_CHECKING:
    from proctor.models.pool import Meter

_JUDGED = "_judged"
"""The folder for what the judge is asked outside any trial, which belongs to no case and so is never pruned."""


class Recordings:
    """Saving only adds to a trial's recording. What a run has outdated goes when it ends, in `prune`."""

    def __init__(self, folder: Path, mode: RecordingMode, *, outside_trials: bool = False) -> None:
        self._mode = mode
        self.folder = folder
        self._files = folder / _JUDGED if outside_trials else folder
        self._recorded: dict[str, dict[int, int]] = {}
        """By case and trial, how many of its first exchanges this run has recorded."""

    def of_checkout(self, folder: Path) -> "Recordings | None":
        """Those in another commit's folder. It is thrown away, so to record in it alone would be of no use."""
        return None if self._mode == "record" else Recordings(folder, self._mode)

    def playback(self, key: str, number: int) -> Playback:
        """What to hand a trial. Raise `TrialError` if its recording is damaged."""
        if self._mode == "record":
            return Playback(keeps=True, is_recording=True)
        fills = self._mode == "fill"
        kept = self._read(key, number).trial(number)
        return Playback(kept, "live" if fills else "error", keeps=fills, is_recording=True)

    def save(self, key: str, playback: Playback, account: TapeAccount, *, is_whole: bool) -> None:
        """Write what a trial asked. It `is_whole` if it ran to its end, so that it needs no other answers."""
        new, handed = account.kept, playback.kept.exchanges if playback.kept else []
        replayed = [handed[position] for position in account.used]
        has_first_format = any(exchange.request.is_of_first_format for exchange in replayed)
        if new is None or not new.exchanges or not (account.live or has_first_format):
            return
        try:
            case = self._read(key)
        except TrialError:
            case = KeptCase(key)
        earlier = case.trial(new.number)
        requests = [exchange.request for exchange in (*new.exchanges, *replayed)]
        others = [one for one in (earlier.exchanges if earlier else ()) if one.request not in requests]
        case.put(structs.replace(new, exchanges=[*new.exchanges, *others]))
        self._write(case)
        if is_whole and account.live:
            self._recorded.setdefault(key, {})[new.number] = len(new.exchanges)

    @contextmanager
    def on(self, meter: "Meter") -> Iterator[None]:
        """Replay and record a meter's calls, for work that is done in this process and not in a worker."""
        from proctor.models.answers.tape import Tape

        if self._mode == "off":
            yield
            return
        playback = self.playback(meter.case, meter.trial)
        tape = meter.tape = Tape(playback, meter.case, meter.trial, meter.note, time.time())
        try:
            yield
        finally:
            self.save(meter.case, playback, tape.account(), is_whole=False)

    def prune(self, existing: Collection[str], trials_made: dict[str, int]) -> None:
        """Drop the cases that are gone, and the answers that a trial no longer asked for when it was recorded anew.

        In `record` mode, also drop a case's trials past the number that the run made.
        """
        if self._mode == "replay":
            return
        for key, counts in self._recorded.items():
            case = self._read(key)
            most = trials_made.get(key) if self._mode == "record" else None
            trials = [
                structs.replace(trial, exchanges=trial.exchanges[: counts.get(trial.number)])
                for trial in case.trials
                if most is None or trial.number <= most
            ]
            if trials != case.trials:
                self._write(structs.replace(case, trials=trials))
        names = set(map(file_name, existing))
        with suppress(OSError):
            for path in self._files.iterdir():
                if FILE_NAME.fullmatch(path.name) and path.name not in names:
                    path.unlink()
            self._remove_first_format(existing)

    def _remove_first_format(self, existing: Collection[str]) -> None:
        """Delete the folders of format 1 that have been moved over. Cases with like names may share one."""
        waiting = {slug_of(key) for key in existing if not (self._files / file_name(key)).exists()}
        for slug in set(map(slug_of, existing)) - waiting:
            if (self.folder / slug).is_dir():
                first_format.remove_folder(self.folder / slug)

    def _read(self, key: str, only: int | None = None) -> KeptCase:
        path, folder = self._files / file_name(key), self.folder / slug_of(key)
        try:
            if path.exists():
                name = self._name(path)
                return decode_case(read_bytes(path, name), name)
            return first_format.read_folder(folder, key, self._name(folder), only)
        except NewerFormat as error:
            raise RunStopped(f"{error.problems[0].file} was written by a newer Proctor. Upgrade Proctor.") from None
        except SetupError as error:
            problem = error.problems[0]
            raise TrialError(
                f"The recording {problem.file} cannot be read. {problem.message} Make it anew with --recordings record."
            ) from None

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder.parent).as_posix()

    def _write(self, case: KeptCase) -> None:
        mark_fresh_ids(case.trials)
        write_whole(self._files / file_name(case.key), encode_case(case))
