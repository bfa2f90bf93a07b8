"""Lays out a workflow file so that the parts which are the user's stay as they were typed, comments included."""

import re
import textwrap
from typing import Any, NamedTuple

from proctor.errors import SetupError
from proctor.files.documents import KeyPath, YamlDocument
from proctor.files.yaml_reader import parse_yaml
from proctor.files.yaml_writer import inline_yaml

_TAG = "!reference"
_IS_SCRIPT = re.compile(r"(\S[^\x00-\x1f\x7f-\x9f\u2028\u2029]*\n)+")
"""Whole lines, which a block holds as they are."""


class Verbatim(NamedTuple):
    """A list's item or a mapping's entry that is already text: the dash or key, and all that is under it."""

    text: str


def without_tags(text: str) -> str:
    """Blank each `!reference` tag, which the YAML reader would refuse. That leaves the list of keys that it names."""
    return re.sub(rf"{_TAG}(?=\s*\[)", " " * len(_TAG), text)


class ExistingWorkflow:
    """The workflow file that is about to be written again."""

    def __init__(self, file: str, text: str) -> None:
        self.document = YamlDocument(file, without_tags(text))
        self.data = self.document.data
        self._lines = text.split("\n")

    def keep(self, *path: str | int) -> Any:
        """Return the part at `path` as Verbatim, or as data if its text cannot stand alone, as in flow style."""
        value = self.data
        for key in path:
            value = value[key]
        text = self._text_at(path)
        expected = [value] if isinstance(path[-1], int) else {path[-1]: value}
        try:
            stands_alone = parse_yaml(without_tags(text) + "\n", "") == expected
        except SetupError:  # such as an alias of an anchor elsewhere
            stands_alone = False
        return Verbatim(text) if stands_alone else value

    def _text_at(self, path: KeyPath) -> str:
        """Cut out the lines of the part at `path`, with the comments above it, and remove their indentation."""
        lines = self._lines
        first = (self.document.line(path) or 1) - 1
        indent = _indent_of(lines[first])
        start, end = first, first + 1
        while start and lines[start - 1].startswith(" " * indent + "#"):
            start -= 1
        for index in range(first + 1, len(lines)):
            line = lines[index]
            if not line.strip():
                continue
            # A list may stand at the same depth as its key.
            is_own_item = isinstance(path[-1], str) and line.startswith(" " * indent + "- ")
            if _indent_of(line) > indent or is_own_item:
                end = index + 1
            elif not line.lstrip().startswith("#"):
                break
        return "\n".join(line[min(indent, _indent_of(line)) :] for line in lines[start:end])


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def sections_text(sections: dict[str, Any]) -> str:
    """Write a mapping with an empty line between its entries."""
    return "\n".join(_entry(key, value) + "\n" for key, value in sections.items())


def commented(comment: str, value: Any, key: str | None = None) -> Verbatim:
    """Put a comment above a mapping's entry, or without `key`, above a list's item."""
    return Verbatim(f"{textwrap.indent(comment, '# ')}\n{_entry(key, value)}")


def _entry(key: str | None, value: Any) -> str:
    """Write a mapping's entry, or without `key`, a list's item."""
    if isinstance(value, Verbatim):
        return value.text
    head = "-" if key is None else f"{_key_text(key)}:"
    if value is None:
        return head
    if key and isinstance(value, list) and all(map(_is_word, value)):
        return f"{head} [{', '.join(map(inline_yaml, value))}]"
    if isinstance(value, str) and _IS_SCRIPT.fullmatch(value):
        return f"{head} |\n" + textwrap.indent(value.removesuffix("\n"), "  ")
    if not value or not isinstance(value, dict | list):
        return f"{head} {inline_yaml(value)}"
    children = value.items() if isinstance(value, dict) else [(None, item) for item in value]
    body = textwrap.indent("\n".join(_entry(name, child) for name, child in children), "  ")
    if key is None and not body.startswith("  #"):
        return f"- {body[2:]}"
    return f"{head}\n{body}"


def _key_text(key: str) -> str:
    # YAML 1.1 reads a bare `on` as true, but no forge does, and every workflow has it so.
    return key if key == "on" else inline_yaml(key)


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w*-]+", value))
