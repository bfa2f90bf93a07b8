"""Prepares text for a terminal or a CI log, so that nothing that a user or a model wrote can act as a command."""

import re
import textwrap
from collections.abc import Sequence

from proctor.redaction import redacted_start

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub reads "::name::" at the start of a line and "##[name]" anywhere; Azure Pipelines reads "##vso[".
_RUNNER_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(#)(?=#(?:vso)?\[)", re.MULTILINE)


def inert(text: str) -> str:
    """Spell out the control characters in `text`, and break up anything that a CI runner would obey."""
    text = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return _RUNNER_COMMAND.sub(lambda found: f"{found[0]} ", text)


def one_line(text: str, width: int = 300) -> str:
    """Make `text` one inert line, cut to `width`."""
    text = " ".join(text.split())
    return inert(text if len(text) <= width else redacted_start(text, width - 3) + "...")


def wrapped(line: str, width: int | None, hanging: int = 2) -> list[str]:
    """Break an inert line to fit `width`, if there is one. Its further lines are indented by `hanging` more."""
    if width is None or len(line) <= width:
        return [line]
    indent = " " * (len(line) - len(line.lstrip()) + hanging)
    # A break may bring to the start of a line what a CI runner would obey there, and breaking that up takes a space.
    parts = textwrap.wrap(line, max(width - 1, len(indent) + 10), subsequent_indent=indent, break_on_hyphens=False)
    return list(map(inert, parts))


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Return a line for each row, with the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
