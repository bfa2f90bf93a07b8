import shlex
from pathlib import Path

import click

from proctor.cli.common import folder, folder_option
from proctor.project.scaffold import init


@click.command("init")
@click.argument("directory", required=False, type=click.Path(file_okay=False, path_type=Path))
@folder_option
def command(directory: Path | None) -> None:
    """Write a small project that runs as it stands."""
    root = folder() / (directory or "")
    for path in init(root):
        click.echo(f"Wrote {path}")
    click.echo("Next: " + shlex.join(["proctor", *["-C", root.as_posix()] * (root != Path()), "run"]))
