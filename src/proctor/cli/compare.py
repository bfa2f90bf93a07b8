from pathlib import Path

import click

from proctor.cli.common import emit, folder, folder_option, json_option
from proctor.studies.compare import compare, render


@click.command("compare")
@click.argument("first", default="previous")
@click.argument("second", default="last")
@json_option
@folder_option
def command(first: str, second: str, json_file: Path | None) -> None:
    """Compare two runs, case by case.

    Each is a run's id, a part of one, its JSON file, or a .csv, .tsv or .xlsx table from any tool with the columns
    case, trial and score. By default they are the last two runs.
    """
    result = compare(first, second, folder())
    emit(render(result), result, json_file)
