"""Writes a run's findings as GitHub annotations, each at its case's line, and its causes at theirs."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from proctor.ci.causes import line_notes
from proctor.report import outline
from proctor.results.run import Run
from proctor.text.display import one_line

_MAX_OF_A_KIND = 10
"""All that GitHub shows for one step."""


def _escaped(text: str) -> str:
    return one_line(text, 1000).replace("%", "%25")


def _command(kind: str, message: str, **properties: str) -> str:
    """Write a workflow command, in which no text can end a property or start another command."""
    pairs = [f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()]
    return f"::{kind} {','.join(pairs)}::{_escaped(message).replace('::', ': :')}"


def render_causes(run: Run, prefix: str) -> Iterator[str]:
    """List the lines to print for the edits that `why` has blamed."""
    for note in islice(line_notes(run, prefix), _MAX_OF_A_KIND):
        lines = {"line": str(note.first_line), "endLine": str(note.last_line)}
        yield _command("error", note.message, file=note.file, **lines, title=note.title)


def annotations(run: Run, prefix: str = "") -> Iterator[str]:
    """List the lines to print. `prefix` is the project's folder from the repository's root."""
    cases, made = run.cases, Counter[str]()
    for finding in outline.ordered_findings(run):
        if finding.level == "info":
            continue
        kind = "warning" if finding.level == "warn" or run.advisory else "error"
        named = [cases[key] for key in finding.cases if key in cases]
        placed = [case for case in named if case.file and not case.held_out]
        lines = [
            _command(
                kind,
                f"{outline.movement(case)}: {case.reason}",
                file=prefix + case.file,
                line=str(case.line or 1),
                title=f"{case.key} {finding.text}",
            )
            for case in placed[:_MAX_OF_A_KIND]
        ]
        if not lines:
            lines = [_command(kind, outline.sentence(finding), title="Proctor")]
        yield from lines[: max(0, _MAX_OF_A_KIND - made[kind])]
        made[kind] += len(lines)
