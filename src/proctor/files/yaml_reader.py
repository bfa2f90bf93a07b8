"""YAML 1.2 values from libyaml's parser.

PyYAML's own constructor reads `no`, `12:30` and `010` as a boolean and two numbers, keeps the last of two equal keys,
and is several times slower. Here a key is always text, and so is a number with a leading zero or plus sign.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import yaml

from proctor.errors import Problem, SetupError, pasting_fix
from proctor.files.depth import MAX_DEPTH
from proctor.text.wording import quote

MAX_ALIASED_VALUES = 5_000_000

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?(?:(0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
_LIKE_A_TAG = re.compile(r" #\w.*")
"""A number sign as people write it in a sentence. A comment has a space after it, or is set apart by several."""
_QUOTE_IT = 'Put text that holds " #" in quotes. If it is a comment, put a space after the #.'
_STANDARD_TAGS = {None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq"}


class Mark(NamedTuple):
    """Where a value stands in its file."""

    line: int
    text: str | None
    """A scalar as it was typed."""


Marks = dict[tuple[int, str | int], Mark]
"""By the id of a list or mapping, and a key in it."""


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return int(text) if number.lastindex == 1 else float(text)
    return text


class _Builder:
    """Builds values from the parser's events, within limits on depth and on how far aliases expand."""

    def __init__(self, text: str, file: str, marks: Marks | None) -> None:
        self.next_event: Callable[[], Any] = yaml.CSafeLoader(text).get_event
        self.file = file
        self.marks = marks
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0
        self.aliased = 0

    def refuse(self, event: Any, message: str, fix: str) -> NoReturn:
        raise SetupError.of(message, fix, self.file, _line(event))

    def document(self) -> Any:
        self.next_event()
        found = None
        while type(self.next_event()) is yaml.DocumentStartEvent:
            event = self.next_event()
            value = self.value(event, 0)
            if found is not None and value is not None:
                self.refuse(event, "The file holds a second YAML document.", "Remove the --- line above.")
            found = value if found is None else found
            self.next_event()
        return found

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event)
        if event.tag not in _STANDARD_TAGS:
            self.refuse(event, f"The tag {event.tag} is not supported.", 'Put text that starts with "!" in quotes.')
        before = self.values
        self.values += 1
        if kind is yaml.ScalarEvent:
            value = event.value if event.style or event.tag else _scalar(event.value)
        elif depth >= MAX_DEPTH:
            self.refuse(event, f"Values are nested over {MAX_DEPTH} deep.", "Flatten them.")
        else:
            value = self.mapping(depth + 1) if kind is yaml.MappingStartEvent else self.sequence(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            self.refuse(event, f"*{event.anchor} names no finished anchor.", 'Put text that starts with "*" in quotes.')
        value, size = self.anchors[event.anchor]
        size += len(value) // 100 if isinstance(value, str) else 0
        self.values += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            self.refuse(event, f"Aliases expand to over {MAX_ALIASED_VALUES:,} values.", "Use `defaults` instead.")
        return value

    def sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            if self.marks is not None:
                self.marks[id(items), len(items)] = Mark(_line(event), getattr(event, "value", None))
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while (key := self.next_event()).__class__ is not yaml.MappingEndEvent:
            if key.__class__ is not yaml.ScalarEvent:
                self.refuse(key, "A key must be text.", 'Put text that starts with "{" or "[" in quotes.')
            if key.value in items:
                self.refuse(key, f'The key "{key.value}" is a duplicate.', "Keep one, or merge them.")
            event = self.next_event()
            items[key.value] = self.value(event, depth)
            if self.marks is not None:
                self.marks[id(items), key.value] = Mark(_line(key), getattr(event, "value", None))
        if "<<" in items:
            merged = items.pop("<<")
            for source in merged if isinstance(merged, list) else [merged]:
                if not isinstance(source, dict):
                    self.refuse(key, "<< merges only mappings.", "Give it an alias of one.")
                items.update({name: value for name, value in source.items() if name not in items})
        return items


def parse_yaml(text: str, file: str, marks: Marks | None = None) -> Any:
    """Parse one YAML document. `marks`, if given, is filled with where each part stands."""
    try:
        return _Builder(text, file, marks).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        lines, fix = text.split("\n"), 'Check the indentation, and quote text that holds ": ".'
        if line and "\t" in "".join(lines[line - 1 : line]):
            fix = "Indent with spaces, not tabs."
        elif error.context_mark and "flow" in str(error.context):
            # The comment took the closing bracket with it.
            fix = _QUOTE_IT if any(map(_LIKE_A_TAG.search, lines[error.context_mark.line : line])) else fix
        raise SetupError.of(
            f"This is not valid YAML: {error.problem}.", pasting_fix(text, line) or fix, file, line
        ) from None
    except yaml.YAMLError as error:
        message = f"This is not valid YAML: {str(error).splitlines()[0]}."
        raise SetupError.of(message, "Remove the character, and save the file as UTF-8.", file) from None


class Unquoted(NamedTuple):
    """A scalar that is not in quotes, and so may not mean what it seems to."""

    line: int
    text: str
    end: int


def unquoted_scalars(text: str) -> Iterator[Unquoted]:
    """Yield each one of a valid YAML text, with the line and the position at which it ends."""
    for event in yaml.parse(text, yaml.CSafeLoader):
        if type(event) is yaml.ScalarEvent and not event.style and event.end_mark:
            yield Unquoted(event.end_mark.line + 1, event.value, event.end_mark.index)


def cut_texts(text: str, file: str) -> Iterator[Problem]:
    """Find the texts that end at a "#" which reads as part of them, as in `input: where is order #1182`."""
    for line, kept, end in unquoted_scalars(text) if _LIKE_A_TAG.search(text) else ():
        rest = _LIKE_A_TAG.match(text, end)
        if not rest or (kept and not isinstance(_scalar(kept), str)):
            continue
        # After one word or none, such as an id or a label, only what looks like a number is in doubt.
        if " " in kept or re.match(r" #\S*\d", rest[0]):
            message = f"YAML takes {quote(rest[0].strip())} for a comment, which leaves only {quote(kept)}."
            yield Problem(message, _QUOTE_IT, file, line)


def parse_typed_yaml(text: str) -> Any:
    """Parse a value that was typed in a cell or an option."""
    value = parse_yaml(text, "")
    if cut := list(cut_texts(text, "")):
        raise SetupError(cut[0])
    return value
