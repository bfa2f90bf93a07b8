"""Lets one thread of one process at a time read a project's file and then replace it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from proctor.errors import RunStopped
from proctor.files.io import private_folder

_LONGEST_WAIT = 60


@contextmanager
def sole_editor(root: Path) -> Iterator[None]:
    """Wait until nobody else is saving a label or a decision in this project. It must not be entered twice."""
    path = private_folder(root) / "editing.lock"
    # SQLite's lock works on every system, and ends with a process that is killed.
    with closing(sqlite3.connect(path, timeout=_LONGEST_WAIT)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise RunStopped(f"Cannot lock {path}: {error}. Is another Proctor still saving?") from None
        yield
