"""An agent that is only a prompt and a role, with tools if its table gives it some."""

import inspect
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, structs

from proctor.agents import frameworks
from proctor.agents.attachments import attach, is_text
from proctor.agents.context import Context
from proctor.agents.declared import DeclaredTools
from proctor.agents.mcp import McpServers
from proctor.agents.ownership import nesting, recording, stub_for
from proctor.agents.prompt_variables import fill, values_of, variables
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool
from proctor.errors import ProctorError, SetupError, describe
from proctor.models import chat
from proctor.redaction import redacted_start
from proctor.text.wording import as_text
from proctor.transcripts.answers import UnusableAnswer, plain
from proctor.transcripts.transcript import Message, ToolCall, Transcript
from proctor.user_code.calling import is_async, resolved
from proctor.user_code.imports import load_reference


def _opening(prompt: str, input: Any) -> tuple[str, str]:
    """The system prompt and the first message. A prompt that takes the whole input is itself the message."""
    names = variables(prompt)
    if not names:
        return prompt, as_text(input)
    values = values_of(input)
    rest = {name: value for name, value in values.items() if name not in names}
    if not rest:
        return "", fill(prompt, values)
    return fill(prompt, values), as_text(next(iter(rest.values())) if len(rest) == 1 else rest)


def _require_finished(reply: chat.Reply) -> None:
    """Half a reply is neither scored nor acted on."""
    reason = f'its model stopped with "{reply.raw_stop or reply.stop}"'
    if not reply.calls and not reply.text.strip() and reply.stop != "end":
        raise UnusableAnswer(f"gave no answer: {reason}")
    if reply.stop == "truncated":
        raise UnusableAnswer(f"was cut off: {reason}")


class PromptedAgent(Agent):
    """Runs the loop itself: asks the role's model, runs the tools that it calls, and asks again."""

    asks_for_its_role = True
    attaches_files = True
    supports = frozenset({"stubs"})

    def __init__(self, settings: AgentSettings, servers: McpServers) -> None:
        self.settings = settings
        self.servers = servers
        self.schema = load_reference(settings.output) if settings.output else None
        self._declared = DeclaredTools(settings)
        self._offered: list[chat.Tool] | None = None

    def can_read(self, file: Path) -> bool:
        return is_text(file)

    async def tools(self) -> list[AgentTool]:
        await self._functions()
        return []

    async def _functions(self) -> dict[str, Any]:
        tools = await self._declared.get() or []
        if unusable := [tool.name for tool in tools if tool.function is None]:
            fix = "An agent that is only a prompt takes functions as `tools`, and servers under `mcp`."
            raise SetupError.of(f'Proctor cannot run its tool "{unusable[0]}".', fix)
        return {tool.name: tool.function for tool in tools}

    async def _offer(self) -> list[chat.Tool]:
        if self._offered is None:
            functions = await self._functions()
            written = chat.build_request([], "", list(functions.values()), None, None, {}).tools
            own = [structs.replace(tool, name=name) for name, tool in zip(functions, written, strict=True)]
            self._offered = own + await self.servers.offered()
        return self._offered

    async def answer(self, input: Any, context: Context) -> Transcript:
        memory, text = context.memory, as_text(input)
        if "system" not in memory:
            memory["system"], text = _opening(context.prompt or "", input)
            memory["messages"] = list(context.messages)
        memory["messages"].append(Message("user", attach(text, context)[0]))
        with context.meter.waiting():
            tools = await self._offer()
        frameworks.watch_imported(context.case.stubs, diverted=context.case.stubs or ())
        with recording(context, self.settings.aliases) as recorder:
            for _ in range(self.settings.most_steps):
                reply = await context.model().chat(
                    memory["messages"], system=memory["system"], tools=tools, schema=self.schema
                )
                memory["messages"].append(reply.message)
                step = recorder.step(reply.text, map(copy, [*reply.hosted, *reply.calls]))
                for call, recorded in zip(reply.hosted, step.calls, strict=False):
                    recorder.result(recorded, call.result, failed=call.failed)
                if reply.stop == "refused":
                    return recorder.end(reply.text or chat.BLOCKED_BY_FILTER)
                _require_finished(reply)
                if not reply.calls:
                    return recorder.end(self._output(reply.text))
                for call, recorded in zip(reply.calls, step.calls[len(reply.hosted) :], strict=True):
                    with nesting():
                        call.result, call.failed = await self._run(call, context)
                    recorder.result(recorded, call.result, failed=call.failed)
        raise UnusableAnswer(f"was still calling tools after {self.settings.most_steps} steps")

    def _output(self, text: str) -> Any:
        try:
            return text if self.schema is None else msgspec.json.decode(text)
        except msgspec.DecodeError:
            raise UnusableAnswer(f"did not answer in JSON: {redacted_start(text, 120)!r}") from None

    async def _run(self, call: ToolCall, context: Context) -> tuple[Any, bool]:
        """A tool's result, and whether it failed. The model is told of a failure, and may try again."""
        if call.malformed is not None:
            return "Error: the arguments are not a JSON object.", True
        canned = stub_for(call.tool)
        functions = await self._functions()
        function = functions.get(call.tool)
        if function is None:
            return await self.servers.call(call.tool, call.args) if canned is UNSET else (canned, False)
        work = partial(function, **plain(call.args))
        try:
            inspect.signature(function).bind(**call.args)
            if canned is not UNSET:
                return canned, False
            return await resolved(work() if is_async(function) else await context.in_thread(work)), False
        except ProctorError:
            raise
        except Exception as error:
            return f"Error: {describe(error)}", True
