"""Turns whatever an agent returns into a transcript that can be stored."""

import json
import operator
from pathlib import PurePath
from typing import Any

import msgspec

from proctor.files.depth import MAX_DEPTH, is_too_deep
from proctor.text.wording import as_text, glimpse
from proctor.transcripts.calls import ids_agree, is_same_call, pair_off
from proctor.transcripts.messages import is_message, read_messages
from proctor.transcripts.thinking import without_thinking
from proctor.transcripts.transcript import Message, ToolCall, Transcript

MAX_TRANSCRIPT_BYTES = 32 * 2**20
_TOO_DEEP = f"gave values nested over {MAX_DEPTH} deep"


class UnusableAnswer(Exception):
    """The agent returned something that is no answer, so it failed."""


def _dumped(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, PurePath):
        return str(value)
    raise UnusableAnswer(f"returned a {type(value).__name__}, not text, a JSON-like value, messages or a Transcript")


def _described(value: Any) -> Any:
    try:
        return _dumped(value)
    except UnusableAnswer:
        return str(value)


def plain(value: Any, kind: Any = Any, *, strict: bool = False) -> Any:
    """Copy a value as JSON values, so that checks see now just what they will see in the store.

    An object that JSON cannot hold becomes its `str`, or with `strict` raises `UnusableAnswer`.
    """
    hook = _dumped if strict else _described
    try:
        encoded = msgspec.json.encode(value, enc_hook=hook)
    except UnicodeEncodeError:  # half of a surrogate pair, as when a stream is cut
        encoded = json.dumps(msgspec.to_builtins(value, enc_hook=hook), ensure_ascii=False).encode(errors="replace")
    except RecursionError:
        raise UnusableAnswer(_TOO_DEEP) from None
    if len(encoded) > MAX_TRANSCRIPT_BYTES:
        raise UnusableAnswer(f"gave {len(encoded) >> 20} MiB of output; the limit is {MAX_TRANSCRIPT_BYTES >> 20} MiB")
    if is_too_deep(encoded):
        raise UnusableAnswer(_TOO_DEEP)
    return msgspec.json.decode(encoded, type=kind)


def answer_at(path: str, reply: Any) -> Any:
    """Return the part of a JSON reply that a dotted path such as "choices.0.message" names."""
    value = reply
    try:
        for part in path.split("."):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        raise UnusableAnswer(f'gave a reply with nothing at "{path}": {glimpse(reply, 200)}') from None
    return value


def is_silent(turn: Transcript) -> bool:
    """Whether a turn ended with nothing: no words, no value, and no call as its last act."""
    return turn.output is None and not turn.answer and not any(step.calls for step in turn.steps[-1:])


def _start_of_turn(messages: list[Message], earlier: list[Message], input: Any) -> int:
    """Find the user's message that opens this turn. Any later one is the agent's own, such as a nudge to its model."""
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    before = [message.text for message in earlier if message.role == "user"]
    typed = as_text(input)
    # The agent may have put words round the input, and the user may have said the same before.
    for has_input in (operator.eq, operator.contains):
        if found := [at for at in asked if has_input(messages[at].text, typed)]:
            return found[min(sum(has_input(text, typed) for text in before), len(found) - 1)]
    return next((at for at in asked if messages[at].text not in before), 0)


def _is_echoed(call: ToolCall, old: ToolCall) -> bool:
    return is_same_call(call, old) and ids_agree(call, old)


def _after_echo(messages: list[Message], earlier: list[Message], input: Any) -> list[Message]:
    """Drop what repeats the earlier conversation, since agents often return all of it.

    A call goes only if the earlier conversation has that very call, and the words around it are repeated too.
    """
    messages = [message for message in messages if message.role != "system"]
    if not earlier or not (start := _start_of_turn(messages, earlier, input)):
        return messages
    echo, said = messages[:start], {(message.role, message.text) for message in earlier if message.text}
    calls = [call for message in echo for call in message.calls]
    replies = [message for message in echo if message.role == "assistant" and message.text]
    is_an_echo = any((message.role, without_thinking(message.text)) in said for message in replies or echo)
    old_calls = [call for message in earlier for call in message.calls] if is_an_echo else []
    echoed = {id(calls[at]) for at in pair_off(calls, old_calls, [_is_echoed])}
    old_unread = {"", *(message.unread for message in earlier)}
    kept = []
    for message in echo:
        new = [call for call in message.calls if id(call) not in echoed]
        if new or message.unread not in old_unread:
            kept.append(Message("assistant", calls=new, unread=message.unread))
    return [messages[start], *kept, *messages[start + 1 :]]


def as_transcript(value: Any, input: Any = None, earlier: list[Message] | None = None) -> Transcript:
    """Read text, a structured value, messages in any known format, or a `Transcript`."""
    if isinstance(value, Transcript):
        return value
    if isinstance(value, str):
        return Transcript([Message("assistant", value)], reports_tools=False)
    if value is None:
        raise UnusableAnswer("returned None")
    if isinstance(value, list) and value and all(isinstance(item, Message) for item in value):
        return Transcript(_after_echo(value, earlier or [], input))
    # A tool's result in a message may be any object. In a structured answer, such an object is a mistake.
    has_messages = isinstance(value, list) and any(map(is_message, value))
    data = plain(value, strict=not has_messages)
    if isinstance(data, list) and any(map(is_message, data)):
        transcript = Transcript(_after_echo(read_messages(data, earlier or ()), earlier or [], input))
        if not transcript.steps:
            raise UnusableAnswer("returned messages, but none of its own")
        return transcript
    return Transcript(output=data, reports_tools=False)
