"""Amazon Bedrock's Converse and ConverseStream."""

from typing import Any

from proctor.models.chat import Reply, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, ToolResult, build_reply, count, objects
from proctor.transcripts.messages import read_call, refuse_unread_calls, set_result, text_of
from proctor.transcripts.transcript import ToolCall, Usage

_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "calls",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
}
_HOSTED_NAMES = {"nova_grounding": "web_search", "nova_code_interpreter": "code_execution"}


class Converse(Format):
    name = "converse"
    protocol = "bedrock"
    is_conversation = True
    event_keys = ("messageStart", "contentBlockDelta", "contentBlockStart")
    path_end = "/model/.+/converse(-stream)?"

    def _read_request(self, model: str, body: Json) -> Asked | None:
        is_stored_prompt = ":prompt/" in model
        if "messages" not in body and not is_stored_prompt:
            return None
        turns = [objects(message.get("content")) for message in objects(body.get("messages"))]
        blocks = [block for turn in turns for block in turn]
        tools = [tool for config in objects(body.get("toolConfig")) for tool in objects(config.get("tools"))]
        names = [spec.get("name", "") for tool in tools for spec in objects(tool.get("toolSpec"))]
        hosted = [str(spec.get("name")) for tool in tools for spec in objects(tool.get("systemTool"))]
        media = [each for block in blocks for each in objects(list(block.values()))]
        has_stored_file = any("s3Location" in source for each in media for source in objects(each.get("source")))
        return Asked(
            model,
            text_of(body.get("system")),
            names + [_HOSTED_NAMES.get(name, name) for name in hosted],
            [_read_result(result) for block in blocks for result in objects(block.get("toolResult"))],
            bool(turns) and any("toolResult" in block for block in turns[-1]),
            is_stored_prompt or has_stored_file or bool(hosted or body.get("guardrailConfig")),
            Outline.of(objects(body.get("messages"))),
        )

    def join_stream(self, events: list[Json]) -> Json:
        body: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            if piece := event.get("contentBlockDelta"):
                _add_delta(blocks.setdefault(piece.get("contentBlockIndex", 0), {}), piece["delta"])
            elif piece := event.get("contentBlockStart"):
                blocks[piece.get("contentBlockIndex", 0)] = piece["start"]
            else:
                refuse_unread_calls(event)
                body |= event.get("messageStop") or event.get("metadata") or {}
        return body | {"output": {"message": {"content": list(blocks.values())}}}

    def read_usage(self, body: Json) -> Usage | None:
        if not (usage := body.get("usage")):
            return None
        read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
        return Usage(count(usage, "inputTokens") + read + written, count(usage, "outputTokens"), read, written)

    def read_reply(self, body: Json) -> Reply:
        blocks = (body["output"].get("message") or {}).get("content") or []
        results = {each.id: each for each in (_read_result(it["toolResult"]) for it in blocks if "toolResult" in it)}
        calls: list[ToolCall] = []
        hosted: list[ToolCall] = []
        for block in blocks:
            refuse_unread_calls(block, ("toolUse",))
            if not (use := block.get("toolUse")):
                continue
            call = read_call(use["name"], use.get("input"), use.get("toolUseId"))
            if result := results.get(call.id):
                set_result(call, result.content, result.failed)
            if result or use.get("type") == "server_tool_use":
                call.tool = _HOSTED_NAMES.get(call.tool, call.tool)
                hosted.append(call)
            else:
                calls.append(call)
        said = [(block.get("citationsContent") or {}).get("content") or block for block in blocks]
        return build_reply(text_of(said, ""), calls, hosted, body.get("stopReason"), _STOPS)


CONVERSE = Converse()


def _add_delta(block: Json, delta: Json) -> None:
    for kind, piece in delta.items():
        if kind == "text":
            block["text"] = block.get("text", "") + piece
        elif kind == "toolUse":
            block[kind]["input"] = block[kind].get("input", "") + piece["input"]
        elif kind == "toolResult":
            block[kind].setdefault("content", []).extend(piece)
        else:
            block[kind] = piece


def _read_result(result: Json) -> ToolResult:
    parts = objects(result.get("content"))
    content: Any = parts[0]["json"] if len(parts) == 1 and "json" in parts[0] else parts
    failed = result["status"] == "error" if result.get("status") else None
    return ToolResult(result.get("toolUseId") or "", "", content, failed)
