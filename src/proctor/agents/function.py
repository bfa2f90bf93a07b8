"""An agent that is a Python function, sync or async."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from proctor.agents import frameworks
from proctor.agents.answers import as_transcript
from proctor.agents.calling import is_async, wants
from proctor.agents.context import Context
from proctor.agents.declared import DeclaredTools
from proctor.agents.protocol import Agent
from proctor.agents.recorder import recording
from proctor.agents.settings import AgentSettings
from proctor.agents.stubs import can_divert, divert
from proctor.agents.tools import Tool
from proctor.errors import SetupError
from proctor.transcript import Transcript


class FunctionAgent(Agent):
    supports = frozenset({"stubs"})

    def __init__(self, function: Callable[..., Any], settings: AgentSettings) -> None:
        self.function = function
        self.settings = settings
        self.blocking = not is_async(function)
        self.takes_context = wants(function, 1, "context")
        self._declared = DeclaredTools(settings)
        self._diverted: set[str] = set()
        self._undo = ExitStack()
        try:
            inspect.signature(function).bind(*[None] * (1 + self.takes_context))
        except TypeError as error:
            fix = (
                "An agent function takes the input and, if it wants one, a context. One that builds it is a `factory`."
            )
            raise SetupError.of(f"Its entry cannot be called with an input: {error}.", fix) from None

    def can_stub(self, tool: Tool) -> bool:
        return tool.runs == "in a framework" or can_divert(tool.function)

    async def answer(self, input: Any, context: Context) -> Transcript:
        if context.case.stubs:
            await self._divert(context.case.stubs)
        frameworks.watch_imported()
        arguments = (input, context) if self.takes_context else (input,)
        with recording(context, self.settings.aliases) as recorder:
            value = await context.in_thread(self.function, *arguments) if self.blocking else self.function(*arguments)
            if not isinstance(value, str) and inspect.isawaitable(value):
                value = await value
        if not isinstance(value, str) and (read := frameworks.read_result(value, recorder)):
            return read
        return recorder.added_to(as_transcript(value, input, context.messages))

    async def _divert(self, stubs: dict[str, Any]) -> None:
        for tool in await self._declared.get() or ():
            stubbed = self.settings.aliases.get(tool.name, tool.name) in stubs
            if stubbed and tool.name not in self._diverted and can_divert(tool.function):
                self._diverted.add(tool.name)
                self._undo.callback(divert(tool.name, tool.function))

    async def aclose(self) -> None:
        self._undo.close()
