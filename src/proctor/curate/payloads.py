"""Finds the messages, the question or the reply in a value that was logged, whatever it is wrapped in.

Messages are only unwrapped here. `proctor.transcripts.messages` reads them.
"""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from proctor.transcripts.calls import python_value
from proctor.transcripts.messages import ROLES, as_message, is_message, read_messages
from proctor.transcripts.parts import Json, Unread, read_parts
from proctor.transcripts.transcript import Message

TEXT_NAMES = (
    "message", "user_message", "input", "user_input", "question", "query", "prompt", "text", "content", "body",
    "utterance",
)  # fmt: skip
"""The usual names of a column or field that holds what a user sent."""
TASK_MARK = "New task:\n"
"""What smolagents puts before its user's message, and before none of its own in that role."""
_QUESTION_KEYS = (*TEXT_NAMES, "task", "user_prompt", "userMessage", "request", "inputs", "kwargs", "args")
_REPLY_KEYS = (
    "output", "answer", "final_output", "response", "result", "reply", "text", "content", "raw", "message",
    "generations",
)  # fmt: skip
_WRAPPER_KEYS = (
    "messages", "contents", "conversation", "conversations", "choices", "candidates", "generations", "events",
    "new_message", "request", "body", "input", "inputs", "output", "outputs", "prompt", "kwargs", "args",
)  # fmt: skip
_HISTORY_KEYS = ("chat_history", "history", "message_history")
_ROLE_KEYS = ("role", "type", "from", "sender")
_ROLES = ROLES | {"customer": "user", "agent": "assistant", "bot": "assistant", "gpt": "assistant"}
_ROLES |= {"tool-call": "assistant", "tool-response": "tool"}  # smolagents
_BODY_KEYS = ("content", "parts", "contents")
_CALL_KEYS = ("tool_calls", "function_call")
_WITHHELD = re.compile(r'__REDACTED__|<redacted>|\[redacted\]|<not serializable>|<not specified>|""|', re.IGNORECASE)
_MEDIA = re.compile(r"image|audio|video|file|document|inline_?data|blob|binary", re.IGNORECASE)
_INNER_PROMPT = re.compile(
    r"""\A(?:You\ are\ (?:an?|the)\ |You're\ an?\ |Your\ (?:task|job|role)\ is|Current\ Task:|For\ context:
        |(?i:system|developer):|Given\ the\ (?:following|context|conversation)|Context\ information\ is\ below
        |(?:Answer|Use)\ the\ (?:following|question)\b.{0,60}\b(?:context|tools)\b)
    | (?ims:^\W{0,4}(?:\w+\ )?(?:context|documents|sources|passages|history)(?:\ \w+)?\W{0,3}:
        .{0,100000}?^\W{0,4}(?:\w+\ )?(?:question|query)\W{0,3}:)
    | (?ims:^\W{0,4}(?:question|query)\W{0,3}:.{0,5000}?^\W{0,4}context\W{0,3}:)
    | </(?:context|documents|instructions)>""",
    re.VERBOSE,
)


def unwrap_json(value: Any) -> Any:
    """Decode a value that is JSON text. Exports hold structures that way, some of them encoded twice."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            while isinstance(value, str) and value.startswith(("{", "[", '"')):
                decoded = json.loads(value)
                if isinstance(decoded, str) and not decoded.startswith(("{", "[", '"')):
                    break  # Words in quotes are as they were typed.
                value = decoded
    return value


def shown(text: Any) -> str:
    """A text without the space round it, or "" if it is none, or only a mark for content that was withheld."""
    return "" if not isinstance(text, str) or _WITHHELD.fullmatch(text := text.strip()) else text


def as_typed(prompt: str) -> str | None:
    """The user's words in a user-role message to a model, or None if it reads as a prompt that a program wrote."""
    text = shown(prompt.removeprefix(TASK_MARK))
    return None if _INNER_PROMPT.search(text) else text


def role_of(item: Json) -> str | None:
    for key in _ROLE_KEYS:
        if isinstance(word := item.get(key), str) and (role := _ROLES.get(word.lower())):
            return role if key == "role" or "-" not in word else None
    return None


def _printed_call(part: Any) -> Any:
    """Some instrumentations log a call of the Responses API as Python prints it, in a part for text."""
    text = part.get("content") if isinstance(part, dict) else None
    if not (isinstance(text, str) and text.startswith("ResponseFunctionToolCall(")):
        return part
    with suppress(SyntaxError, ValueError, MemoryError, RecursionError):
        if isinstance(printed := ast.parse(text, mode="eval").body, ast.Call):
            return {each.arg: each.value.value for each in printed.keywords if isinstance(each.value, ast.Constant)}
    return {"tool_call_as_text": text}


def _body(content: Any) -> Any:
    """Attributes hold only text, so a message's parts may be there as JSON."""
    if isinstance(content, str) and content.startswith("[{") and isinstance(parts := unwrap_json(content), list):
        return content if any(isinstance(piece, Unread) for piece in read_parts(parts)) else parts
    if isinstance(content, list):
        return list(map(_printed_call, content))
    return shown(content) if isinstance(content, str) else content


def _as_item(item: Any, usual_role: str | None) -> Json | None:
    """Bring one logged message into a form that the reader knows. Returns None if it is no message."""
    if type(item) is dict and len(item) == 2 and item.get("role") in ("user", "assistant", "system"):
        content = item.get("content")
        if type(content) is str and content[:1].isalnum() and not content[-1].isspace():
            return item  # Nearly every message of a large log is this plain.
    item = unwrap_json(item)
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):  # LangChain's pair
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return None
    if is_message(item.get("message")) and "content" not in item:
        return _as_item(item["message"], usual_role)
    if (role := role_of(item)) is None or item.keys() == {"type", "data"} or "function" in item:
        if message := as_message(item):
            return message if "kind" in message else _as_item({**message, "type": None}, None)
        if is_message(item):
            return item
        if "toolCallId" in item and "toolName" in item:
            return {"role": "assistant", "content": [item]}
        for key in ("message", "kwargs", "content"):
            if isinstance(item.get(key), dict) and (inner := _as_item(item[key], usual_role)):
                return inner
        if not usual_role or item.keys().isdisjoint(("finish_reason", *_CALL_KEYS)):
            return None
    message = {**item, "role": "model" if item.get("role") == "model" else role or usual_role}
    if not (keys := [key for key in _BODY_KEYS if item.get(key)]):
        if named := next((key for key in ("value", *TEXT_NAMES) if item.get(key)), None):
            message["content"], keys = message.pop(named), ["content"]
        elif item.keys().isdisjoint((*_BODY_KEYS, *_CALL_KEYS, "refusal")) and "role" not in item:
            return None
    for key in keys:
        message[key] = _body(message[key])
    for key in _CALL_KEYS:
        if key in item:
            message[key] = unwrap_json(item[key])
    return message


def _is_definition(item: Json) -> bool:
    """Langfuse lists the tools that a LangChain model was offered as if they were results."""
    content = item.get("content")
    is_a_tool = isinstance(content, dict) and not content.keys().isdisjoint(("function", "input_schema"))
    return is_a_tool and item.get("role") == "tool" and "tool_call_id" not in item


def items_in(value: Any, usual_role: str | None = None) -> list[Any] | None:
    """Find the list of messages in a value. Returns None if it is in none of the usual chat formats."""
    value = unwrap_json(value)
    if isinstance(value, list):
        items = [_as_item(item, usual_role) for item in value]
        if any(items):
            pairs = zip(items, value, strict=True)
            return [item or unknown for item, unknown in pairs if not (item and _is_definition(item))]
        return items_in(value[0], usual_role) if len(value) == 1 else None
    if not isinstance(value, dict):
        return None
    if item := _as_item(value, usual_role):
        return [item]
    for key in _WRAPPER_KEYS:
        if key in value and (inner := items_in(value[key], usual_role)) is not None:
            return inner
    return None


def conversation_in(value: Any, usual_role: str | None = None) -> list[Message] | None:
    items = items_in(value, usual_role)
    return None if items is None else read_messages(items, strict=False)


def has_media(item: Any) -> bool:
    """Say whether a user's message has a picture or a file, which a candidate cannot carry."""
    if not isinstance(item, dict) or item.get("role") != "user":
        return False
    parts = item.get("parts") or item.get("contents") or item.get("content")
    return isinstance(parts, list) and any(
        _MEDIA.search(str(inner.get("type") or [key for key in inner if inner[key]]))
        for part in parts
        if isinstance(part, dict) and isinstance(inner := part.get("message_content", part), dict)
    )


def _text_under(value: Any, keys: tuple[str, ...]) -> str:
    """The text that a value is, or has under one of the usual names."""
    value = python_value(unwrap_json(value))
    if isinstance(value, list) and len(value) == 1:
        return _text_under(value[0], keys)
    if not isinstance(value, dict):
        return shown(value)
    return next(filter(None, (_text_under(value[key], keys) for key in keys if key in value)), "")


def question_in(value: Any) -> list[Message]:
    """Read an input as a conversation in which a user speaks, or return [] if it is none."""
    value = unwrap_json(value)
    messages = conversation_in(value)
    if messages is not None and (not isinstance(value, dict) or role_of(value) or _goes_on(messages)):
        return messages if any(message.role == "user" for message in messages) else []
    # Beside a text, messages that end with a reply are the conversation before it.
    if not (text := _text_under(value, _QUESTION_KEYS)):
        return messages if any(message.role == "user" for message in messages or ()) and messages else []
    if messages is None and isinstance(value, dict):
        messages = next(filter(None, (conversation_in(value.get(key)) for key in _HISTORY_KEYS)), None)
    return [*(messages or ()), Message("user", text)]


def _goes_on(messages: list[Message]) -> bool:
    return bool(messages) and (messages[-1].role == "user" or bool(messages[-1].calls))


def reply_in(value: Any, usual_role: str | None = "assistant") -> list[Message] | None:
    """Read an output as messages. Returns None if it is a structure with neither messages nor a text in it."""
    if (messages := conversation_in(python_value(value), usual_role)) is not None:
        return messages
    if text := _text_under(value, _REPLY_KEYS):
        return [Message("assistant", text)]
    return None if unwrap_json(value) and not isinstance(unwrap_json(value), str) else []
