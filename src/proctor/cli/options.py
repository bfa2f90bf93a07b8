"""The options that every command takes, -C and --verbose, and the means of declaring shared options."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from proctor.redaction import redact
from proctor.text.display import inert

F = TypeVar("F", bound=Callable[..., Any])

_log = logging.getLogger(__name__)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Make one decorator out of several of click's, which the help lists in the order given."""

    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def default_of(function: Callable[..., Any], parameter: str) -> Any:
    """Return the default of an API function's parameter, so that the option for it cannot differ."""
    return inspect.signature(function).parameters[parameter].default


def folder() -> Path:
    """Return the folder given with -C, or the working folder."""
    return Path(click.get_current_context().meta.get("folder", "."))


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get("verbose"))


def _keep_folder(context: click.Context, _: click.Parameter, given: Path | None) -> None:
    if given:
        context.meta["folder"] = given


class _TerminalFormatter(logging.Formatter):
    """Formats a record for a terminal or a CI log. A record may quote what a model wrote, so it is made inert."""

    def __init__(self, *, is_terminal: bool) -> None:
        super().__init__("%(asctime)s.%(msecs)03d %(name)s: %(message)s", "%H:%M:%S")
        self._erase_progress = "\x1b[K" if is_terminal else ""

    def format(self, record: logging.LogRecord) -> str:
        return self._erase_progress + inert(redact(super().format(record)))


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger = logging.getLogger("proctor")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TerminalFormatter(is_terminal=sys.stderr.isatty()))
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _start_logging(context: click.Context, _: click.Parameter, verbose: bool) -> None:
    """Show Proctor's log until the command ends, once however often the flag is given."""
    if not verbose or context.resilient_parsing or context.meta.get("verbose"):
        return
    from importlib.metadata import version

    context.meta["verbose"] = True
    context.find_root().with_resource(_logging_to_stderr())
    _log.debug("Proctor %s, Python %s at %s", version("proctor-evals"), sys.version.split()[0], sys.executable)


verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_start_logging,
    help="Log what Proctor does, and report in full.",
)
global_options = combined(
    click.option(
        "-C",
        metavar="DIR",
        type=click.Path(path_type=Path),
        expose_value=False,
        callback=_keep_folder,
        help="The project's folder.",
    ),
    verbose_option,
)
"""These are accepted both before and after a command's name."""
