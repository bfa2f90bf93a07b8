"""Loads the agent that an [agents.NAME] table describes, and lists its tools."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from proctor.agents import frameworks
from proctor.agents.aliases import AliasedAgent
from proctor.agents.attachments import is_media, is_text
from proctor.agents.capture import watch_model_traffic
from proctor.agents.command_line import takes_input
from proctor.agents.context import Context, call_with_context
from proctor.agents.declared import DeclaredTools
from proctor.agents.function import FunctionAgent
from proctor.agents.mcp import McpServers
from proctor.agents.prompted import PromptedAgent
from proctor.agents.protocol import Agent
from proctor.agents.settings import AgentSettings
from proctor.agents.stubs import FunctionStubs, can_stub_in_process
from proctor.agents.tools import AgentTool
from proctor.errors import ProctorError, SetupError, describe, suggest
from proctor.models.faults import provider_fault
from proctor.transcripts.transcript import Transcript
from proctor.user_code.calling import wants
from proctor.user_code.imports import load_reference

log = logging.getLogger(__name__)

_BUILT = "proctor.agent"

_FRAMEWORK = "a framework's agent"
_PROMPT = "an agent that is only a prompt"
_PLAIN_PROGRAM = "a command with {{input}}"
_ONLY_FOR = {
    "deps": [_FRAMEWORK],
    "input": [_FRAMEWORK],
    "prompt_node": [_FRAMEWORK],
    "step_limit": [_FRAMEWORK, _PROMPT],
    "output": [_PROMPT],
    "key_env": ["a url"],
    "request": ["a url"],
    "reply": ["a url", _FRAMEWORK, _PLAIN_PROGRAM],
    "folder": ["a command", _PLAIN_PROGRAM],
    "keeps_running": ["a command"],
    "replaces": [_FRAMEWORK, _PROMPT, "a function", "a command", _PLAIN_PROGRAM],
    "supports": ["a url", "a command"],
}


class FactoryAgent(Agent):
    """A framework's agent that the user's `factory` builds anew for each trial."""

    attaches_files = True
    supports = frozenset({"stubs", "approvals"})

    def __init__(self, build: Callable[..., Any], adapt: Callable[[Any], Agent], diversions: FunctionStubs) -> None:
        self._build = build
        self._adapt = adapt
        self._diversions = diversions
        self._sample: Agent | None = None

    async def tools(self) -> list[AgentTool] | None:
        if wants(self._build, 0, "context"):
            return None
        try:
            self._sample = self._sample or self._adapt(await call_with_context(self._build, None))
        except ProctorError:
            raise
        except Exception as error:
            raise provider_fault(error) or SetupError.of(f"Its factory raised {describe(error)}") from error
        return await self._sample.tools()

    def can_stub(self, tool: AgentTool) -> bool:
        return can_stub_in_process(tool)

    def can_read(self, file: Path) -> bool:
        return is_media(file) or is_text(file)

    async def answer(self, input: Any, context: Context) -> Transcript:
        await self._diversions.prepare(context.case.stubs)
        if _BUILT not in context.memory:
            context.memory[_BUILT] = self._adapt(await call_with_context(self._build, context))
        agent: Agent = context.memory[_BUILT]
        return await agent.answer(input, context)

    def check_trial(self, context: Context) -> None:
        context.memory[_BUILT].check_trial(context)

    async def end_trial(self, context: Context) -> None:
        if agent := context.memory.get(_BUILT):
            await agent.end_trial(context)
            await agent.aclose()

    async def aclose(self) -> None:
        self._diversions.close()
        if self._sample:
            await self._sample.aclose()


def _refuse_unused_keys(settings: AgentSettings, kind: str) -> None:
    """Raise if the table has a key that means nothing for this kind of agent."""
    for key, kinds in _ONLY_FOR.items():
        if getattr(settings, key) and kind not in kinds:
            raise SetupError.of(f"`{key}` does nothing for {kind}.", f"It is for {' or '.join(kinds)}. Remove it.")


def _in_framework(settings: AgentSettings, target: Any) -> Agent:
    framework = frameworks.framework_of(target)
    if not framework or not framework.is_agent(target):
        fix = "An entry is a function or a framework's agent. A factory returns a framework's agent."
        raise SetupError.of(f"It is a {type(target).__name__}, which is not an agent.", fix)
    _refuse_unused_keys(settings, _FRAMEWORK)
    return framework(target, settings)


def _load(settings: AgentSettings, servers: McpServers) -> Agent:
    given = [key for key in ("entry", "factory", "command", "url") if getattr(settings, key)]
    if len(given) > 1:
        raise SetupError.of(f"It has both {given[0]} and {given[1]}.", "Keep one.")
    if settings.entry:
        target = load_reference(settings.entry)
        if isinstance(target, Agent):
            return target
        if frameworks.framework_of(target) or not callable(target):
            return _in_framework(settings, target)
        _refuse_unused_keys(settings, "a function")
        return FunctionAgent(target, settings)
    if settings.factory:
        build = load_reference(settings.factory)
        if not callable(build):
            raise SetupError.of("Its factory is not a function.", "An agent that is already built is an `entry`.")
        _refuse_unused_keys(settings, _FRAMEWORK)
        # Declared functions are shared by all trials, so the first to end must not undo their stubs.
        return FactoryAgent(
            build, partial(_in_framework, structs.replace(settings, tools=None)), FunctionStubs(settings)
        )
    if settings.command and takes_input(settings.command):
        from proctor.agents.plain_program import PlainProgram

        _refuse_unused_keys(settings, _PLAIN_PROGRAM)
        return PlainProgram(settings)
    if settings.command:
        from proctor.agents.command import CommandAgent

        _refuse_unused_keys(settings, "a command")
        return CommandAgent(settings)
    if settings.url:
        from proctor.agents.endpoint import EndpointAgent  # aiohttp is slow to import

        _refuse_unused_keys(settings, "a url")
        return EndpointAgent(settings)
    if settings.prompt:
        _refuse_unused_keys(settings, _PROMPT)
        return PromptedAgent(settings, servers)
    raise SetupError.of("It has no entry.", 'Give it entry = "module:attribute", or a factory, command, url or prompt.')


def load_agent(settings: AgentSettings) -> Agent:
    """Load the agent that a table describes. Call this inside the project, since it imports the user's code."""
    if chained := settings.aliases.keys() & settings.aliases.values():
        raise SetupError.of(f'"{min(chained)}" is on both sides of its aliases.', "Give each name its final alias.")
    servers = McpServers(settings.mcp)
    watch_model_traffic()
    agent = _load(settings, servers)
    # A command or a url is left out, since either may hold a password.
    source = settings.entry or settings.factory or "its table"
    log.info("Loaded an agent of the kind %s from %s", type(agent).__name__, source)
    return AliasedAgent(agent, settings.aliases, servers) if settings.aliases or settings.mcp else agent


async def list_tools(agent: Agent, settings: AgentSettings) -> list[AgentTool] | None:
    """The tools that the agent reports, those that its table names and those of its servers, as cases name them."""
    declared = await DeclaredTools(settings).get()
    served = await agent.servers.tools() if isinstance(agent, AliasedAgent) and settings.mcp else None
    # A program or a service is not asked for what the table already says.
    is_answered = (settings.command or settings.url) and (declared is not None or served is not None)
    sources = [declared, served, None if is_answered else await agent.tools()]
    if all(source is None for source in sources):
        return None
    tools = {tool.name: tool for source in sources for tool in source or ()}
    for called, alias in settings.aliases.items():
        if called in tools:
            tools[alias] = structs.replace(tools.pop(called), name=alias)
        elif alias not in tools:
            message = f'Its aliases join "{called}" and "{alias}", and neither is one of its tools.'
            raise SetupError.of(message, suggest(alias, tools, "tools"))
    if isinstance(agent, AliasedAgent):
        agent.known = set(tools)
    return list(tools.values())
