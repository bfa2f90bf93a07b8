"""A run as Markdown, for a pull request comment or a step summary."""

import re
import shlex

from proctor.report import outline, terminal
from proctor.report.text import inert, one_line
from proctor.results import Run


def fenced(text: str) -> str:
    """A code block, in which no markup or mention takes effect, and no line starts a slash command."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([f"{fence}text", *(f" {line}" for line in inert(text).split("\n")), fence])


def render(run: Run) -> str:
    title = f"## Proctor: {run.verdict.upper()}"
    closer = outline.first_to_look_at(run)
    again = f"\n\n{fenced('proctor show ' + one_line(shlex.quote(closer)))}" if closer else ""
    return f"{title}\n\n{fenced(terminal.render(run))}{again}\n"
