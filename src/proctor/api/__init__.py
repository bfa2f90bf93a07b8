"""What the commands do, as functions. Each takes a project, or its folder, first, and works inside a notebook."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor.api.running import gate, gate_async, lint, lint_async, run, run_async

if TYPE_CHECKING:
    from proctor.api.others import *  # noqa: F403

__all__ = ["gate", "gate_async", "lint", "lint_async", "run", "run_async"]


def __getattr__(name: str) -> Any:
    # On first use, so that a script that only runs or gates starts as quickly as the command does.
    if not name.startswith("_") and name in (others := import_module("proctor.api.others")).__all__:
        return getattr(others, name)
    raise AttributeError(f"module 'proctor.api' has no attribute {name!r}")
