"""Following LangChain and LangGraph runs, stubbing their tools and replacing their models."""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from msgspec import UNSET

from proctor.agents.frameworks.langchain_model import stand_in
from proctor.agents.missing import note_missing_context
from proctor.agents.ownership import current, is_nested, stub_for
from proctor.agents.recorder import Recorder
from proctor.errors import describe
from proctor.text.wording import as_text
from proctor.traffic.outages import Outage
from proctor.transcripts.answers import plain
from proctor.transcripts.calls import read_call
from proctor.transcripts.transcript import Message, ToolCall, Usage

first_parameters: dict[str, str] = {}
"""Of each tool that has been listed. A callback is not told the name of an argument that is given as bare text."""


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
        self._retried: dict[UUID, list[Outage]] = {}
        self._in_sub_agent: dict[UUID | None, bool] = {}

    def is_new(self, message: BaseMessage) -> bool:
        known = id(message) in self._seen or message.id in self._seen
        self._seen[id(message)] = self._seen[message.id or id(message)] = message
        return not known

    def is_in_sub_agent(self, run_id: UUID | None) -> bool:
        return self._in_sub_agent[run_id] if run_id in self._in_sub_agent else is_nested()

    def read(self, update: Any, *, shown: bool = True) -> None:
        new = [message for message in messages_in(update) if self.is_new(message)]
        # Structured output arrives as a call that its own node answers, and is no tool of the agent's.
        answered = {each.tool_call_id for each in new if isinstance(each, ToolMessage)} if _has_output(update) else ()
        for message in new:
            if isinstance(message, ToolMessage):
                call = self.recorder.waiting(message.tool_call_id)
                self.recorder.result(call, message.content, failed=message.status == "error")
            elif isinstance(message, AIMessage):
                asked = [*message.tool_calls, *message.invalid_tool_calls]
                typed_output = [call["name"] or "" for call in asked if call["id"] in answered]
                self.recorder.context.traffic.output_tools.update(typed_output)
                calls = [read_call(c["name"] or "", c["args"], c["id"]) for c in asked if c["id"] not in answered]
                self.steps.append((message, self.recorder.step(str(message.text), calls, shown=shown)))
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

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, options: Any = None, **_: Any
    ) -> None:
        latest = takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages[0]))
        brings_results = any(isinstance(message, ToolMessage) for message in latest)
        self._retried[run_id] = self.recorder.retried_by(brings_results=brings_results)
        # `with_structured_output` may ask for its schema as a tool.
        if wanted := (options or {}).get("ls_structured_output_format"):
            self.recorder.context.traffic.output_tools.add(wanted["schema"].get("title", ""))
        reach = self.recorder.context.reach
        reach.add("a model")
        if self.prompt is not None and any(self.prompt.strip() in each.text for said in messages for each in said):
            reach.add("the prompt")

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        self.recorder.make_good(self._retried.pop(run_id, []))
        if isinstance(message := getattr(response.generations[0][0], "message", None), AIMessage):
            self._counted.add(message.id)
            self._spend(message)

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: Any = None, tags: Any = None, **_: Any
    ) -> None:
        self._in_sub_agent[run_id] = self.is_in_sub_agent(parent_run_id)
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self._nodes.add(run_id)
            for message in messages_in(inputs):
                self.is_new(message)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._nodes:
            self.read(outputs, shown=not self._in_sub_agent[run_id])

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, inputs: Any = None, tool_call_id: Any = None, **_: Any
    ) -> None:
        name = serialized["name"]
        arguments = {first_parameters.get(name, "input"): input_str} if inputs is None else plain(inputs)
        if not (call := self.recorder.waiting(tool_call_id) or self._asked_for(name, arguments)):
            call = ToolCall(name, arguments)  # a node may call a tool that no model asked for
            self.recorder.step("", [call], shown=False)
        self.recorder.tools_at_work[run_id] = call
        self._in_sub_agent[run_id] = True

    def _asked_for(self, name: str, arguments: Any) -> ToolCall | None:
        """A hand-written tool node passes a call's arguments without its id."""
        name = self.recorder.aliases.get(name, name)
        calls = [call for call in self.recorder.unanswered if call.tool == name]
        return next((call for call in calls if call.args == arguments), calls[0] if calls else None)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        call = self.recorder.tools_at_work.pop(run_id, None)
        if isinstance(output, ToolMessage):
            self.recorder.result(call, output.content, failed=output.status == "error")
        elif not hasattr(output, "goto"):
            self.recorder.result(call, output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        call = self.recorder.tools_at_work.pop(run_id, None)
        is_interrupt = any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
        if call and isinstance(error, Exception) and not is_interrupt:
            note_missing_context(error)
            call.result = describe(error)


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


@cache
def follow_runs() -> None:
    register_configure_hook(_CurrentFollower(), inheritable=True)  # type: ignore[arg-type]


class _Stub(BaseTool):
    """Has a tool's name and schema, so that it refuses the calls that the tool would, and none of its code."""

    canned: Any

    def _run(self, *_: Any, **__: Any) -> Any:
        return self.canned


def stubbed(tool: BaseTool, call_id: str | None) -> BaseTool:
    if (canned := stub_for(tool.name)) is UNSET:
        return tool
    kept = ("name", "description", "args_schema", "handle_validation_error", "callbacks", "tags", "metadata")
    return _Stub(canned=canned if call_id is None else as_text(canned), **{name: getattr(tool, name) for name in kept})


def redirected(
    own: BaseChatModel, conversations: list[list[BaseMessage]], options: dict[str, Any]
) -> tuple[Any, list[list[BaseMessage]], dict[str, Any]]:
    """Return the model, conversations and options to use for a call, with the prompt and the role's model put in."""
    if not (recorder := current()):
        return own, conversations, options
    follower, config = follower_of(recorder), ensure_config()
    node = config["metadata"].get("langgraph_node")
    caller = getattr(config["callbacks"], "parent_run_id", None)
    if follower.prompt is not None and node == follower.prompt_node and not follower.is_in_sub_agent(caller):
        conversations = [_with_prompt(messages, follower.prompt) for messages in conversations]
    model, options = stand_in(own, recorder.role, options) if recorder.role else (own, options)
    return model, conversations, options


def _with_prompt(messages: list[BaseMessage], prompt: str) -> list[BaseMessage]:
    has_own = bool(messages) and isinstance(messages[0], SystemMessage)
    return [SystemMessage(prompt), *(messages[1:] if has_own else messages)]
