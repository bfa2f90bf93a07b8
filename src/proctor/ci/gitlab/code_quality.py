"""Writes a run's causes as a Code Quality report, which GitLab shows on the merge request."""

import msgspec

from proctor.ci.causes import line_notes
from proctor.files.io import digest
from proctor.results.run import Run
from proctor.text.display import one_line

FILE = "code-quality.json"


def render(run: Run, prefix: str) -> bytes:
    """`prefix` is the project's folder from the repository's root."""
    entries = [
        {
            "description": one_line(f"{note.title}. {note.message}", 1000),
            "check_name": "proctor-why",
            "fingerprint": digest(ascii((run.lane, note.file, note.first_line, note.title)).encode()),
            "severity": "blocker",
            "location": {"path": note.file, "lines": {"begin": note.first_line}},
        }
        for note in line_notes(run, prefix)
    ]
    return msgspec.json.encode(entries)
