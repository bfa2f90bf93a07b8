from pathlib import Path
from typing import Any

import click

from proctor.cli.common import finish, open_project, progress, run_options
from proctor.runner.loop import run_sync
from proctor.runner.request import RunRequest
from proctor.runner.run import run_suites


@click.command("run")
@click.option("--route", metavar="PROVIDER:MODEL", help="Run the agents on this model, in place of their roles'.")
@run_options
def command(json_file: Path | None, report: Path | None, junit: Path | None, **options: Any) -> None:
    """Lint, run and score the suites."""
    with progress() as on_progress:
        run = run_sync(run_suites(open_project(), RunRequest(**options), on_progress))
    finish(run, json_file, report, junit)
