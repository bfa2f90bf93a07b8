"""A request and a reply, in the same form for every provider."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, get_type_hints, runtime_checkable

import msgspec
from msgspec import Struct

from proctor.models.kept_turns import KeptTurn
from proctor.models.settings import Provider
from proctor.text.wording import to_json
from proctor.transcripts.messages import with_ids
from proctor.transcripts.transcript import Message, ToolCall, Usage

Stop = Literal["end", "calls", "truncated", "refused", "unknown"]
QUEUED = "queued"
"""The `raw_stop` of a reply that the provider goes on with in the background."""
BLOCKED_BY_FILTER = "Blocked by the provider's content filter."
"""Takes the place of a reply that the provider held back."""
Messages = str | Sequence[Message | Mapping[str, Any]]


class Tool(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] = msgspec.field(default_factory=lambda: {"type": "object", "properties": {}})


@runtime_checkable
class McpTool(Protocol):
    """As the MCP SDK lists one."""

    name: str
    description: str | None

    def model_dump(self, *, by_alias: bool) -> dict[str, Any]: ...


Tools = Sequence[Tool | McpTool | Mapping[str, Any] | Callable[..., Any]]


class Request(Struct, frozen=True, omit_defaults=True):
    """What `Model.chat` was asked. A provider's `function` receives one."""

    messages: list[Message]
    model: str = ""
    system: str = ""
    tools: list[Tool] = []
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None
    extra: dict[str, Any] = {}


class Draft(Struct, frozen=True):
    """All that it takes to write a request to one route, in any of its APIs."""

    request: Request
    route: str
    provider: Provider
    turns: list[KeptTurn]
    """One for each of the request's messages."""

    def messages_with_turns(self) -> Iterator[tuple[Message, dict[str, Any], bool]]:
        """Yield each message, the answer that it came from, and whether its text is still that answer's.

        The answer is empty unless this route gave it, since one model rejects the signatures of another.
        """
        for message, turn in zip(self.request.messages, self.turns, strict=True):
            yield message, turn.fields if turn.route == self.route else {}, message.text == turn.text


class Reply(Struct, omit_defaults=True):
    """One model turn. To go on from it, set the `result` of each call and append `message` to the messages."""

    text: str = ""
    calls: list[ToolCall] = []
    stop: Stop = "end"
    raw_stop: str = ""
    """The stop reason in the provider's own word."""
    usage: Usage | None = None
    model: str = ""
    """The model that the provider says answered."""
    route: str = ""
    hosted: list[ToolCall] = []
    """The calls that the provider ran itself, with their results. One that first waited for the agent's approval has
    the id that it had then, in an earlier reply's `calls`."""
    unread: str = ""
    """The start of a part of the answer that was not understood."""

    @property
    def message(self) -> Message:
        return Message("assistant", self.text, self.calls, self.unread)


class _PlainMessage(Struct, forbid_unknown_fields=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str


def build_request(
    messages: Messages, system: str, tools: Tools, schema: Any, max_tokens: int | None, extra: dict[str, Any]
) -> Request:
    """Make a request from the many forms of messages, tools and schemas that `Model.chat` takes."""
    turns = [Message("user", messages)] if isinstance(messages, str) else [_as_message(each) for each in messages]
    instructions = [system, *(turn.text for turn in turns if turn.role == "system")]
    return Request(
        [_with_ids(turn, n) for n, turn in enumerate(turns) if turn.role != "system"],
        system="\n\n".join(filter(None, instructions)),
        tools=[_as_tool(tool) for tool in tools],
        schema=None if schema is None else _as_schema(schema),
        max_tokens=max_tokens,
        extra=extra,
    )


def _as_message(message: Message | Mapping[str, Any]) -> Message:
    if isinstance(message, Message):
        return message
    try:
        plain = msgspec.convert(message, _PlainMessage)
    except msgspec.ValidationError as error:
        raise TypeError(
            f'chat() takes a Message or {{"role": ..., "content": "text"}}: {error}. '
            "For a provider's own message format, use model.openai() or model.anthropic()."
        ) from None
    return Message("system" if plain.role == "developer" else plain.role, plain.content)


def _with_ids(message: Message, turn: int) -> Message:
    """Give each call of a message an id.

    Both protocols pair a call with its result by an id, which a history from a case may lack.
    """
    if all(call.id for call in message.calls):
        return message
    calls = [msgspec.structs.replace(call, id=id) for id, call in with_ids(message.calls, turn)]
    return msgspec.structs.replace(message, calls=calls)


def _as_tool(tool: Tool | McpTool | Mapping[str, Any] | Callable[..., Any]) -> Tool:
    if isinstance(tool, Tool):
        return tool
    if isinstance(tool, Mapping):
        spec = tool.get("function", tool)
        parameters = spec.get("parameters") or spec.get("input_schema") or Tool("").parameters
        return Tool(spec["name"], spec.get("description", ""), parameters)
    if isinstance(tool, McpTool):
        # The SDK's two versions have different names for the schema, and the same alias.
        return Tool(tool.name, tool.description or "", tool.model_dump(by_alias=True)["inputSchema"])
    hints = get_type_hints(tool, include_extras=True)
    fields: list[Any] = [
        (name, hints.get(name, Any)) if each.default is each.empty else (name, hints.get(name, Any), each.default)
        for name, each in inspect.signature(tool).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return Tool(tool.__name__, inspect.getdoc(tool) or "", _as_schema(msgspec.defstruct("_", fields, kw_only=True)))


def _as_schema(shape: Any) -> dict[str, Any]:
    if isinstance(shape, Mapping):
        return dict(shape)
    if hasattr(shape, "model_json_schema"):
        return dict(shape.model_json_schema())
    schema = msgspec.json.schema(shape)
    if "$ref" not in schema:
        return schema
    # Providers want an object at the root, not a reference to one.
    name, definitions = schema["$ref"].rpartition("/")[2], schema["$defs"]
    root = {key: value for key, value in definitions[name].items() if key != "title"}
    return {**root, "$defs": definitions} if b'"$ref"' in to_json(definitions) else root
