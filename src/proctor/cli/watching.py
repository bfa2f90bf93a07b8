"""`run --watch`: prints each round as it ends."""

from datetime import datetime
from typing import Any

import click

from proctor import api
from proctor.cli import result_text
from proctor.cli.commands import INTERRUPTED
from proctor.cli.options import folder
from proctor.cli.output import progress, terminal_width
from proctor.cli.reports import ReportFiles, write_reports
from proctor.text.display import inert, one_line
from proctor.text.wording import join

_NO_BASELINE = "its answers are reused, and its working tree is not main's"
_REFUSED = {
    "record": _NO_BASELINE,
    "top_up": _NO_BASELINE,
    "resume": "each round starts anew",
    "shard": "it runs on one machine",
    "executor": "it runs on one machine",
    "in_process": "only a new process is sure to see every edit",
}


def watch_and_report(files: ReportFiles, options: dict[str, Any]) -> None:
    """Run until Ctrl-C. No exit code could sum up several rounds, so it is never 0."""
    for name, why in _REFUSED.items():
        if options.pop(name) not in (False, None, "local"):
            raise click.UsageError(f"--watch cannot go with --{name.replace('_', '-')}: {why}.")
    err = files.use_stdout

    def on_save(names: list[str]) -> None:
        files.remove_stale()
        saved = one_line(join(names, most=3)) or "the last save was undone"
        click.secho(f"\n--- {datetime.now():%H:%M:%S} {saved}\n", bold=True, err=True)

    files.remove_stale()
    project = api.open_project(folder())
    try:
        rounds = api.watch(project, on_save=on_save, on_progress=lambda now: show_progress(now), **options)
        while True:
            with progress() as show_progress:
                ended = next(rounds)
            if ended.run:
                write_reports(ended.run, files, project.prefix)
            else:
                click.echo(inert(ended.problem), err=True)
            if ended.moves is not None:
                click.echo(result_text.moves(ended.moves, terminal_width(err=err)), err=err)
            if ended.outputs:
                written = one_line(join(ended.outputs, most=3))
                click.echo(f"\nTaken for the agent's output, and not watched during a round: {written}.", err=True)
            click.echo("\nWatching for saves. Ctrl-C stops.", err=True)
    except KeyboardInterrupt:
        click.echo("\nStopped watching.", err=True)
        click.get_current_context().exit(INTERRUPTED)
