"""The OpenAI Agents SDK."""

import inspect
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import agents
from agents.function_schema import function_schema
from msgspec import UNSET
from pydantic import ValidationError

from proctor.agents.attachments import attach
from proctor.agents.context import Context
from proctor.agents.frameworks import patches
from proctor.agents.frameworks.base import FrameworkAgent
from proctor.agents.frameworks.openai_agents_model import RoleProvider
from proctor.agents.mcp import SharedConnection
from proctor.agents.missing import note_missing_context
from proctor.agents.ownership import current, is_nested, stub_for
from proctor.agents.recorder import Recorder, refusal_in
from proctor.agents.settings import AgentSettings
from proctor.agents.tools import AgentTool, tool_from_schema
from proctor.errors import TrialError, describe
from proctor.text.wording import as_text
from proctor.transcripts.answers import as_transcript, plain
from proctor.transcripts.messages import read_messages, with_ids
from proctor.transcripts.transcript import Message, ToolCall, Transcript, Usage

_TRIPWIRES: Any = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def _usage(used: Any) -> Usage:
    return Usage(used.input_tokens, used.output_tokens, used.input_tokens_details.cached_tokens or 0)


class _RunHooksFollower:
    """Reports a run's events to the recorder, and then passes each on to the hooks that the run was given."""

    def __init__(self, recorder: Recorder, hooks: Any, config: agents.RunConfig) -> None:
        self._recorder = recorder
        self._models = RoleProvider(recorder.role, config) if recorder.role else None
        self._shown = not is_nested()
        self._last_calls: list[ToolCall] = []
        self.hooks = copy(hooks) if hooks else agents.RunHooks()
        self._own = hooks or agents.RunHooks()
        for name in [name for name in dir(self._own) if name.startswith("on_")]:
            setattr(self.hooks, name, getattr(self if hasattr(self, name) else self._own, name))

    def hand_to(self, agent: Any) -> None:
        """Prepare for an agent that is about to take a turn."""
        if self._models:
            self._models.choose_for(agent)
        if self._recorder.stubs:  # its class may list tools in a way of its own
            patches.stub_openai_tools(agent.__class__, _stubbed)

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        self.hand_to(agent)
        await self._own.on_agent_start(context, agent)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        self._recorder.context.reach.add("a model")
        items = plain(response.output)
        # A request for approval is listed again as a call once it has run. One that is refused shows in the traffic.
        steps = read_messages([item for item in items if item.get("type") not in (None, "mcp_approval_request")])
        calls = [call for step in steps for call in step.calls]
        self._recorder.step("\n".join(step.text for step in steps if step.text), calls, shown=self._shown)
        name = agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None)
        self._recorder.spend(_usage(response.usage), name)
        # The provider has run its own tools by now. Their ids are not call ids.
        hosted = [item for item in items if item.get("type", "").endswith("_call") and not item.get("call_id")]
        for item in hosted:
            failed = item.get("status") == "failed" or bool(item.get("error"))
            self._recorder.result(self._recorder.waiting(""), item.get("output"), failed=failed)
        self._last_calls = calls
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        names = {self._recorder.aliases.get(each.tool_name, each.tool_name) for each in _handoffs(from_agent)}
        taken = next((call for call in self._last_calls if call.tool in names), None)
        self._recorder.result(taken, {"assistant": to_agent.name})
        self.hand_to(to_agent)
        await self._own.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        if isinstance(tool, agents.FunctionTool):
            if not isinstance(tool.on_invoke_tool, _Stub) and stub_for(tool.name) is not UNSET:
                fault = TrialError(f'the stub of "{tool.name}" could not be put in, so the tool was not run')
                raise self._recorder.context.meter.note(fault)
            patches.watch_openai_failure_function(tool, _tool_failed)
        for server in agent.mcp_servers:
            if not isinstance(own := getattr(server, "custom_data_extractor", None), _McpReader):
                server.custom_data_extractor = _McpReader(own)
        await self._own.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        # Agents that are tools, and MCP servers, fail with these words and past the error formatter.
        failed = isinstance(result, str) and result == agents.default_tool_error_function(context, Exception())
        _record(getattr(context, "tool_call_id", None), result, failed=failed)
        await self._own.on_tool_end(context, agent, tool, result)


def _record(call_id: str | None, result: Any, *, failed: bool) -> None:
    if recorder := current():
        recorder.result(recorder.waiting(call_id), result, failed=failed)


def _tool_failed(context: Any, error: BaseException) -> None:
    note_missing_context(error)
    _record(getattr(context, "tool_call_id", None), describe(error), failed=True)


class _ErrorReader(NamedTuple):
    """A run's `tool_error_formatter`, which alone is told of an exception that the SDK turns into a result."""

    own: Any

    def __call__(self, failure: Any) -> Any:
        if failure.kind == "tool_exception":
            _tool_failed(failure.run_context, failure.error)
        return self.own(failure) if self.own else None


class _McpReader(NamedTuple):
    """A server's `custom_data_extractor`, which alone is told that the server reported an error."""

    own: Any

    def __call__(self, answer: Any) -> Any:
        output = answer.tool_output
        structured = answer.structured_content and dict(answer.structured_content)
        content = [output] if isinstance(output, dict) else output or structured
        _record(getattr(answer.run_context, "tool_call_id", None), content, failed=bool(answer.is_error))
        return self.own(answer) if self.own else None


class _Stub:
    """What a copy of a tool runs in place of the tool's own code."""

    def __init__(self, tool: Any, canned: Any) -> None:
        self._function = getattr(tool, "__wrapped__", None)
        self._canned = canned

    async def __call__(self, context: Any, arguments: str) -> str:
        try:  # a call that the real tool would refuse must not pass
            if inspect.isfunction(self._function):
                parameters = function_schema(self._function, strict_json_schema=False).params_pydantic_model
                parameters.model_validate_json(arguments or "{}")
        except ValidationError as error:
            return f"Error: {error}"
        return as_text(self._canned)


def _stubbed(tool: Any) -> Any:
    if not isinstance(tool, agents.FunctionTool) or isinstance(tool.on_invoke_tool, _Stub):
        return tool
    if (canned := stub_for(tool.name)) is UNSET:
        return tool
    stand_in = copy(tool)
    stand_in.on_invoke_tool = _Stub(tool, canned)
    return stand_in


def _followed(agent: Any, options: dict[str, Any]) -> dict[str, Any]:
    if not (recorder := current()):
        return options
    given = options.get("run_config") or {}
    config = replace(agents.RunConfig(**given) if isinstance(given, dict) else given, tracing_disabled=True)
    if not isinstance(config.tool_error_formatter, _ErrorReader):
        config.tool_error_formatter = _ErrorReader(config.tool_error_formatter)
    follower = _RunHooksFollower(recorder, options.get("hooks"), config)
    follower.hand_to(agent)
    return options | {"run_config": config, "hooks": follower.hooks}


def _handoffs(agent: Any) -> list[Any]:
    return [each if isinstance(each, agents.Handoff) else agents.handoff(each) for each in agent.handoffs]


def _team(agent: Any) -> list[Any]:
    """An agent, and all that it can reach by handoffs or as tools."""
    team = [agent]
    for member in team:
        functions = [tool for tool in member.tools if isinstance(tool, agents.FunctionTool)]
        for other in map(patches.openai_agent_behind, [*_handoffs(member), *functions]):
            if other is not None and not any(other is known for known in team):
                team.append(other)
    return team


def _tool(tool: Any) -> AgentTool:
    if isinstance(tool, agents.FunctionTool):
        return tool_from_schema(tool.name, tool.params_json_schema, "in a framework")
    return AgentTool(tool.name, runs="elsewhere")


def _items(messages: list[Message]) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    for step, message in enumerate(messages):
        if message.text:
            items.append({"role": message.role, "content": message.text})
        calls = with_ids(message.calls, step)
        for id, call in calls:
            items.append({"type": "function_call", "call_id": id, "name": call.tool, "arguments": as_text(call.args)})
        items += [{"type": "function_call_output", "call_id": id, "output": as_text(call.result)} for id, call in calls]
    return items


def _user_item(input: Any, recorder: Recorder) -> dict[str, Any]:
    text, media = attach(as_text(input), recorder.context)
    blocks = [
        {"type": "input_image", "image_url": each.url, "detail": "auto"}
        if each.is_image
        else {"type": "input_file", "filename": each.path.name, "file_data": each.url}
        for each in media
    ]
    return {"role": "user", "content": [{"type": "input_text", "text": text}, *blocks] if blocks else text}


class _Servers:
    """Connects the MCP servers of an agent and of those that it can reach, which the SDK leaves to the app."""

    def __init__(self, agent: Any) -> None:
        servers = {id(server): server for member in _team(agent) for server in member.mcp_servers}.values()
        self._connections = [
            SharedConnection(f'The MCP server "{server.name}"', lambda server=server: server)  # type: ignore[misc]
            for server in servers
            if getattr(server, "session", True) is None
        ]

    async def connect(self) -> None:
        for connection in self._connections:
            await connection.get()

    async def aclose(self) -> None:
        for connection in self._connections:
            await connection.aclose()


class OpenAIAgent(FrameworkAgent):
    def __init__(self, agent: Any, settings: AgentSettings) -> None:
        super().__init__(agent, settings)
        self._servers = _Servers(agent)

    @staticmethod
    def follow() -> None:
        patches.join_openai_runs(_followed)

    @staticmethod
    def stub() -> None:
        patches.stub_openai_tools(agents.Agent, _stubbed)

    @staticmethod
    def is_agent(value: Any) -> bool:
        return isinstance(value, agents.Agent)

    @staticmethod
    async def list_tools(value: Any) -> list[AgentTool] | None:
        if not isinstance(value, agents.Agent):
            return [_tool(value)] if hasattr(value, "name") else None
        tools: list[AgentTool] = []
        servers = _Servers(value)
        try:
            await servers.connect()
            for member in _team(value):
                served = await member.get_mcp_tools(agents.RunContextWrapper(None)) if member.mcp_servers else []
                tools += map(_tool, [*member.tools, *served])
                tools += [tool_from_schema(to.tool_name, to.input_json_schema, "elsewhere") for to in _handoffs(member)]
        finally:
            await servers.aclose()
        return tools

    @staticmethod
    def read_result(value: Any, recorder: Recorder) -> Transcript | None:
        is_run = isinstance(value, agents.RunResult | agents.RunResultStreaming)
        items = value.new_items if is_run else value
        if not is_run and not (isinstance(items, list) and hasattr(items[-1], "to_input_item")):
            return None
        if items and not recorder.transcript.messages:
            recorder.transcript = as_transcript([item.to_input_item() for item in items])
            if is_run:
                recorder.spend(_usage(value.context_wrapper.usage))
        return recorder.end(value.final_output) if is_run else recorder.transcript

    async def tools(self) -> list[AgentTool] | None:
        await self._servers.connect()
        return await super().tools()

    async def run(self, input: Any, deps: Any, recorder: Recorder) -> Transcript:
        context, memory = recorder.context, recorder.context.memory
        with context.meter.waiting():
            await self._servers.connect()
        if "history" not in memory:
            memory["history"] = _items(context.messages)
            memory["agent"] = self.agent
        own = input if self.settings.input and isinstance(input, list) else [_user_item(input, recorder)]
        given: Any = [*memory["history"], *own]
        config = agents.RunConfig(call_model_input_filter=self._prompting(context))
        while True:
            try:
                result = await agents.Runner.run(
                    memory["agent"], given, context=deps, max_turns=self.settings.most_steps, run_config=config
                )
            except _TRIPWIRES as trip:
                context.reach.add("the prompt")  # no prompt could have changed a refusal that came before it
                guardrail = getattr(trip, "guardrail_result", trip).guardrail
                # This takes the place of a reply that was held back, which no user saw.
                return recorder.end(f'Blocked by the guardrail "{guardrail.get_name()}".')
            if not result.interruptions:
                break
            given = result.to_state()
            for request in result.interruptions:
                if (refusal := refusal_in(recorder.next_answer())) is None:
                    given.approve(request)
                else:
                    given.reject(request, rejection_message=refusal)
                    recorder.result(recorder.waiting(request.call_id), refusal, failed=True)
        # As in an app, the agent that a turn was handed to takes the next one.
        memory["history"], memory["agent"] = result.to_input_list(), result.last_agent
        return self.finish(result.final_output, recorder)

    def _prompting(self, context: Context) -> Any:
        """Return a filter that gives the entry agent the prompt in place of its instructions.

        A filter and not a clone, since a handoff may lead back to the agent itself.
        """

        def with_prompt(data: Any) -> Any:
            if data.agent is not self.agent:
                return data.model_data
            context.reach.add("the prompt")
            return replace(data.model_data, instructions=context.prompt)

        return None if context.prompt is None else with_prompt

    async def aclose(self) -> None:
        await super().aclose()
        await self._servers.aclose()


ADAPTER = OpenAIAgent
