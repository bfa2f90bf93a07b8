"""Noticing when the control reads the change's files, or lacks one that git ignores, and so could excuse a fault."""

import filecmp
import os
import sys
from pathlib import Path
from typing import Any

from proctor.git import Repository
from proctor.project.imports import is_installed


class BaseFiles:
    """Keeps the paths that this process reads or looks for. They are examined only once a trial has failed."""

    def __init__(self, working_tree: Path, checkout: Path) -> None:
        self.working_tree = working_tree
        self.checkout = checkout
        self._seen: set[str] = set()
        self._examined: set[str] = set()
        sys.addaudithook(self._audit)
        stat = os.stat

        def noting_stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
            self._note(path)
            return stat(path, *arguments, **options)

        os.stat = noting_stat  # `exists` raises no audit event

    def _note(self, path: Any) -> None:
        if isinstance(path, str | os.PathLike):
            self._seen.add(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100  (pathlib would call stat again)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (event == "open" and not arguments[2] & os.O_CREAT) or event in ("os.listdir", "os.scandir"):
            self._note(arguments[0])

    def fault(self) -> str | None:
        paths = [Path(name) for name in sorted(set(self._seen) - self._examined)]
        try:
            return next(filter(None, (self._fault_of(path) for path in paths if not is_installed(path))), None)
        finally:
            self._examined = set(self._seen)

    def _fault_of(self, path: Path) -> str | None:
        # What a .env file sets, the gate's own process has passed on.
        if path.name.startswith(".env") or {"__pycache__", ".git", ".proctor"} & set(path.parts):
            return None
        if path.is_relative_to(self.checkout):
            name = path.relative_to(self.checkout).as_posix()
            lacking = not path.exists() and (self.working_tree / name).exists()
            if lacking and Repository(self.working_tree, "").ask("check-ignore", "--", name):
                return f"it needs {name}, which git ignores"
        elif path.is_relative_to(self.working_tree):
            own = self.checkout / (name := path.relative_to(self.working_tree).as_posix())
            if path.suffix != ".py" and path.is_file() and own.is_file() and not filecmp.cmp(path, own, shallow=False):
                return f"it reads the change's {name} by an absolute path"
        return None
