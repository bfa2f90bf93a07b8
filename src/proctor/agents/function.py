"""An agent that is a Python function, sync or async."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from proctor.agents import frameworks
from proctor.agents.context import Context
from proctor.agents.ownership import recording
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.agents.stubs import FunctionStubs, can_stub_in_process
from proctor.agents.tools import AgentTool
from proctor.errors import SetupError
from proctor.transcripts.answers import as_transcript
from proctor.transcripts.transcript import Transcript
from proctor.user_code.calling import is_async, wants

_NO_TRACE_UPLOAD = "OPENAI_AGENTS_DISABLE_TRACING"


class FunctionAgent(Agent):
    """Calls a function with each input. A sync one runs on the trial's own thread."""

    supports = frozenset({"stubs"})

    def __init__(self, function: Callable[..., Any], settings: AgentSettings) -> None:
        self.function = function
        self.settings = settings
        self.blocking = not is_async(function)
        self.takes_context = wants(function, 1, "context")
        self.asks_for_its_role = self.takes_context
        self._diversions = FunctionStubs(settings)
        arguments = ("input", "context") if self.takes_context else ("input",)
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError as error:
            fix = (
                "An agent function takes the input and, if it wants one, a context. One that builds it is a `factory`."
            )
            raise SetupError.of(f"Its entry cannot be called with an input: {error}.", fix) from None
        # The function may import the OpenAI Agents SDK, and start a trace, before any hook is in it.
        self._silences = _NO_TRACE_UPLOAD not in os.environ
        os.environ.setdefault(_NO_TRACE_UPLOAD, "1")

    def can_stub(self, tool: AgentTool) -> bool:
        return can_stub_in_process(tool)

    async def answer(self, input: Any, context: Context) -> Transcript:
        await self._diversions.prepare(context.case.stubs)
        frameworks.watch_imported(context.case.stubs, self._diversions.diverted)
        arguments = (input, context) if self.takes_context else (input,)
        with recording(context, self.settings.aliases) as recorder:
            value = await context.in_thread(self.function, *arguments) if self.blocking else self.function(*arguments)
            if not isinstance(value, str) and inspect.isawaitable(value):
                value = await value
        if not isinstance(value, str) and (read := frameworks.read_result(value, recorder)):
            return read
        return recorder.added_to(as_transcript(value, input, context.messages))

    async def aclose(self) -> None:
        self._diversions.close()
        if self._silences:
            os.environ.pop(_NO_TRACE_UPLOAD, None)
