"""OpenAI's Responses API."""

import re

from msgspec import structs

from proctor.models.chat import QUEUED, Draft, Reply, Request, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, Said, objects
from proctor.models.formats.schemas import openai_schema
from proctor.models.formats.streams import decode_events
from proctor.text.wording import as_text
from proctor.transcripts.calls import set_result, text_of
from proctor.transcripts.parts import (
    is_response_call,
    read_parts,
    read_response_call,
    read_response_result,
    response_result,
)
from proctor.transcripts.thinking import is_thinking
from proctor.transcripts.transcript import Message

PATH = "/responses"
REASONING_MODEL = re.compile(r"gpt-[5-9](?!.*-(chat|search))|o[1-9]\b|codex-")
RENAMED = {
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
    "response_format": "text.format",
}
"""Where the Responses API has the fields that Chat Completions has under another name."""
_ONLY_IN_CHAT = {
    *("audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs", "messages", "modalities"),
    *("n", "prediction", "presence_penalty", "seed", "stop", "web_search_options", "data_sources"),
}
_LOWEST_CAP = 16
_STOPS: dict[str, Stop] = {
    "completed": "end",
    "max_output_tokens": "truncated",
    "content_filter": "refused",
    "refusal": "refused",
}
_STATE_KEYS = ("previous_response_id", "conversation", "prompt", "background")
_AGENTS_TOOLS = {"function", "custom", "namespace", "computer", "computer_use_preview", "local_shell", "apply_patch"}
_TOOL_VERSION = re.compile(r"(_use)?(_preview)?(_\d{4}_\d\d_\d\d)?$")
_ENDINGS = {f"response.{status}": status for status in ("completed", "incomplete", "failed")}
_STREAMED_FIELDS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
}


class Responses(Format):
    name = "responses"
    is_conversation = True
    event_keys = ("response", "item", "output_index")
    path_end = PATH

    def _read_request(self, model: str, body: Json) -> Asked | None:
        # A stored prompt may name the model, and a stored conversation may hold the input.
        has_state = any(body.get(key) for key in _STATE_KEYS)
        if not (model and ("input" in body or has_state)) and not any("id" in it for it in objects(body.get("prompt"))):
            return None
        items = objects(body.get("input"))
        said = [text_of(item.get("content")) for item in items if item.get("role") in ("system", "developer")]
        tools = [tool for holder in (body, *items) if "tools" in holder for tool in _offered(holder)]
        turns = [item for item in items if item.get("role") not in ("system", "developer")]
        return Asked(
            model,
            "\n\n".join(filter(None, [text_of(body.get("instructions")), *said])),
            [name for tool in tools for name in _tool_names(tool)],
            list(filter(None, map(read_response_result, items))),
            bool(turns and read_response_result(turns[-1])),
            has_state or any(map(_is_hosted, tools)) or any(map(_refers_to_state, items)),
            Outline.of(turns),
        )

    def decode_stream(self, payloads: list[str]) -> list[Json]:
        # The last event of a whole stream repeats all that came before, so the others need not be decoded.
        last = decode_events(payloads[-1:])
        return last if last and (last[0].get("response") or {}).get("output") else decode_events(payloads)

    def join_stream(self, events: list[Json]) -> Json:
        body: Json = {}
        items: dict[int, Json] = {}
        for event in events:
            if field := _STREAMED_FIELDS.get(event.get("type", "")):
                item = items.setdefault(event.get("output_index", 0), {"type": "message"})
                item[field] = (item.get(field) or "") + event["delta"]
            elif "item" in event:
                items[event.get("output_index", len(items))] = event["item"]
            elif "response" in event:
                # A response need not have a status, but the event's type always says how far it has got.
                body = {"status": _ENDINGS.get(event.get("type", ""))} | event["response"]
        return body | {"output": body.get("output") or list(items.values())}

    def read_error(self, body: Json) -> Json | None:
        response = body.get("response") or body
        return response if response.get("status") == "failed" else super().read_error(response)

    def read_reply(self, body: Json) -> Reply:
        items = body["output"]
        outputs = {item["call_id"]: item for item in items if item.get("call_id") and not is_response_call(item)}
        said = Said()
        raw_stop = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
        if raw_stop == "in_progress" and body.get("background"):
            raw_stop = QUEUED
        for item in items:
            if item["type"] == "message":
                before = len(said.texts)
                said.add(read_parts(item.get("content")))
                said.texts[before:] = filter(None, ["" if is_thinking(item) else "".join(said.texts[before:])])
                for part in objects(item.get("content")):
                    raw_stop = "refusal" if part.get("refusal") else raw_stop
            elif not is_response_call(item):
                if item.get("call_id") not in outputs:
                    said.add(read_parts(item))
            elif _is_for_agent(item) and item.get("call_id") not in outputs:
                said.calls.append(read_response_call(item))
            else:
                said.hosted.append(read_response_call(item))
                set_result(said.hosted[-1], *response_result(outputs.get(item.get("call_id"), item)))
        return said.as_reply(raw_stop, _STOPS, "\n")


RESPONSES = Responses()


def _is_for_agent(call: Json) -> bool:
    """Say whether the provider waits for the agent to run a call, or to approve it."""
    if call["type"] in ("function_call", "mcp_approval_request"):
        return True
    return bool(call.get("call_id")) and call["type"] != "program" and call.get("execution") != "server"


def _offered(holder: Json) -> list[Json]:
    # A list of an MCP server's tools gives no type for them.
    return [tool | {"type": str(tool.get("type", "function"))} for tool in objects(holder["tools"])]


def _tool_names(tool: Json) -> list[str]:
    if tool["type"] == "namespace":
        return [name for inner in _offered({"tools": tool.get("tools")}) for name in _tool_names(inner)]
    if tool["type"] == "mcp":
        allowed = tool.get("allowed_tools")
        names = allowed.get("tool_names") if isinstance(allowed, dict) else allowed
        return names if isinstance(names, list) else []
    return [tool.get("name") or _TOOL_VERSION.sub("", tool["type"])]


def _is_hosted(tool: Json) -> bool:
    if tool["type"] == "shell":
        return any(place.get("type") != "local" for place in objects(tool.get("environment")))
    return tool["type"] not in _AGENTS_TOOLS and tool.get("execution") != "client"


def _refers_to_state(item: Json) -> bool:
    if item.get("type") == "item_reference" or item.keys() <= {"id", "type"}:
        return True
    if item.get("type") == "reasoning":
        return not item.get("encrypted_content") and not item.get("content")
    return any(part.get("file_id") for part in objects(item.get("content") or item.get("output")))


def can_write(request: Request) -> bool:
    """Say whether the Responses API has all that a request asks for."""
    caps = (request.max_tokens, request.extra.get("max_tokens"), request.extra.get("max_completion_tokens"))
    return _ONLY_IN_CHAT.isdisjoint(request.extra) and not any(isinstance(it, int) and it < _LOWEST_CAP for it in caps)


def write_request(draft: Draft) -> Json:
    request = draft.request
    items = [item for turn in draft.messages_with_turns() for item in _write_turn(*turn)]
    # OpenAI would otherwise keep every case and answer for at least 30 days.
    body: Json = {"model": request.model, "input": items, "store": False}
    if request.system:
        body["instructions"] = request.system
    if REASONING_MODEL.match(request.model):  # Other models reject the field.
        body["include"] = ["reasoning.encrypted_content"]
    if request.tools:
        # Unless it is told not to, this API makes a tool strict, and with that makes every parameter required.
        body["tools"] = [{"type": "function", **structs.asdict(tool), "strict": False} for tool in request.tools]
    if request.schema is not None:
        body["text"] = {"format": {"type": "json_schema", **openai_schema(request.schema)}}
    if request.max_tokens is not None:
        body["max_output_tokens"] = request.max_tokens
    for field, value in request.extra.items():
        outer, _, inner = RENAMED.get(field, field).partition(".")
        if field in ("response_format", "tool_choice"):
            value = _flattened(value)
        elif field == "tools":
            value = list(map(_flattened, value))
        if inner or (outer in ("text", "reasoning") and isinstance(value, dict)):
            value = (body.get(outer) or {}) | ({inner: value} if inner else value)
        body[outer] = value
    return body


def _flattened(value: object) -> object:
    """Chat Completions puts a thing's fields under the name of its type, where this API has them beside the type."""
    if isinstance(value, dict) and isinstance(inner := value.get(value.get("type")), dict):
        return {"type": value["type"], **inner}
    return value


def _write_turn(message: Message, answer: Json, has_same_text: bool) -> list[Json]:
    given = answer.get("output") or []
    # With nothing stored, OpenAI rejects reasoning that is only an id, and the ids of the items that follow it.
    if any(item["type"] == "reasoning" and _refers_to_state(item) for item in given):
        given = [{key: item[key] for key in item if key != "id"} for item in given if item["type"] != "reasoning"]
    items = [item for item in given if item["type"] != "function_call"]
    if not (given and has_same_text):
        items = [item for item in items if item["type"] != "message" and message.calls]
        items += [{"role": message.role, "content": message.text}] if message.text or not message.calls else []
    given_calls = {item["call_id"]: item for item in given if item["type"] == "function_call"}
    for call in message.calls:
        written = {"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": as_text(call.args)}
        items.append(given_calls.get(call.id, {}) | written)
    results = [{"type": "function_call_output", "call_id": it.id, "output": as_text(it.result)} for it in message.calls]
    return items + results
