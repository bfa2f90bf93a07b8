"""Cutting the difference between two versions of a file into hunks, and each hunk into edits of single lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from proctor.results.causes import EditKind

MAX_LINES = 20_000
"""A longer file is one edit, since matching its lines could take minutes."""
_MAX_COMPARISONS = 2_500
_ALIKE = 0.5
_PROSE = {".md", ".mdx", ".mdc", ".txt", ".rst", ".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".hbs", ".tmpl"}
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class Edit(NamedTuple):
    """The smallest thing that can be undone: a line that is changed, added or deleted, or a whole file."""

    file: str
    """From the repository's root. For a renamed file, the new name."""
    kind: EditKind
    hunk: int = -1
    old: range = range(0)
    new: range = range(0)
    """Positions among the file's lines, before and after."""


Part = tuple[Edit, ...]
"""Edits that are undone together."""


def lines_of(content: bytes | None) -> list[bytes] | None:
    """With their ends. None for what is no text, or is too long to cut up."""
    if content is None or b"\0" in content or content.count(b"\n") > MAX_LINES:
        return None
    return _LINE.findall(content)


def is_prose(file: str) -> bool:
    return PurePosixPath(file).suffix.lower() in _PROSE


@dataclass(frozen=True)
class ChangedFile:
    """A path is None where there is no such file, and the lines are None where `lines_of` has none."""

    old_path: str | None
    new_path: str | None
    old_lines: list[bytes] | None
    new_lines: list[bytes] | None

    @property
    def name(self) -> str:
        return self.new_path or self.old_path or ""

    @cached_property
    def edits(self) -> list[Edit]:
        old, new = self.old_lines, self.new_lines
        if not (self.old_path and self.new_path):
            kind: EditKind = "added" if self.new_path else "deleted"
            return [Edit(self.name, kind, old=range(len(old or ())), new=range(len(new or ())))]
        renaming = [Edit(self.name, "renamed")] if self.old_path != self.new_path else []
        if old is None or new is None or old == new:
            return renaming or [Edit(self.name, "replaced")]
        hunks = (one for one in SequenceMatcher(None, old, new).get_opcodes() if one[0] != "equal")
        return renaming + [
            Edit(self.name, "edited", number, *lines)
            for number, (_, old_start, old_end, new_start, new_end) in enumerate(hunks)
            for lines in _line_by_line(old, new, range(old_start, old_end), range(new_start, new_end))
        ]

    def without(self, undone: Iterable[Edit]) -> bytes:
        """The new text, with some of its edits of lines undone."""
        old, lines = self.old_lines or [], list(self.new_lines or [])
        for edit in sorted(undone, key=lambda edit: (edit.new.start, edit.old.start, edit.new.stop), reverse=True):
            lines[edit.new.start : edit.new.stop] = old[edit.old.start : edit.old.stop]
        # What was the last line of one version may have no end, and may now have others after it.
        return b"".join([*(line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]), *lines[-1:]])

    def old_text(self, edit: Edit) -> str:
        return _text(self.old_lines, edit.old)

    def new_text(self, edit: Edit) -> str:
        return _text(self.new_lines, edit.new)


def _text(lines: list[bytes] | None, positions: range) -> str:
    return b"".join((lines or [])[positions.start : positions.stop]).decode(errors="replace")


def _line_by_line(
    old: Sequence[bytes], new: Sequence[bytes], before: range, after: range
) -> Iterator[tuple[range, range]]:
    """Cut a hunk into pairs of an old and a new line, and lines that have no counterpart."""

    @cache
    def likeness(old_at: int, new_at: int) -> float:
        return SequenceMatcher(None, old[old_at].split(), new[new_at].split(), autojunk=False).ratio()

    def cut(before: range, after: range) -> Iterator[tuple[range, range]]:
        may_compare = len(before) * len(after) <= _MAX_COMPARISONS and len(before) + len(after) > 2
        pairs = [(old_at, new_at) for old_at in before for new_at in after] if may_compare else []
        best = max(pairs, key=lambda pair: likeness(*pair), default=None)
        if best and likeness(*best) >= _ALIKE:
            old_at, new_at = best
            yield from cut(range(before.start, old_at), range(after.start, new_at))
            yield range(old_at, old_at + 1), range(new_at, new_at + 1)
            yield from cut(range(old_at + 1, before.stop), range(new_at + 1, after.stop))
            return
        for step in range(max(len(before), len(after))):
            yield before[step : step + 1], after[step : step + 1]

    yield from (
        (one, other) for one, other in cut(before, after) if old[one.start : one.stop] != new[other.start : other.stop]
    )


def line_in(later: Sequence[bytes], earlier: Sequence[bytes], position: int) -> int:
    """Where a line of an earlier version of a file stands in a later one, or where it would."""
    for _, start, end, later_start, later_end in SequenceMatcher(None, earlier, later).get_opcodes():
        if start <= position < end:
            return min(later_start + position - start, max(later_end - 1, later_start))
    return len(later)
