"""Follows a config's `file://` and `$ref` references. It runs no code and fetches nothing."""

import glob
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from proctor.errors import Problem, SetupError
from proctor.files.depth import MAX_DEPTH
from proctor.files.documents import Document, JsonDocument, YamlDocument, json_lines
from proctor.files.io import read_text
from proctor.text.wording import quote

FILE = "file://"
DATA = (".yaml", ".yml", ".json", ".jsonl")
TEXT = (*DATA, ".txt", ".md", ".rst", ".j2", ".html", ".xml", ".csv", ".tsv", ".sql", ".log")
MAX_VALUES = 1_000_000
"""The most values that the references in one test may expand to."""

_CODE = re.compile(r"(?:exec|package):|.*\.(?:[cm]?[jt]s|py|rb|sh|go)(?::[\w.:]+)?\Z")
_REMOTE = re.compile(r"(?!file:)[a-z]+://")


class Unconvertible(Exception):
    """Something in promptfoo's files has no counterpart in Proctor. The message says why."""


def read_data(path: Path) -> Document:
    """Read a YAML, JSON or JSON Lines file."""
    text, file = read_text(path), str(path)
    if path.suffix.lower() == ".json":
        return JsonDocument(file, text)
    if path.suffix.lower() != ".jsonl":
        return YamlDocument(file, text)
    problems: list[Problem] = []
    document = json_lines(file, text, problems)
    if problems:
        raise SetupError(*problems)
    return document


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith((FILE, "package:"))


def reason_of(error: Exception) -> str:
    """Put why something could not be read into one phrase, to follow a colon."""
    if isinstance(error, SetupError):
        return str(error.problems[0]).replace("\n  ", " ").strip().rstrip(".")
    return str(error)


class References:
    """The files that a config may refer to: those in its own folder and in the project."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self._homes = root, folder.resolve()
        self._documents: dict[Path, Document] = {}
        self._expanded = 0

    def paths(self, reference: str, folder: Path | None = None) -> list[Path]:
        """Find the files that a reference names. It may be a glob."""
        name, folder = reference.removeprefix(FILE), folder or self.folder
        if _REMOTE.match(name):
            raise Unconvertible(f"{quote(reference)} is not a local file, and nothing is fetched")
        if _CODE.match(name):
            raise Unconvertible(f"{quote(reference)} is code, which is not run")
        if "{{" in name:
            raise Unconvertible(f"{quote(reference)} depends on the environment")
        # A config must not copy just any file of this machine into a suite that is then committed.
        self._require_inside(folder / re.split(r"[^/]*[*?\[]", name)[0], reference)
        names = [name] if (folder / name).is_file() else glob.glob(name, root_dir=folder, recursive=True)  # noqa: PTH207
        paths = [folder / name for name in sorted(names) if (folder / name).is_file()]
        for path in paths:
            self._require_inside(path, reference)
        if not paths:
            raise Unconvertible(f"there is no file {quote(reference)}")
        return paths

    def _require_inside(self, path: Path, reference: str) -> None:
        if not any(path.resolve().is_relative_to(home) for home in self._homes):
            raise Unconvertible(f"{quote(reference)} is outside the project and the config's folder")

    def path(self, reference: str, folder: Path | None = None) -> Path:
        """Find the one text file that a reference names."""
        path, *others = self.paths(reference, folder)
        if others:
            raise Unconvertible(f"{quote(reference)} names several files")
        if path.suffix.lower() not in TEXT:
            raise Unconvertible(f"{quote(reference)} is not a kind of text file that is copied into a case")
        return path

    def document(self, path: Path) -> Document:
        if path not in self._documents:
            self._documents[path] = read_data(path)
        return self._documents[path]

    @property
    def documents(self) -> list[Document]:
        """The files of data that have been read."""
        return list(self._documents.values())

    def loaded(self, value: Any) -> Any:
        """Return the data or the text that a `file://` stands for. Any other value is returned as it is."""
        if not is_reference(value):
            return value
        path = self.path(value)
        if path.suffix.lower() not in DATA:
            return read_text(path).strip()
        return self.document(path).data

    def followed(self, value: Any, document: Document) -> Any:
        """Replace each `$ref` in a value of `document` by what it names."""
        self._expanded = 0
        return self._followed(value, document, 0)

    def _followed(self, value: Any, document: Document, depth: int) -> Any:
        self._expanded += 1
        if depth > MAX_DEPTH or self._expanded > MAX_VALUES:
            raise Unconvertible("its $refs lead in a circle, or expand too far")
        if isinstance(value, list):
            return [self._followed(item, document, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        reference = value.get("$ref")
        if not isinstance(reference, str):
            # A JSON Schema with definitions of its own keeps its references, which are to those.
            if "$defs" in value or "definitions" in value:
                return value
            return {key: self._followed(item, document, depth + 1) for key, item in value.items()}
        named = self._followed(*self._named(reference, document), depth + 1)
        beside = {key: self._followed(item, document, depth + 1) for key, item in value.items() if key != "$ref"}
        return named | beside if isinstance(named, dict) else named

    def _named(self, reference: str, document: Document) -> tuple[Any, Document]:
        file, _, pointer = reference.partition("#")
        if file:
            document = self.document(self.path(file))
        value = document.data
        for key in unquote(pointer).split("/")[1:]:
            try:
                value = value[int(key) if isinstance(value, list) else key.replace("~1", "/").replace("~0", "~")]
            except (LookupError, TypeError, ValueError):
                raise Unconvertible(f"the $ref {quote(reference)} names nothing") from None
        return value, document
