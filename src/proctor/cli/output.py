"""Where a command's output goes: the terminal, the progress line, and the files that options such as --json name."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from time import monotonic
from typing import Any

import click
import msgspec

from proctor.cli.options import F
from proctor.files.io import write_whole
from proctor.files.layout import CONFIG, EVALS
from proctor.redaction import RedactedStream
from proctor.results.progress import OnProgress, Progress

STDOUT = Path("-")

_OUR_REPORT = re.compile(rb'\A\{\s*"format"|<testsuites name="proctor"|\A(<!--.*\n+)?#+ .*Proctor')
_SHARD = re.compile(rb'"shard":\s*\[')


class OutputFile(click.Path):
    """A file to write to. `--json FILE` is easily misread as naming an input, so the project's files are refused."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, allow_dash=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(str(super().convert(value, param, ctx)))
        start = _start_of(path)
        if not start:
            return path
        what = "one of the project's own files" if _is_project_file(path) else self.describe_input(start)
        if what:
            self.fail(f"{path} is {what}, and would be overwritten.", param, ctx)
        return path

    def describe_input(self, start: bytes) -> str | None:
        """Say what a file that starts with these bytes is, if it may be one of the command's inputs."""
        return None


class OutputAmongInputs(OutputFile):
    """The output of a command that reads files of any kind. It may replace only an earlier report."""

    def describe_input(self, start: bytes) -> str | None:
        return None if _OUR_REPORT.search(start) else "not a report of Proctor's"


class OutputAmongShards(OutputFile):
    """The output of a command that reads shards. It may not replace one."""

    def describe_input(self, start: bytes) -> str | None:
        return "a shard" if _SHARD.search(start) else None


def _start_of(path: Path) -> bytes:
    """Read the first bytes of a regular file. Anything else, such as a pipe or a link to one, counts as empty."""
    if not path.is_file() or path.is_symlink():
        return b""
    with path.open("rb") as file:
        return file.read(1000)


def _is_project_file(path: Path) -> bool:
    if path.name == CONFIG:
        return True
    return any(folder.name == EVALS and (folder.parent / CONFIG).is_file() for folder in path.resolve().parents)


def remove_if_report(path: Path) -> None:
    """Delete a file if Proctor wrote it as a report."""
    if _OUR_REPORT.search(_start_of(path)):
        path.unlink()


def json_option(kind: type[OutputFile] = OutputFile) -> Callable[[F], F]:
    """Add --json to a command. `kind` decides which files it refuses to replace."""
    return click.option("--json", "json_file", type=kind(), help="Also write the result as JSON; - is standard output.")


def write_output(path: Path | None, content: bytes) -> None:
    """Write to a file, or for "-" to standard output. With no path, do nothing."""
    if path == STDOUT:
        click.echo(content)
    elif path:
        write_whole(path, content)


def terminal_width(*, err: bool = False) -> int | None:
    """Return the width to fit: that of COLUMNS, or of the terminal. A file or a CI log has none."""
    if (columns := os.environ.get("COLUMNS", "")).isdecimal():
        return int(columns) or None
    stream = sys.stderr if err else sys.stdout
    return os.get_terminal_size(stream.fileno()).columns or None if stream.isatty() else None


def emit(text: str, value: Any, json_file: Path | None) -> None:
    """Print a command's result, and write it as JSON if that was asked for."""
    click.echo(text, err=json_file == STDOUT)
    if json_file:
        write_output(json_file, msgspec.json.encode(value) + b"\n")


@contextmanager
def progress() -> Iterator[OnProgress]:
    """Show progress as a live line on a terminal, and as a plain line now and then elsewhere.

    Meanwhile, whatever the agent prints goes to standard error.
    """
    live = sys.stderr.isatty()
    interval = 0.1 if live else 10.0
    shown = monotonic()

    def show(now: Progress) -> None:
        nonlocal shown
        if monotonic() - shown < interval:
            return
        shown = monotonic()
        line = f"{now.done:,}/{now.planned:,} trials, {now.failed:,} failed, {now.errored:,} errored"
        bar = "#" * (20 * now.done // now.planned)
        click.echo(f"\x1b[K[{bar:<20}] {line}\r" if live else line, err=True, nl=not live)

    try:
        with redirect_stderr(RedactedStream.around(sys.stderr)) as stderr, redirect_stdout(stderr):
            yield show
    finally:
        if live:
            click.echo("\x1b[K", err=True, nl=False)
