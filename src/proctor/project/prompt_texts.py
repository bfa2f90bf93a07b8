"""Finding the text of a prompt's version, wherever it was kept."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from proctor.errors import SetupError
from proctor.project.project import Project
from proctor.store.files import decode_text, digest, read_text
from proctor.store.releases import read_releases


class Committed(NamedTuple):
    commit: str
    made: datetime
    text: str


def prompt_hash(text: str) -> str:
    return digest(text.encode())


def committed_texts(project: Project, file: str, revisions: str = "HEAD") -> Iterator[Committed]:
    """The file's text at each commit that changed it, newest first, through renames."""
    if not (repository := project.repository):
        return
    options = ("--follow", "-m", "--raw", "--no-abbrev", "--no-show-signature", "--format=%H %cI")
    found, header = [], ["", ""]
    for line in (repository.ask("log", *options, revisions, "--", repository.prefix + file) or "").split("\n"):
        if not line.startswith(":"):
            header = line.split() or header
        elif (blob := line.split()[3]).strip("0"):
            found.append((header[0], datetime.fromisoformat(header[1]), blob))
    for (commit, made, _), content in zip(found, repository.read([blob for *_, blob in found]), strict=True):
        with suppress(SetupError):  # no run can have used a version that cannot be read
            yield Committed(commit, made, decode_text(content, file))


def _candidates(project: Project, file: str, hash: str) -> Iterator[str]:
    with suppress(SetupError):
        yield read_text(project.root / file)
    with suppress(SetupError):
        yield from (release.text for release in read_releases(project.root, file).releases)
    yield from (committed.text for committed in committed_texts(project, file, "--all"))
    for run_id in project.store.ids(unfinished_too=True):
        with suppress(SetupError), project.store.reader(run_id) as log:
            note = log.note(f"prompt:{hash}")
            if note is not None:
                yield note.decode()


def prompt_text(project: Project, file: str, hash: str) -> str | None:
    """The text that has this hash: the file's own, a promoted one, a committed one, or one that a stored run kept."""
    # A run record may come from someone else's branch, so its path is not trusted.
    if (
        not (project.root / file)
        .resolve()
        .is_relative_to(project.repository.root if project.repository else project.root)
    ):
        return None
    return next((text for text in _candidates(project, file, hash) if prompt_hash(text) == hash), None)
