from typing import Any

import click

from proctor.cli.common import measure, run_options
from proctor.runner.run import run_suites


@click.command("run")
@click.option("--route", metavar="PROVIDER:MODEL", help="Run the agents on this model, in place of their roles'.")
@run_options
def command(**options: Any) -> None:
    """Lint, run and score the suites."""
    measure(run_suites, **options)
