"""OpenAI's Chat Completions, which most other servers speak too, and the two older APIs that are only metered."""

import msgspec

from proctor.models.chat import Draft, Reply, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, Said, objects
from proctor.models.formats.schemas import openai_schema
from proctor.text.wording import as_text
from proctor.transcripts.calls import ToolResult, read_call, text_of
from proctor.transcripts.messages import CHAT_KEYS, chat_pieces
from proctor.transcripts.parts import refuse_unread_calls
from proctor.transcripts.transcript import Message, ToolCall

PATH = "/chat/completions"
_STOPS: dict[str, Stop] = {
    "stop": "end",
    "tool_calls": "calls",
    "function_call": "calls",
    "length": "truncated",
    "content_filter": "refused",
}
# The fields of an answer's message that are written anew, or that a request may not have.
_NOT_SENT_BACK = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", "executed_tools"}
_READ = CHAT_KEYS | {"executed_tools"}
_SYSTEM_ROLES = ("system", "developer")
_RESULT_ROLES = ("tool", "function")


class ChatCompletions(Format):
    name = "chat"
    is_conversation = True
    event_keys = ("choices",)
    path_end = PATH

    def _read_request(self, model: str, body: Json) -> Asked | None:
        if not isinstance(body.get("messages"), list):
            return None
        messages = objects(body["messages"])
        turns = [message for message in messages if message.get("role") not in _SYSTEM_ROLES]
        offered = objects(body.get("tools"))
        own = [each for tool in offered for each in objects(tool.get("function") or tool.get("custom"))]
        hosted = [str(tool.get("type")) for tool in offered if not (tool.get("function") or tool.get("custom"))]
        if body.get("web_search_options") is not None:
            hosted.append("web_search")
        files = [file for turn in turns for part in objects(turn.get("content")) for file in objects(part.get("file"))]
        return Asked(
            model,
            "\n\n".join(text_of(each.get("content")) for each in messages if each.get("role") in _SYSTEM_ROLES),
            [tool.get("name", "") for tool in own + objects(body.get("functions"))] + hosted,
            [
                ToolResult(turn.get("tool_call_id") or "", turn.get("name") or "", turn.get("content"))
                for turn in turns
                if turn.get("role") in _RESULT_ROLES
            ],
            bool(turns) and turns[-1].get("role") in _RESULT_ROLES,
            bool(hosted or body.get("data_sources")) or any(file.get("file_id") for file in files),
            Outline.of(turns),
        )

    def join_stream(self, events: list[Json]) -> Json:
        choices: dict[int, Json] = {0: {"message": {}}}
        for event in events:
            for piece in event.get("choices") or ():
                choice = choices.setdefault(piece.get("index") or 0, {"message": {}})
                _add_delta(choice["message"], piece.get("delta") or piece.get("message") or {})
                if reason := piece.get("finish_reason"):
                    choice["finish_reason"] = reason
        model = next((event["model"] for event in events if event.get("model")), None)
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        return {"model": model, "usage": usage, "choices": list(choices.values())}

    def read_error(self, body: Json) -> Json | None:
        # OpenRouter reports an error that came while the model was writing inside the choice.
        choices = body.get("choices") or ()
        failed = (choice for choice in choices if choice.get("error") or choice.get("finish_reason") == "error")
        return super().read_error(body) or next(failed, None)

    def read_reply(self, body: Json) -> Reply:
        said, choices = Said(), body["choices"]
        for choice in choices:
            message = choice["message"]
            # Every server adds fields of its own, which the agent's client does not act on.
            refuse_unread_calls(message, _READ)
            pieces = chat_pieces(message)
            said.add(pieces if choice is choices[0] else [piece for piece in pieces if not isinstance(piece, str)])
            if message.get("executed_tools") or message.get("annotations"):
                said.hosted += _read_hosted(message)
        reply = said.as_reply(choices[0].get("finish_reason"), _STOPS)
        return msgspec.structs.replace(reply, stop="refused") if choices[0]["message"].get("refusal") else reply


class Embeddings(Format):
    name = "embeddings"
    path_end = "/embeddings"

    def _read_request(self, model: str, body: Json) -> Asked | None:
        return Asked(model) if model and "input" in body else None


class Completions(Format):
    name = "completions"
    path_end = "/completions"

    def _read_request(self, model: str, body: Json) -> Asked | None:
        return Asked(model) if model and "prompt" in body else None


CHAT, EMBEDDINGS, COMPLETIONS = ChatCompletions(), Embeddings(), Completions()


def _add_delta(message: Json, delta: Json) -> None:
    for key, piece in delta.items():
        if not piece:
            continue
        if key == "content":
            message[key] = message.get(key, "") + (piece if isinstance(piece, str) else text_of(piece, ""))
        elif key == "refusal":
            message[key] = message.get(key, "") + piece
        elif key == "tool_calls":
            for call in piece:
                _add_call_delta(message.setdefault(key, []), call)
        elif key == "function_call":
            _add_function_delta(message.setdefault(key, {}), piece)
        elif isinstance(piece, list):
            message.setdefault(key, []).extend(piece)
        else:
            message[key] = piece


def _add_call_delta(calls: list[Json], delta: Json) -> None:
    call = next((call for call in reversed(calls) if call["index"] == delta.get("index")), None)
    if call is None or _starts_another(call, delta):
        calls.append(call := {"index": delta.get("index")})
    for key, piece in delta.items():
        if key in ("function", "custom") and piece:
            _add_function_delta(call.setdefault(key, {}), piece)
        elif not call.get(key):
            call[key] = piece


def _starts_another(call: Json, delta: Json) -> bool:
    """Tell a new call from more of the last one. Gemini gives all its calls one index or none, and may give no ids."""
    if not (delta.get("function") or {}).get("name"):
        return False
    if delta.get("id") and call.get("id"):
        return bool(delta["id"] != call["id"])
    written = (call.get("function") or {}).get("arguments")
    return bool(written and delta["function"].get("arguments")) and read_call("", written).malformed is None


def _add_function_delta(function: Json, delta: Json) -> None:
    for key, piece in delta.items():
        # A name may come in pieces like the arguments, but some servers repeat it whole in every event.
        if piece and not (key == "name" and piece == function.get(key)):
            function[key] = function.get(key, "") + as_text(piece)


def _read_hosted(message: Json) -> list[ToolCall]:
    """Groq lists the tools that it ran. OpenAI and OpenRouter show a search only by the pages that they cite."""
    calls = []
    for ran in objects(message.get("executed_tools")):
        calls.append(read_call(ran.get("name") or ran["type"], ran.get("arguments")))
        calls[-1].result = ran.get("output")
    cited = [note["url_citation"] for note in objects(message.get("annotations")) if note.get("url_citation")]
    return calls or ([ToolCall("web_search", result=cited)] if cited else [])


def write_request(draft: Draft) -> Json:
    request = draft.request
    messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    for message, answer, _ in draft.messages_with_turns():
        # DeepSeek wants its reasoning back while tools are in use. Its older models reject it at any other time.
        given = answer["choices"][0]["message"] if "choices" in answer and (message.calls or request.tools) else {}
        vendors = {key: value for key, value in given.items() if key not in _NOT_SENT_BACK and value is not None}
        if message.calls:
            messages += _write_step(message, vendors, given.get("tool_calls") or [])
        else:
            messages.append({"role": message.role, "content": message.text, **vendors})
    body: Json = {"model": request.model, "messages": messages}
    if request.tools:
        body["tools"] = [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in request.tools]
    if request.schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": openai_schema(request.schema)}
    if request.max_tokens is not None:
        body[draft.provider.max_tokens_field or "max_tokens"] = request.max_tokens
    return body | request.extra


def _write_step(message: Message, vendors_fields: Json, given_calls: list[Json]) -> list[Json]:
    asked: list[Json] = [
        {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": as_text(call.args)}}
        for call in message.calls
    ]
    for written, given in zip(asked, given_calls, strict=False):  # Gemini's signature is on the call.
        written |= {key: value for key, value in given.items() if value and key not in (*written, "index")}
    results = [{"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)} for call in message.calls]
    return [{"role": "assistant", "content": message.text or None, "tool_calls": asked, **vendors_fields}, *results]
