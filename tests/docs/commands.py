"""Writes docs/reference/commands.md from the command line itself: python -m tests.docs.commands"""

from pathlib import Path

import click

from proctor.cli.commands import group

PAGE = Path(__file__).parents[2] / "docs/reference/commands.md"
COMMON_OPTIONS = ("  -C DIR", "  -v, --verbose", "  -h, --help", "  --json FILE")
HEAD = """# Commands

This page is generated from `--help`. [Runs](runs.md) has the exit codes.

Every command that opens a project takes `-C DIR` to pick it. `--verbose` logs what Proctor does, and gives the full
report. Nearly all take `--json FILE`, where `-` is standard output.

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
        lines = [line for line in command.get_help(context).splitlines() if not line.startswith(COMMON_OPTIONS)]
        text = "\n".join(lines).removesuffix("\n\nOptions:")
        yield f"## {context.command_path.removeprefix('proctor ')}\n\n```text\n{text}\n```\n"


def render():
    return "\n".join(
        [HEAD, *sections(group, click.Context(group, None, "proctor", terminal_width=110, **group.context_settings))]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
