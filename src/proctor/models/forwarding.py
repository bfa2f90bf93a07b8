"""Sends a request that an agent's own client wrote to a role's routes, whatever the client's HTTP library."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from msgspec import structs

from proctor.models.exchange import JSON, Answer, ProviderCall
from proctor.models.formats.streams import EVENT_STREAM, stream_events
from proctor.redaction import redact

if TYPE_CHECKING:
    from proctor.models.model import Model

# The headers and query parameters that belong to the client's connection, address or account, and not to its request.
_REPLACED = re.compile(
    r"host|connection|keep-alive|te|upgrade|expect|accept.*|content-length|transfer-encoding|user-agent|x-stainless-.*"
    r"|api-version|openai-(organization|project)|anthropic-workspace-id|x-goog-user-project"
)
_CREDENTIAL = re.compile(r"key|auth|secret|cookie|password|credential|signature|(?<!page)token|^(code|sig)$")
_SHORTEST_KEY = 8
"""A shorter value is a placeholder, and may well be part of an innocent header."""

# All that stands before the API's own path, in a base URL of OpenAI, Azure, Anthropic, Gemini or a gateway.
_BASE = re.compile(
    r".*?/deployments/[^/]+(?=/)|.*?(?=/(chat/completions|responses|embeddings)\b)"
    r"|.*?/v1(beta/openai)?(?=/(?!.*/v1/))|.*?(?=/(messages|completions)\b)|.*?/openai(?=/)"
)
_NEEDS_MODEL = re.compile(r"/(chat/completions|completions|responses|embeddings|messages)")
# Vertex AI has a project and a publisher between the version and the model, and versions of its own.
_GEMINI_PATH = re.compile(r".*?(?P<version>/v1(alpha|beta)?)?/(models|tunedModels)/[^:]+:(?P<action>[a-z]+[A-Z]\w+)")


async def forward_to_role(model: "Model", method: str, path: str, headers: Mapping[str, str], body: bytes) -> Answer:
    """Send a client's request with the role's model, address and key in place of its own, and all else as it is.

    `path` is the client's whole path and query. A stream is read to its end, so one that breaks can be retried.
    """
    path, _, query = path.partition("?")
    headers = {name.lower(): value for name, value in headers.items()}
    parameters = parse_qsl(query, keep_blank_values=True)
    keys = _keys_among([*headers.items(), *parameters])
    kept_headers = dict(_without_credentials(headers.items(), keys))
    kept_query = urlencode(_without_credentials(parameters, keys))
    fields = _json_object(body) if "json" in headers.get("content-type", JSON) else None

    def call_to(path: str, changed: dict[str, Any] | None) -> ProviderCall:
        content = body if changed is None else msgspec.json.encode(changed)
        return ProviderCall(f"{path}?{kept_query}" if kept_query else path, content, kept_headers, method)

    if gemini := _GEMINI_PATH.fullmatch(path):
        return await model.forward(lambda name: call_to(*_for_gemini(gemini, fields, name)), "gemini")

    path = _below_base(path)
    names_model = fields is not None and ("model" in fields or bool(_NEEDS_MODEL.fullmatch(path)))
    fields = fields or {}
    # A chat stream tells its usage only when asked, in one more event, which the agent may not expect.
    options = fields.get("stream_options") or {}
    adds_usage = path == "/chat/completions" and fields.get("stream") and not options.get("include_usage")
    if adds_usage:
        fields["stream_options"] = {**options, "include_usage": True}
    protocol = "anthropic" if "anthropic-version" in headers or path.startswith("/messages") else "openai"
    path = f"/v1{path}" if protocol == "anthropic" else path
    answer = await model.forward(
        lambda name: call_to(path, {**fields, "model": name} if names_model else None), protocol
    )
    return _without_usage_event(answer) if adds_usage else answer


def _keys_among(pairs: Iterable[tuple[str, str]]) -> list[str]:
    values = (value.strip().rpartition(" ")[2] for name, value in pairs if _CREDENTIAL.search(name.lower()))
    return [value for value in values if len(value) >= _SHORTEST_KEY]


def _without_credentials(pairs: Iterable[tuple[str, str]], keys: list[str]) -> list[tuple[str, str]]:
    """Gateways take a key under many names, so a pair is left out if either its name or its value gives one away."""
    return [
        (name, value)
        for name, value in pairs
        if not (_REPLACED.fullmatch(name.lower()) or _CREDENTIAL.search(name.lower()))
        and not any(key in value for key in keys)
        and redact(value) == value
    ]


def _json_object(body: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except ValueError:  # The provider is the one to say what is wrong with it.
        return None


def _below_base(path: str) -> str:
    base = _BASE.match(path)
    return path[base.end() :] if base else path


def _for_gemini(path: re.Match[str], fields: dict[str, Any] | None, name: str) -> tuple[str, dict[str, Any] | None]:
    """Gemini has the model's name in the path. A request for embeddings repeats it in the body."""
    resource = name if name.startswith(("models/", "tunedModels/")) else f"models/{name}"

    def renamed(request: dict[str, Any]) -> dict[str, Any]:
        changes: dict[str, Any] = {"model": resource} if "model" in request else {}
        if "requests" in request:
            changes["requests"] = [renamed(each) for each in request["requests"]]
        return request | changes

    return f"{path['version'] or '/v1beta'}/{quote(resource)}:{path['action']}", fields and renamed(fields)


def _without_usage_event(answer: Answer) -> Answer:
    if not answer.content_type.startswith(EVENT_STREAM):
        return answer
    events = re.split(r"(?<=\n\n)|(?<=\r\n\r\n)", answer.body)
    return structs.replace(answer, body="".join(event for event in events if not _is_only_usage(event)))


def _is_only_usage(event: str) -> bool:
    chunks = stream_events(event) if '"usage"' in event else []
    return bool(chunks) and all(chunk.get("usage") and not chunk.get("choices") for chunk in chunks)
