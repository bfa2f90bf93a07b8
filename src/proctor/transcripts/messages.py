"""The one reader of messages, for agents, traffic, logs and traces. It also writes Proctor's messages as OpenAI's."""

from collections.abc import Iterable, Sequence
from typing import Any

from proctor.text.wording import as_text, glimpse
from proctor.transcripts.calls import NOT_SHOWN, OpenCalls, ToolResult, ids_agree, is_same_call, pair_off, set_result
from proctor.transcripts.parts import (
    Json,
    NextStep,
    Piece,
    Unread,
    first,
    looks_like_a_call,
    read_any_call,
    read_any_result,
    read_parts,
    read_ui_call,
    unread_call,
)
from proctor.transcripts.thinking import is_thinking
from proctor.transcripts.transcript import Message, ToolCall

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
"""Each format's word for a role, and Proctor's."""
CHAT_KEYS = frozenset({"role", "content", "refusal", "tool_calls", "function_call"})
_OTHER_CALL_LISTS = ("toolCalls", "invalid_tool_calls", "toolInvocations")
_CALL_LISTS = ("tool_calls", "function_call", *_OTHER_CALL_LISTS)
_BODY_KEYS = frozenset({"content", "parts", "contents", "refusal", *_CALL_LISTS})
_READ_KEYS = _BODY_KEYS | {"role", "type", "id", "name", "status", "phase", "additional_kwargs", "tool_call_id"}
_RESULT_KEYS = _READ_KEYS - {*_CALL_LISTS, "additional_kwargs"} | {"tool_name", "toolName", "is_error", "artifact"}
_PLAIN_KEYS = frozenset({"role", "content", "tool_call_id", "name"})
_SIDE_DATA = frozenset(
    {"metadata", "response_metadata", "usage", "usage_metadata", "metrics", "logprobs", "annotations", "citations"}
    | {"sources", "audio", "images", "attachments", "experimental_attachments", "tags", "cache_control", "parsed"}
    | {"reasoning", "reasoning_details", "thinking_blocks", "provider_specific_fields", "provider_details"}
    | {"providerOptions", "providerMetadata", "provider_data", "extra_content", "stop_details", "context_management"}
)
"""Fields that may hold a structure which is neither words nor calls."""
_PYDANTIC_AI_KINDS = {"request": "user", "response": "assistant"}


def is_message(value: Any) -> bool:
    """Say whether a value is a message, or an item of the Responses API, and so not a structured answer."""
    if not isinstance(value, dict):
        return False
    if isinstance(role := value.get("role"), str):
        return role in ROLES and not _BODY_KEYS.isdisjoint(value)
    kind = str(value.get("type"))
    if kind in ("human", "ai"):
        return "content" in value or "data" in value
    return kind.endswith(("_call", "_call_output")) or kind == "reasoning" or _with_role(value) is not None


def _with_role(item: Json) -> Json | None:
    """Give a role to a message of LangChain or Pydantic AI, which have other words for it."""
    kind = item.get("type")
    if kind == "constructor" and isinstance(item.get("id"), list) and isinstance(item.get("kwargs"), dict):
        name = "".join(map(str, item["id"][-1:])).removesuffix("Chunk").removesuffix("Message").lower()
        return {"role": name, **item["kwargs"]} if name in ROLES else None
    if kind == "tool" and "tool_call_id" in item:
        return {"role": kind, **item}
    if isinstance(item.get("parts"), list) and (role := _PYDANTIC_AI_KINDS.get(str(item.get("kind")))):
        return {"role": role, **item}
    return None


def as_message(item: Json) -> Json | None:
    """Return a message of any known format with one of `ROLES` under "role", or None if the item is no message."""
    if (role := item.get("role")) is not None:
        return item if isinstance(role, str) and role in ROLES else None
    kind = item.get("type")
    if isinstance(kind, str) and kind in ROLES and "function" not in item:
        inner = item.get("data") if item.keys() == {"type", "data"} else item
        return {**inner, "role": kind} if isinstance(inner, dict) and not _BODY_KEYS.isdisjoint(inner) else None
    if item.keys() <= {"parts", "role"} and "parts" in item:  # Gemini lets the user's role be left out.
        return {**item, "role": "user"}
    return _with_role(item)


def chat_pieces(message: Json) -> list[Piece]:
    """What a message holds under `CHAT_KEYS`."""
    content = message.get("content") or message.get("refusal")
    pieces: list[Piece] = [] if not content else [content] if type(content) is str else read_parts(content)
    for key in ("tool_calls", "function_call"):
        if calls := message.get(key):
            pieces = _with_calls(pieces, _listed_calls(key, calls)) if pieces else _listed_calls(key, calls)
    return pieces


def pieces_of(message: Json) -> list[Piece]:
    """All that one message holds. A call that it gives twice, as LangChain's and Vercel's do, is there once."""
    pieces = chat_pieces(message)
    if message.keys() <= CHAT_KEYS:
        return pieces
    if is_thinking(message):
        pieces = [piece for piece in pieces if not isinstance(piece, str)]
    if parts := message.get("parts") or message.get("contents"):
        pieces = _beside(pieces, read_parts(parts))
    for key in _OTHER_CALL_LISTS:
        if calls := message.get(key):
            pieces = _with_calls(pieces, _listed_calls(key, calls))
    if isinstance(more := message.get("additional_kwargs"), dict):
        # LangChain keeps the provider's own form of the calls here, beside fields of any kind.
        hosted = read_parts(more.get("tool_outputs"))
        for piece in pieces_of({"role": "assistant", **more, "tool_outputs": None}) + hosted:
            if isinstance(piece, ToolCall):
                is_known = any(isinstance(it, ToolCall) and _is_repeat(it, piece) for it in pieces)
                pieces += () if is_known else (piece,)
            elif isinstance(piece, Unread) and looks_like_a_call(piece.value):
                pieces.append(piece)
    return pieces if message.keys() <= _READ_KEYS else pieces + _other_fields(message, _READ_KEYS)


def _other_fields(message: Json, read: frozenset[str]) -> list[Piece]:
    """A field that is not known may be a plain value, such as a time. A structure there is not understood."""
    return [
        Unread({key: value})
        for key, value in message.items()
        if value
        and key not in read
        and ((isinstance(value, dict | list) and key not in _SIDE_DATA) or _may_be_a_call(key, value))
    ]


def _may_be_a_call(key: str, value: Any) -> bool:
    """In OpenAI's Harmony format, a call is a message whose recipient is a tool."""
    return looks_like_a_call({key: value}) or (key == "recipient" and value not in ("all", "user"))


def _listed_calls(key: str, calls: Any) -> list[Piece]:
    read = read_ui_call if key == "toolInvocations" else read_any_call
    try:
        return [read(call) for call in (calls if isinstance(calls, list) else [calls]) if call]
    except (LookupError, AttributeError, TypeError):
        return [Unread({key: calls})]


def _beside(content: list[Piece], parts: list[Piece]) -> list[Piece]:
    """Join a message's parts with its content, which as a rule only repeats their words."""
    if not content:
        return parts
    said = "".join("".join(piece.split()) for piece in parts if isinstance(piece, str))
    return _with_calls(parts, [it for it in content if not (isinstance(it, str) and "".join(it.split()) in said)])


def _is_repeat(one: ToolCall, other: ToolCall) -> bool:
    return one.tool == other.tool and (one.id == other.id != "" or (ids_agree(one, other) and is_same_call(one, other)))


def _with_calls(pieces: list[Piece], more: list[Piece]) -> list[Piece]:
    """Add what another field of the same message holds, without the calls that are there already."""
    if ToolCall not in map(type, pieces):
        return pieces + more
    known = [piece for piece in pieces if isinstance(piece, ToolCall)]
    calls = [piece for piece in more if isinstance(piece, ToolCall)]
    pairs = pair_off(calls, known, [_is_repeat])
    for at, other in pairs.items():
        if not known[other].args:  # A streamed block may have been left without its arguments.
            known[other].args, known[other].malformed = calls[at].args, calls[at].malformed
    repeats = {id(calls[at]) for at in pairs}
    return pieces + [piece for piece in more if id(piece) not in repeats]


def _results_in(message: Json) -> list[Piece]:
    """A tool's message is one result, or holds results as its parts."""
    body = first(message, "parts", "content", "contents")
    pieces: list[Piece] = []
    if isinstance(body, list) and not message.get("tool_call_id"):
        pieces = read_parts(body)
    if not (any(isinstance(it, ToolResult | ToolCall) for it in pieces) or _is_approval(body)):
        if "content" not in message and pieces and all(isinstance(piece, str) for piece in pieces):
            body = "\n".join(map(str, pieces))
        # Its `id` is the message's own.
        pieces = [read_any_result({**message, "id": None, "content": body})]
    if message.keys() <= _RESULT_KEYS:
        return pieces
    calls = {key: value for key, value in message.items() if key in _CALL_LISTS and value}
    return [*pieces, Unread(calls)] if calls else pieces


def _is_approval(body: Any) -> bool:
    return isinstance(body, list) and any(
        isinstance(part, dict) and part.get("type") == "tool-approval-response" for part in body
    )


class MessageReader:
    """Collects messages one item at a time, and joins each tool result to its call.

    What it does not understand is kept in a message's `unread`. If that looks like a call, a `strict` reader raises
    `TrialError`, since any kind of check may depend on it.
    """

    def __init__(self, earlier: Sequence[Message] = (), *, strict: bool = True) -> None:
        self.messages: list[Message] = []
        self._strict = strict
        self._open = OpenCalls()
        self._earlier = earlier
        self._step: Message | None = None
        """The model's turn that the next call belongs to, until a result or another message ends it."""

    def _read_plain(self, item: Json) -> bool:
        """Most messages are only a text or a result. Every trial has them, so they take the shortest way."""
        role, content = item.get("role"), item.get("content")
        if type(content) is not str or not item.keys() <= _PLAIN_KEYS:
            return False
        if role == "assistant":
            self._begin_step().text = content
        elif role in ("user", "system") and content:
            self.messages.append(Message(role, content))
            self._step = None
        elif role == "tool" and (id := item.get("tool_call_id")) and (call := self._open.take(str(id), "")):
            set_result(call, content)
            self._step = None
        else:
            return False
        return True

    def read(self, item: Any) -> None:
        if not isinstance(item, dict):
            self._note(item)
        elif self._read_plain(item):
            return
        elif (message := as_message(item)) is None:
            is_item = "type" in item and "role" not in item
            self.add(read_parts(item) if is_item else [Unread(item)])
        elif (role := ROLES[message["role"]]) == "tool":
            self.add(_results_in(message))
        elif role == "assistant":
            self._begin_step()
            # Gemini's parts are pieces of one text, and other formats' blocks are paragraphs.
            self.add(pieces_of(message), "" if message["role"] == "model" else "\n")
        else:
            pieces = pieces_of(message)
            if words := [piece for piece in pieces if isinstance(piece, str)]:
                self.messages.append(Message(role, "\n".join(words)))  # type: ignore[arg-type]
            self._step = None
            if len(words) < len(pieces):
                self.add(piece for piece in pieces if not isinstance(piece, str))

    def add(self, pieces: Iterable[Piece], separator: str = "\n") -> None:
        """Add what the model said and did, and what came of it."""
        step = self._step
        for piece in pieces:
            if isinstance(piece, str):
                step = step or self._begin_step()
                step.text = f"{step.text}{separator}{piece}" if step.text else piece
            elif isinstance(piece, ToolCall):
                if piece.result is not None and self._open.end_with(piece):
                    continue
                step = step or self._begin_step()
                step.calls.append(piece)
                if piece.result is None:
                    self._open.add(piece, len(self.messages))
            elif isinstance(piece, ToolResult):
                self._add_result(piece)
            elif isinstance(piece, NextStep):
                step = self._begin_step() if step and (step.text or step.calls) else step
            else:
                self._note(piece.value)

    def _begin_step(self) -> Message:
        self._step = Message("assistant")
        self.messages.append(self._step)
        return self._step

    def _add_result(self, result: ToolResult) -> None:
        self._step = None
        if call := self._open.take(result.id, result.tool):
            set_result(call, result.content, result.failed)
            return
        so_far = (call for message in (*reversed(self.messages), *self._earlier) for call in message.calls)
        if result.id and any(call.id == result.id and result.tool in ("", call.tool) for call in so_far):
            return
        # A result shows that a call was made, even where the call itself is left out.
        if result.tool:
            call = ToolCall(result.tool, malformed=NOT_SHOWN, id=result.id)
            set_result(call, result.content, result.failed)
            self.messages.append(Message("assistant", calls=[call]))
        else:
            self._keep_unread(f"a result of no call that is shown: {glimpse(result.content, 60)}")

    def _note(self, value: Any) -> None:
        if self._strict and looks_like_a_call(value):
            raise unread_call(value)
        self._keep_unread(glimpse(value))

    def _keep_unread(self, what: str) -> None:
        is_in_a_step = self.messages and self.messages[-1].role == "assistant"
        step = self.messages[-1] if is_in_a_step else self._begin_step()
        step.unread = step.unread or what


def read_messages(items: Iterable[Any], earlier: Sequence[Message] = (), *, strict: bool = True) -> list[Message]:
    """Read messages in any known format. A result joins its call, unless that is among the `earlier` messages."""
    reader = MessageReader(earlier, strict=strict)
    for item in items:
        reader.read(item)
    return reader.messages


def with_ids(calls: list[ToolCall], step: int) -> list[tuple[str, ToolCall]]:
    """Pair each call of a step with its id, making one up from its position if it has none.

    A random id would keep a recording from ever being found again.
    """
    return [(call.id or f"call_{step}_{index}", call) for index, call in enumerate(calls)]


def write_messages(messages: list[Message]) -> list[dict[str, Any]]:
    """Write messages as Chat Completions has them, which every framework and language can read."""
    written: list[dict[str, Any]] = []
    for step, message in enumerate(messages):
        written.append({"role": message.role, "content": message.text})
        if calls := with_ids(message.calls, step):
            written[-1]["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": call.tool, "arguments": as_text(call.args)}}
                for id, call in calls
            ]
        written += [{"role": "tool", "tool_call_id": id, "content": as_text(call.result)} for id, call in calls]
    return written
