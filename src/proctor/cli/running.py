"""The commands that run cases or settle a verdict: `run`, `gate`, `accept`, `rescore`, `merge` and `sweep`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from proctor import api
from proctor.cli import result_text
from proctor.cli.options import combined, folder, global_options
from proctor.cli.output import OutputAmongShards, emit, json_option, progress
from proctor.cli.reports import ReportFiles, report_options, report_to_actions, workflow_commands_stopped, write_reports
from proctor.cli.watching import watch_and_report
from proctor.redaction import redact
from proctor.results.run import Run


def _read_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if not text:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise click.BadParameter("write it as I/N, such as 1/4.")
    return int(match[1]), int(match[2])


_record_option = click.option("--record", is_flag=True, help="Write the run to evals/_history, as a baseline.")
_selection_options = combined(
    click.argument("suites", nargs=-1),
    click.option("--smoke", is_flag=True, help="Only the cases marked smoke."),
    click.option("--only", multiple=True, metavar="ID", help="Only this case, or a glob's. May be given again."),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag. May be given again."),
    click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only cases of this kind. May be given again."),
    click.option("--failed", is_flag=True, help="Only the cases that failed in the last run."),
)
_run_options = combined(
    _selection_options,
    click.option("--runs", type=click.IntRange(1), metavar="N", help="Trials a case, before any rerun."),
    click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once."),
    _record_option,
    click.option("--resume", is_flag=True, help="Go on with the last run, keeping its finished trials."),
    click.option("--shard", metavar="I/N", callback=_read_shard, help="Only this share of the cases."),
    click.option("--strict", is_flag=True, help="Fail if any trial fails a hard check."),
    click.option(
        "--recordings",
        type=click.Choice(["off", "record", "replay", "fill"]),
        help="Keep model responses in evals/_recordings, answer from there, or fill the gaps.",
    ),
    click.option("--executor", type=click.Choice(["local", "ray"]), default="local", help="Where trials run."),
    click.option(
        "--in-process", is_flag=True, help="Run the agent in this process and not in workers, for a debugger."
    ),
    report_options(),
    global_options,
)


def _run_and_report(function: Callable[..., Run], files: ReportFiles, options: dict[str, Any]) -> None:
    """Call `api.run` or `api.gate`, write every report, and exit with the verdict's code."""
    files.remove_stale()
    project = api.open_project(folder())
    with workflow_commands_stopped(err=files.use_stdout), progress() as on_progress:
        run = function(project, on_progress=on_progress, **options)
    report_to_actions(run, project.prefix, err=files.use_stdout)
    write_reports(run, files, project.prefix)
    click.get_current_context().exit(run.exit_code)


@click.command("run")
@click.option("--route", metavar="PROVIDER:MODEL", help="Run the agents on this model, in place of their roles'.")
@click.option("--top-up", is_flag=True, help="Bring main's kept answers up to date, paying only for what differs.")
@click.option("--watch", is_flag=True, help="Run again at each save, paying only for what the edit touched.")
@_run_options
def run_command(json_file: Path | None, report: Path | None, junit: Path | None, **options: Any) -> None:
    """Lint, run and score the suites."""
    files = ReportFiles(json_file, report, junit)
    if options.pop("watch"):
        watch_and_report(files, options)
    else:
        _run_and_report(api.run, files, options)


@click.command("gate")
@click.option("--lane", metavar="NAME", help="Run this lane of proctor.toml, if the change needs it.")
@click.option("--base", metavar="REF", help="The branch or commit to compare with; the main branch by default.")
@click.option("--fresh", is_flag=True, help="Ask the models anew, and reuse none of main's kept answers.")
@_run_options
def gate_command(json_file: Path | None, report: Path | None, junit: Path | None, **options: Any) -> None:
    """Run against the baseline, and rerun what looks worse."""
    _run_and_report(api.gate, ReportFiles(json_file, report, junit), options)


@click.command("accept")
@click.argument("cases", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for those who review it.")
@click.option("--days", type=int, help="How long it lasts; 14 by default for safety and pinned cases.")
@click.option("--base", metavar="REF", help="Where to look for a case that this change removes.")
@click.option("--cost", is_flag=True, help="Accept a rise in their cost, tokens or steps, and nothing else.")
@json_option()
@global_options
def accept_command(
    cases: tuple[str, ...], reason: str, days: int | None, base: str | None, cost: bool, json_file: Path | None
) -> None:
    """Excuse named cases, with a reason, in a file to commit."""
    project = api.open_project(folder())
    path = api.accept(project, cases, redact(reason), days=days, base=base, cost=cost)
    file = path.relative_to(project.root).as_posix()
    emit(f"Wrote {file}. Commit it with the change.", {"format": 1, "file": file}, json_file)


@click.command("rescore")
@click.argument("run", required=False)
@click.option(
    "--traces",
    multiple=True,
    metavar="FILE",
    help="Score these traces or logs with a suite's default checks, and offer the failures as candidates.",
)
@click.option("--suite", metavar="NAME", help="With --traces: whose default checks, if several suites have some.")
@click.option("--mask/--no-mask", default=True, help="With --traces: mask private values in candidates (the default).")
@_record_option
@report_options()
@global_options
def rescore_command(
    run: str | None,
    traces: tuple[str, ...],
    suite: str | None,
    mask: bool,
    record: bool,
    json_file: Path | None,
    report: Path | None,
    junit: Path | None,
) -> None:
    """Score a stored run again, or logged conversations, without calling the agent.

    RUN is an id, a part of one, or a run's JSON file. By default it is the last run, or with --record, the runs that
    the baseline comes from.
    """
    if traces and (run or record or report or junit):
        raise click.UsageError("--traces takes no RUN, --record, --report or --junit. Give --traces for each file.")
    if not traces and (suite or not mask):
        raise click.UsageError("--suite and --no-mask go with --traces.")
    project = api.open_project(folder())
    if traces:
        scored = api.score_traces(project, *traces, suite=suite, mask=mask)
        emit(result_text.traces_scored(scored), scored, json_file)
        click.get_current_context().exit(scored.exit_code)
    with progress() as on_progress:
        result = api.rescore(project, run, record=record, on_progress=on_progress)
    write_reports(result, ReportFiles(json_file, report, junit), project.prefix)
    click.get_current_context().exit(result.exit_code)


@click.command("merge")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@_record_option
@report_options(OutputAmongShards)
@global_options
def merge_command(
    files: tuple[Path, ...], record: bool, json_file: Path | None, report: Path | None, junit: Path | None
) -> None:
    """Join the --json files of a run's shards, and give the verdict."""
    project = api.open_project(folder()) if record else api.find_project(folder())
    run = api.merge(project, files, record=record)
    prefix = project.prefix if project else ""
    reports = ReportFiles(json_file, report, junit)
    report_to_actions(run, prefix, err=reports.use_stdout)
    write_reports(run, reports, prefix)
    click.get_current_context().exit(run.exit_code)


@click.command("sweep")
@click.option("--route", "routes", multiple=True, metavar="PROVIDER:MODEL", help="This model. May be given again.")
@_selection_options
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Trials a case on each route.")
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once.")
@click.option("--record", is_flag=True, help="Write each route's run to evals/_history. None becomes a baseline.")
@click.option("--resume", is_flag=True, help="Go on with the last sweep, keeping its finished trials.")
@json_option()
@global_options
def sweep_command(json_file: Path | None, **options: Any) -> None:
    """Run the same cases on every model.

    By default that is every suite, those marked `when: sweep` too, on every route under [roles] but those of the
    judge, the generator and the simulated user.
    """
    with progress() as on_progress:
        result = api.sweep(folder(), on_progress=on_progress, **options)
    emit(result_text.sweep(result), result, json_file)
    click.get_current_context().exit(result.exit_code)
