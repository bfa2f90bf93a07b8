"""Writes YAML, and edits a user's YAML or JSON file without touching the rest of it.

Edits splice text at the positions that the parser reports. Loading the file and dumping it again, even with a
round-trip library, would re-indent and re-space lines that the user did not ask to change.
"""

import json
import re
import textwrap
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import yaml

from proctor.errors import SetupError
from proctor.files.documents import KeyPath
from proctor.files.yaml_reader import parse_typed_yaml

_CASE_WIDTH = 100
_FORM_WIDTH = 110
_LONGEST_ONE_LINE_LIST = 70
_DEEPEST_JSON_INDENT = 8

_AMBIGUOUS = re.compile(r": | #|[: ]$|^(y|n|yes|no|on|off|true|false|null|\.\d.*|\.inf|\.nan)$", re.IGNORECASE)
"""What YAML 1.1 or 1.2 would read as a mapping, a comment, a boolean, null or a number."""
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]|\n\\s*\n\\Z|\\A\\s*\n")
"""Line breaks on which YAML versions differ, and blank lines at either end, which a block would not keep."""


def _can_be_plain(text: str) -> bool:
    """Tell whether every YAML reader, of version 1.1 or 1.2, takes `text` without quotes for the same text."""
    starts_like_a_word = text[:1].isalpha() or text.startswith(("$", ".", "/", "_"))
    return starts_like_a_word and text.isprintable() and not _AMBIGUOUS.search(text)


def inline_yaml(value: Any, *, in_flow: bool = False) -> str:
    """Write a value on one line. `in_flow` says that it will stand inside [ ] or { }, where commas need quotes."""
    if isinstance(value, str):
        if _can_be_plain(value) and not (in_flow and re.search(r"[][{},:?]", value)):
            return value
        if not value.isprintable():  # JSON leaves some characters bare that YAML refuses
            return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=float("inf")).strip()
    return json.dumps(value, ensure_ascii=False)


def flow_yaml(value: Any) -> str:
    """Write lists and mappings on one line too, with no more quotes than they need."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow_yaml(key)}: {flow_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow_yaml, value)) + "]"
    return inline_yaml(value, in_flow=True)


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, quotes by `_can_be_plain`, and never writes an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        style: str | None
        if _NEEDS_ESCAPES.search(text):
            style = '"'
        elif "\n" in text:
            style = "|"
        else:
            style = None if _can_be_plain(text) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


class _CaseDumper(_Dumper):
    """Indents lists under their key, and keeps a short list on one line, as people write cases."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_flat = all(isinstance(item, str | int | float) for item in items)
        is_short = is_flat and len(str(items)) < _LONGEST_ONE_LINE_LIST
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


class _FormDumper(_Dumper):
    """Leaves a blank for None."""

    def represent_blank(self, _: None) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:null", "")


_CaseDumper.add_representer(list, _CaseDumper.represent_items)
_FormDumper.add_representer(type(None), _FormDumper.represent_blank)


def as_yaml(value: Any) -> str:
    """Write a value in the style of a suite file."""
    return yaml.dump(value, Dumper=_CaseDumper, allow_unicode=True, sort_keys=False, width=_CASE_WIDTH)


def as_yaml_form(value: Any) -> str:
    """Write a value for a person to fill in, with a blank wherever it has None."""
    return yaml.dump(value, Dumper=_FormDumper, allow_unicode=True, sort_keys=False, width=_FORM_WIDTH)


def read_checks(text: str) -> dict[str, Any]:
    """Parse keys of `expect` that were typed on one line, to be written into a case."""
    checks = parse_typed_yaml(text)
    if not isinstance(checks, dict):
        raise SetupError.of(f"{text!r} names no check.", 'Write "contains: [Tuesday]", or several in { }.')
    return checks


def with_entry(text: str, path: KeyPath, name: str, value: Any, *, before: str = "") -> str:
    """Return `text` with the key `name` set to `value` in the mapping at `path`.

    A new key goes in front of the key `before`, or else first. None blanks a key, and does not add one.
    """
    mapping: Any = yaml.compose(text, yaml.CSafeLoader)
    for step in path:
        if isinstance(step, int):
            mapping = mapping.value[step]
        else:
            mapping = next(node for key, node in mapping.value if key.value == step)
    keys = {key.value: key for key, _ in mapping.value}
    values = {key.value: node for key, node in mapping.value}
    entry = f"{name}:" if value is None else f"{name}: {inline_yaml(value, in_flow=mapping.flow_style)}"

    if name in keys:
        start = keys[name].start_mark.index
        end = start + len(text[start : values[name].end_mark.index].rstrip())  # a block takes in its last line ends
        if text.startswith(" \n", end):
            end += 1
        return text[:start] + entry + text[end:]
    if value is None:
        return text
    mark = keys.get(before, mapping.value[0][0]).start_mark
    separator = ", " if mapping.flow_style else "\n" + " " * mark.column
    return text[: mark.index] + entry + separator + text[mark.index :]


def comments_in(text: str) -> list[str]:
    """List the comments in a valid YAML text, each with its "#"."""
    found, position = [], 0
    tokens: list[Any] = list(yaml.scan(_in_ascii(text), yaml.CSafeLoader))
    for token in tokens:
        found += re.findall(r"#.*", text[position : token.start_mark.index])
        if getattr(token, "style", None) in ("|", ">"):  # A comment may follow the mark that starts a block.
            found += re.findall(r"\A\S+ +(#.*)", text[token.start_mark.index : token.end_mark.index])
        position = max(position, token.end_mark.index)
    return [comment.rstrip() for comment in found]


def with_cases(
    text: str, cases: list[dict[str, Any]], newline: str, *, is_json: bool, typed: Mapping[str, str] | None = None
) -> str:
    """Return a suite file's `text` with `cases` at the end of its list, indented as the others are.

    `typed` has the YAML to write for some of the cases, by id. It is used only in a list with dashes.
    """
    if is_json and not text.strip():
        text = "[]"
    document = _parse_events(text)
    case_list = _case_list(document)
    is_flow_document = bool(document and getattr(document[0], "flow_style", False))

    if _has_items(case_list) and case_list[0].flow_style:
        indent = min(case_list[1].start_mark.column, _DEEPEST_JSON_INDENT)
        return _inserted(text, _end_of(case_list[:-1]), "," + _json_lines(cases, indent), newline)
    if case_list and (is_json or (is_flow_document and case_list is not document)):
        start, end = case_list[0].start_mark.index, case_list[-1].end_mark.index
        return _inserted(text[:start] + text[end:], start, f"[{_json_lines(cases, 2)}\n]", newline)
    if is_flow_document and not case_list:
        comma = "," if _has_items(document) else ""
        return _inserted(text, _end_of(document[:-1]), f'{comma}\n "cases": [{_json_lines(cases, 2)}\n ]', newline)
    items = [_item(typed[case["id"]]) if typed and typed.get(case["id"]) else as_yaml([case]) for case in cases]
    return _with_block_items(text, case_list, items, newline)


def without_case(text: str, index: int, newline: str) -> str:
    """Return a suite file's `text` without the case at `index` in its list, and without that case's comments."""
    case_list, first = _case_list(_parse_events(text)), 1
    for _ in range(index):
        first = _skip_value(case_list, first)
    after = _skip_value(case_list, first)
    opening, item, following = case_list[0], case_list[first:after], case_list[after]
    is_only = not index and following is case_list[-1]
    if opening.flow_style:
        if index:
            return text[: _end_of(case_list[:first])] + text[_end_of(item) :]
        start = opening.end_mark.index if is_only else item[0].start_mark.index
        return text[:start] + text[following.start_mark.index :]

    indent = opening.start_mark.column
    # A blank line before the item goes with it only where the other items are set apart too.
    gap = r"(?:\r?\n)?" if len(_gaps(text, case_list)) > 1 else ""
    *_, dash = re.finditer(rf"^{gap} {{{indent}}}-(?!\S)", text[: item[0].start_mark.index], re.MULTILINE)
    head, tail = text[: dash.start()], text[_end_of_item(text, item, indent) :]
    if not is_only:
        return head + tail
    # With no item left, the list is written out, or it would read as no value.
    if key := re.search(r"^cases:", head, re.MULTILINE):
        return f"{head[: key.end()]} []{head[key.end() :]}{tail}"
    return f"{head}{' ' * indent}[]{newline}{tail}"


def _gaps(text: str, case_list: list[Any]) -> list[str]:
    """Find the blank lines between the items of a list with dashes."""
    start = case_list[0].start_mark
    return re.findall(rf"\n\s*\n {{{start.column}}}- ", text[start.index : _end_of(case_list)])


def _item(text: str) -> str:
    """Turn a YAML text into an item of a list."""
    return "- " + textwrap.indent(text.lstrip("\n"), "  ", lambda line: line != "\n")[2:]


def _end_of_item(text: str, events: list[Any], indent: int) -> int:
    """Return where the lines of a list's item end. Comments that are indented under it belong to it."""
    position = _after_line(text, _end_of(events))
    following = re.findall(r".*\n|.+", text[position:])
    return position + sum(map(len, takewhile(re.compile(rf" {{{indent + 1},}}#").match, following)))


def _with_block_items(text: str, case_list: list[Any], items: list[str], newline: str) -> str:
    """Add items with dashes. `case_list` has the events of the list that is there, if any."""
    addition, indent, gap = "", 2, ""
    if _has_items(case_list):
        indent = case_list[0].start_mark.column
        position, gap = _end_of_item(text, case_list, indent), "\n" if _gaps(text, case_list) else ""
    elif case_list:  # an empty list, or no value, which the cases replace
        head = text[: case_list[0].start_mark.index].rstrip(" ")
        text = head + text[case_list[-1].end_mark.index :]
        position = _after_line(text, len(head))
    else:
        position, addition = len(text), "cases:\n"

    for item in items:
        addition += gap + textwrap.indent(item, " " * indent, lambda line: line != "\n")
    if position and text[position - 1] != "\n":
        addition = "\n" + addition
    return _inserted(text, position, addition, newline)


def _in_ascii(text: str) -> str:
    """Return plain ASCII with the same positions, which parses even if `text` is JSON with surrogate escapes."""
    return re.sub(r"[^\x00-\x7e]|(?<=\\u)[dD]", "0", text)


def _parse_events(text: str) -> list[Any]:
    """Return the parser's events for the document's value, for their positions alone."""
    return list(yaml.parse(_in_ascii(text), yaml.CSafeLoader))[2:-2]


def _has_items(events: list[Any]) -> bool:
    """Tell whether a list or mapping has more than its start and its end."""
    return len(events) > 2


def _case_list(document: list[Any]) -> list[Any]:
    """Return the events of the list of cases: the document itself, or the value of its `cases`, or none."""
    if document and isinstance(document[0], yaml.SequenceStartEvent):
        return document
    key = 1
    while key < len(document) - 1:
        end = _skip_value(document, key + 1)
        if document[key].value == "cases":
            return document[key + 1 : end]
        key = end
    return []


def _skip_value(events: list[Any], start: int) -> int:
    """Return the index of the event after the value that starts at `start`."""
    depth = 0
    for index in range(start, len(events)):
        if isinstance(events[index], yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(events[index], yaml.CollectionEndEvent):
            depth -= 1
        if not depth:
            break
    return index + 1


def _end_of(events: list[Any]) -> int:
    """Return where the text of `events` ends."""
    # A block's end event has no text. It is marked where the next thing starts, past any comments on that thing.
    last = next(event for event in reversed(events) if event.end_mark.index > event.start_mark.index)
    return int(last.end_mark.index)


def _after_line(text: str, position: int) -> int:
    """Return the first position, from `position` on, that follows a line end or ends the text."""
    if text[position - 1 : position] == "\n":
        return position
    line_end = text.find("\n", position)
    return len(text) if line_end < 0 else line_end + 1


def _inserted(text: str, position: int, addition: str, newline: str) -> str:
    return text[:position] + addition.replace("\n", newline) + text[position:]


def _json_lines(cases: list[dict[str, Any]], indent: int) -> str:
    return ",".join(f"\n{' ' * indent}{json.dumps(case, ensure_ascii=False)}" for case in cases)
