"""The command `why`."""

import shlex
from pathlib import Path

import click

from proctor import api
from proctor.cli.options import default_of, folder, global_options
from proctor.cli.output import STDOUT, OutputFile, emit, json_option, terminal_width
from proctor.cli.reports import workflow_commands_stopped
from proctor.report import causes
from proctor.text.display import one_line


class _PatchFile(OutputFile):
    """The file that is to be patched is easily named by mistake, so only an earlier patch may be replaced."""

    def __init__(self) -> None:
        super().__init__()
        self.allow_dash = False

    def describe_input(self, start: bytes) -> str | None:
        return None if start.startswith(b"diff --git ") else "not a patch"


@click.command("why")
@click.argument("cases", nargs=-1)
@click.option(
    "--max-requests",
    type=click.IntRange(0),
    default=default_of(api.why, "max_requests"),
    metavar="N",
    help="The most live requests to models; 400 by default.",
)
@click.option("--patch", type=_PatchFile(), help="Write the patch that undoes the causes, for `git apply`.")
@click.option("--resume/--fresh", default=True, help="Keep the trials of an earlier search, as by default, or not.")
@json_option()
@global_options
def why_command(
    cases: tuple[str, ...], max_requests: int, patch: Path | None, resume: bool, json_file: Path | None
) -> None:
    """Find the edits, or the commits, behind the last red run.

    CASES are those to explain, by default all that made the run red.
    """

    def tell(step: str) -> None:
        click.echo(one_line(step), err=True)

    with workflow_commands_stopped(err=json_file == STDOUT):
        found = api.why(folder(), cases, max_requests=max_requests, patch=patch, resume=resume, on_step=tell)
    text = f"\n{causes.render(found, terminal_width(err=json_file == STDOUT))}"
    if found.causes:
        command = shlex.join(["git", "apply", str(patch)]) if patch else "proctor why --patch undo.patch"
        text += f"\nTo undo {'it' if len(found.causes) == 1 else 'them'}: {command}"
    emit(text, found, json_file)
    click.get_current_context().exit(found.exit_code)
