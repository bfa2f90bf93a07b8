"""A step of a trace in one form, and how each convention of attributes describes it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from proctor.curate.payloads import unwrap_json
from proctor.transcripts.calls import json_or_text
from proctor.transcripts.parts import Json, first

Kind = Literal["model", "tool", "agent", "aside", "step"]
"""An aside, such as a retriever or a guardrail, never has the user's message or the reply. A step is anything else."""

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat", "text_completion", "generate_content", "call_llm"), "model"),
    "completion": "model",
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent", "invoke_workflow", "workflow"), "agent"),
    **dict.fromkeys(("retriever", "retrieval", "embedding", "embeddings", "reranker", "rerank"), "aside"),
    **dict.fromkeys(("guardrail", "evaluator", "prompt", "parser"), "aside"),
    "chain": "step",
}
_KIND_KEYS = (
    "openinference.span.kind", "langsmith.span.kind", "traceloop.span.kind", "gen_ai.operation.name",
    "llm.request.type", "langfuse.observation.type",
)  # fmt: skip
_REQUESTS = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "ai.toolCall.input",
    "gen_ai.tool.args", "gen_ai.tool.input", "tool.input", "tool_arguments",
)  # fmt: skip
_RESULTS = (
    "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result", "ai.toolCall.output",
    "tool_response", "gen_ai.tool.output", "gen_ai.tool.message", "tool.output",
)  # fmt: skip
INPUTS = (
    *_ARGUMENTS, *_REQUESTS, "ai.prompt.messages", "ai.prompt", "langfuse.observation.input", "input.value",
    "traceloop.entity.input",
)  # fmt: skip
_OUTPUTS = (
    *_RESULTS, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "gcp.vertex.agent.llm_response",
    "langfuse.observation.output", "output.value", "traceloop.entity.output", "gen_ai.output", "gen_ai.output.text",
    "final_result",
)  # fmt: skip
_OF_ADKS_MODEL = ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response")
_WHOLE_VALUES = frozenset((*INPUTS, *_OUTPUTS)) - {"llm.input_messages", "llm.output_messages"}
CONVENTIONS = ("gen_ai.", "llm.", "openinference.", "gcp.vertex.", "ai.", "langfuse.", "traceloop.", "input.value")
_INDEXED = re.compile(r"(llm\.(?:in|out)put_messages|gen_ai\.prompt|gen_ai\.completion)\.(\d+\..+)")
_TOOL_LABEL = re.compile(r"(?:execute_tool|running tool:|tool_(?:call|response)) \[?([^\s\]]+)\]?|([\w-]+)(?:\.tool)?")
# The forms in which OpenAI, Anthropic, Bedrock, ADK and vLLM make up the id of a call. A name has no such long run.
# They are apart because a pattern that begins with fixed letters is found many times faster.
_CALL_IDS = (
    re.compile(r"call_[A-Za-z0-9]{20,}(?![\w-])"),
    re.compile(r"toolu(?:_(?:[a-z]+_)?[A-Za-z0-9]{20,}(?![\w-])|se_[\w-]{22})"),
    re.compile(r"adk-[0-9a-f-]{36}"),
    re.compile(r"chatcmpl-tool-\w{16,}"),
)


@dataclass(eq=False)
class Span:
    """One step of a trace, in the same form whichever tool exported it."""

    trace: str
    id: str
    parent: str = ""
    kind: Kind = "step"
    name: str = ""
    start: float = 0.0
    end: float = 0.0
    inputs: list[Any] = field(default_factory=list)
    """Each form in which its input was recorded, the best first."""
    outputs: list[Any] = field(default_factory=list)
    events: list[tuple[str, Json]] = field(default_factory=list)
    """The name and body of each message, where an instrumentation records them one by one."""
    tool: str = ""
    call_id: str = ""
    call_ids: set[str] = field(default_factory=set)
    """Every id of a call that is anywhere in its record, also under attributes that are not read."""
    stopped_to_call: bool = False
    """Its model gave a tool call as the reason why it stopped."""
    failed: bool = False
    is_prompt: bool = False
    """Its input is what a program sends to a model, which need not be what a user typed."""
    is_whole_trace: bool = False
    """Langfuse gives a trace an input and an output of its own."""
    is_known: bool = True
    """False if it has the attributes of no convention that is read."""


def call_ids_in(value: Any) -> set[str]:
    text = json.dumps(value, default=str)
    return {id for pattern in _CALL_IDS for id in pattern.findall(text)}


def plain(value: Any) -> Any:
    """Convert an OTLP value such as {"stringValue": ...} to plain data."""
    kind = next((key for key in value if key.endswith(("Value", "_value"))), "") if isinstance(value, dict) else ""
    if kind.startswith("array"):
        return [plain(item) for item in value[kind].get("values", ())]
    if kind.startswith("kvlist"):
        return pairs_in(value[kind].get("values", []))
    return value[kind] if kind else value


def pairs_in(attributes: Any) -> Json:
    """OTLP and Jaeger list attributes as keys with values."""
    attributes = unwrap_json(attributes)
    if isinstance(attributes, list):
        return {item["key"]: plain(item.get("value")) for item in attributes}
    return attributes if isinstance(attributes, dict) else {}


def _flattened(values: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Phoenix nests attributes where others join their names with dots."""
    for key, value in values.items():
        name = f"{prefix}{key}"
        if name.startswith("llm.") and isinstance(listed := unwrap_json(value), list) and name.count(".") == 1:
            value = listed
        if isinstance(value, list) and name.startswith("llm."):
            value = dict(enumerate(value))
        if isinstance(value, dict) and name not in _WHOLE_VALUES:
            yield from _flattened(value, f"{name}.")
        elif value is not None:
            yield name, value


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(map(str.isdecimal, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def attributes_in(raw: Any) -> Json:
    """Read attributes, and rebuild the messages that were flattened into keys such as "gen_ai.prompt.0.role"."""
    attributes = dict(_flattened(pairs_in(raw)))
    trees: Json = {}
    for key, value in attributes.items():
        if found := _INDEXED.fullmatch(key):
            *path, last = [str(found[1]), *str(found[2]).split(".")]
            branch = trees
            for part in path:
                if not isinstance(branch.get(part), dict):
                    branch[part] = {}
                branch = branch[part]
            branch.setdefault(last, value)
    return attributes | {name: _with_lists(tree) for name, tree in trees.items()}


def _kind_of(attributes: Json, usual: Kind) -> Kind:
    if operation := str(attributes.get("ai.operationId") or ""):
        if operation == "ai.toolCall":
            return "tool"
        return "aside" if "embed" in operation else "model" if ".do" in operation else "agent"
    for key in _KIND_KEYS:
        if kind := KINDS.get(str(attributes.get(key)).lower()):
            return usual if kind == "step" and usual != "model" else kind
    if not attributes.keys().isdisjoint(("gen_ai.tool.name", "tool.name", "gcp.vertex.agent.tool_call_args")):
        return "tool"
    has_a_request = any(key in attributes for key in (*_REQUESTS, "ai.prompt.messages"))
    return "model" if usual == "step" and has_a_request else usual


def describe(span: Span, attributes: Json) -> Span:
    """Fill in a span from OpenTelemetry attributes, in whichever convention they are."""
    span.kind = _kind_of(attributes, span.kind)
    span.is_prompt = span.kind == "model" or "ai.operationId" in attributes or "ai.prompt" in attributes
    # What a tool was given is never a user's message, nor what it gave a reply, whichever span has them.
    unused = _OF_ADKS_MODEL if span.kind == "tool" else (*_ARGUMENTS, *_RESULTS)
    span.inputs[:0] = [value for key in INPUTS if key not in unused for value in recorded(attributes.get(key))]
    span.outputs[:0] = [value for key in _OUTPUTS if key not in unused for value in recorded(attributes.get(key))]
    text = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    if (calls := first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")) or text:
        span.outputs.insert(0, {"role": "assistant", "content": text, "tool_calls": calls})
    if (
        span.kind != "tool"
        and (tool := attributes.get("gen_ai.tool.name"))
        and (given := first(attributes, *_ARGUMENTS))
    ):
        call = {"name": tool, "arguments": given, "id": attributes.get("gen_ai.tool.call.id")}
        span.outputs.append({"role": "assistant", "tool_calls": [call]})
    if isinstance(events := unwrap_json(attributes.get("events")), list):  # Pydantic AI's first format
        span.events += [(str(event.get("event.name")), event) for event in events if isinstance(event, dict)]
    span.failed |= "error.type" in attributes or attributes.get("langfuse.observation.level") == "ERROR"
    span.failed |= attributes.get("otel.status_code") == "ERROR" or attributes.get("error") in (True, "true")
    reasons = (value for key, value in attributes.items() if "finish" in key and "reason" in key.lower())
    span.stopped_to_call = any("tool" in str(reason).lower() for reason in reasons)
    if span.kind == "tool":
        label = _TOOL_LABEL.fullmatch(span.name)
        named = first(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
        span.tool = str(named or (label and (label[1] or label[2])) or "")
        span.call_id = str(first(attributes, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id", "tool_call.id") or "")
        if span.tool == "(merged tools)" or "(merged" in span.name:  # ADK repeats parallel calls in one more span.
            span.kind = "aside"
    return span


def recorded(value: Any) -> list[Any]:
    """An input or output as a list of one or none. A text may have been stored as JSON, in quotes."""
    while isinstance(value, str) and value.startswith('"') and (text := json_or_text(value)) is not value:
        value = text
    return [] if value in (None, "", "null") else [value]
