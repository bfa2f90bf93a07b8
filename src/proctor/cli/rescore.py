from pathlib import Path

import click

from proctor.cli.common import finish, open_project, progress, record_option, report_options
from proctor.runner.loop import run_sync
from proctor.runner.rescore import rescore


@click.command("rescore")
@click.argument("run", default="last")
@record_option
@report_options
def command(run: str, record: bool, json_file: Path | None, report: Path | None, junit: Path | None) -> None:
    """Score a stored run again, without calling the agent.

    RUN is an id, a part of one, or a run's JSON file. By default it is the last run.
    """
    project = open_project()
    with progress() as on_progress:
        result = run_sync(rescore(project, run, record=record, on_progress=on_progress))
    finish(result, json_file, report, junit, project.prefix)
