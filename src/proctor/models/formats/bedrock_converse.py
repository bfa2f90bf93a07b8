"""Amazon Bedrock's Converse and ConverseStream."""

from proctor.models.chat import Reply, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, Said, count, objects
from proctor.transcripts.calls import text_of
from proctor.transcripts.parts import read_any_result, read_parts, refuse_unread_calls
from proctor.transcripts.transcript import Usage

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
            [read_any_result(result) for block in blocks for result in objects(block.get("toolResult"))],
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
        said = Said()
        for block in (body["output"].get("message") or {}).get("content") or []:
            said.add(read_parts(block), hosted=(block.get("toolUse") or {}).get("type") == "server_tool_use")
        for call in said.hosted:
            call.tool = _HOSTED_NAMES.get(call.tool, call.tool)
        return said.as_reply(body.get("stopReason"), _STOPS)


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
