"""Writes the lines of an install script. Each starts and ends in the repository's root."""

import shlex
from pathlib import PurePosixPath

PIP_INSTALL = "python -m pip install"


def in_folder(folder: PurePosixPath, command: str) -> str:
    return f"(cd {from_root(folder)} && {command})" if folder.parts else command


def from_root(path: PurePosixPath | str) -> str:
    """Quote a path so that no program takes it for an option or for the name of a package."""
    return shlex.quote(f"./{path}") if PurePosixPath(path).parts else "."
