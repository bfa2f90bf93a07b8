"""The commands that look at stored runs: `show`, `compare`, `plan` and `board`."""

from contextlib import suppress
from pathlib import Path

import click
from msgspec import structs

from proctor import api
from proctor.cli import result_text
from proctor.cli.options import default_of, folder, global_options
from proctor.cli.output import STDOUT, OutputAmongInputs, emit, json_option, terminal_width
from proctor.cli.reports import report_text
from proctor.errors import SetupError
from proctor.report import trial as trial_report
from proctor.results.run import EXIT_CODES
from proctor.text.display import inert
from proctor.text.wording import counted

_TABLES = (".csv", ".tsv", ".xlsx")
_CHANGE = default_of(api.plan, "change")
_PULL_REQUESTS = default_of(api.plan, "pull_requests")
_SPREAD = default_of(api.plan_for_size, "spread")


@click.command("show")
@click.argument("case", required=False)
@click.option("--run", metavar="RUN", help="A run's id, or a .db file of trials; by default the newest with the case.")
@click.option("--trial", "number", type=int, metavar="N", help="This trial; by default the first that failed.")
@click.option("--all", "every", is_flag=True, help="Every trial, those of the base commit too.")
@click.option("--base", is_flag=True, help="Beside a trial of the base commit, with the differences marked.")
@click.option("--held-out", is_flag=True, help="Show the case even if it is held out.")
@json_option()
@global_options
def show_command(
    case: str | None,
    run: str | None,
    number: int | None,
    every: bool,
    base: bool,
    held_out: bool,
    json_file: Path | None,
) -> None:
    """Print a trial's transcript and scores, or with no CASE, a run's report."""
    if base and (case is None or every):
        raise click.UsageError("--base shows one trial of each side, so it takes a CASE, and not --all.")
    if case is None:
        record = api.find_run(folder(), run or "last")
        emit(report_text(record, err=json_file == STDOUT), record, json_file)
        return
    if base:
        pair = api.show_beside_base(folder(), case, run, trial=number, held_out=held_out)
        text = trial_report.render_pair(pair, terminal_width(err=json_file == STDOUT))
        emit(text, {"format": 1} | structs.asdict(pair), json_file)
        return
    trials = api.show(folder(), case, run, held_out=held_out)
    own = [trial for trial in trials if not trial.control]
    if every:
        shown = trials
    elif number:
        shown = [trial for trial in own if trial.number == number]
    else:
        shown = [api.worst_trial(own)]
    if not shown:
        raise SetupError.of(f"There is no trial {number}.", f"This case has {len(own)}.")
    text = "\n\n".join(map(trial_report.render, shown))
    if len(shown) < len(trials):
        others = ", ".join(f"{trial.number} {trial.outcome.status}" for trial in own)
        text += f"\n\n  Trials: {others}. See another with --trial N, or --all."
    emit(text, {"format": 1, "trials": shown}, json_file)


@click.command("compare")
@click.argument("first", default="previous")
@click.argument("second", default="last")
@click.option("--judge", is_flag=True, help="Also ask the judge which run's replies are better. Needs two stored runs.")
@json_option(OutputAmongInputs)
@global_options
def compare_command(first: str, second: str, judge: bool, json_file: Path | None) -> None:
    """Compare two runs, case by case.

    Each is a run's id, a part of one, its JSON file, or a .csv, .tsv or .xlsx table from any tool with the columns
    case, trial and score. By default they are the last two runs.
    """
    if judge and any(Path(side).suffix.lower() in _TABLES for side in (first, second)):
        raise click.UsageError("--judge reads the replies of two stored runs, and a table holds only scores.")
    result = api.compare(folder(), first, second)
    text = result_text.comparison(result, terminal_width(err=json_file == STDOUT))
    if not judge:
        emit(text, result, json_file)
        return
    judged = api.judge_pairwise(folder(), first, second)
    emit(f"{text}\n\n{result_text.pairwise(judged)}", structs.asdict(result) | {"pairwise": judged}, json_file)
    click.get_current_context().exit(0 if judged.error is None else EXIT_CODES["error"])


@click.command("plan")
@click.argument("suites", nargs=-1)
@click.option("--change", type=float, default=_CHANGE, show_default=True, help="The change in the mean to plan for.")
@click.option("--pull-requests", type=int, default=_PULL_REQUESTS, show_default=True, help="Gated in a month.")
@click.option("--cases", type=int, metavar="N", help="Plan for a suite of this size instead. Needs no project.")
@click.option("--sd", type=float, help=f"With --cases, the spread of the cases' scores.  [default: {_SPREAD}]")
@json_option()
@global_options
def plan_command(
    suites: tuple[str, ...],
    change: float,
    pull_requests: int,
    cases: int | None,
    sd: float | None,
    json_file: Path | None,
) -> None:
    """Say what the suites can detect, and what the gate will cost. Calls no model."""
    if cases is None and sd is None:
        result = api.plan(folder(), suites, change=change, pull_requests=pull_requests)
    elif cases is None or suites:
        raise click.UsageError(
            "--cases and --sd describe a suite that is not written yet: give --cases, and no SUITES."
        )
    else:
        result = api.plan_for_size(cases, _SPREAD if sd is None else sd, change=change, pull_requests=pull_requests)
    emit(result_text.plan(result), result, json_file)


@click.command("board")
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="Write static files here; do not serve.")
@click.option("--transcripts", is_flag=True, help="With --out: put in transcripts, and the reasons that quote them.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="By default the first free one from 8321.")
@click.option("--open", "browse", is_flag=True, help="Open the board in a browser.")
@json_option()
@global_options
def board_command(out: Path | None, transcripts: bool, port: int | None, browse: bool, json_file: Path | None) -> None:
    """Serve the scoreboard on this machine, or write it as files."""
    if out is None:
        if json_file:
            raise click.UsageError("--json reports on an export, so it needs --out.")
        _serve_board(port, browse)
        return
    if port is not None:
        raise click.UsageError("--out writes files and serves nothing, so it takes no --port.")
    done = api.export_board(folder(), out, transcripts=transcripts)
    for problem in done.problems:
        click.echo(inert(str(problem)), err=True)
    text = "Transcripts are in it." if transcripts else "Transcripts are left out; --transcripts puts them in."
    emit(f"Wrote {out / 'index.html'}: {counted(done.runs, 'run')}, {done.bytes / 1e6:.1f} MB. {text}", done, json_file)
    if browse:
        click.launch(Path(done.index).as_uri())


def _serve_board(port: int | None, browse: bool) -> None:
    def announce(address: str) -> None:
        click.echo(f"The board is at {address} (Ctrl+C stops it)")
        if browse:
            click.launch(address)

    with suppress(KeyboardInterrupt):
        api.serve_board(folder(), port=port, on_ready=announce)
