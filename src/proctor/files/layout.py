"""Where things are in a project, as paths from its root."""

from pathlib import Path

CONFIG = "proctor.toml"
EVALS = "evals"
FILES = "evals/_files"
HISTORY = "evals/_history"
ACCEPTED = "evals/_accepted"
LABELS = "evals/_labels"
ANSWERS = ".proctor/answers"
AWAITS_WORKFLOW = ".proctor/awaits-workflow"
"""`init` leaves this with its lanes, and `ci init` removes it. Git ignores it, so CI never has it."""
RECORDINGS = "evals/_recordings"


def is_a_record(path: Path, root: Path) -> bool:
    """Whether a file is one that Proctor keeps about runs, which is no part of the agent or its cases."""
    return any(path.is_relative_to(root / folder) for folder in (HISTORY, LABELS, RECORDINGS))
