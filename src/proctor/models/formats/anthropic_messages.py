"""Anthropic's Messages API, also as Vertex AI and Bedrock serve it."""

from proctor.models.chat import Draft, Reply, Request, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, Said, count, objects
from proctor.models.formats.schemas import anthropic_can_enforce, anthropic_schema
from proctor.text.wording import as_text
from proctor.transcripts.calls import ToolResult, text_of
from proctor.transcripts.parts import read_parts, refuse_unread_calls
from proctor.transcripts.transcript import Message, ToolCall, Usage

PATH = "/v1/messages"
_MAX_TOKENS = 16_384
"""Anthropic requires a cap, and its models think within it. Much over 21,000 would need a stream."""
_CACHED = {"cache_control": {"type": "ephemeral"}}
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
    event_keys = ("message", "content_block")
    path_end = (
        "/messages|/anthropic/models/(?!count-tokens).+:(raw|streamRaw)Predict|/model/.+/invoke(-with-response-stream)?"
    )

    def _read_request(self, model: str, body: Json) -> Asked | None:
        # The clouds take the model from the path, where other vendors' formats may be posted too.
        if not isinstance(body.get("messages"), list) or not (body.get("model") or body.get("anthropic_version")):
            return None
        messages = [each for each in objects(body["messages"]) if each.get("role") != "system"]
        turns = [objects(each.get("content")) for each in messages]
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
            Outline.of(messages),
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
                blocks[event["index"]] = event["content_block"] | {"is_open": True}
            elif kind == "content_block_stop":
                blocks[event["index"]]["is_open"] = False
            elif kind == "message_start":
                body = event["message"]
            elif kind == "message_delta":
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                body |= event["delta"] | {"usage": (body.get("usage") or {}) | counts}
            else:
                refuse_unread_calls(event)
        return body | {"content": [*(body.get("content") or ()), *blocks.values()]}

    def read_usage(self, body: Json) -> Usage | None:
        if not (usage := body.get("usage")):
            return None
        # A compaction is billed too, but is left out of the counts at the top.
        compactions = [step for step in usage.get("iterations") or () if step.get("type") == "compaction"]
        return sum(map(_read_counts, compactions), _read_counts(usage))

    def read_reply(self, body: Json) -> Reply:
        said, blocks = Said(), body["content"]
        for block in blocks:
            if block["type"] == "text":
                said.texts.append(block["text"])
            else:
                said.add(read_parts(block), hosted=block["type"] not in ("tool_use", "incomplete_tool_use"))
        if said.calls and blocks[-1]["type"] == "tool_use" and body.get("stop_reason") in (None, "max_tokens"):
            said.calls[-1] = _as_cut_off(said.calls[-1], blocks[-1], is_at_cap=bool(body.get("stop_reason")))
        return said.as_reply(body.get("stop_reason"), _STOPS)


MESSAGES = Messages()


def _read_counts(usage: Json) -> Usage:
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    return Usage(count(usage, "input_tokens") + read + written, count(usage, "output_tokens"), read, written)


def _as_cut_off(call: ToolCall, block: Json, *, is_at_cap: bool) -> ToolCall:
    """Anthropic closes the arguments of a call that ran into the cap, and starts a streamed call with empty ones."""
    if block.get("partial_json") or call.malformed or not (is_at_cap or block.get("is_open")):
        return call
    return ToolCall(call.tool, malformed=as_text(call.args or ""), id=call.id)


def write_request(draft: Draft) -> Json:
    request = draft.request
    messages: list[Json] = []
    for message, answer, has_same_text in draft.messages_with_turns():
        if message.calls:
            messages += _write_step(message, answer.get("content") or [], has_same_text)
        elif message.text.strip():  # Anthropic rejects an empty turn, even one that its own model gave.
            messages.append({"role": message.role, "content": message.text})
    body: Json = {"model": request.model, "max_tokens": request.max_tokens or _MAX_TOKENS}
    is_enforced = request.schema is not None and anthropic_can_enforce(request.schema)
    system = [request.system]
    if request.schema is not None and not is_enforced:
        system.append(f"Answer with only a JSON value that fits this JSON Schema: {as_text(request.schema)}")
    if any(system):
        body["system"] = [{"type": "text", "text": "\n\n".join(filter(None, system))}]
    body["messages"] = messages
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if "cache_control" not in request.extra:
        _mark_for_cache(body, request)
    body |= request.extra
    if request.schema is not None and is_enforced:
        shape = {"type": "json_schema", "schema": anthropic_schema(request.schema)}
        body["output_config"] = {**body.get("output_config", {}), "format": shape}
    return body


def _mark_for_cache(body: Json, request: Request) -> None:
    """Writing to the cache costs a quarter more, so only what a later request is likely to repeat is marked.

    Every trial repeats the tools and the system prompt, which are cached in that order. Only a conversation that
    goes on repeats its messages, which a question to the judge does not.
    """
    if shared := body.get("system") or body.get("tools"):
        shared[-1] |= _CACHED
    if request.tools or len(request.messages) > 1:
        body |= _CACHED


def _write_step(message: Message, given: list[Json], has_same_text: bool) -> list[Json]:
    # Anthropic checks that its reasoning comes back unchanged, and in its place among the text and its own tools.
    blocks = [block for block in given if block["type"] != "tool_use" and block.get("text", "given").strip()]
    if not (given and has_same_text):
        blocks = [block for block in blocks if block["type"] != "text"]
        blocks += [{"type": "text", "text": message.text}] if message.text.strip() else []
    asked = [{"type": "tool_use", "id": call.id, "name": call.tool, "input": call.args} for call in message.calls]
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": as_text(call.result), "is_error": call.failed}
        for call in message.calls
    ]
    return [{"role": "assistant", "content": [*blocks, *asked]}, {"role": "user", "content": results}]
