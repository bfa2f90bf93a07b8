"""Google's generateContent, at the Gemini API and at Vertex AI."""

import re
from functools import cache
from typing import Any

from proctor.models.chat import Reply, Stop
from proctor.models.formats.format import Asked, Format, Json, Outline, Said, count, objects
from proctor.text.wording import as_text
from proctor.transcripts.calls import ToolResult, read_call, text_of
from proctor.transcripts.parts import read_parts
from proctor.transcripts.transcript import ToolCall, Usage

_REFUSALS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_STOPS: dict[str, Stop] = {"STOP": "end", "MAX_TOKENS": "truncated", **dict.fromkeys(_REFUSALS, "refused")}
# Hosted tools have the names that they have at the other providers and in the frameworks.
_HOSTED_NAMES = {
    "google_search": "web_search",
    "google_search_retrieval": "web_search",
    "google_search_web": "web_search",
    "google_search_image": "web_search",
    "enterprise_web_search": "web_search",
    "url_context": "web_fetch",
    "retrieval": "file_search",
}
_GROUNDING = {"web": "web_search", "image": "web_search", "retrievedContext": "file_search", "maps": "google_maps"}
# Calls are read here, since they may be streamed in pieces, or be of the tools above.
_CALL_KEYS = {"functionCall", "toolCall", "toolResponse", "executableCode", "codeExecutionResult"}
_MALFORMED_NAME = re.compile(r"default_api[.:]([\w-]+)|call:([\w-]+)\{|(?!print\b)\b([\w-]+)\(")
_PATH_STEP = re.compile(r"\[(\d+)\]|\['([^']*)'\]|\.([^.\[]+)")


class Gemini(Format):
    name = "gemini"
    protocol = "gemini"
    is_conversation = True
    event_keys = ("candidates", "promptFeedback", "usageMetadata")
    path_end = ":generateContent|:streamGenerateContent"

    def _read_request(self, model: str, body: Json) -> Asked | None:
        if "contents" not in body:
            return None
        body = _in_snake_case(body)
        turns = [list(map(_in_snake_case, objects(turn.get("parts")))) for turn in objects(body["contents"])]
        parts = [part for turn in turns for part in turn]
        tools = [pair for tool in objects(body.get("tools")) for pair in _in_snake_case(tool).items()]
        functions = [each for kind, value in tools if kind == "function_declarations" for each in objects(value)]
        hosted = [kind for kind, value in tools if kind != "function_declarations" and value is not None]
        instruction = body.get("system_instruction")
        return Asked(
            model.removeprefix("models/"),
            text_of(instruction.get("parts") if isinstance(instruction, dict) else instruction),
            [function.get("name", "") for function in functions] + [_HOSTED_NAMES.get(kind, kind) for kind in hosted],
            [
                ToolResult(result.get("id") or "", result.get("name") or "", result.get("response"))
                for part in parts
                for result in objects(part.get("function_response"))
            ],
            bool(turns) and any(part.get("function_response") for part in turns[-1]),
            bool(hosted or body.get("cached_content")) or any(part.get("file_data") for part in parts),
            Outline.of(objects(body["contents"]), "parts"),
        )

    def join_stream(self, events: list[Json]) -> Json:
        body: Json = {}
        candidates: dict[int, Json] = {}
        parts: dict[int, list[Json]] = {}
        for event in events:
            body |= event
            for candidate in event.get("candidates") or ():
                index = candidate.get("index", 0)
                candidates.setdefault(index, {}).update({key: value for key, value in candidate.items() if value})
                parts.setdefault(index, []).extend(_parts(candidate))
        return body | {"candidates": [candidates[index] | {"content": {"parts": parts[index]}} for index in parts]}

    def read_model(self, body: Json) -> str:
        return str(body.get("modelVersion") or "").removeprefix("models/")

    def read_usage(self, body: Json) -> Usage | None:
        usage = body.get("usageMetadata") or {}
        if "promptTokenCount" not in usage:  # Vertex sends the key with no counts in all but a stream's last event.
            return None
        return Usage(
            count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
            count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
            count(usage, "cachedContentTokenCount"),
        )

    def read_reply(self, body: Json) -> Reply:
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            return Reply(stop="refused", raw_stop=str(blocked))
        candidates = body.get("candidates", []) if "usageMetadata" in body else body["candidates"]
        first = candidates[0] if candidates else {}
        said = Said()
        for candidate in candidates:
            for part in _parts(candidate):
                if not part.keys() <= _CALL_KEYS:
                    is_mixed = not _CALL_KEYS.isdisjoint(part)
                    pieces = read_parts({key: part[key] for key in part if key not in _CALL_KEYS} if is_mixed else part)
                    said.add(pieces if candidate is first else [it for it in pieces if not isinstance(it, str)])
            said.calls += _read_calls(candidate)
            said.hosted += _read_hosted(candidate)
        return said.as_reply(first.get("finishReason"), _STOPS)


GEMINI = Gemini()


def _in_snake_case(value: Json) -> Json:
    """Google takes a request's keys in camel case or in snake case, and clients use both."""
    return {_snake_case(key): item for key, item in value.items()}


@cache
def _snake_case(key: str) -> str:
    return re.sub("([A-Z])", r"_\1", key).lower()


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _read_calls(candidate: Json) -> list[ToolCall]:
    calls: list[ToolCall] = []
    is_open = False
    for part in _parts(candidate):
        if (piece := part.get("functionCall")) is None:
            continue
        if not is_open or piece.get("name"):
            calls.append(read_call(piece["name"], piece.get("args"), piece.get("id")))
        for argument in piece.get("partialArgs") or ():
            _add_argument(calls[-1].args, argument)
        is_open = bool(piece.get("willContinue"))
    if is_open:
        calls[-1] = ToolCall(calls[-1].tool, malformed=as_text(calls[-1].args), id=calls[-1].id)
    if candidate.get("finishReason") in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL") and not calls:
        # Google holds such a call back, and only quotes it in a message.
        said = candidate.get("finishMessage") or ""
        named = _MALFORMED_NAME.search(said)
        calls.append(ToolCall(next(filter(None, named.groups())) if named else "unknown", malformed=said))
    return calls


def _add_argument(args: Json, argument: Json) -> None:
    """Add one piece of a call's arguments, which Vertex can stream as values at JSON paths."""
    steps = [int(index) if index else quoted or key for index, quoted, key in _PATH_STEP.findall(argument["jsonPath"])]
    holder: Any = args
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(holder, list):
            holder.extend([None] * (int(step) + 1 - len(holder)))
        else:
            holder.setdefault(step, None)
        if following is not None:
            holder[step] = holder[step] or ([] if isinstance(following, int) else {})
            holder = holder[step]
        elif "stringValue" in argument:
            holder[step] = (holder[step] or "") + argument["stringValue"]
        else:
            holder[step] = argument.get("numberValue", argument.get("boolValue", holder[step]))


def _read_hosted(candidate: Json) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for part in _parts(candidate):
        if code := part.get("executableCode"):
            args = {key: value for key, value in code.items() if key != "id"}
            calls.append(read_call("code_execution", args, code.get("id")))
        elif call := part.get("toolCall"):
            kind = call.get("toolName") or call["toolType"].lower()
            calls.append(read_call(_HOSTED_NAMES.get(kind, kind), call.get("args"), call.get("id")))
        elif calls and (result := part.get("codeExecutionResult") or part.get("toolResponse")):
            answered = next((call for call in calls if call.id == result.get("id")), calls[-1])
            answered.result = result.get("output", result.get("response"))
            answered.failed = result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
    # Unless a request asks for them as parts, searches and fetches show only in a candidate's metadata.
    shown = {call.tool for call in calls}
    return calls + [call for call in _calls_in_metadata(candidate) if call.tool not in shown]


def _calls_in_metadata(candidate: Json) -> list[ToolCall]:
    grounding = candidate.get("groundingMetadata") or {}
    pages = (candidate.get("urlContextMetadata") or {}).get("urlMetadata") or []
    sources: dict[str, list[Json]] = {}
    for chunk in grounding.get("groundingChunks") or ():
        for kind, source in chunk.items():
            sources.setdefault(_GROUNDING.get(kind, kind), []).append(source)
    web_queries = [*(grounding.get("webSearchQueries") or ()), *(grounding.get("imageSearchQueries") or ())]
    if pages and not web_queries:
        sources.pop("web_search", None)  # These sources are the fetched pages.
    queries = {"web_search": web_queries, "file_search": grounding.get("retrievalQueries")}
    calls = [
        ToolCall(tool, {"queries": queries[tool]} if queries.get(tool) else {}, sources.get(tool))
        for tool in dict.fromkeys([*filter(queries.get, queries), *sources])
    ]
    if pages:
        failed = any(page.get("urlRetrievalStatus") != "URL_RETRIEVAL_STATUS_SUCCESS" for page in pages)
        calls.append(ToolCall("web_fetch", {"urls": [page.get("retrievedUrl") for page in pages]}, pages, failed))
    return calls
