"""Which edits to try undoing together: first those that seem to need each other, then hunks, then single lines.

These are guesses from the text. A wrong one costs trials, and never decides what is named.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PurePosixPath

from proctor.why.change import Change
from proctor.why.edits import Edit, Part, is_prose

_NAME = re.compile(r"[^\W\d]\w{2,}")
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
_SHORTEST_PHRASE = 8


def by_line(edits: Iterable[Edit]) -> list[Part]:
    return [(edit,) for edit in edits]


def by_hunk(edits: Iterable[Edit]) -> list[Part]:
    """Prose goes by line, since each line of a prompt may be a rule of its own."""
    parts: list[Part] = []
    for (file, _), lines in groupby(edits, key=lambda edit: (edit.file, edit.hunk)):
        hunk = tuple(lines)
        parts += by_line(hunk) if is_prose(file) else [hunk]
    return parts


def by_what_they_need(change: Change, edits: Iterable[Edit]) -> list[Part]:
    """Join the hunks of code that share a name which the change brings in or takes away, such as a renamed function."""
    hunks, names_on_one_side = by_hunk(edits), _names_on_one_side(change)
    having: defaultdict[str, list[int]] = defaultdict(list)
    for position, hunk in enumerate(hunks):
        for name in _names_in(change, hunk) & names_on_one_side:
            having[name].append(position)
    groups = [{position} for position in range(len(hunks))]
    for positions in having.values():
        joined = set().union(*(groups[position] for position in positions))
        for position in joined:
            groups[position] = joined
    distinct = {min(group): sorted(group) for group in groups}
    return [tuple(edit for position in group for edit in hunks[position]) for group in distinct.values()]


def _stems(*paths: str | None) -> set[str]:
    return {PurePosixPath(path).stem for path in paths if path}


def _names_on_one_side(change: Change) -> set[str]:
    before: set[str] = set()
    after: set[str] = set()
    for file in change.files.values():
        for names, path, lines in ((before, file.old_path, file.old_lines), (after, file.new_path, file.new_lines)):
            names |= _stems(path)
            if lines and not is_prose(file.name):
                names.update(_NAME.findall(b"".join(lines).decode(errors="replace")))
    return before ^ after


def _names_in(change: Change, hunk: Part) -> set[str]:
    file = change.files[hunk[0].file]
    names = set() if hunk[0].kind == "edited" else _stems(file.old_path, file.new_path)
    for edit in () if is_prose(file.name) else hunk:
        names.update(_NAME.findall(f"{file.old_text(edit)} {file.new_text(edit)}"))
    return names


def new_phrases(change: Change, part: Part) -> Iterator[str]:
    """The new lines and quoted texts of some edits. If a request holds one of them, undoing those will alter it."""
    for edit in (edit for edit in part if edit.kind == "edited"):
        file = change.files[edit.file]
        old, new = file.old_text(edit), file.new_text(edit)
        phrases = [new.strip(), *(found[2] for found in _QUOTED.finditer(new))]
        yield from (phrase for phrase in phrases if len(phrase) >= _SHORTEST_PHRASE and phrase not in old)
