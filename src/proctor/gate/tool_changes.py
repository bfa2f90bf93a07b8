"""The changes to an agent's tools that its cases follow, and that weaken none of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proctor.cases import Selection
from proctor.checks.tool_names import tool_mentions
from proctor.gate.base_runner import BaseRunner
from proctor.gate.case_versions import likely_renames, moved_cases, tools_named
from proctor.gate.manifest import Manifest
from proctor.runner.workers import Workers
from proctor.worker.protocol import ListTools, ToolNames

_DEMANDING = ("calls", "calls_any", "retrieves")
"""The checks that fail, and do not pass, when another tool does the work of the one that they name."""


@dataclass(frozen=True)
class ToolChanges:
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The new name of each tool that was renamed in the agent and its cases alike."""
    renamed_arguments: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The same for arguments, by the name that their tool has now."""
    added: frozenset[str] = frozenset()
    """The tools that are new, and that take no other's place."""
    removed: frozenset[str] = frozenset()
    """Those that are gone, with no other in their place."""


async def find_tool_changes(workers: Workers, runner: BaseRunner, theirs: Manifest, ours: Manifest) -> ToolChanges:
    """Each must hold for every agent of the edited cases that name a tool."""
    moved, renamed = moved_cases(theirs, ours), likely_renames(theirs, ours)
    agents = {
        (before.agent, now.agent)
        for key, before in theirs.cases.items()
        if (now := ours.cases.get(moved.get(key, key))) and now.hash != before.hash
        if any(tools_named(before.case)) or any(tools_named(now.case))
    }
    lists = []
    for before, agent in sorted(agents):
        then, listed = await runner.tools(before), await workers.ask(ListTools(agent=agent), ToolNames)
        if then is None or then.names is None or listed.names is None:
            return ToolChanges()
        lists.append((then, listed))
    old, new = ({name for pair in lists for name in pair[side].names or ()} for side in (0, 1))
    renamed = {was: name for was, name in renamed.items() if was not in new and name not in old}
    added, removed = frozenset(new - old - set(renamed.values())), frozenset(old - new - renamed.keys())
    if added:  # any of these could be the one that does an old one's work
        held_back = {tool for item in theirs.cases.values() for tool in _held_back(item)}
        renamed = {was: name for was, name in renamed.items() if was not in held_back}
    arguments = {tool: names for then, now in lists for tool, names in _renamed_arguments(then, now, renamed).items()}
    return ToolChanges(renamed, arguments) if added and removed else ToolChanges(renamed, arguments, added, removed)


def _held_back(item: Selection) -> set[str]:
    """The tools that a case forbids or limits."""
    mentions = (mention for expect in item.case.expects for mention in tool_mentions(expect))
    return {mention.tool for mention in mentions if mention.path[0] not in _DEMANDING}


def _renamed_arguments(then: ToolNames, now: ToolNames, renamed: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Where a tool loses one argument and gains one."""
    found = {}
    for was, before in then.parameters.items():
        tool = renamed.get(was, was)
        after = now.parameters.get(tool, before)
        lost, gained = set(before) - set(after), set(after) - set(before)
        if len(lost) == len(gained) == 1:
            found[tool] = {lost.pop(): gained.pop()}
    return found
