"""Finding the files that an agent may read. The local ones are those that git ignores or does not track."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from proctor.files.io import digest
from proctor.files.layout import CONFIG, is_a_record
from proctor.project.project import Project

MAX_FILES = 5000
_MAX_FOLDERS = 2000
_VIRTUAL_ENVIRONMENT_MARKER = "pyvenv.cfg"
_MAX_HASHED_FILES = 1000
_MAX_HASHED_BYTES = 32 * 2**20
_NEVER_READ = re.compile(r"\..*|__pycache__|logs|nohup\.out|.*(\.log|\.pyc|\.pid|\.tmp|-wal|-shm|-journal|~|#)")
_REPORT = re.compile(rb'\{\s*"format": ?\d|## \S+ [^\n]*: Proctor|<\?xml[^>]*>\s*<testsuites name="proctor"')


class Stamp(NamedTuple):
    size: int
    written_ns: int


def is_never_read(name: str) -> bool:
    """Whether a file or folder of this name is hidden, a log, or what a program keeps beside an open file."""
    return _NEVER_READ.fullmatch(name) is not None


def files_under(root: Path) -> Iterator[Path]:
    """Every file, tracked or not, except in hidden folders, node_modules and the folders of a virtual environment."""
    for folder, inner, files in islice(os.walk(root), _MAX_FOLDERS):
        if _VIRTUAL_ENVIRONMENT_MARKER in files:
            inner.clear()
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "node_modules")
        yield from (Path(folder, name) for name in files)


def _walk_local_files(project: Project) -> Iterator[tuple[str, Stamp]]:
    """Breadth first, so that one huge folder cannot crowd out the files beside it."""
    top, repository = project.repository_root, project.repository
    if repository:
        names = {name.rstrip("/") for name in (*repository.untracked_files(), *repository.ignored_paths())}
    else:
        names = {path.name for path in top.iterdir()}
    waiting = deque(sorted(names))
    while waiting:
        name = waiting.popleft()
        # A name that is not valid text could not be stored.
        if not name.isprintable() or any(map(is_never_read, name.split("/"))):
            continue
        path = top / name
        if name == project.prefix + CONFIG or ("evals/_" in name and is_a_record(path, project.root)):
            continue
        with suppress(OSError):
            found = path.stat()
            if stat.S_ISREG(found.st_mode):
                yield name, Stamp(found.st_size, found.st_mtime_ns)
            elif stat.S_ISDIR(found.st_mode):
                inside = sorted(entry.name for entry in path.iterdir())
                is_nested_link = path.is_symlink() and name not in names  # it may lead in a circle
                if _VIRTUAL_ENVIRONMENT_MARKER not in inside and not is_nested_link:
                    waiting += (f"{name}/{entry}" for entry in inside)


def local_files(project: Project) -> dict[str, Stamp]:
    """The first `MAX_FILES`, without logs, hidden files, virtual environments and Proctor's config and records.

    Their names are paths from the repository's root.
    """
    return dict(islice(_walk_local_files(project), MAX_FILES))


def stamp_of(path: Path) -> Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return Stamp(found.st_size, found.st_mtime_ns)


def content_hashes(top: Path, files: Mapping[str, Stamp]) -> dict[str, str]:
    """The hash of as many of the files as can be read in a moment."""
    hashes, bytes_left = {}, _MAX_HASHED_BYTES
    for name, stamp in islice(files.items(), _MAX_HASHED_FILES):
        if stamp.size <= bytes_left:
            bytes_left -= stamp.size
            with suppress(OSError):
                hashes[name] = digest((top / name).read_bytes())
    return hashes


def is_proctors_output(path: Path) -> bool:
    """Whether a file is a report, or is where the shell sends what this process prints."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return True
    with suppress(OSError), path.open("rb") as file:
        return bool(_REPORT.match(file.read(200)))
    return False
