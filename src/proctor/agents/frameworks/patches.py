"""All that Proctor wraps in the three frameworks, and all that it reads of their insides.

The adapters use public hooks wherever there are some. What is here goes in when it is first needed, stays for as long
as its process, and does nothing outside a trial. No framework is imported before one of its functions here is called.
"""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from copy import copy
from functools import cache
from typing import Any, NamedTuple

from msgspec import UNSET

from proctor.agents.ownership import nesting
from proctor.errors import SetupError
from proctor.user_code.hooks import hook

Options = dict[str, Any]


class Versions(NamedTuple):
    """The versions of a framework that this file was checked against."""

    distribution: str
    first: tuple[int, ...]
    before: tuple[int, ...]

    @property
    def installed(self) -> tuple[int, ...]:
        """The version that is installed, or () if none is."""
        return _numbers(self.distribution)

    @property
    def are_installed(self) -> bool:
        return self.first <= _numbers(self.distribution) < self.before

    @property
    def is_older_installed(self) -> bool:
        return _numbers(self.distribution) < self.first

    def refusal(self, need: str) -> SetupError:
        found, first, before = (".".join(map(str, each)) for each in (_numbers(self.distribution), *self[1:]))
        return SetupError.of(
            f"Proctor cannot {need} with {self.distribution} {found or 'not installed'}.",
            f"It supports {self.distribution}>={first},<{before}. On any version, a function that runs the agent can "
            "be the entry, with its tools given as names or plain functions.",
        )

    def require(self, need: str, owner: Any = None, *attributes: str) -> None:
        """Raise unless the installed version is a known one, and `owner` is as that version should have it."""
        if not self.are_installed or not all(hasattr(owner, name) for name in attributes):
            raise self.refusal(need)

    def read(self, need: str, owner: Any, attribute: str) -> Any:
        """A private attribute that is harmless to read in any version that has it."""
        if not hasattr(owner, attribute):
            raise self.refusal(need)
        return getattr(owner, attribute)


PYDANTIC_AI = Versions("pydantic-ai-slim", (2, 85), (3,))
OPENAI_AGENTS = Versions("openai-agents", (0, 30), (1,))
LANGCHAIN = Versions("langchain-core", (1, 4), (2,))
LANGCHAIN_ANTHROPIC = Versions("langchain-anthropic", (1, 9), (2,))


@cache
def _numbers(distribution: str) -> tuple[int, ...]:
    from importlib import metadata

    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version(distribution))[:3]))
    except metadata.PackageNotFoundError:
        return ()


# Pydantic AI


@cache
def join_pydantic_runs(followed: Callable[[Any, Options], Options]) -> None:
    """Change the options of every run. A sub-agent's is started out of Proctor's sight, and no hook is global."""
    from pydantic_ai import Agent

    @hook(Agent, "iter")
    @asynccontextmanager
    async def _iter(original: Any, agent: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        options = followed(agent, options)
        with nesting():
            async with original(agent, *args, **options) as run:
                yield run


@cache
def stub_pydantic_output_functions(stub: Callable[[str | None, Any], Any]) -> None:
    """Ask `stub` before an output function runs. A capability could only skip it together with the validators."""
    PYDANTIC_AI.require("stub a tool")
    from pydantic_ai import _output

    PYDANTIC_AI.require("stub a tool", _output, "execute_output_function")

    @hook(_output, "execute_output_function")
    async def _execute(original: Any, schema: Any, *, run_context: Any, **options: Any) -> Any:
        canned = stub(run_context.tool_name, schema.function)
        return await original(schema, run_context=run_context, **options) if canned is UNSET else canned


def pydantic_agent_with_prompt(agent: Any, prompt: str) -> Any:
    """A copy whose fixed instructions and system prompt give way. `override` would drop what functions write too."""
    from pydantic_ai import Agent

    agent = copy(agent)
    if hasattr(agent, "wrapped"):
        agent.wrapped = pydantic_agent_with_prompt(agent.wrapped, prompt)
        return agent
    PYDANTIC_AI.require("put a prompt into an agent", agent, "_instructions", "_system_prompts")
    written = [each for each in agent._instructions if callable(each.instruction)]
    agent._instructions = [*Agent(instructions=prompt)._instructions, *written]
    agent._system_prompts = ()
    return agent


# The OpenAI Agents SDK


class _JoiningRunner:
    followed: Callable[[Any, Options], Options]

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        options = self.followed(starting_agent, options)
        with nesting():
            return await super().run(starting_agent, input, **options)  # type: ignore[misc]

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        options = self.followed(starting_agent, options)
        with nesting():
            return super().run_streamed(starting_agent, input, **options)  # type: ignore[misc]


def join_openai_runs(followed: Callable[[Any, Options], Options]) -> None:
    """Change the options of every run, through the default runner, which the SDK calls experimental."""
    from agents import run

    runner = OPENAI_AGENTS.read("follow a run", run, "get_default_agent_runner")()
    if not isinstance(runner, _JoiningRunner):
        runner = copy(runner)  # the app may have set one of its own
        runner.__class__ = type("JoiningRunner", (_JoiningRunner, type(runner)), {})
        runner.followed = followed
        run.set_default_agent_runner(runner)


@cache
def stub_openai_tools(kind: Any, stubbed: Callable[[Any], Any]) -> None:
    """Change each tool that agents of a class offer. A tool guardrail's answer would skip the output guardrails."""
    OPENAI_AGENTS.require("stub a tool", kind, "get_all_tools")

    @hook(kind, "get_all_tools")
    async def _get_all_tools(original: Any, *args: Any, **options: Any) -> Any:
        return [stubbed(tool) for tool in await original(*args, **options)]


def watch_openai_failure_function(tool: Any, failed: Callable[[Any, BaseException], None]) -> None:
    """If a tool has a `failure_error_function` of its own, hear of its exceptions, which then reach no hook."""
    if _has_own_failure_function(tool):
        _watch_failure_functions(failed)


def _has_own_failure_function(tool: Any) -> bool:
    from agents import default_tool_error_function

    function = OPENAI_AGENTS.read("tell whether a tool failed", tool, "_failure_error_function")
    return function not in (None, default_tool_error_function)


@cache
def _watch_failure_functions(failed: Callable[[Any, BaseException], None]) -> None:
    from agents import tool

    name = "maybe_invoke_function_tool_failure_error_function"
    OPENAI_AGENTS.require("follow a tool that has a failure_error_function", tool, name)

    @hook(tool, name)
    async def _invoke(original: Any, *, function_tool: Any, context: Any, error: BaseException, **options: Any) -> Any:
        if _has_own_failure_function(function_tool):
            failed(context, error)
        return await original(function_tool=function_tool, context=context, error=error, **options)


def openai_agent_behind(handoff_or_tool: Any) -> Any:
    """The agent that a handoff leads to or a tool runs, if there is one."""
    from agents import Handoff

    if isinstance(handoff_or_tool, Handoff):
        reference = OPENAI_AGENTS.read("list the tools behind a handoff", handoff_or_tool, "_agent_ref")
        return reference and reference()
    return OPENAI_AGENTS.read("list the tools of sub-agents", handoff_or_tool, "_agent_instance")


# LangChain


@cache
def stub_langchain_tools(stubbed: Callable[[Any, str | None], Any]) -> None:
    """Run another tool in the place of each. A callback sees a tool start, but cannot answer for it."""
    from langchain_core.tools import BaseTool

    LANGCHAIN.require("stub a tool", BaseTool, "run", "arun")

    def run(original: Any, tool: Any, *args: Any, **options: Any) -> Any:
        return original(stubbed(tool, options.get("tool_call_id")), *args, **options)

    async def arun(original: Any, *args: Any, **options: Any) -> Any:
        return await run(original, *args, **options)

    hook(BaseTool, "run")(run)
    hook(BaseTool, "arun")(arun)


@cache
def redirect_langchain_models(redirected: Callable[[Any, list[Any], Options], tuple[Any, list[Any], Options]]) -> None:
    """Change the model, conversations and options of each call. No middleware can be added to a compiled graph."""
    from langchain_core.language_models import BaseChatModel

    need = "put a role or a prompt into an agent"
    LANGCHAIN.require(need, BaseChatModel, "generate", "agenerate", "stream", "astream", "_convert_input")

    def generate(original: Any, own: Any, messages: Any, *args: Any, **options: Any) -> Any:
        model, messages, options = redirected(own, messages, options)
        return original(model, messages, *args, **options)

    async def agenerate(original: Any, *args: Any, **options: Any) -> Any:
        return await generate(original, *args, **options)

    def stream(original: Any, own: Any, input: Any, *args: Any, **options: Any) -> Any:
        model, [messages], options = redirected(own, [own._convert_input(input).to_messages()], options)
        return original(model, messages, *args, **options)

    for name, around in (("generate", generate), ("agenerate", agenerate), ("stream", stream), ("astream", stream)):
        hook(BaseChatModel, name)(around)


def langchain_uses_responses(model: Any, options: Options) -> bool:
    """Whether a call of a `ChatOpenAI` goes to the Responses API, which its name, settings and tools all decide."""
    uses = LANGCHAIN.read("put a role into an agent", model, "_use_responses_api")
    return bool(uses(model.model_kwargs | options))
