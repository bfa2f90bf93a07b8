"""The `init` command."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from proctor import api
from proctor.cli.options import folder, global_options
from proctor.cli.output import emit, json_option
from proctor.text.display import inert, table
from proctor.text.wording import counted

if TYPE_CHECKING:
    from proctor.discovery.found import FoundAgent
    from proctor.project.scaffold import NewProject


@click.command("init")
@click.argument("directory", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--agent", "agents", multiple=True, metavar="NAME", help="Take this agent, or FILE:NAME. May be given again."
)
@click.option("--all", "take_all", is_flag=True, help="Take every agent that can be run.")
@click.option("--list", "listing", is_flag=True, help="Show the agents that are found, and write nothing.")
@click.option("--starter", is_flag=True, help="Write the starter, whatever is there.")
@json_option()
@global_options
def init_command(
    directory: Path | None,
    agents: tuple[str, ...],
    take_all: bool,
    listing: bool,
    starter: bool,
    json_file: Path | None,
) -> None:
    """Find your agent, running nothing, and write its config, a first suite and lanes. With none, write a starter."""
    if sum(map(bool, (agents, take_all, listing, starter))) > 1:
        raise click.UsageError("Give only one of --agent, --all, --list and --starter.")
    root = folder() / (directory or "")
    if listing:
        found = api.find_agents(root)
        emit(inert(_listing(found) or "No agent was found."), {"format": 1, "agents": found}, json_file)
        return
    choose = list if take_all else _ask_which if sys.stdin.isatty() else None
    project = api.new_project(root, agents, starter=starter, choose=choose)
    emit(inert("\n".join(_summary(project))), project, json_file)


def _tools(agent: FoundAgent) -> str:
    if not agent.tools:
        return "tools not known" if agent.has_unread_tools else "no tools"
    return counted(len(agent.tools), "tool") + " or more" * agent.has_unread_tools


def _listing(agents: Sequence[FoundAgent]) -> str:
    rows = [
        [f"{number}.", agent.name, agent.place, f"{agent.kind}, {_tools(agent)}. {agent.obstacle}".strip()]
        for number, agent in enumerate(agents, 1)
    ]
    return "\n".join(table(rows))


def _ask_which(agents: list[FoundAgent]) -> list[FoundAgent]:
    by_word = {word: agent for number, agent in enumerate(agents, 1) for word in (str(number), agent.name)}

    def picked(text: str) -> list[FoundAgent]:
        words = re.findall(r"[^\s,]+", text)
        if words == ["all"]:
            return agents
        if not words or not by_word.keys() >= set(words):
            raise click.BadParameter(f'Give numbers from 1 to {len(agents)}, or "all".')
        return [agent for agent in agents if any(by_word[word] is agent for word in words)]

    click.echo(inert(f"There are {len(agents)} agents here:\n{_listing(agents)}"), err=True)
    chosen: list[FoundAgent] = click.prompt('Which to test? Give numbers, or "all"', "1", value_proc=picked, err=True)
    return chosen


def _summary(project: NewProject) -> Iterator[str]:
    for agent in project.agents:
        yield f"Found {agent.name} at {agent.place}: {agent.kind}, {_tools(agent)}."
    yield from (f"Wrote {file}" for file in project.files)
    if project.to_do:
        yield from ["", *project.to_do, ""]
    command = shlex.join(["proctor", *([] if Path(project.root) == Path() else ["-C", Path(project.root).as_posix()])])
    if not project.agents:
        yield f"Next: {command} run"
        return
    yield "Next, with the agent's dependencies installed and its key exported:"
    yield f"  {command} run        tries the cases. Reword or delete any that asks for what the agent should not do"
    yield f"  {command} ci init    writes the workflow. Commit it all, and open a pull request"
