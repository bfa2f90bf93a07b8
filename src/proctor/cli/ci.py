"""`ci` and its subcommands: writing the workflow, and reporting from inside it."""

from pathlib import Path

import click

from proctor import api
from proctor.ci.forge import FORGES
from proctor.cli import result_text
from proctor.cli.options import folder, global_options
from proctor.cli.output import emit, json_option, progress
from proctor.cli.reports import (
    ReportFiles,
    add_to_job_summary,
    report_options,
    workflow_commands_stopped,
    write_reports,
)
from proctor.text.display import inert, one_line
from proctor.text.wording import counted

_lane_option = click.option("--lane", metavar="NAME", help="The lane whose run it is; by default the newest run's.")


@click.group("ci")
@global_options
def ci_command() -> None:
    """Write the workflow, and report from inside it."""


@ci_command.command()
@click.option("--forge", type=click.Choice(list(FORGES)), help="By default, the one that the repository uses.")
@click.option("--wheel", is_flag=True, help="Write a wheel of this Proctor to commit, and have CI install that.")
@json_option()
@global_options
def init(forge: str | None, wheel: bool, json_file: Path | None) -> None:
    """Write the workflow from the lanes, keeping your own steps."""
    written = api.ci_init(folder(), forge, wheel=wheel)
    done = f"Wrote {written.file}." if written.changed else f"{written.file} is up to date."
    emit(inert("\n".join([done, *(f"  - {step}" for step in written.to_do)])), written, json_file)


@ci_command.command()
@click.argument("run", required=False)
@_lane_option
@json_option()
@global_options
def comment(run: str | None, lane: str | None, json_file: Path | None) -> None:
    """Post the report on the pull request, or for a scheduled run, in an issue.

    RUN is a run's id or JSON file. A failure to post is printed, and the exit code stays 0.
    """
    posted = api.ci_comment(folder(), run, lane=lane)
    emit(one_line(posted.message, 600), posted, json_file)


@ci_command.command()
@_lane_option
@global_options
def summary(lane: str | None) -> None:
    """In GitHub Actions, write the job's summary, and annotate the lines that `why` has blamed."""
    project = api.open_project(folder())
    if run := api.ci_run(project, lane):
        for line in result_text.github_cause_annotations(run, project.prefix):
            click.echo(line)
        add_to_job_summary(run, project.prefix)


@ci_command.command()
@click.option("--remote", default="origin", show_default=True, help="Where the data branch is.")
@json_option()
@global_options
def push(remote: str, json_file: Path | None) -> None:
    """Add newly recorded runs to the data branch."""
    project = api.open_project(folder())
    files = api.ci_push(project, remote)
    text = f"Pushed {counted(len(files), 'run')} to {project.config.ci.data_branch}."
    emit(inert(text), {"format": 1, "files": files}, json_file)


@ci_command.command("top-up")
@report_options()
@global_options
def top_up(json_file: Path | None, report: Path | None, junit: Path | None) -> None:
    """After a merge, top up main's answers for the lanes that reuse them.

    It is no check of the commit, so failing cases leave the exit code at 0.
    """
    project, files = api.open_project(folder()), ReportFiles(json_file, report, junit)
    files.remove_stale()
    with workflow_commands_stopped(err=files.use_stdout), progress() as on_progress:
        run = api.ci_top_up(project, on_progress=on_progress)
    write_reports(run, files, project.prefix)
    click.get_current_context().exit(run.exit_code if run.verdict == "error" else 0)


@ci_command.command()
@_lane_option
@json_option()
@global_options
def artifacts(lane: str | None, json_file: Path | None) -> None:
    """Gather the run, its reports and its failing trials in .proctor/artifacts."""
    files = [str(path) for path in api.ci_artifacts(folder(), lane)]
    emit(inert("\n".join(files)) or "No run was made at this commit.", {"format": 1, "files": files}, json_file)
