"""Reads OpenAI, Anthropic and Gemini messages as Proctor's, and writes Proctor's as OpenAI's."""

import re
from bisect import bisect_left
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import structs

from proctor.errors import TrialError
from proctor.text.wording import as_text, glimpse
from proctor.transcripts.thinking import is_thinking
from proctor.transcripts.transcript import Message, ToolCall

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_CALL_KEYS = ("tool_calls", "function_call")
_CALL_WORD = re.compile(r"(tool|function)[-_]?(call|use|invocation)", re.IGNORECASE)
_RESULT_ROLES = ("tool", "function")
# The fields of a Responses item that are neither a call's arguments nor part of them.
_NOT_ARGUMENTS = {"type", "id", "call_id", "name", "status", "error", "execution", "caller", "created_by"}
_NOT_ARGUMENTS |= {"output", "outputs", "result", "results", "container_id", "fingerprint"}
# OpenAI's formats have no flag for a failed call. Beside "Error:", these are the words of CrewAI, LangGraph, MCP's
# Python servers and the OpenAI Agents SDK for a tool that raised.
_ERROR_TEXT = re.compile(
    r"\s*(error\s*:|error (executing|invoking) tool\b|an error occurred while running the tool\b)", re.IGNORECASE
)


def is_message(value: Any) -> bool:
    """Say whether a value is a message or a Responses item, as OpenAI, Anthropic or Gemini write them."""
    if not isinstance(value, dict):
        return False
    if value.get("role") == "model":
        return "parts" in value
    if value.get("role") in (*_ROLES, *_RESULT_ROLES):
        return not {"content", "tool_calls", "function_call", "refusal"}.isdisjoint(value)
    return str(value.get("type")).endswith(("_call", "_call_output")) or value.get("type") == "reasoning"


def read_call(tool: str, arguments: Any, call_id: str | None = None) -> ToolCall:
    """Make a call from arguments that are a mapping, or JSON text that may be broken."""
    parsed = _json_or_text(arguments) if arguments else {}
    if isinstance(parsed, dict):
        return ToolCall(str(tool), parsed, id=str(call_id or ""))
    return ToolCall(str(tool), malformed=str(arguments), id=str(call_id or ""))


def set_result(call: ToolCall, content: Any, failed: bool | None = None) -> None:
    """Give a call its result. If the format does not say whether it `failed`, that is read from the result."""
    if isinstance(content, list) and content and all(isinstance(part, dict) and "text" in part for part in content):
        content = text_of(content)
    call.result = _json_or_text(content)
    call.failed = _reports_error(call.result) if failed is None else failed


def _reports_error(result: Any) -> bool:
    if isinstance(result, dict):
        return bool(result.get("error"))
    return isinstance(result, str) and _ERROR_TEXT.match(result) is not None


def _json_or_text(value: Any) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError):
        return value


def text_of(content: Any, separator: str = "\n") -> str:
    """The visible text of a message's content, which is text or a list of blocks."""
    if isinstance(content, list):
        return separator.join(filter(None, (text_of(block, separator) for block in content)))
    if isinstance(content, dict):
        return "" if is_thinking(content) else str(content.get("text") or content.get("refusal") or "")
    return "" if content is None else str(content)


def read_chat_calls(message: dict[str, Any]) -> list[ToolCall]:
    """The calls of a Chat Completions message."""
    calls = []
    for call in filter(None, [*(message.get("tool_calls") or ()), message.get("function_call")]):
        inner = call.get("function") or call.get("custom") or call
        if not inner.get("name"):
            raise _unread(call)
        arguments = (
            {"input": inner.get("input", "")} if call.get("custom") else inner.get("arguments", inner.get("args"))
        )
        calls.append(read_call(inner["name"], arguments, call.get("id")))
    return calls


def is_response_call(item: dict[str, Any]) -> bool:
    return bool(item["type"].endswith("_call") or item["type"] in ("mcp_approval_request", "program"))


def read_response_call(item: dict[str, Any]) -> ToolCall:
    """Read a Responses item that is a call. One of a built-in tool is named for its type, such as "web_search"."""
    if "arguments" in item:
        arguments = item["arguments"]
    elif isinstance(action := item.get("action") or item.get("operation"), dict):
        arguments = action
    elif "input" in item:
        arguments = {"input": item["input"]}
    else:
        arguments = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS and value is not None}
    call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id")
    return read_call(item.get("name") or item["type"].removesuffix("_call"), arguments, call_id)


def response_result(item: dict[str, Any]) -> tuple[Any, bool | None]:
    """The result that a Responses item holds, and True if the item says that the call failed."""
    # A generated image is left out, since it is megabytes of base64.
    keys = ("error", "output", "outputs", "results", "tools", "result" if item["type"] == "program_output" else "")
    content = next((item[key] for key in keys if item.get(key) is not None), None)
    return content, True if item.get("status") == "failed" or item.get("error") else None


def _unread(part: Any) -> TrialError:
    """Make the error for something that may be a call. Passing over it would let a forbidden call through."""
    return TrialError(f"this looks like a tool call, but is in no format that Proctor reads: {glimpse(part)}")


def refuse_unread_calls(item: dict[str, Any], read: tuple[str, ...] = ()) -> None:
    """Raise if a key other than those that are `read` holds what looks like calls, or the item's type says so."""
    for key, value in item.items():
        if key not in read and value and _CALL_WORD.search(f"{value}" if key == "type" else key):
            raise _unread(item if key == "type" else {key: value})


class _Reader:
    """Collects messages one item at a time, and joins each tool result to its call."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.unanswered: dict[str, list[tuple[int, ToolCall]]] = {}
        """By id, each call with its step."""
        self.turn_is_open = False

    def add_call(self, call: ToolCall) -> None:
        self.messages[-1].calls.append(call)
        self.unanswered.setdefault(call.id or call.tool, []).append((len(self.messages), call))

    def add_result(self, call_id: str | None, content: Any, failed: bool | None = None) -> None:
        self.turn_is_open = False
        if waiting := self.unanswered.get(call_id or ""):
            # An id may be used twice. A result answers the newest step that waits for one, in that step's order.
            position = bisect_left(waiting, waiting[-1][0], key=itemgetter(0))
            set_result(waiting.pop(position)[1], content, failed)

    def read(self, item: dict[str, Any]) -> None:
        if "parts" in item and "content" not in item:
            self.read_gemini_content(item)
        elif item.get("role") in _RESULT_ROLES:
            self.add_result(item.get("tool_call_id") or item.get("name"), item.get("content"), item.get("is_error"))
        elif "role" in item:
            self.read_message(item)
        else:
            self.read_response_item(item)

    def read_message(self, item: dict[str, Any]) -> None:
        content = item.get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        text = "" if is_thinking(item) else text_of(content) or text_of(item.get("refusal"))
        if item["role"] == "assistant" or text:
            self.messages.append(Message(_ROLES[item["role"]], text))  # type: ignore[arg-type]
        self.turn_is_open = item["role"] == "assistant"
        for call in read_chat_calls(item):
            self.add_call(call)
        for block in blocks:
            if str(block.get("type")).endswith("tool_use"):
                self.add_call(read_call(block["name"], block.get("input"), block.get("id")))
            elif str(block.get("type")).endswith("tool_result"):
                self.add_result(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
            elif item["role"] == "assistant" and _CALL_WORD.search(f"{block.get('type')} {' '.join(block)}"):
                raise _unread(block)
        refuse_unread_calls(item, _CALL_KEYS)

    def read_gemini_content(self, item: dict[str, Any]) -> None:
        """Google's API writes the keys in camel case, and its SDK in snake case."""
        parts, is_models = item["parts"] or [], item.get("role") == "model"
        if (text := text_of(parts, "")) or is_models:
            self.messages.append(Message("assistant" if is_models else "user", text))
        for part in parts:
            if isinstance(part, str):
                continue
            refuse_unread_calls(part, ("functionCall", "function_call"))
            if call := part.get("functionCall") or part.get("function_call"):
                self.add_call(read_call(call["name"], call.get("args"), call.get("id")))
            elif code := part.get("executableCode") or part.get("executable_code"):
                self.add_call(read_call("code_execution", code))
            elif result := part.get("functionResponse") or part.get("function_response"):
                key = result.get("id") if result.get("id") in self.unanswered else result.get("name")
                self.add_result(key, result.get("response"))
            elif ran := part.get("codeExecutionResult") or part.get("code_execution_result"):
                self.add_result("code_execution", ran.get("output"), ran.get("outcome") != "OUTCOME_OK")

    def read_response_item(self, item: dict[str, Any]) -> None:
        kind = item["type"]
        if kind.endswith("_call_output"):
            self.add_result(item.get("call_id"), item.get("output"))
        elif kind.endswith("_call"):
            if not self.turn_is_open:
                self.messages.append(Message("assistant"))
                self.turn_is_open = True
            self.add_call(structs.replace(read_response_call(item), id=item.get("call_id") or ""))
        else:
            refuse_unread_calls(item)


def read_messages(items: list[dict[str, Any]]) -> list[Message]:
    """Read messages of Chat Completions, Responses, Anthropic or Gemini. Each tool result joins its call."""
    reader = _Reader()
    for number, item in enumerate(items, 1):
        try:
            reader.read(item)
        except (KeyError, AttributeError, TypeError, IndexError):
            raise ValueError(f"item {number} is not an OpenAI or Anthropic message: {glimpse(item)}") from None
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
