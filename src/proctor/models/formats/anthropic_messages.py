"""Anthropic's Messages API, also as Vertex AI and Bedrock serve it."""

from collections.abc import Mapping
from typing import Any

from proctor.models.chat import Reply, Request, Stop
from proctor.models.formats.format import Asked, Format, Json, ToolResult, build_reply, count, objects
from proctor.text.wording import as_text
from proctor.transcripts.messages import read_call, refuse_unread_calls, set_result, text_of
from proctor.transcripts.transcript import Message, ToolCall, Usage

PATH = "/v1/messages"
_MAX_TOKENS = 4096  # Anthropic requires a cap.
_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "calls",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}
# The tools that Anthropic defines and the agent runs. Any other tool with a type runs at Anthropic.
_AGENTS_TOOLS = ("custom", "bash_2", "computer_", "text_editor_2", "memory_")


class Messages(Format):
    name = "messages"
    protocol = "anthropic"
    is_conversation = True
    path_end = (
        "/messages|/anthropic/models/(?!count-tokens).+:(raw|streamRaw)Predict|/model/.+/invoke(-with-response-stream)?"
    )

    def _read_request(self, model: str, body: Json) -> Asked | None:
        # The clouds take the model from the path, where other vendors' formats may be posted too.
        if not isinstance(body.get("messages"), list) or not (body.get("model") or body.get("anthropic_version")):
            return None
        turns = [objects(each.get("content")) for each in objects(body["messages"]) if each.get("role") != "system"]
        blocks = [block for turn in turns for block in turn]
        tools = objects(body.get("tools"))
        return Asked(
            model,
            text_of(body.get("system")),
            [tool["name"] for tool in tools if "name" in tool],
            [
                ToolResult(block.get("tool_use_id") or "", "", block.get("content"), block.get("is_error"))
                for block in blocks
                if block.get("type") == "tool_result"
            ],
            bool(turns) and any(block.get("type") == "tool_result" for block in turns[-1]),
            bool(body.get("container") or body.get("mcp_servers"))
            or any(not str(tool.get("type") or "custom").startswith(_AGENTS_TOOLS) for tool in tools)
            or any("file_id" in holder for block in blocks for holder in objects(block.get("source") or block)),
        )

    def join_stream(self, events: list[Json]) -> Json:
        body: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                for key in ("text", "partial_json"):
                    if key in delta:
                        block[key] = block.get(key, "") + delta[key]
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "message_start":
                body = event["message"]
            elif kind == "message_delta":
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                body |= event["delta"] | {"usage": (body.get("usage") or {}) | counts}
        return body | {"content": [*(body.get("content") or ()), *blocks.values()]}

    def read_usage(self, body: Json) -> Usage | None:
        if not (usage := body.get("usage")):
            return None
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Usage(count(usage, "input_tokens") + read + written, count(usage, "output_tokens"), read, written)

    def read_reply(self, body: Json) -> Reply:
        blocks = body["content"]
        results = {block["tool_use_id"]: block for block in blocks if "tool_use_id" in block}
        calls: list[ToolCall] = []
        hosted: list[ToolCall] = []
        for block in blocks:
            if block["type"].endswith("tool_use"):
                call = read_call(block["name"], block.get("partial_json") or block.get("input"), block.get("id"))
                (calls if block["type"] == "tool_use" else hosted).append(call)
                if result := results.get(call.id):
                    set_result(call, result.get("content"), _hosted_failed(result))
            else:
                refuse_unread_calls(block, ("tool_use_id",))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        reply = build_reply(text, calls, hosted, body.get("stop_reason"), _STOPS)
        reply.thinking = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
        return reply


MESSAGES = Messages()


def _hosted_failed(result: Json) -> bool:
    parts = objects(result.get("content"))
    return bool(result.get("is_error")) or any(str(part.get("type")).endswith("_error") for part in parts)


def write_request(request: Request, thinking: Mapping[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Write a request's body. `thinking` holds the reasoning blocks of earlier turns, by the id of each turn's first
    call.
    """
    messages: list[dict[str, Any]] = []
    for message in request.messages:
        if message.calls:
            messages += _write_step(message, thinking.get(message.calls[0].id, []))
        elif message.text.strip():  # Anthropic rejects an empty turn, even one that its own model gave.
            messages.append({"role": message.role, "content": message.text})
    body: dict[str, Any] = {"model": request.model, "max_tokens": request.max_tokens or _MAX_TOKENS}
    if request.system:
        body["system"] = request.system
    body["messages"] = messages
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    body |= request.extra
    if request.schema is not None:
        from anthropic import transform_schema

        shape = {"type": "json_schema", "schema": transform_schema(request.schema)}
        body["output_config"] = {**body.get("output_config", {}), "format": shape}
    return body


def _write_step(message: Message, thinking: list[dict[str, Any]]) -> list[dict[str, Any]]:
    said = [{"type": "text", "text": message.text}] if message.text.strip() else []
    asked = [{"type": "tool_use", "id": call.id, "name": call.tool, "input": call.args} for call in message.calls]
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": as_text(call.result), "is_error": call.failed}
        for call in message.calls
    ]
    return [{"role": "assistant", "content": [*thinking, *said, *asked]}, {"role": "user", "content": results}]
