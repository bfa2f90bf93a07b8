"""Finds the prompt that a command means, the runs that used it, and the text of each version.

A version's text may be in the prompt's file, in git, in a stored run, or among the promoted versions, which are kept in
a file that ships with the app.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from proctor.baselines.history import history_of
from proctor.errors import SetupError, suggest
from proctor.files.io import decode_stored, decode_text, digest, read_bytes, read_text, write_whole
from proctor.files.layout import CONFIG
from proctor.project.project import Project
from proctor.prompts.load import FORMAT, releases_path
from proctor.results.run import Run

SHORT_HASH = 8


class PromptFile(NamedTuple):
    """An agent's prompt, by its path from the project's root."""

    agent: str
    file: str


def find_prompt(project: Project, name: str | None) -> PromptFile:
    """Find a prompt by its agent's name or its path. With only one prompt, neither is needed."""
    prompts = [PromptFile(agent, own.prompt) for agent, own in project.config.agents.items() if own.prompt]
    if not prompts:
        raise SetupError.of("No agent has a prompt file.", 'Add prompt = "prompts/NAME.md" to its table.', CONFIG)
    if name is None and len(prompts) > 1:
        raise SetupError.of("Several agents have a prompt.", f"Name one: {', '.join(p.agent for p in prompts)}.")
    for prompt in prompts:
        if name is None or name == prompt.agent or project.root / name == project.root / prompt.file:
            return prompt
    raise SetupError.of(f'No agent "{name}" has a prompt.', suggest(name or "", [p.agent for p in prompts], "agents"))


def runs_with_prompt(project: Project, agents: Iterable[str]) -> list[Run]:
    """List the stored and recorded runs that used these agents' prompts, newest first.

    Sweeps are left out because they try other models, and so are runs with a swapped prompt, which was never the file.
    The rounds of `run --watch` repeat each other's answers.
    """
    names = list(agents)

    def counts(run: Run) -> bool:
        is_measured = run.command != "sweep" and not run.watched
        return is_measured and any(a in run.prompts and not run.prompts[a].swapped for a in names)

    runs = {run.id: run for source in (history_of(project), project.store.runs()) for run in source if counts(run)}
    return [runs[run_id] for run_id in sorted(runs, reverse=True)]


def find_hash(reference: str, known: Iterable[str]) -> str:
    """Find the one known hash that starts with `reference`."""
    matching = sorted({hash for hash in known if reference and hash.startswith(reference)})
    if len(matching) != 1:
        count = "Several versions match" if matching else "No version matches"
        raise SetupError.of(f'{count} "{reference}".', "Give a hash that `proctor prompt log` shows.")
    return matching[0]


class CommittedText(NamedTuple):
    commit: str
    made: datetime
    text: str


def prompt_hash(text: str) -> str:
    return digest(text.encode())


def committed_texts(project: Project, file: str, revisions: str = "HEAD") -> Iterator[CommittedText]:
    """Yield the file's text at each commit that changed it, newest first, following renames."""
    repository = project.repository
    if not repository:
        return
    versions = repository.versions_of(file, revisions)
    for version, content in zip(versions, repository.read([version.blob for version in versions]), strict=True):
        with suppress(SetupError):  # no run can have used a version that cannot be read
            yield CommittedText(version.commit, version.made, decode_text(content, file))


def _known_texts(project: Project, file: str, hash: str) -> Iterator[str]:
    """Yield every text that might have this hash, from the cheapest source to the dearest."""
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
    """Find the text with this hash: the file's own, a promoted one, a committed one, or one that a stored run kept."""
    # A run record may come from someone else's branch, so its path is not trusted.
    if not (project.root / file).resolve().is_relative_to(project.repository_root):
        return None
    return next((text for text in _known_texts(project, file, hash) if prompt_hash(text) == hash), None)


class Release(msgspec.Struct, kw_only=True):
    """One promotion of a prompt's text to production."""

    hash: str
    promoted: datetime
    withdrawn: datetime | None = None
    run: str
    """The gate that passed on it."""
    commit: str | None
    lines: list[str]
    """The text, split so that a reviewer can read the file."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


class Releases(msgspec.Struct):
    """The file, beside a prompt, that holds its promoted versions."""

    format: int = FORMAT
    releases: list[Release] = []
    """Oldest first."""

    @property
    def not_withdrawn(self) -> list[Release]:
        """Those that were not rolled back. The last is in production."""
        return [release for release in self.releases if not release.withdrawn]


def read_releases(root: Path, file: str) -> Releases:
    name = releases_path(Path(file)).as_posix()
    if not (root / name).exists():
        return Releases()
    return decode_stored(read_bytes(root / name, name), Releases, FORMAT, name)


def write_releases(root: Path, file: str, releases: Releases) -> None:
    write_whole(releases_path(root / file), msgspec.json.format(msgspec.json.encode(releases)) + b"\n")
