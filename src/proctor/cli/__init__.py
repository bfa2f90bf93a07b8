"""The command line. A command reads its options, calls `proctor.api`, and prints the result."""

import sys
from contextlib import nullcontext

from proctor.garbage import rare_collections
from proctor.worker.launch import started_ahead

_START_A_WORKER = frozenset({"run", "gate", "lint", "rescore", "audit", "sweep"})


def main() -> None:
    """Run the command line in a process of its own."""
    # Both processes take a tenth of a second to import their code, so the worker starts before this one has any.
    needs_a_worker = not _START_A_WORKER.isdisjoint(sys.argv[1:2])
    with rare_collections(), started_ahead() if needs_a_worker else nullcontext():
        from proctor.cli.commands import run_and_exit

        run_and_exit()
