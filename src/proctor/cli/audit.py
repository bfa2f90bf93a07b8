"""The command `audit`."""

from pathlib import Path

import click

from proctor import api
from proctor.cli import result_text
from proctor.cli.options import folder, global_options
from proctor.cli.output import emit, json_option, progress


@click.command("audit")
@click.argument("suites", nargs=-1)
@click.option("--held-out", is_flag=True, help="Also name held-out cases, and suggest checks for them.")
@json_option()
@global_options
def audit_command(suites: tuple[str, ...], held_out: bool, json_file: Path | None) -> None:
    """Say what the suites would not notice. Calls no model.

    It finds the cases that pass with no work and the tools that no case checks. With a stored run, it also plants
    faults in passing trials, and suggests a check for each that goes unseen. It reports, and never fails a build.
    """
    with progress():
        found = api.audit(folder(), suites, held_out=held_out)
    emit(result_text.audit(found), found, json_file)
