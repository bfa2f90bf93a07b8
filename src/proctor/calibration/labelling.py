"""Saves one author's label for one reply, and leaves everyone else's as it is.

A label fills in the reply's blank, or replaces its author's earlier one. Where others have filled every blank, the
reply is copied to a sheet of the author's own, so that second opinions on two branches do not conflict in git.
"""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from proctor.calibration.label_sheet import Author, JudgedReply, Label, parse_sheet, sheet_text, with_label, with_reply
from proctor.calibration.labels import Labels, SheetEntry
from proctor.errors import Conflict, SetupError
from proctor.files.io import read_text, rewrite_text, write_whole
from proctor.files.layout import LABELS
from proctor.files.locking import sole_editor

_LONGEST_NAME_IN_FILE = 40


class Relabelled(NamedTuple):
    """What an author had for a reply before a save, and has after it."""

    old: Label
    new: Label


def save_label(
    root: Path, id: str, author: Author, score: float | None, *, note: str | None = None, version: str | None = None
) -> Relabelled:
    """Write a label into a sheet.

    A `score` of None takes the label back, and a `note` of None keeps the note. `version` is that of the label which
    the author was shown. If the sheet now has another, this raises `Conflict`.
    """
    if score is not None and (isinstance(score, bool) or not 0 <= score <= 1):
        raise SetupError.of(f"The score is {score}.", "Give a number from 0 to 1.")
    with sole_editor(root):
        labels = Labels(root)
        if id not in labels.replies:
            raise SetupError.of(f'No reply under {LABELS} has the id "{id}".', "It may have been edited. Reload.")
        entry, old = labels.entry_for(id, author), labels.label_for(id, author)
        if entry and version not in (None, old.version):
            raise _conflict(old, author)
        new = Label(None if score is None else round(score, 4), old.note if note is None else note.strip())
        if entry:
            _replace(root, entry, entry.reply.labelled(new, author))
        elif score is not None:
            first = labels.entries[id][0]
            _append(root, _own_sheet(first.file, author), first.reply.labelled(new, author))
    return Relabelled(old, new)


def _conflict(found: Label, author: Author) -> Conflict:
    if found.score is None:
        return Conflict.of("This reply's label or note has changed since it was shown.", "Look again, and then score.")
    fix = "If that was someone else, give a name of your own, and both labels are kept."
    return Conflict.of(f"Since this reply was shown, {author} has scored it {found.score:g}.", fix)


def _own_sheet(file: str, author: Author) -> str:
    """Name the author's sheet for second opinions on `file`. It sorts straight after that, so it is as old."""
    name = re.sub(r"\W+", "-", " ".join(author.key)).strip("-")[:_LONGEST_NAME_IN_FILE]
    return f"{LABELS}/{Path(file).stem}_{name}.yaml"


def _replace(root: Path, entry: SheetEntry, reply: JudgedReply) -> None:
    if entry.in_spreadsheet:
        raise SetupError.of("This reply's label is kept in a spreadsheet.", "Change it there.", entry.file)
    text = read_text(root / entry.file, entry.file)
    wanted = list(parse_sheet(text, entry.file))
    wanted[entry.position] = reply
    label = {key: value for key, value in structs.asdict(reply).items() if key in ("score", "note", "by", "name")}
    _rewrite(root, entry.file, with_label(text, entry.position, label), wanted)


def _append(root: Path, file: str, reply: JudgedReply) -> None:
    if (root / file).exists():
        text = read_text(root / file, file)
        _rewrite(root, file, with_reply(text, reply), [*parse_sheet(text, file), reply])
    else:
        write_whole(root / file, sheet_text([reply]).encode())


def _rewrite(root: Path, file: str, text: str, wanted: list[JudgedReply]) -> None:
    if parse_sheet(text, file) != wanted:
        raise SetupError.of("The label cannot be saved without changing others.", "Edit the file.", file)
    rewrite_text(root / file, text)
