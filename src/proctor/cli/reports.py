"""The reports of a command that ends in a verdict: on the terminal, in files, and in a GitHub Actions job."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from proctor.cli import result_text
from proctor.cli.options import F, combined, is_verbose
from proctor.cli.output import STDOUT, OutputFile, json_option, remove_if_report, terminal_width, write_output
from proctor.report import terminal
from proctor.results.run import Run

_COLOURS = {"pass": "green", "not-needed": "green", "warn": "yellow", "fail": "red", "error": "magenta"}


def report_options(kind: type[OutputFile] = OutputFile) -> Callable[[F], F]:
    """Add --json, --report and --junit to a command. `kind` decides which files they refuse to replace."""
    return combined(
        json_option(kind),
        click.option("--report", type=kind(), help="Also write a Markdown report."),
        click.option("--junit", type=kind(), help="Also write JUnit XML."),
    )


class ReportFiles(Struct, frozen=True):
    """The files that `report_options` asked for."""

    json: Path | None
    markdown: Path | None
    junit: Path | None

    @property
    def use_stdout(self) -> bool:
        """Whether one goes to standard output, so that all other text must go to standard error."""
        return STDOUT in (self.json, self.markdown, self.junit)

    def remove_stale(self) -> None:
        """Delete an earlier run's reports, so that its pass does not stand if this run never writes its own."""
        for path in (self.json, self.markdown, self.junit):
            if path and path != STDOUT:
                remove_if_report(path)


def report_text(run: Run, *, err: bool = False) -> str:
    """Return a run's report as it is printed on standard output, or with `err`, on standard error."""
    word = run.verdict.upper()
    text = terminal.render(run, terminal_width(err=err), verbose=is_verbose())
    return text.replace(word, click.style(word, _COLOURS[run.verdict], bold=True), 1)


def write_reports(run: Run, files: ReportFiles, prefix: str) -> None:
    """Print a run's report, and write the files. `prefix` is the project's folder from the repository's root."""
    click.echo(report_text(run, err=files.use_stdout), err=files.use_stdout)
    if files.json:
        write_output(files.json, msgspec.json.encode(run) + b"\n")
    if files.markdown:
        from proctor.report import markdown

        write_output(files.markdown, markdown.render(run, prefix).encode())
    if files.junit:
        from proctor.report import junit

        write_output(files.junit, junit.render(run, prefix))


def _in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextmanager
def workflow_commands_stopped(*, err: bool = False) -> Iterator[None]:
    """Have GitHub Actions ignore workflow commands in the output, since an agent may print what a model wrote."""
    if not _in_actions():
        yield
        return
    # The runner keeps no order between the two streams, so meanwhile both go to the one that has the token.
    ours, other = (2, 1) if err else (1, 2)
    token = os.urandom(16).hex()
    click.echo(f"::stop-commands::{token}", err=err)
    saved = os.dup(other)
    os.dup2(ours, other)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(saved, other)
        os.close(saved)
        click.echo(f"\n::{token}::", err=err)


def report_to_actions(run: Run, prefix: str, *, err: bool = False) -> None:
    """In a GitHub Actions job, print a run's annotations, and pass on its exit code and its report."""
    if _in_actions():
        for line in result_text.github_annotations(run, prefix):
            click.echo(line, err=err)
    _add_to_runners_file("GITHUB_OUTPUT", lambda: f"exit-code={run.exit_code}\n")
    # A step's summary cannot be changed afterwards, so a workflow that runs `why` has `ci summary` write it.
    if os.environ.get("PROCTOR_SUMMARY") != "later":
        add_to_job_summary(run, prefix)


def add_to_job_summary(run: Run, prefix: str) -> None:
    def report() -> str:
        from proctor.report import markdown

        return markdown.render(run, prefix)

    _add_to_runners_file("GITHUB_STEP_SUMMARY", report)


def _add_to_runners_file(variable: str, text: Callable[[], str]) -> None:
    if path := os.environ.get(variable):
        try:
            with Path(path).open("ab") as file:
                file.write(text().encode())
        except OSError as error:
            click.echo(f"{variable} could not be written: {error.strerror}.", err=True)
