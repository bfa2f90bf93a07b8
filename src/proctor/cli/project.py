"""The commands that inspect a project: `lint`, `list` and `schema`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click
import msgspec

from proctor import api
from proctor.cli import result_text
from proctor.cli.options import folder, global_options, verbose_option
from proctor.cli.output import emit, json_option

_MAX_CASES_LISTED = 40
"""`list` shows the cases of a larger project only for the suites that are named."""


@click.command("lint")
@json_option()
@global_options
def lint_command(json_file: Path | None) -> None:
    """Check everything that needs no model call."""
    with redirect_stdout(sys.stderr):
        problems = api.lint(folder())
    errors = sum(not problem.warning for problem in problems)
    emit(result_text.problems(problems), {"format": 1, "errors": errors, "problems": problems}, json_file)
    click.get_current_context().exit(2 if errors else 0)


@click.command("list")
@click.argument("suites", nargs=-1)
@json_option()
@global_options
def list_command(suites: tuple[str, ...], json_file: Path | None) -> None:
    """Show the suites and their cases. In a large project, name a suite to see its cases."""
    listed = api.list_suites(folder(), suites)
    with_cases = bool(suites) or sum(len(suite.cases) for suite in listed) <= _MAX_CASES_LISTED
    emit(result_text.suites(listed, with_cases=with_cases), {"format": 1, "suites": listed}, json_file)


@click.command("schema")
@verbose_option
def schema_command() -> None:
    """Print the JSON Schema of a suite file, for editors."""
    click.echo(msgspec.json.format(msgspec.json.encode(api.suite_schema())))
