"""Writes docs/commands.md from the command line itself: python -m tests.docs.commands"""

from pathlib import Path

import click

from proctor.cli.commands import group

PAGE = Path(__file__).parents[2] / "docs/commands.md"
HEAD = """# Commands

This page is generated from `--help`. Exit codes are in [Running](running.md), and the same functions are in
[the Python API](python.md).

Two options may come before or after the command's name. `-C DIR` picks the project. `-v` or `--verbose` logs what
Proctor does to standard error, each line with its time, and adds each suite's statistics and spending to a report.

For shell completion, add this to `~/.bashrc`, or the same with `zsh_source` to `~/.zshrc`:

```sh
eval "$(_PROCTOR_COMPLETE=bash_source proctor)"
```
"""


def sections(command, context):
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            yield from sections(inner, click.Context(inner, context, name))
    else:
        yield f"## {context.command_path.removeprefix('proctor ')}\n\n```text\n{command.get_help(context)}\n```\n"


def render():
    return "\n".join(
        [HEAD, *sections(group, click.Context(group, None, "proctor", terminal_width=110, **group.context_settings))]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
