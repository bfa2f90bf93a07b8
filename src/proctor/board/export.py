"""The board as static files, which work from disk or from any web server."""

import gzip
from base64 import b64encode
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct

from proctor.board.addresses import trials_file
from proctor.board.case_list import list_cases
from proctor.board.catalog import RunEntry, RunIndex
from proctor.board.rendering import STATIC
from proctor.board.site import Site
from proctor.errors import Problem, RunStopped, SetupError
from proctor.files.io import decode_stored, read_bytes, write_whole
from proctor.files.layout import EVALS
from proctor.project.project import Project

FORMAT = 1
_MARKER_FILE = "proctor-board.json"
"""Tells a later export that the folder is the board's own."""
_FOLDERS = {"runs": "*.html", "suites": "*.html", "compare": "*.html", "panels": "*.html", "trials": "*.js"}


class Exported(Struct, kw_only=True):
    """What an export wrote."""

    format: int = FORMAT
    index: str
    runs: int
    files: int
    bytes: int
    transcripts: bool
    problems: list[Problem]
    """Files that could not be read. Everything else is on the board."""


class _ExportMarker(Struct):
    format: int


def _prepare_folder(folder: Path, names: list[str]) -> None:
    """Clear out the last export, whose transcripts must not outlive it, but never touch someone else's site."""
    if (folder / _MARKER_FILE).exists():
        decode_stored(read_bytes(folder / _MARKER_FILE), _ExportMarker, FORMAT, str(folder / _MARKER_FILE))
        for name, pattern in _FOLDERS.items():
            if (folder / name).is_symlink():
                continue
            for path in (folder / name).glob(pattern):
                path.unlink()
    elif taken := [name for name in (*names, *_FOLDERS, "static") if (folder / name).exists()]:
        fix = "Name a new or empty folder, or one that holds an earlier export."
        raise SetupError.of(f"The folder has its own {taken[0]}, which the board would replace.", fix, str(folder))
    write_whole(folder / _MARKER_FILE, msgspec.json.encode(_ExportMarker(FORMAT)) + b"\n")
    # Or later runs would count as made on edited code, and transcripts could be committed by accident.
    if not (folder / ".gitignore").exists():
        own = [".gitignore", _MARKER_FILE, *names, *_FOLDERS, "static"]
        write_whole(folder / ".gitignore", "".join(f"/{name}\n" for name in own).encode())


def _trial_files(site: Site, entry: RunEntry) -> Iterator[tuple[str, bytes]]:
    """Yield a run's rendered trials, compressed, as scripts. A page on disk may load a script, but not fetch a file."""
    [run] = site.whole(entry)
    cases = run.cases
    with site.catalog.project.store.reader(run.id) as log:
        for part, rows in groupby(list_cases(run).rows, lambda row: row.part):
            html = {row.key: site.trials(run, cases[row.key], log) for row in rows}
            packed = b64encode(gzip.compress(msgspec.json.encode(html), 6, mtime=0))
            yield trials_file(run.id, part), b'window.packedTrials = "%b";\n' % packed


def export(project: Project, folder: Path | str, *, transcripts: bool = False) -> Exported:
    """Write the board to `folder`. Transcripts, and the reasons that quote them, are left out unless asked for."""
    folder = Path(folder).resolve()
    if folder.is_file():
        raise SetupError.of("This is a file.", "Name a folder for the board.", str(folder))
    if folder.is_relative_to(project.root / EVALS):
        raise SetupError.of("Files under evals/ are read as suites.", "Name a folder outside it.", str(folder))
    catalog = RunIndex(project, keeps_text=transcripts)
    catalog.refresh()
    site = Site(catalog, served=False)
    problems = list(catalog.problems)
    sizes = []
    pages = dict(site.pages())

    def write(name: str, content: bytes) -> None:
        write_whole(folder / name, content)
        sizes.append(len(content))

    try:
        _prepare_folder(folder, [name for name in pages if "/" not in name])
    except OSError as error:
        raise RunStopped(f"Cannot clear {folder}: {error.strerror}.") from None
    for path in STATIC.glob("*.*"):
        write(f"static/{path.name}", path.read_bytes())
    for name, page in pages.items():
        write(name, page().encode(errors="replace"))
    for entry in filter(site.has_trials, catalog.entries):
        try:
            for name, content in _trial_files(site, entry):
                write(name, content)
        except SetupError as error:
            problems += error.problems
    return Exported(
        index=str(folder / "index.html"),
        runs=len(catalog.entries),
        files=len(sizes),
        bytes=sum(sizes),
        transcripts=transcripts,
        problems=problems,
    )
