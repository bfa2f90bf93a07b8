"""The causes that `why` found, as notes on lines of the repository, for a forge to show beside the code."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from proctor.cases.selection import name_of
from proctor.report import causes
from proctor.results.run import Run


class LineNote(NamedTuple):
    file: str
    """From the repository's root."""
    first_line: int
    last_line: int
    title: str
    message: str


def line_notes(run: Run, prefix: str) -> Iterator[LineNote]:
    """`prefix` is the project's folder from the repository's root. A cause may lie outside that folder."""
    held_out = {name_of(key) for key, case in run.cases.items() if case.held_out}
    for harm in causes.by_harm(run.causes):
        for cause in harm:
            parts = [causes.evidence(cause, harm), causes.cases_line(cause.cases, held_out)]
            first = max(cause.first_line, 1)
            title = ", ".join(filter(None, [causes.heading(harm), causes.origin(cause)]))
            file = posixpath.normpath(prefix + cause.file)
            yield LineNote(file, first, max(cause.last_line, first), title, " ".join(filter(None, parts)))
