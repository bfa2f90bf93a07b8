"""Tells code that lacks something from its surroundings, an import path or a variable, from code that is broken."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from traceback import walk_tb

from proctor.errors import Problem
from proctor.files.layout import CONFIG
from proctor.models.faults import chain_of
from proctor.models.keys import how_to_set

_NOT_THE_PROJECTS = frozenset({"node_modules", "site-packages", "__pycache__", "build", "dist", "test", "tests"})
_MOST_FOLDERS = 5000


def what_is_missing(error: BaseException) -> Problem | None:
    """The setting whose lack caused an exception of the project's code, if one did. Call it `inside` a project."""
    for link in chain_of(error, set()):
        if variable := _variable_not_set(link):
            return Problem(f"The environment variable {variable} is not set.", how_to_set(variable))
    if isinstance(error, ModuleNotFoundError) and error.name and (folder := folder_of_module(error.name)):
        return Problem(
            f'"{error.name}" is in {folder}, which is not on the import path.',
            f"Add python_path = [{json.dumps(folder)}] under [run] in {CONFIG}.",
        )
    return None


def _variable_not_set(error: BaseException) -> str | None:
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    is_from_environment = isinstance(error, KeyError) and frames and frames[-1].f_locals.get("self") is os.environ
    return str(error.args[0]) if is_from_environment and error.args[0] not in os.environ else None


def folder_of_module(name: str) -> str | None:
    """The project's folder from which a module could be imported, the nearest to its root first."""
    path = name.replace(".", "/")
    for folder in _folders(Path()):
        # A package's own modules are not meant to be imported by their bare names, unless it is named like no package.
        is_package = (folder / "__init__.py").exists() and folder.name.isidentifier() and folder.name != "src"
        if is_package and not any((folder / script).exists() for script in ("requirements.txt", "pyproject.toml")):
            continue
        has_it = (folder / f"{path}.py").is_file() or any((folder / path).glob("*.py"))
        if has_it and str(folder.absolute()) not in sys.path:
            return folder.as_posix()
    return None


def _folders(root: Path) -> Iterator[Path]:
    folders = [root]
    for folder in folders:  # it grows meanwhile, so the nearest come first
        yield folder
        if len(folders) < _MOST_FOLDERS and os.access(folder, os.R_OK | os.X_OK):
            inner = (path for path in sorted(folder.iterdir()) if path.is_dir() and not path.is_symlink())
            folders += (path for path in inner if path.name[0] != "." and path.name not in _NOT_THE_PROJECTS)
