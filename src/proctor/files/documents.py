"""A parsed file that can say on which line each of its parts stands."""

import json
import re
import tomllib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from proctor.errors import Problem, SetupError, pasting_fix

if TYPE_CHECKING:
    from proctor.files.yaml_reader import Mark, Marks, Unquoted

KeyPath = Sequence[str | int]


class Document:
    """A file's parsed `data`. Each format's subclass says how to find a line in it."""

    def __init__(self, file: str, data: Any) -> None:
        self.file = file
        self.data = data

    def line(self, path: KeyPath) -> int | None:
        """The line of the deepest part of `path` that the file has."""
        return None

    def typed(self, path: KeyPath) -> str | None:
        """A scalar as it was typed, where the format keeps that: "3.50" for the number 3.5."""
        return None

    def unquoted(self) -> "list[Unquoted]":
        """The scalars whose type is left to the reader, where the format has such."""
        return []

    def cut_texts(self) -> list[Problem]:
        """The texts that seem to go on into what the format takes for a comment."""
        return []

    def problem(self, path: KeyPath, message: str, fix: str = "", *, warning: bool = False) -> Problem:
        """Make a problem that points at the line of `path`."""
        return Problem(message, fix, self.file, self.line(path), warning)


class YamlDocument(Document):
    def __init__(self, file: str, text: str) -> None:
        self._text = text
        super().__init__(file, self._parse(file, text))

    def _parse(self, file: str, text: str) -> Any:
        from proctor.files.yaml_reader import parse_yaml  # PyYAML is slow to import, and many commands read no YAML

        return parse_yaml(text, file)

    @cached_property
    def _marked(self) -> "tuple[Any, Marks]":
        # A second pass, so that a clean run never pays for positions.
        from proctor.files.yaml_reader import parse_yaml

        marks: Marks = {}
        try:
            return parse_yaml(self._text, self.file, marks), marks
        except SetupError:  # JSON allows a few things that YAML does not
            return None, {}

    def _marks_along(self, path: KeyPath) -> "list[Mark]":
        value, marks = self._marked
        found = []
        for key in path:
            if (id(value), key) not in marks:
                break
            found.append(marks[id(value), key])
            value = value[key]
        return found

    def line(self, path: KeyPath) -> int | None:
        marks = self._marks_along(path)
        return marks[-1].line if marks else 1

    def typed(self, path: KeyPath) -> str | None:
        marks = self._marks_along(path)
        return marks[-1].text if path and len(marks) == len(path) else None

    def unquoted(self) -> "list[Unquoted]":
        from proctor.files.yaml_reader import unquoted_scalars

        return list(unquoted_scalars(self._text))

    def cut_texts(self) -> list[Problem]:
        from proctor.files.yaml_reader import cut_texts

        return list(cut_texts(self._text, self.file))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and refuse one that repeats a key."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        repeated = next(key for key in mapping if keys.count(key) > 1)
        raise ValueError(f'the key "{repeated}" is a duplicate')
    return mapping


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_JSON = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_refuse_constant)


def parse_json(text: str, file: str, line: int | None = None) -> Any:
    """Parse strict JSON, or raise a `SetupError` with the line. Give `line` when `text` is one line of a file."""
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        fix = pasting_fix(text, error.lineno) or "JSON has double quotes, no comments and no comma after the last item."
        message = f"This is not valid JSON: {error.msg} (column {error.colno})."
        raise SetupError.of(message, fix, file, line or error.lineno) from None
    except ValueError as error:
        raise SetupError.of(f"This JSON cannot be read: {error}.", "Remove it.", file, line) from None
    except RecursionError:
        raise SetupError.of("Values are nested too deeply.", "Flatten them.", file, line) from None


class JsonDocument(YamlDocument):
    def _parse(self, file: str, text: str) -> Any:
        return parse_json(text, file) if text.strip() else None

    unquoted = Document.unquoted
    cut_texts = Document.cut_texts


class RowsDocument(Document):
    """A list whose items each stand on one line, or in one row."""

    def __init__(self, file: str, rows: list[Any], lines: Sequence[int]) -> None:
        super().__init__(file, rows)
        self._lines = lines

    def line(self, path: KeyPath) -> int | None:
        return self._lines[path[0]] if path and isinstance(path[0], int) else None


def json_lines(file: str, text: str, problems: list[Problem]) -> RowsDocument:
    """Parse a JSON Lines file. A line that cannot be read is left out, and added to `problems`."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        raise SetupError.of("This is one JSON list, not JSON Lines.", "Name the file .json.", file, 1)
    rows, lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                rows.append(parse_json(line, file, number))
                lines.append(number)
            except SetupError as error:
                problems += error.problems
    return RowsDocument(file, rows, lines)


class TomlDocument(Document):
    def __init__(self, file: str, text: str) -> None:
        self._lines = text.split("\n")
        try:
            super().__init__(file, tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            at = re.search(r"at line (\d+)", str(error))
            line = int(at[1]) if at else None
            fix = pasting_fix(text, line) or "Text needs straight quotes, and a key may be given once."
            raise SetupError.of(f"This is not valid TOML: {error}.", fix, file, line) from None

    def line(self, path: KeyPath) -> int | None:
        # tomllib keeps no positions, so look for each key in turn, below the one before.
        found = None
        for key in (key for key in path if isinstance(key, str)):
            mention = re.compile(rf"""^(?:[^#]*[\[.{{,\s])?["']?{re.escape(key)}["']?\s*[=.\]]""")
            numbers = range(found or 1, len(self._lines) + 1)
            found = next((number for number in numbers if mention.match(self._lines[number - 1])), found)
        return found
