"""One run's trials, in a SQLite file of its own, each written as it ends."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import msgspec

from proctor.errors import RunStopped, SetupError
from proctor.files.io import refuse_newer
from proctor.redaction import redacted, redacted_json
from proctor.results.trial import Outcome, Trial

FORMAT = 1

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE notes (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE trials (
        key TEXT NOT NULL, number INTEGER NOT NULL, control INTEGER NOT NULL, status TEXT NOT NULL, body BLOB NOT NULL
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class RunInProgress(SetupError):
    """Another process is still writing the run."""


class Ending(msgspec.Struct):
    """A stored trial without its transcript."""

    key: str
    number: int
    outcome: Outcome
    control: bool = False


class TrialLog:
    """A writer holds the file's lock, so that no two processes add to one run."""

    def __init__(self, path: Path, *, write: bool = False, wait: float = 0.2) -> None:
        """`wait` is how many seconds another process may take to let go of the file."""
        self.path = path
        if not write and not path.is_file():
            fix = "It was made elsewhere, or deleted to save space. Run it again."
            raise SetupError.of("The run's trials are not on this machine.", fix, str(path))
        with self._reading():
            self._database = sqlite3.connect(path, isolation_level=None, timeout=wait, check_same_thread=False)
            try:
                self._prepare(write)
            except BaseException:
                self._database.close()
                raise

    def _prepare(self, write: bool) -> None:
        if write:
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 8192; PRAGMA synchronous = NORMAL;"
                "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 2000; BEGIN EXCLUSIVE; COMMIT;"
            )
        [version] = self._database.execute("PRAGMA user_version").fetchone()
        refuse_newer(version, FORMAT, str(self.path))
        if write and not version:
            self._database.executescript(_SCHEMA)
        self.is_blank = not write and not version

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise RunInProgress.of("That run is still going.", "Wait for it to end.", str(self.path)) from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise RunStopped(f"Cannot use {self.path}: {error}.") from None
            raise SetupError.of(f"The stored run is damaged: {error}.", "Delete it.", str(self.path)) from None

    def _write(self, statement: str, values: tuple[object, ...] = ()) -> None:
        try:
            self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise RunStopped(f"Cannot write {self.path}: {error}.") from None

    def begin(self) -> None:
        """Hold back what is written until `commit`, which costs far more than adding a trial does."""
        if not self._database.in_transaction:
            self._write("BEGIN")

    def commit(self) -> None:
        if self._database.in_transaction:
            self._write("COMMIT")

    def add(self, trial: Trial) -> None:
        row = trial.key, trial.number, int(trial.control), trial.outcome.status, redacted_json(trial)
        self._write("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", row)

    def forget_errors(self) -> None:
        self._write("DELETE FROM trials WHERE status = 'errored'")

    def index(self) -> None:
        """Make look-ups quick. Doing so last keeps each insert cheap."""
        self._write("CREATE UNIQUE INDEX IF NOT EXISTS by_case ON trials (key, control, number)")

    def set_note(self, name: str, body: bytes) -> None:
        self._write("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, body))

    def note(self, name: str) -> bytes | None:
        if self.is_blank:
            return None
        with self._reading():
            row = self._database.execute("SELECT body FROM notes WHERE name = ?", (name,)).fetchone()
        return None if row is None else bytes(row[0])

    def endings(self) -> list[Ending]:
        decode = msgspec.json.Decoder(Ending).decode
        with self._reading():
            return [decode(body) for [body] in self._database.execute("SELECT body FROM trials")]

    def statuses(self) -> set[str]:
        """The ways in which its trials ended."""
        with self._reading():
            return {status for [status] in self._database.execute("SELECT DISTINCT status FROM trials")}

    def slots(self) -> list[tuple[str, int]]:
        """The key and number of each trial of the change."""
        with self._reading():
            return self._database.execute("SELECT key, number FROM trials WHERE control = 0").fetchall()

    def trial(self, key: str, number: int) -> Trial:
        query = "SELECT body FROM trials WHERE key = ? AND control = 0 AND number = ?"
        with self._reading():
            return msgspec.json.decode(self._database.execute(query, (key, number)).fetchone()[0], type=Trial)

    def trials(self, key: str | None = None, *, failing: bool = False, control: bool | None = None) -> Iterator[Trial]:
        """The trials of one case in order, or all as they ended. Each is read only when it is reached."""
        decode = msgspec.json.Decoder(Trial).decode
        query = "SELECT body FROM trials WHERE " + ("status != 'passed'" if failing else "1")
        if control is not None:
            query += f" AND control = {control:d}"
        if key is not None:
            query += " AND key = ? ORDER BY control, number"
        with self._reading():
            for [body] in self._database.execute(query, () if key is None else (key,)):
                yield redacted(decode(body))  # it may have been stored before a value was known to be secret

    def set_kept_trials(self, key: str, trials: list[Trial]) -> None:
        """Store main's trials of a case, which a gate compared with. They are none of the run's own."""
        self.set_note(f"kept:{key}", msgspec.json.encode(trials))

    def kept_trials(self, key: str) -> list[Trial]:
        with self._reading():
            return redacted(msgspec.json.decode(self.note(f"kept:{key}") or b"[]", type=list[Trial]))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
