from pathlib import Path
from typing import Any

import click

from proctor.cli.actions import commands_stopped, report_to_actions
from proctor.cli.common import finish, open_project, progress, run_options
from proctor.gate.lane import gate_suites
from proctor.runner.loop import run_sync
from proctor.runner.request import RunRequest


@click.command("gate")
@click.option("--lane", metavar="NAME", help="Run this lane of proctor.toml, if the change needs it.")
@click.option("--base", metavar="REF", help="The branch or commit to compare with; the main branch by default.")
@run_options
def command(json_file: Path | None, report: Path | None, junit: Path | None, **options: Any) -> None:
    """Run against the baseline, and rerun what looks worse."""
    project, stdout_is_data = open_project(), Path("-") in (json_file, report, junit)
    with commands_stopped(err=stdout_is_data), progress() as on_progress:
        run = run_sync(gate_suites(project, RunRequest(**options), on_progress))
    report_to_actions(project, run, err=stdout_is_data)
    finish(run, json_file, report, junit)
