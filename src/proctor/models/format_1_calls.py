"""The bytes that name a `chat` request's recording in format 1, which hashed the request as it was then written.

They are part of that stored format, so they never change, whatever is now sent to a provider.
"""

from typing import Any

from msgspec import structs

from proctor.models.chat import Draft
from proctor.models.exchange import ProviderCall
from proctor.models.formats.schemas import anthropic_schema
from proctor.text.wording import as_text, to_json
from proctor.transcripts.transcript import Message


def as_in_format_1(call: ProviderCall) -> ProviderCall:
    """A call that an agent's own client or a function provider gets is the same as it was."""
    if call.draft is None:
        return call
    if call.draft.provider.protocol == "anthropic":
        return ProviderCall("/v1/messages", to_json(_anthropic_body(call.draft)))
    return ProviderCall("/chat/completions", to_json(_openai_body(call.draft)))


def _messages(draft: Draft) -> list[Message]:
    return [
        structs.replace(message, text=turn.recorded_text) if turn.route and message.text == turn.text else message
        for message, turn in zip(draft.request.messages, draft.turns, strict=True)
    ]


def _openai_body(draft: Draft) -> dict[str, Any]:
    request = draft.request
    messages: list[dict[str, Any]] = [{"role": "system", "content": request.system}] if request.system else []
    for message in _messages(draft):
        if not message.calls:
            messages.append({"role": message.role, "content": message.text})
            continue
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": as_text(call.args)}}
            for call in message.calls
        ]
        messages.append({"role": "assistant", "content": message.text or None, "tool_calls": calls})
        messages += [{"role": "tool", "tool_call_id": it.id, "content": as_text(it.result)} for it in message.calls]
    body: dict[str, Any] = {"model": request.model, "messages": messages}
    if request.tools:
        body["tools"] = [{"type": "function", "function": structs.asdict(tool)} for tool in request.tools]
    if request.schema is not None:
        shape = {"name": "answer", "schema": request.schema, "strict": _is_closed(request.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.max_tokens is not None:
        body[draft.provider.max_tokens_field or "max_tokens"] = request.max_tokens
    return body | request.extra


def _is_closed(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return not isinstance(schema, list) or all(map(_is_closed, schema))
    is_open = schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    )
    return not is_open and all(map(_is_closed, schema.values()))


def _anthropic_body(draft: Draft) -> dict[str, Any]:
    request = draft.request
    messages: list[dict[str, Any]] = []
    for message, turn in zip(_messages(draft), draft.turns, strict=True):
        if message.calls:
            blocks = [block for block in turn.fields.get("content", ()) if block["type"].endswith("thinking")]
            blocks += [{"type": "text", "text": message.text}] if message.text.strip() else []
            blocks += [{"type": "tool_use", "id": it.id, "name": it.tool, "input": it.args} for it in message.calls]
            results = [
                {"type": "tool_result", "tool_use_id": it.id, "content": as_text(it.result), "is_error": it.failed}
                for it in message.calls
            ]
            messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
        elif message.text.strip():
            messages.append({"role": message.role, "content": message.text})
    body: dict[str, Any] = {"model": request.model, "max_tokens": request.max_tokens or 4096}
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
        shape = {"type": "json_schema", "schema": anthropic_schema(request.schema)}
        body["output_config"] = {**body.get("output_config", {}), "format": shape}
    return body
