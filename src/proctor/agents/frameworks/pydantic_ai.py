"""Pydantic AI. Its output functions run as tools do, and so count as calls; a plain output type does not."""

import inspect
import re
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pydantic_ai
from msgspec import UNSET, structs
from pydantic_ai import messages as parts
from pydantic_ai import toolsets
from pydantic_ai.agent import AbstractAgent, AgentRunResult
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models.test import TestModel

from proctor.agents.attachments import attach
from proctor.agents.frameworks import patches
from proctor.agents.frameworks.base import FrameworkAgent
from proctor.agents.frameworks.pydantic_ai_model import RoleCapability, members_of
from proctor.agents.ownership import current, is_nested, is_recording, stub_for
from proctor.agents.recorder import Recorder, refusal_in
from proctor.agents.tools import AgentTool, tool_from_schema
from proctor.errors import RunStopped, describe
from proctor.text.wording import as_text
from proctor.traffic.outages import Outage
from proctor.traffic.trial import UNNAMED_OUTPUT
from proctor.transcripts.answers import plain
from proctor.transcripts.calls import read_call
from proctor.transcripts.messages import with_ids
from proctor.transcripts.transcript import Message, ToolCall, Transcript, Usage


class _OutputFunction(NamedTuple):
    name: str
    function: Any
    takes_text: bool = False

    def as_tool(self) -> AgentTool:
        schema = pydantic_ai.Tool(self.function).function_schema.json_schema
        tool = tool_from_schema(self.name, schema, "in a framework")
        return structs.replace(tool, answers="from the text" if self.takes_text else "when chosen")


def _output_name(offered: str | None, function: Any) -> str:
    """Name an output function as its author did. A case that named the function would miss a call to "final_result"."""
    is_chosen = offered and not offered.startswith(UNNAMED_OUTPUT)
    return str(offered if is_chosen else function.__name__)


def _output_functions(spec: Any, offered: str | None = None) -> Iterator[_OutputFunction]:
    """The functions in an `output_type`."""
    if isinstance(spec, Sequence):
        for each in spec:
            yield from _output_functions(each)
    elif isinstance(spec, pydantic_ai.ToolOutput):
        yield from _output_functions(spec.output, spec.name)
    elif isinstance(spec, pydantic_ai.NativeOutput | pydantic_ai.PromptedOutput):
        yield from _output_functions(spec.outputs)
    elif isinstance(spec, pydantic_ai.TextOutput):
        yield _OutputFunction(_output_name(None, spec.output_function), spec.output_function, takes_text=True)
    elif inspect.isfunction(spec) or inspect.ismethod(spec):
        yield _OutputFunction(_output_name(offered, spec), spec)


def _output_names(functions: list[_OutputFunction], offered: list[str]) -> dict[str, str | None]:
    """What each of a request's output tools is called in a transcript, or None for a plain type."""
    names: dict[str, str] = {}
    for name in [function.name for function in functions if not function.takes_text]:
        # A lone output tool has the bare name, and each of several has its function's name added.
        names |= dict.fromkeys((name, UNNAMED_OUTPUT, f"{UNNAMED_OUTPUT}_{name}"), name)
    return {tool: names.get(tool) for tool in offered}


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


def _is_result(part: Any) -> bool:
    return bool(part.part_kind.endswith(("tool-return", "retry-prompt")))


def _read_results(recorder: Recorder, message: Any, calls: list[ToolCall]) -> None:
    unanswered = list(calls)
    for part in message.parts:
        if _is_result(part) and (found := [at for at, call in enumerate(unanswered) if call.id == part.tool_call_id]):
            failed = getattr(part, "outcome", "retried") != "success"
            recorder.result(unanswered.pop(found[0]), part.content, failed=failed)


def _is_default_search(tool: Any) -> bool:
    return bool(tool.kind == "tool_search" and tool.optional)


class _FollowerCapability(AbstractCapability[Any]):
    """Reports steps to the recorder, applies stubs and answers approvals. It joins every run that starts in a trial."""

    def __init__(self, recorder: Recorder | None, output_type: Any) -> None:
        self.recorder = recorder
        self.shown = not is_nested()
        self.calls: list[ToolCall] = []
        self.output_functions = list(_output_functions(output_type))
        self.raw_output: Any = None
        self.retried: list[Outage] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        if self.recorder:
            _read_results(self.recorder, request_context.messages[-1], self.calls)
        return request_context

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        if self.recorder:
            is_retry = request_context.attempt > 1
            brings_results = not is_retry and any(map(_is_result, request_context.messages[-1].parts))
            self.retried = self.recorder.retried_by(brings_results=brings_results)
        return request_context

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        if self.recorder:
            # A FallbackModel goes on to its next model within one attempt.
            passed_over = [model.model_name for model in members_of(request_context.model)][:-1]
            outages = self.recorder.retried_by(brings_results=False)
            fallen_back = [one for one in outages if one.question and one.question.asked.model in passed_over]
            self.recorder.make_good(self.retried + fallen_back)
            self.recorder.context.reach.add("a model")
            offered = [tool.name for tool in request_context.model_request_parameters.output_tools]
            self.recorder.context.traffic.output_tools.update(offered)
            outputs = _output_names(self.output_functions, offered)
            self.calls = _read_response(self.recorder, response, outputs, shown=self.shown)
        return response

    async def before_output_validate(self, ctx: Any, *, output_context: Any, output: Any) -> Any:
        self.raw_output = output
        return output

    async def wrap_output_process(self, ctx: Any, *, output_context: Any, output: Any, handler: Any) -> Any:
        # A stream runs the function on each part of the output as well, and only the whole is a call.
        if not self.recorder or not output_context.has_function or ctx.partial_output:
            return await handler(output)
        asked = output_context.tool_call
        call = self.recorder.waiting(asked.tool_call_id) if asked else None
        if not call and (call := self._call_in_output(output_context, output)):
            self.recorder.step("", [call], shown=False)
        return await self._run(call, handler(output))

    def _call_in_output(self, output_context: Any, output: Any) -> ToolCall | None:
        """The call of an output function that the model asked for in its text. None if it chose a plain type."""
        name, arguments = output_context.function_name, plain(output)
        if name is None:  # there are several outputs, and the text says which
            chosen = re.search(r'"kind"\s*:\s*"(\w+)"', str(self.raw_output))
            name = chosen and chosen[1]
        function = next((each for each in self.output_functions if each.function.__name__ == name), None)
        if not function:
            return None
        # A lone argument is passed without its name.
        parameters = function.as_tool().parameters or ()
        if len(parameters) == 1 and not (isinstance(arguments, dict) and arguments.keys() <= set(parameters)):
            arguments = dict.fromkeys(parameters, arguments)
        return ToolCall(function.name, arguments)

    async def after_run(self, ctx: Any, *, result: Any) -> Any:
        if self.recorder:
            _read_results(self.recorder, result.all_messages()[-1], self.calls)
        return result

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        recorded = self.recorder.waiting(call.tool_call_id) if self.recorder else None

        async def stubbed() -> Any:
            canned = stub_for(call.tool_name)
            return await handler(args) if canned is UNSET else canned

        return await self._run(recorded, stubbed())

    async def _run(self, call: ToolCall | None, work: Awaitable[Any]) -> Any:
        try:
            result = await work
        except Exception as error:
            if call:
                call.result = describe(error)
            raise
        if self.recorder:  # now, in case another tool of this step raises
            self.recorder.result(call, result.return_value if isinstance(result, parts.ToolReturn) else result)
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


def _followed(agent: Any, options: dict[str, Any]) -> dict[str, Any]:
    recorder = current()
    if not recorder and not is_recording():
        return options
    added: list[Any] = [_FollowerCapability(recorder, options.get("output_type") or agent.output_type)]
    if recorder and recorder.role:
        added.append(RoleCapability(recorder.role, has_model=bool(options.get("model") or agent.model)))
    return options | {"capabilities": [*(options.get("capabilities") or ()), *added]}


def _stub_for_output(offered: str | None, function: Any) -> Any:
    return stub_for(_output_name(offered, function))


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
    def follow() -> None:
        patches.join_pydantic_runs(_followed)

    @staticmethod
    def stub() -> None:
        patches.stub_pydantic_output_functions(_stub_for_output)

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
        tools += [function.as_tool() for function in _output_functions(getattr(value, "output_type", None))]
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
                    outputs = dict.fromkeys(name for name in names if name.startswith(UNNAMED_OUTPUT))
                    calls = _read_response(recorder, message, outputs)
        return recorder.end(value.output) if is_run else recorder.transcript

    async def run(self, input: Any, deps: Any, recorder: Recorder) -> Transcript:
        context, agent = recorder.context, self.agent
        if context.prompt is not None:
            agent = patches.pydantic_agent_with_prompt(agent, context.prompt)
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


ADAPTER = PydanticAgent
