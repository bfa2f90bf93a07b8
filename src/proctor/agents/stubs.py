"""Stubs for tools that are plain functions."""

from contextlib import ExitStack
from typing import Any

from proctor.agents import child_stubs
from proctor.agents.declared import DeclaredTools
from proctor.agents.diverting import divert, function_of
from proctor.agents.ownership import stub_for, stubs_are_for_good, turn_here
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool


def can_stub_in_process(tool: AgentTool) -> bool:
    """A bare name or schema is not enough: nothing says how the agent runs that tool."""
    return tool.runs == "in a framework" or function_of(tool.function) is not None


class FunctionStubs:
    """The functions of one agent that some case has stubbed. They stay stubbed for as long as their worker lasts."""

    def __init__(self, settings: AgentSettings) -> None:
        self._aliases = settings.aliases
        self._declared = DeclaredTools(settings)
        self._names: set[str] = set()
        self._undo = ExitStack()

    @property
    def diverted(self) -> set[str]:
        """Their names, as cases have them."""
        return {self._aliases.get(name, name) for name in self._names}

    async def prepare(self, stubs: dict[str, Any] | None) -> None:
        # They are listed even with no stubs, since that is how an adapter learns the names of their arguments.
        for tool in await self._declared.get() or ():
            is_new = tool.name not in self._names and self._aliases.get(tool.name, tool.name) in (stubs or ())
            if is_new and (function := function_of(tool.function)):
                self._names.add(tool.name)
                self._undo.callback(divert(tool.name, function, stub_for))
                self._undo.callback(child_stubs.hand_on(self._aliases.get(tool.name, tool.name), function, turn_here))

    def close(self) -> None:
        if not stubs_are_for_good():
            self._undo.close()
