"""Reads the parts of a message: words, calls and results, as each provider and framework writes them.

Only the shapes listed here are accepted. Any other becomes `Unread`, since a forbidden call could hide in it.
"""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from msgspec import Struct

from proctor.errors import TrialError
from proctor.text.wording import glimpse
from proctor.transcripts.calls import NOT_SHOWN, ToolResult, json_or_text, read_call, set_result
from proctor.transcripts.thinking import THINKING_TYPES, is_thinking
from proctor.transcripts.transcript import ToolCall

Json = dict[str, Any]


class Unread(Struct):
    """A structure that is not understood."""

    value: Any


class NextStep(Struct):
    """Vercel's UI messages hold all the model's turns of one reply, with this mark between them."""


Piece = str | ToolCall | ToolResult | Unread | NextStep

_CALL_WORD = re.compile(
    r"(tool|function)s?[-_]?(call|use|invocation|request)|tool[-_.]?name$|^(tool|calls|actions?)$", re.IGNORECASE
)
_CALL_REFERENCE = re.compile(r"(?:[-_]id|Id|[-_]count|Count|[-_]tokens?|TokenCount)$")
_TEXT_TYPES = ("text", "input_text", "output_text", "incomplete_text", "refusal", "user-prompt")
_TYPES_WITH_NOTHING_TO_CHECK = {
    # Media and sources.
    *("image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video", "video_url", "document"),
    *("file", "input_file", "text-plain", "uri", "blob", "binary", "image-url", "audio-url", "video-url"),
    *("document-url", "source", "source-url", "source-document", "search_result", "citation", "reference"),
    # Bookkeeping.
    *("container_upload", "compaction", "compaction_trigger", "fallback", "item_reference", "system-prompt"),
    *("mcp_list_tools", "mcp_tool_listing", "additional_tools", "tool_addition", "tool_removal", "tool_reference"),
    *("tool-approval-request", "tool-approval-response"),
}
# Gemini and Bedrock give a part no type. Its key says what it is.
_KEYS_WITH_NOTHING_TO_CHECK = frozenset(
    {"thought", "thoughtSignature", "thought_signature", "reasoningContent", "inlineData", "inline_data", "fileData"}
    | {"file_data", "videoMetadata", "video_metadata", "mediaResolution", "media_resolution", "partMetadata"}
    | {"part_metadata", "image", "document", "video", "audio", "cachePoint", "guardContent", "searchResult"}
    | {"citation", "format", "index", "id"}
)
# The fields of a Responses item that are neither a call's arguments nor part of them.
_NOT_ARGUMENTS = {"type", "id", "call_id", "name", "status", "error", "execution", "caller", "created_by"}
_NOT_ARGUMENTS |= {"output", "outputs", "result", "results", "container_id", "fingerprint"}
_FAILED_WORDS = ("error", "failed", "denied", "output-error", "output-denied")
_VERCEL_OUTPUTS = {"text": None, "json": None, "content": None, "error-text": True, "error-json": True}
_ID_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_ARGUMENT_KEYS = frozenset({"arguments", "partial_json", "input", "args", "parameters", "tool_input"})
_BESIDE_ARGUMENTS = re.compile(r"provider|meta|extra|cache|caller|result|output|response", re.IGNORECASE)


def first(item: Json, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        if (value := item.get(key)) is not None:
            return value
    return None


def looks_like_a_call(value: Any) -> bool:
    """Say whether a key or a type anywhere in a value speaks of a tool call."""
    if isinstance(value, list):
        return any(map(looks_like_a_call, value))
    return isinstance(value, dict) and any(
        item and (names_a_call(str(item) if key == "type" else key) or looks_like_a_call(item))
        for key, item in value.items()
    )


@lru_cache(maxsize=1024)
def names_a_call(word: str) -> bool:
    return bool(_CALL_WORD.search(word)) and not _CALL_REFERENCE.search(word)


def unread_call(value: Any) -> TrialError:
    return TrialError(f"this looks like a tool call, but is in no format that Proctor reads: {glimpse(value)}")


def refuse_unread_calls(item: Json, read: Collection[str] = ()) -> None:
    """Raise if anything in an item, beside the keys that are `read`, looks like a call."""
    for key, value in item.items():
        if value and key not in read and looks_like_a_call({key: value}):
            raise unread_call(item if key == "type" else {key: value})


def _failed(item: Json) -> bool | None:
    """What a result says of its own success, if it says anything."""
    if (flag := first(item, "is_error", "isError")) is not None:
        return bool(flag)
    if word := first(item, "status", "outcome"):
        return True if word in _FAILED_WORDS else False if word == "success" else None
    return None


def read_any_call(item: Json) -> ToolCall | Unread:
    """Read what is known to be a call. The formats differ only in what they name its three fields."""
    inner = item.get("function") or item.get("custom") or item
    if "tool_call" in inner:  # OpenInference
        return read_any_call(inner["tool_call"])
    if not (name := inner.get("name") or first(inner, *_NAME_KEYS)) or not isinstance(name, str):
        return Unread({"tool_call": item})
    if item.get("custom"):
        arguments: Any = {"input": inner.get("input", "")}
    else:
        arguments = inner.get("arguments") or inner.get("partial_json") or inner.get("input") or inner.get("args")
        arguments = arguments or inner.get("parameters") or inner.get("tool_input")
    call = read_call(name, arguments, item.get("id") or first(item, *_ID_KEYS))
    if not arguments and _may_hide_arguments(inner):
        call.malformed = NOT_SHOWN
    return call


def _may_hide_arguments(call: Json) -> bool:
    """A call with none of the usual keys for arguments has none, unless it has a mapping under another."""
    others = (value for key, value in call.items() if not _BESIDE_ARGUMENTS.search(key))
    return _ARGUMENT_KEYS.isdisjoint(call) and any(value and isinstance(json_or_text(value), dict) for value in others)


def read_any_result(item: Json) -> ToolResult:
    """Read what is known to be a call's result."""
    content, failed = first(item, "content", "response", "result", "output", "error"), _failed(item)
    if item.get("type") == "tool-error":
        failed = True
    elif isinstance(content, dict) and "toolCallId" in item:
        if (kind := str(content.get("type"))) in _VERCEL_OUTPUTS and "value" in content:
            content, failed = content["value"], _VERCEL_OUTPUTS[kind] or failed
        elif kind == "execution-denied":
            content, failed = content.get("reason"), True
    elif isinstance(content, list) and len(content) == 1 and isinstance(content[0], dict) and "toolUseId" in item:
        content = content[0].get("json", content)
    return ToolResult(first(item, *_ID_KEYS), first(item, *_NAME_KEYS), content, failed)


def _hosted_result(block: Json) -> ToolResult:
    """Anthropic's own tools report a failure by the type of their content."""
    content = block.get("content")
    parts = content if isinstance(content, list) else [content]
    has_error = any(isinstance(part, dict) and str(part.get("type")).endswith("_error") for part in parts)
    result = read_any_result(block)
    return ToolResult(result.id, result.tool, result.content, bool(result.failed or has_error))


def read_ui_call(part: Json) -> ToolCall | Unread:
    """In Vercel's UI messages one part holds a call and its result, and its type may hold the tool's name."""
    kind = str(part.get("type"))
    named = {"toolName": kind[5:] if kind.startswith("tool-") else "", "input": part.get("rawInput")} | part
    call = read_any_call(named)
    if isinstance(call, ToolCall):
        failed = part.get("state") in _FAILED_WORDS or None
        set_result(call, first(part, "output", "result", "errorText"), failed)
    return call


def is_response_call(item: Json) -> bool:
    return bool(item["type"].endswith("_call") or item["type"] in ("mcp_approval_request", "program"))


def read_response_call(item: Json) -> ToolCall:
    """Read a Responses item that is a call. One of a built-in tool is named for its type, such as "web_search"."""
    if item["type"] == "function_call" and not item.get("name"):
        raise KeyError("name")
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


def response_result(item: Json) -> tuple[Any, bool | None]:
    """The result that a Responses item holds, and True if the item says that the call failed."""
    # A generated image is left out, since it is megabytes of base64.
    keys = ("error", "output", "outputs", "results", "tools", "result" if item["type"] == "program_output" else "")
    return first(item, *keys), True if item.get("status") == "failed" or item.get("error") else None


def read_response_result(item: Json) -> ToolResult | None:
    """Read a Responses item that ends a call: its output, or a refusal to approve it."""
    kind = str(item.get("type"))
    if kind == "mcp_approval_response" and not item.get("approve"):
        return ToolResult(item.get("approval_request_id") or "", "", item.get("reason"), True)
    if not kind.endswith("_output"):
        return None
    content, failed = response_result(item)
    return ToolResult(item.get("call_id") or item.get("id") or "", item.get("name") or "", content, failed)


def _response_item(item: Json) -> ToolCall:
    """A call that the provider ran itself has its result in the same item."""
    call = read_response_call(item)
    if not item.get("call_id") and item["type"] != "function_call":
        set_result(call, *response_result(item))
        if item["type"] != "mcp_approval_request":
            call.id = item.get("approval_request_id") or ""  # Its own id is the item's, and no result names it.
    return call


def _code_run(code: Json) -> ToolCall:
    return read_call("code_execution", {key: value for key, value in code.items() if key != "id"}, code.get("id"))


def _code_result(ran: Json) -> ToolResult:
    failed = ran.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
    return ToolResult(ran.get("id") or "", "code_execution", ran.get("output"), failed)


def _retry_prompt(part: Json) -> ToolResult | None:
    """Pydantic AI tells the model to try again after a failed call, and also after an answer that it refuses."""
    return read_any_result(part | {"is_error": True}) if part.get("tool_name") else None


_Reader = Callable[[Json], Piece | None]
_BY_TYPE: dict[str, _Reader] = {
    **dict.fromkeys(("tool_use", "tool_call", "tool-call", "function", "builtin-tool-call"), read_any_call),
    **dict.fromkeys(("invalid_tool_call", "tool_call_chunk", "server_tool_call"), read_any_call),
    **dict.fromkeys(("tool_result", "tool-result", "tool-error", "tool_call_response"), read_any_result),
    **dict.fromkeys(("tool-return", "builtin-tool-return", "server_tool_call_response"), read_any_result),
    "tool-invocation": lambda part: read_ui_call(part["toolInvocation"]),
    "step-start": lambda _: NextStep(),
    "retry-prompt": _retry_prompt,
    "mcp_approval_response": read_response_result,
}
_BY_KEY: dict[str, _Reader] = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse", "tool_call"), read_any_call),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), read_any_result),
    **dict.fromkeys(("executableCode", "executable_code"), _code_run),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), _code_result),
}
_WRAPPER_KEYS = ("text", "parts", "content", "message_content")
_PLAIN_TEXT_KEYS = frozenset({"type", "text", "content", "refusal", "annotations", "logprobs", "citations"})


def read_parts(content: Any, pieces: list[Piece] | None = None) -> list[Piece]:
    """Read content, which is a text, a part or a list of parts, and add what it holds to `pieces`."""
    pieces = [] if pieces is None else pieces
    for part in content if isinstance(content, list) else (content,):
        if isinstance(part, dict):
            try:
                if kind := part.get("type") or part.get("part_kind"):
                    _read_typed(kind, part, pieces)
                else:
                    _read_keyed(part, pieces)
            except (LookupError, AttributeError, TypeError):
                pieces.append(Unread(part))
        elif isinstance(part, list):
            read_parts(part, pieces)
        elif part is not None and part != "":
            pieces.append(str(part))
    return pieces


def _read_typed(kind: str, part: Json, pieces: list[Piece]) -> None:
    piece: Piece | None = None
    if kind in _TEXT_TYPES:
        if (is_plain := part.keys() <= _PLAIN_TEXT_KEYS) and type(text := part.get("text")) is str:
            piece = text or None
        elif not is_plain and looks_like_a_call(part):
            piece = Unread(part)
        elif not is_thinking(part):
            words = part.get("text") or first(part, "content", "refusal", "value")
            # The Assistants API has the words one level down.
            read_parts(words.get("value", words) if isinstance(words, dict) else words, pieces)
    elif kind in THINKING_TYPES:
        return
    elif "state" in part and "toolCallId" in part and kind.startswith(("tool-", "dynamic-tool")):
        piece = read_ui_call(part)
    elif reader := _BY_TYPE.get(kind):
        piece = reader(part)
    elif kind.endswith("tool_use"):
        piece = read_any_call(part)
    elif kind.endswith("tool_result"):
        piece = _hosted_result(part)
    elif is_response_call(part | {"type": kind}):
        piece = _response_item(part)
    elif kind.endswith(("_call_output", "program_output", "tool_search_output")):
        piece = read_response_result(part)
    elif kind.startswith("data-"):  # An application's own data in a UI message.
        piece = Unread(part) if looks_like_a_call(part) else None
    elif kind not in _TYPES_WITH_NOTHING_TO_CHECK:
        piece = Unread(part)
    if piece is not None:
        pieces.append(piece)


def _read_keyed(part: Json, pieces: list[Piece]) -> None:
    if "toolCallId" in part or part.get("function"):
        pieces.append(read_ui_call(part) if "toolCallId" in part else read_any_call(part))
        return
    for key, value in part.items():
        if value is None or key in _KEYS_WITH_NOTHING_TO_CHECK:
            continue
        if reader := _BY_KEY.get(key):
            if (piece := reader(value)) is not None:
                pieces.append(piece)
        elif key == "text" and type(value) is str:
            pieces += [value] if value and not part.get("thought") else []
        elif key == "toolInvocations":  # Mastra repeats the calls of its parts here.
            if not looks_like_a_call(part.get("parts")):
                pieces += map(read_ui_call, value)
        elif key == "citationsContent":
            read_parts(value.get("content"), pieces)
        elif key not in _WRAPPER_KEYS:
            pieces.append(Unread({key: value}))
        elif not (part.get("thought") or (key == "content" and part.get("parts") and isinstance(value, str))):
            read_parts(value, pieces)  # Mastra's content beside its parts repeats their words.
