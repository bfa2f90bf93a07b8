"""Stores candidates: cases that wait for review. They live under .proctor, where git and every run ignore them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from proctor.cases import Case
from proctor.cases.content import encode_stably
from proctor.checks.text import leaves
from proctor.errors import SetupError, suggest
from proctor.files.decoding import decode
from proctor.files.documents import Document
from proctor.files.io import decode_stored, digest, private_folder, read_bytes, write_whole
from proctor.files.yaml_writer import as_yaml
from proctor.project.project import Project
from proctor.text.folding import fold
from proctor.transcripts.transcript import Transcript

FORMAT = 1

ExpectedLabel = str | dict[str, str]
"""What a case expects of a classifier: one label, or one under each of several keys."""

ReviewState = Literal["waiting", "kept", "dropped", "logged"]
"""A kept candidate is remembered until it has been run, and a dropped one so that it is not offered again. One with a
transcript then stays as "logged", for `pin`."""


class Candidate(Struct, kw_only=True):
    """A proposed case, with the material that a reviewer needs to judge it."""

    format: int = FORMAT
    suite: str
    id: str
    """Its name while it waits. An edit may give the case another."""
    case: dict[str, Any]
    """As it would be written in a suite."""
    origin: str = ""
    agent: str | None = None
    """For a suite that does not exist yet."""
    document: str = ""
    """The text that it was written from."""
    answer: str = ""
    """A right answer, by the model that wrote it."""
    reply: str = ""
    """What the user was told at the time, which may be wrong."""
    transcript: Transcript | None = None
    """What the agent did at the time, so that `pin` can use a failure that does not recur."""
    lacks_arguments: bool = False
    """The transcript has a call whose arguments were not logged."""
    doubts: list[str] = []
    """What may have been misread in its log or trace."""
    attachments: dict[str, str] = {}
    """Texts, by their path from evals/_files."""
    commented: str = ""
    """The case as a reviewer typed it, if that has comments."""
    created: list[str] = []
    """The files that did not exist before it was kept, by their path from the project's root."""

    @property
    def name(self) -> str:
        return f"{self.suite}/{self.id}"

    @property
    def case_name(self) -> str:
        """The name that it has in its suite once it is kept."""
        return f"{self.suite}/{self.case['id']}"

    @property
    def text(self) -> str:
        """The case as YAML, to show or to edit."""
        return self.commented or as_yaml(self.case)

    @property
    def version(self) -> str:
        """A hash of all that keeping it would write."""
        return digest(msgspec.json.encode([self.case, self.commented, self.attachments]))

    @property
    def said(self) -> str:
        """Everything that the case gives the agent, as one text in which to look for duplicates."""
        turns = [turn.get("input") for turn in self.case.get("turns") or () if isinstance(turn, dict)]
        return "\n".join(leaves([self.case.get("input"), turns, self.attachments or self.case.get("files")]))


def decode_case(data: dict[str, Any]) -> Case | None:
    """Read a case as it would be written in a suite. Returns None if it is invalid."""
    return decode(data, Case, Document("", None), (), [])


def case_id(input: Any, content: Any = None) -> str:
    """Make an id from the input's first words and a hash, so that two branches do not give one id to two cases."""
    words = re.findall(r"[^\W_]+", fold(" ".join(leaves(input))[:200]))
    slug = "-".join(words[:5])[:32].strip("-") or "case"
    return f"{slug}-{digest(encode_stably([input, content]))[:6]}"


class Candidates:
    """A project's candidates on disk.

    Each has its own file, and a change of state is a rename, so an interruption never leaves half of one.
    """

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.folder = project.root / ".proctor" / "candidates"

    def _path(self, name: str, state: ReviewState) -> Path:
        return self.folder / state / f"{digest(name.encode())}.json"

    @staticmethod
    def _read(path: Path) -> Candidate:
        return decode_stored(read_bytes(path), Candidate, FORMAT, str(path))

    def all(self, state: ReviewState = "waiting") -> list[Candidate]:
        return sorted(map(self._read, (self.folder / state).glob("*.json")), key=lambda candidate: candidate.name)

    def decided(self) -> list[tuple[Candidate, ReviewState]]:
        """List the kept and the dropped, in the order in which that was decided."""
        states: tuple[ReviewState, ...] = ("kept", "dropped")
        paths = [(path, state) for state in states for path in (self.folder / state).glob("*.json")]
        return [(self._read(path), state) for path, state in sorted(paths, key=lambda one: one[0].stat().st_mtime_ns)]

    def find(self, name: str) -> tuple[Candidate, ReviewState] | None:
        """Find a candidate that waits, or on which a decision can still be undone, by "suite/id"."""
        state: ReviewState
        for state in ("waiting", "kept", "dropped"):
            if self._path(name, state).exists():
                return self._read(self._path(name, state)), state
        return None

    def named(self, references: Sequence[str]) -> list[Candidate]:
        """Find waiting candidates, each by "suite/id" or by its id alone."""
        paths = {self._path(reference, "waiting") for reference in references}
        # A full name leads straight to its file. Only a bare id or a mistake needs every file read.
        all_are_full_names = all(path.exists() for path in paths)
        searched = [self._read(path) for path in paths] if all_are_full_names else self.all()
        by_reference: dict[str, list[Candidate]] = {}
        for candidate in searched:
            for reference in (candidate.name, candidate.id):
                by_reference.setdefault(reference, []).append(candidate)

        found: dict[str, Candidate] = {}
        for reference in references:
            if reference not in by_reference:
                raise SetupError.of(f'No candidate is "{reference}".', suggest(reference, by_reference, "candidates"))
            matches = by_reference[reference]
            if len(matches) > 1:
                names = ", ".join(candidate.name for candidate in matches)
                raise SetupError.of(f'"{reference}" names several candidates.', f"Name one of: {names}.")
            found[matches[0].name] = matches[0]
        return list(found.values())

    def save(self, candidates: Iterable[Candidate], state: ReviewState = "waiting") -> None:
        private_folder(self.root)
        for candidate in candidates:
            content = msgspec.json.format(msgspec.json.encode(candidate)) + b"\n"
            write_whole(self._path(candidate.name, state), content)

    def move(self, candidate: Candidate, state: ReviewState, old_state: ReviewState = "waiting") -> None:
        """Give a candidate another state, with any edits that it has had."""
        self.save([candidate], old_state)
        private_folder(self.root, "candidates", state)
        self._path(candidate.name, old_state).replace(self._path(candidate.name, state))

    def forget(self, candidate: Candidate, state: ReviewState) -> None:
        path = self._path(candidate.name, state)
        if candidate.transcript and path.exists():
            self.move(candidate, "logged", state)
        else:
            path.unlink(missing_ok=True)

    def with_transcript(self, reference: str) -> tuple[Candidate, ReviewState] | None:
        """Find the candidate that has the logged turn of a case or a candidate, by "suite/id" or by its id alone."""
        state: ReviewState
        for state in ("waiting", "kept", "logged"):
            found = [
                candidate
                for candidate in self.all(state)
                for id in {candidate.id, candidate.case.get("id")}
                if candidate.transcript and reference in (id, f"{candidate.suite}/{id}")
            ]
            if found[1:]:
                names = ", ".join(candidate.name for candidate in found)
                raise SetupError.of(f'"{reference}" names several candidates.', f"Name one of: {names}.")
            if found:
                return found[0], state
        return None
