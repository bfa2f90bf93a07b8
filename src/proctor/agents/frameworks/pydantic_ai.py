"""Pydantic AI. Its output functions run as tools do, and so count as calls; a plain output type does not."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from copy import copy
from typing import Any

import pydantic_ai
from msgspec import UNSET
from pydantic_ai import _output, toolsets
from pydantic_ai import messages as parts
from pydantic_ai.agent import AbstractAgent, AgentRunResult
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models.test import TestModel

from proctor.agents.attachments import attach
from proctor.agents.frameworks.base import FrameworkAgent
from proctor.agents.frameworks.pydantic_ai_model import model_for
from proctor.agents.outages import in_tool
from proctor.agents.ownership import current, is_nested, is_recording, nesting, stub_for
from proctor.agents.recorder import Recorder, refusal_in
from proctor.agents.tools import AgentTool, tool_from_schema
from proctor.errors import RunStopped, describe
from proctor.text.wording import as_text
from proctor.transcripts.answers import plain
from proctor.transcripts.messages import read_call, with_ids
from proctor.transcripts.transcript import Message, ToolCall, Transcript, Usage
from proctor.user_code.hooks import hook


def _output_name(offered: str | None, function_schema: Any) -> str:
    """Name an output function as its author did. A case that named the function would miss a call to "final_result"."""
    is_chosen = offered and not offered.startswith("final_result")
    return str(offered if is_chosen else function_schema.function.__name__)


def _output_names(ctx: Any, offered: list[Any]) -> dict[str, str | None]:
    """What each of a request's output tools is called in a transcript, or None for a plain type."""
    names: dict[str, str | None] = {}
    for tool in offered:
        schema = ctx.tool_manager.tools[tool.name].toolset.processors[tool.name]._function_schema
        names[tool.name] = schema and _output_name(tool.name, schema)
    return names


def _output_tools(agent: Any) -> list[AgentTool]:
    while hasattr(agent, "wrapped"):
        agent = agent.wrapped
    if not (output := getattr(agent, "_output_schema", None)):
        return []
    in_text = getattr(output.text_processor, "_processors", {"": output.text_processor}).values()
    processors = [(None, each) for each in in_text]
    if output.toolset:
        processors += output.toolset.processors.items()
    schemas = [(offered, getattr(processor, "_function_schema", None)) for offered, processor in processors]
    return [
        tool_from_schema(_output_name(name, each), each.json_schema, "in a framework") for name, each in schemas if each
    ]


@hook(_output, "execute_output_function")
async def _execute_output_function(
    original: Any, function_schema: Any, *, run_context: Any, args: Any, **options: Any
) -> Any:
    name = _output_name(run_context.tool_name, function_schema)
    # A stream runs it on each part of the output as well, and only the whole is a call.
    recorder = None if run_context.partial_output else current()
    call = recorder.waiting(run_context.tool_call_id) if recorder else None
    if recorder and not call:  # the model asked for it in its text
        call = ToolCall(name, plain(args))
        recorder.step("", [call], shown=False)
    try:
        if (result := stub_for(name)) is UNSET:
            with in_tool():
                result = await original(function_schema, run_context=run_context, args=args, **options)
    except Exception as error:
        if call:
            call.result = describe(error)
        raise
    if recorder and call:
        recorder.result(call, result)
    return result


def _read_response(
    recorder: Recorder, response: Any, outputs: Mapping[str, str | None], *, shown: bool = True
) -> list[ToolCall]:
    """Record a model's response as a step, and return its calls to tools.

    Structured output arrives as a call to one of `outputs`, which counts only if it names a function that runs.
    """
    asked = [part for part in response.parts if isinstance(part, parts.BaseToolCallPart)]
    named = []
    for part in asked:
        name = outputs.get(part.tool_name, part.tool_name)
        if name is not None:
            named.append((name, part))
    calls = [read_call(name, part.args, part.tool_call_id) for name, part in named]
    recorder.step(response.text or "", calls, shown=shown)
    used = response.usage
    usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
    recorder.spend(usage, response.model_name)
    # What the model is told of an output function is not that function's result.
    calls = [call for call, (_, part) in zip(calls, named, strict=True) if part.tool_name not in outputs]
    _read_results(recorder, response, calls)
    return calls


def _read_results(recorder: Recorder, message: Any, calls: list[ToolCall]) -> None:
    unanswered = list(calls)
    for part in message.parts:
        is_result = part.part_kind.endswith(("tool-return", "retry-prompt"))
        if is_result and (found := [at for at, call in enumerate(unanswered) if call.id == part.tool_call_id]):
            failed = getattr(part, "outcome", "retried") != "success"
            recorder.result(unanswered.pop(found[0]), part.content, failed=failed)


def _is_default_search(tool: Any) -> bool:
    return bool(tool.kind == "tool_search" and tool.optional)


class _FollowerCapability(AbstractCapability[Any]):
    """Reports steps to the recorder, applies stubs and answers approvals. It joins every run that starts in a trial."""

    def __init__(self, recorder: Recorder | None) -> None:
        self.recorder = recorder
        self.shown = not is_nested()
        self.calls: list[ToolCall] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        if self.recorder:
            _read_results(self.recorder, request_context.messages[-1], self.calls)
        return request_context

    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Any) -> Any:
        if not self.recorder:
            return await handler(request_context)
        self.recorder.context.reach.add("a model")
        after_tool = any(part.part_kind == "tool-return" for part in request_context.messages[-1].parts)
        with self.recorder.outages.request(after_tool=after_tool):
            return await handler(request_context)

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        if self.recorder:
            outputs = _output_names(ctx, request_context.model_request_parameters.output_tools)
            self.calls = _read_response(self.recorder, response, outputs, shown=self.shown)
        return response

    async def after_run(self, ctx: Any, *, result: Any) -> Any:
        if self.recorder:
            _read_results(self.recorder, result.all_messages()[-1], self.calls)
        return result

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        recorded = self.recorder.waiting(call.tool_call_id) if self.recorder else None
        try:
            if (result := stub_for(call.tool_name)) is UNSET:
                with in_tool():
                    result = await handler(args)
        except Exception as error:
            if recorded:
                recorded.result = describe(error)
            raise
        if self.recorder:  # now, in case another tool of this step raises
            self.recorder.result(recorded, result.return_value if isinstance(result, parts.ToolReturn) else result)
        return result

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
        if not (self.recorder and self.recorder.in_charge):
            return None
        results = pydantic_ai.DeferredToolResults()
        for call in requests.approvals:
            refusal = refusal_in(self.recorder.next_answer())
            results.approvals[call.tool_call_id] = True if refusal is None else pydantic_ai.ToolDenied(refusal)
        for call in requests.calls:  # these run outside the agent, so only the case can answer them
            canned = stub_for(call.tool_name)
            if (result := self.recorder.next_answer() if canned is UNSET else canned) is not UNSET:
                results.calls[call.tool_call_id] = result
        return results if results.approvals or results.calls else None


@hook(pydantic_ai.Agent, "iter")
@asynccontextmanager
async def _iter(original: Any, agent: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
    recorder = current()
    if recorder or is_recording():
        options["capabilities"] = [*(options.get("capabilities") or ()), _FollowerCapability(recorder)]
    if recorder and recorder.model:
        with recorder.context.meter.waiting():  # for the imports
            options["model"] = model_for(recorder.model)
    with nesting():
        async with original(agent, *args, **options) as run:
            yield run


def _history(messages: list[Message]) -> list[Any]:
    history: list[Any] = []
    for step, message in enumerate(messages):
        if message.role != "assistant":
            part = parts.UserPromptPart if message.role == "user" else parts.SystemPromptPart
            history.append(parts.ModelRequest([part(message.text)]))
            continue
        made = with_ids(message.calls, step)
        calls = [parts.ToolCallPart(call.tool, call.args, id) for id, call in made]
        said = [parts.TextPart(message.text)] if message.text else []
        history.append(parts.ModelResponse([*said, *calls]))
        if results := [parts.ToolReturnPart(call.tool, call.result, id) for id, call in made]:
            history.append(parts.ModelRequest(results))
    return history


async def _definitions(toolset: Any, ctx: Any) -> dict[str, Any]:
    """Each tool's schema by name, also of those that are offered only to some users or on some steps."""
    if isinstance(toolset, toolsets.FunctionToolset):
        return {name: tool.tool_def.parameters_json_schema for name, tool in toolset.tools.items()}
    if isinstance(toolset, toolsets.CombinedToolset):
        return {k: v for inner in toolset.toolsets for k, v in (await _definitions(inner, ctx)).items()}
    if isinstance(toolset, toolsets.WrapperToolset):
        found = await _definitions(toolset.wrapped, ctx)
        if isinstance(toolset, toolsets.PrefixedToolset):
            return {f"{toolset.prefix}_{name}": schema for name, schema in found.items()}
        renamed = toolset.name_map if isinstance(toolset, toolsets.RenamedToolset) else {}
        new_names = {old: new for new, old in renamed.items()}
        return {new_names.get(name, name): schema for name, schema in found.items()}
    # One that is built from a run's dependencies cannot be listed. The table's `tools` can name its tools.
    with suppress(AttributeError, TypeError):
        toolset = await (await toolset.for_run(ctx)).for_run_step(ctx)
    try:
        async with toolset:
            return {name: tool.tool_def.parameters_json_schema for name, tool in (await toolset.get_tools(ctx)).items()}
    except Exception as error:
        raise RunStopped(f"The agent's {toolset.label} does not list its tools: {describe(error)}") from error


class PydanticAgent(FrameworkAgent):
    @staticmethod
    def is_agent(value: Any) -> bool:
        return isinstance(value, AbstractAgent)

    @staticmethod
    async def list_tools(value: Any) -> list[AgentTool] | None:
        if isinstance(value, pydantic_ai.Tool):
            value = toolsets.FunctionToolset([value])
        if not isinstance(value, AbstractAgent | toolsets.AbstractToolset):
            return None
        ctx = pydantic_ai.RunContext(deps=None, model=TestModel(call_tools=[]), usage=pydantic_ai.RunUsage())
        whole = toolsets.CombinedToolset(value.toolsets) if isinstance(value, AbstractAgent) else value
        tools = [tool_from_schema(*pair, "in a framework") for pair in (await _definitions(whole, ctx)).items()]
        tools += _output_tools(value)
        native = value.root_capability.get_native_tools() if isinstance(value, AbstractAgent) else ()
        # The framework gives every agent an optional tool search, which is offered only if some tool is deferred.
        declared = [tool for tool in native if hasattr(tool, "kind") and not _is_default_search(tool)]
        return tools + [AgentTool(tool.kind, runs="elsewhere") for tool in declared]

    @staticmethod
    def read_result(value: Any, recorder: Recorder) -> Transcript | None:
        is_run = isinstance(value, AgentRunResult)
        if not is_run and not (
            isinstance(value, list) and isinstance(value[-1], parts.ModelRequest | parts.ModelResponse)
        ):
            return None
        if not recorder.transcript.messages:
            calls: list[ToolCall] = []
            for message in value.new_messages() if is_run else _last_turn(value):
                if isinstance(message, parts.ModelRequest):
                    _read_results(recorder, message, calls)
                else:
                    names = [call.tool_name for call in message.tool_calls]
                    outputs = dict.fromkeys(name for name in names if name.startswith("final_result"))
                    calls = _read_response(recorder, message, outputs)
        return recorder.end(value.output) if is_run else recorder.transcript

    async def run(self, input: Any, deps: Any, recorder: Recorder) -> Transcript:
        context, agent = recorder.context, self.agent
        if context.prompt is not None:
            agent = _with_prompt(agent, context.prompt)
            context.reach.add("the prompt")
        if "history" not in context.memory:
            context.memory["history"] = history = _history(context.messages)
            # Pydantic AI writes an agent's system prompt only into a history that is empty.
            model = TestModel(call_tools=[])
            if history and (system := await agent.system_prompt_parts(deps=deps, model=model)):
                history.insert(0, parts.ModelRequest(system))
        if not (self.settings.input and isinstance(input, list)):
            text, media = attach(as_text(input), context)
            files = [parts.BinaryContent(each.path.read_bytes(), media_type=each.type) for each in media]
            input = [text, *files] if files else text
        result = await agent.run(
            input,
            deps=deps,
            message_history=context.memory["history"],
            conversation_id=context.thread_id,
            usage_limits=pydantic_ai.UsageLimits(request_limit=self.settings.most_steps),
            infer_name=False,
        )
        context.memory["history"] = result.all_messages()
        is_waiting = isinstance(result.output, pydantic_ai.DeferredToolRequests)
        return recorder.transcript if is_waiting else self.finish(result.output, recorder)


def _last_turn(messages: list[Any]) -> list[Any]:
    asked = [at for at, each in enumerate(messages) if any(isinstance(p, parts.UserPromptPart) for p in each.parts)]
    return messages[asked[-1] if asked else 0 :]


def _with_prompt(agent: Any, prompt: str) -> Any:
    """A copy whose fixed instructions and system prompt give way. Those that functions write for each run stay."""
    agent = copy(agent)
    if hasattr(agent, "wrapped"):
        agent.wrapped = _with_prompt(agent.wrapped, prompt)
        return agent
    written = [each for each in agent._instructions if callable(each.instruction)]
    agent._instructions = [*pydantic_ai.Agent(instructions=prompt)._instructions, *written]
    agent._system_prompts = ()
    return agent


ADAPTER = PydanticAgent
