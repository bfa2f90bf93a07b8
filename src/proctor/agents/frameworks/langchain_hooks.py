"""Following LangChain and LangGraph runs, stubbing their tools and replacing their models."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from msgspec import UNSET

from proctor.agents.frameworks.langchain_model import stand_in
from proctor.agents.outages import in_tool
from proctor.agents.ownership import current, is_nested, nesting, stub_for
from proctor.agents.recorder import Recorder
from proctor.errors import describe
from proctor.text.wording import as_text
from proctor.transcripts.answers import plain
from proctor.transcripts.messages import read_call
from proctor.transcripts.transcript import Message, ToolCall, Usage
from proctor.user_code.hooks import hook


def messages_in(value: Any) -> Iterator[BaseMessage]:
    """The messages in a state, in an update of one, or in a list of commands."""
    value = getattr(value, "update", None) if hasattr(value, "goto") else value
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from messages_in(item)
    elif held := value.get("messages") if isinstance(value, dict) else getattr(value, "messages", None):
        for item in held if isinstance(held, list) else [held]:
            try:
                yield from convert_to_messages([item])
            except (ValueError, NotImplementedError):  # the key is the user's, and may hold anything
                continue


def _has_output(update: Any) -> bool:
    if isinstance(update, list):
        return any(map(_has_output, update))
    update = update.update if hasattr(update, "goto") else update
    return isinstance(update, dict) and update.get("structured_response") is not None


class FollowerCallback(BaseCallbackHandler):
    """Reports a run's steps and token usage to the recorder.

    A step is a message that a node adds to the state. A router's or a summariser's model call is not one.
    """

    run_inline = True
    raise_error = True

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.steps: list[tuple[BaseMessage, Message]] = []
        self.prompt: str | None = None
        self.prompt_node: str | None = None
        self._seen: dict[int | str, BaseMessage] = {}
        self._counted: set[str | None] = set()
        self._nodes: set[UUID] = set()

    def is_new(self, message: BaseMessage) -> bool:
        known = id(message) in self._seen or message.id in self._seen
        self._seen[id(message)] = self._seen[message.id or id(message)] = message
        return not known

    def read(self, update: Any) -> None:
        new = [message for message in messages_in(update) if self.is_new(message)]
        # Structured output arrives as a call that its own node answers, and is no tool of the agent's.
        answered = {each.tool_call_id for each in new if isinstance(each, ToolMessage)} if _has_output(update) else ()
        for message in new:
            if isinstance(message, ToolMessage):
                call = self.recorder.waiting(message.tool_call_id)
                self.recorder.result(call, message.content, failed=message.status == "error")
            elif isinstance(message, AIMessage):
                asked = [*message.tool_calls, *message.invalid_tool_calls]
                calls = [read_call(c["name"] or "", c["args"], c["id"]) for c in asked if c["id"] not in answered]
                self.steps.append((message, self.recorder.step(str(message.text), calls, shown=not is_nested())))
                if message.id not in self._counted:
                    self._spend(message)

    def _spend(self, message: Any) -> None:
        used = message.usage_metadata or {}
        cache = used.get("input_token_details", {})
        tokens = (
            used.get("input_tokens"),
            used.get("output_tokens"),
            cache.get("cache_read"),
            cache.get("cache_creation"),
        )
        self.recorder.spend(Usage(*(count or 0 for count in tokens)), message.response_metadata.get("model_name"))

    def on_llm_end(self, response: Any, **_: Any) -> None:
        if isinstance(message := getattr(response.generations[0][0], "message", None), AIMessage):
            self._counted.add(message.id)
            self._spend(message)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, tags: Any = None, **_: Any) -> None:
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self._nodes.add(run_id)
            for message in messages_in(inputs):
                self.is_new(message)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._nodes:
            self.read(outputs)


def follower_of(recorder: Recorder) -> FollowerCallback:
    follower: FollowerCallback = recorder.notes.get("langchain") or recorder.notes.setdefault(
        "langchain", FollowerCallback(recorder)
    )
    return follower


class _CurrentFollower:
    """LangChain asks this for a handler to add to every run, as it would a context variable."""

    def get(self) -> FollowerCallback | None:
        recorder = current()
        return follower_of(recorder) if recorder else None


register_configure_hook(_CurrentFollower(), inheritable=True)  # type: ignore[arg-type]


@contextmanager
def _running(tool: BaseTool, tool_input: Any, call_id: str | None) -> Iterator[list[Any]]:
    """Record a tool's run, whose result goes into the list. A node may call a tool that no model asked for."""
    results: list[Any] = []
    if not (recorder := current()):
        yield results
        return
    if not (call := recorder.waiting(call_id) or _asked_for(recorder, tool.name, tool_input)):
        given = tool_input if isinstance(tool_input, dict) else dict(zip(tool.args, [tool_input], strict=False))
        call = ToolCall(tool.name, plain({name: value for name, value in given.items() if name in tool.args}))
        recorder.step("", [call], shown=False)
    try:
        with nesting(), in_tool():
            yield results
    except Exception as error:
        if not any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__):  # an interrupt is no failure
            call.result = describe(error)
        raise
    failed = getattr(results[0], "status", None) == "error"
    if not hasattr(results[0], "goto"):
        recorder.result(call, results[0].content if isinstance(results[0], ToolMessage) else results[0], failed=failed)


def _asked_for(recorder: Recorder, name: str, arguments: Any) -> ToolCall | None:
    """A hand-written tool node passes a call's arguments without its id."""
    name = recorder.aliases.get(name, name)
    calls = [call for call in recorder.unanswered if call.tool == name]
    return next((call for call in calls if call.args == arguments), calls[0] if calls else None)


def _canned(tool: BaseTool, tool_input: Any, call_id: str | None) -> Any:
    if (canned := stub_for(tool.name)) is UNSET:
        return UNSET
    tool._to_args_and_kwargs(tool_input, call_id)  # a call that the real tool would refuse must not pass
    return canned if call_id is None else ToolMessage(as_text(canned), name=tool.name, tool_call_id=call_id)


@hook(BaseTool, "run")
def _run(original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    with _running(tool, tool_input, options.get("tool_call_id")) as results:
        canned = _canned(tool, tool_input, options.get("tool_call_id"))
        results.append(original(tool, tool_input, *args, **options) if canned is UNSET else canned)
    return results[0]


@hook(BaseTool, "arun")
async def _arun(original: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    with _running(tool, tool_input, options.get("tool_call_id")) as results:
        canned = _canned(tool, tool_input, options.get("tool_call_id"))
        results.append(await original(tool, tool_input, *args, **options) if canned is UNSET else canned)
    return results[0]


def _redirected(own: BaseChatModel, messages: list[BaseMessage], options: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Return the model, messages and options to use for a call, with the prompt and the role's model put in."""
    if not (recorder := current()):
        return own, messages, options
    follower, manager = follower_of(recorder), options.get("run_manager")
    node = manager.metadata.get("langgraph_node") if manager else None
    if follower.prompt is not None and node == follower.prompt_node and not is_nested():
        if messages and isinstance(messages[0], SystemMessage):
            messages = messages[1:]
        messages = [SystemMessage(follower.prompt), *messages]
    recorder.context.reach.add("a model")
    if follower.prompt is not None and any(follower.prompt.strip() in message.text for message in messages):
        recorder.context.reach.add("the prompt")
    if not recorder.model:
        return own, messages, options
    with recorder.context.meter.waiting():  # for the imports
        model, bound = stand_in(own, recorder.model, options)
    return model, messages, bound | {name: options.get(name) for name in ("stop", "run_manager")}


def _watching(messages: list[BaseMessage]) -> AbstractContextManager[None]:
    after_tool = bool(messages) and isinstance(messages[-1], ToolMessage)
    recorder = current()
    return recorder.outages.request(after_tool=after_tool) if recorder else nullcontext()


@hook(BaseChatModel, "_generate_with_cache")
def _generate(original: Any, own: BaseChatModel, messages: list[BaseMessage], **options: Any) -> Any:
    model, messages, options = _redirected(own, messages, options)
    with _watching(messages):
        return original(model, messages, **options)


@hook(BaseChatModel, "_agenerate_with_cache")
async def _agenerate(original: Any, own: BaseChatModel, messages: list[BaseMessage], **options: Any) -> Any:
    model, messages, options = _redirected(own, messages, options)
    with _watching(messages):
        return await original(model, messages, **options)


@hook(BaseChatModel, "_should_stream")
def _should_stream(original: Any, *args: Any, **options: Any) -> Any:
    """A stream would pass by the two hooks above. Refused, it falls back to one whole message."""
    recorder = current()
    redirects = recorder and (recorder.model or follower_of(recorder).prompt is not None)
    return not redirects and original(*args, **options)
