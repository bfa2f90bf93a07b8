from pathlib import Path

import click

from proctor.cli.common import emit, folder_option, json_option, open_project
from proctor.gate.accept import USUAL_DAYS, accept
from proctor.runner.loop import run_sync


@click.command("accept")
@click.argument("cases", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why, for those who review it.")
@click.option("--days", type=int, help=f"How long it lasts; {USUAL_DAYS} by default for safety and pinned cases.")
@click.option("--base", metavar="REF", help="Where to look for a case that this change removes.")
@json_option
@folder_option
def command(cases: tuple[str, ...], reason: str, days: int | None, base: str | None, json_file: Path | None) -> None:
    """Excuse named cases, with a reason, in a file to commit."""
    project = open_project()
    file = run_sync(accept(project, cases, reason, days=days, base=base)).relative_to(project.root).as_posix()
    emit(f"Wrote {file}. Commit it with the change.", {"format": 1, "file": file}, json_file)
