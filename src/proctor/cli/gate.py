from pathlib import Path
from typing import Any

import click

from proctor.cli.common import finish, open_project, progress, run_options
from proctor.gate.gate import gate_suites
from proctor.runner.loop import run_sync
from proctor.runner.request import RunRequest


@click.command("gate")
@click.option("--base", metavar="REF", help="The branch or commit to compare with; the main branch by default.")
@run_options
def command(json_file: Path | None, report: Path | None, junit: Path | None, **options: Any) -> None:
    """Run against the baseline, and rerun what looks worse."""
    with progress() as on_progress:
        run = run_sync(gate_suites(open_project(), RunRequest(**options), on_progress))
    finish(run, json_file, report, junit)
