"""The list of commands, and the exit code that each way of ending gives."""

import gc
import io
import logging
import os
import sys
import threading
import traceback
from importlib import import_module
from typing import Any

import click

from proctor.cli.options import global_options
from proctor.errors import ProctorError, SetupError
from proctor.redaction import redact
from proctor.text.display import inert

# Each command, in the order of the help, and the module that has it as the function `<name>_command`.
COMMANDS = {
    "init": "init",
    "lint": "project",
    "list": "project",
    "run": "running",
    "gate": "running",
    "why": "why",
    "accept": "running",
    "show": "analysis",
    "rescore": "running",
    "compare": "analysis",
    "merge": "running",
    "plan": "analysis",
    "audit": "audit",
    "calibrate": "calibrate",
    "sweep": "running",
    "generate": "curate",
    "sample": "curate",
    "review": "review",
    "pin": "curate",
    "import": "curate",
    "prompt": "prompt",
    "ci": "ci",
    "board": "analysis",
    "schema": "project",
}
INTERRUPTED = 130
_EXIT_SECONDS = 3


class _Commands(click.Group):
    """Imports a command only when it is used, and turns its errors into exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ProctorError as error:
            click.echo(inert(str(error)), err=True)
            ctx.exit(2 if isinstance(error, SetupError) else 3)
        except KeyboardInterrupt:
            message = "\nInterrupted."
            if ctx.invoked_subcommand in ("run", "gate", "sweep"):
                message += " Finished trials are kept: add --resume to go on."
            elif ctx.invoked_subcommand == "why":
                message += " Finished trials are kept: run it again to go on."
            click.echo(message, err=True)
            ctx.exit(INTERRUPTED)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception:
            # Python's own exit code for a crash is 1, which would say that the agent is worse.
            click.echo(inert(redact(traceback.format_exc())), err=True, nl=False)
            ctx.exit(3)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@global_options
@click.version_option(package_name="proctor-evals", prog_name="proctor")
def group() -> None:
    """Test LLM agents, and gate merges on the result."""


def run_and_exit() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An agent may turn on logging for the whole process, but only --verbose should show Proctor's log.
    logging.getLogger("proctor").propagate = False
    try:
        group(prog_name="proctor")
    except SystemExit as leaving:
        gc.freeze()  # nothing need be collected on the way out
        # Python would wait for ever for a thread that a hung agent left behind.
        sys.stdout.flush()
        last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [leaving.code if isinstance(leaving.code, int) else 3])
        last_resort.daemon = True
        last_resort.start()
        raise
