"""Reads each tool's export of traces as spans of one form."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from proctor.curate.messages import timestamp_of
from proctor.curate.payloads import unwrap_json
from proctor.transcripts.calls import json_or_text, python_value
from proctor.transcripts.parts import Json, first

FORMATS_READ = (
    "OpenTelemetry (OTLP, Jaeger or console JSON) with the attributes of GenAI, OpenInference, Google ADK, Langfuse "
    "or the Vercel AI SDK; exports of Langfuse and Phoenix; LangSmith runs; Google ADK eval sets; and logs of messages"
)

Kind = Literal["model", "tool", "agent", "aside", "step"]
"""An aside, such as a retriever or a guardrail, never has the user's message or the reply. A step is anything else."""

_KINDS: dict[str, Kind] = {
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
_INPUTS = (
    *_ARGUMENTS, *_REQUESTS, "ai.prompt.messages", "ai.prompt", "langfuse.observation.input", "input.value",
    "traceloop.entity.input",
)  # fmt: skip
_OUTPUTS = (
    *_RESULTS, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion", "gcp.vertex.agent.llm_response",
    "langfuse.observation.output", "output.value", "traceloop.entity.output", "gen_ai.output", "gen_ai.output.text",
    "final_result",
)  # fmt: skip
_OF_ADKS_MODEL = ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response")
_WHOLE_VALUES = frozenset((*_INPUTS, *_OUTPUTS)) - {"llm.input_messages", "llm.output_messages"}
_CONVENTIONS = ("gen_ai.", "llm.", "openinference.", "gcp.vertex.", "ai.", "langfuse.", "traceloop.", "input.value")
_INDEXED = re.compile(r"(llm\.(?:in|out)put_messages|gen_ai\.prompt|gen_ai\.completion)\.(\d+\..+)")
_TOOL_LABEL = re.compile(r"(?:execute_tool|running tool:|tool_(?:call|response)) \[?([^\s\]]+)\]?|([\w-]+)(?:\.tool)?")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ENVELOPES = (
    "resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans", "resource_spans", "scope_spans",
    "resourceLogs", "scopeLogs", "logRecords", "resource_logs", "scope_logs", "log_records", "data", "result", "trace",
    "traces", "observations", "runs", "child_runs",
)  # fmt: skip
_LANGFUSE_TYPES = frozenset(
    {"SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
)
_KEY_OF_A_SPAN = re.compile("trace|span|run|project|observation|context|bookmarked|dotted|html|op_name", re.IGNORECASE)
# The forms in which OpenAI, Anthropic, Bedrock, ADK and vLLM make up the id of a call. A name has no such long run.
_CALL_ID = re.compile(
    rb"(?:call_|toolu_(?:[a-z]+_)?)[A-Za-z0-9]{20,}(?![\w-])|tooluse_[\w-]{22}|adk-[0-9a-f-]{36}|chatcmpl-tool-\w{16,}"
)
_MARKS_OF_A_SPAN = frozenset({"spanid", "parentspanid", "rootspanid", "spanparents", "parentrunid", "opname"})
_unnamed_runs = count(1)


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


class NotRead(Exception):
    """A record is a span of a format that is not read."""


def call_ids_in(value: Any) -> set[str]:
    return {id.decode() for id in _CALL_ID.findall(json.dumps(value, default=str).encode())}


def _plain(value: Any) -> Any:
    """Convert an OTLP value such as {"stringValue": ...} to plain data."""
    kind = next((key for key in value if key.endswith(("Value", "_value"))), "") if isinstance(value, dict) else ""
    if kind.startswith("array"):
        return [_plain(item) for item in value[kind].get("values", ())]
    if kind.startswith("kvlist"):
        return _pairs(value[kind].get("values", []))
    return value[kind] if kind else value


def _pairs(attributes: Any) -> Json:
    """OTLP and Jaeger list attributes as keys with values."""
    attributes = unwrap_json(attributes)
    if isinstance(attributes, list):
        return {item["key"]: _plain(item.get("value")) for item in attributes}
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


def _attributes(raw: Any) -> Json:
    """Read attributes, and rebuild the messages that were flattened into keys such as "gen_ai.prompt.0.role"."""
    attributes = dict(_flattened(_pairs(raw)))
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
        if kind := _KINDS.get(str(attributes.get(key)).lower()):
            return usual if kind == "step" and usual != "model" else kind
    if not attributes.keys().isdisjoint(("gen_ai.tool.name", "tool.name", "gcp.vertex.agent.tool_call_args")):
        return "tool"
    has_a_request = any(key in attributes for key in (*_REQUESTS, "ai.prompt.messages"))
    return "model" if usual == "step" and has_a_request else usual


def _describe(span: Span, attributes: Json) -> Span:
    """Fill in a span from OpenTelemetry attributes, in whichever convention they are."""
    span.kind = _kind_of(attributes, span.kind)
    span.is_prompt = span.kind == "model" or "ai.operationId" in attributes or "ai.prompt" in attributes
    # What a tool was given is never a user's message, nor what it gave a reply, whichever span has them.
    unused = _OF_ADKS_MODEL if span.kind == "tool" else (*_ARGUMENTS, *_RESULTS)
    span.inputs[:0] = [value for key in _INPUTS if key not in unused for value in _recorded(attributes.get(key))]
    span.outputs[:0] = [value for key in _OUTPUTS if key not in unused for value in _recorded(attributes.get(key))]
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


def _seconds(time: Any, trace: str) -> float:
    """The JavaScript SDK has a time as its seconds and nanoseconds."""
    return timestamp_of(time[0] + time[1] / 1e9 if isinstance(time, list) else time, f"trace {trace}")


def _times(trace: str, start: Any, end: Any) -> tuple[float, float]:
    began = _seconds(start, trace)
    return began, max(began, _seconds(end, trace))


def _event_name(event: Json, attributes: Json) -> str:
    return str(first(event, "eventName", "event_name") or first(attributes, "event.name", "event") or event.get("name"))


def _otel_spans(item: Json, fields: Json) -> Iterator[Span]:
    """Read a span or a log record: of OTLP, Jaeger, Zipkin, ClickHouse, Phoenix, or an SDK's own JSON."""
    trace = str(fields["traceid"])
    columns = {key[11:]: value for key, value in item.items() if key.startswith("attributes.")}
    attributes = _attributes(item.get("attributes") or fields.get("spanattributes") or item.get("tags") or columns)
    parents = [each.get("spanID") for each in item.get("references") or () if each.get("refType") == "CHILD_OF"]
    span = Span(
        trace,
        str(first(fields, "spanid", "id") or ""),
        str(first(fields, "parentspanid", "parentid") or next(iter(parents), "")),
        _KINDS.get(str(fields.get("spankind")).lower(), "step"),
        str(first(fields, "name", "operationname", "spanname") or ""),
    )
    start = first(fields, "starttimeunixnano", "starttime", "timeunixnano", "observedtimeunixnano", "timestamp")
    end = first(fields, "endtimeunixnano", "endtime")
    if end is None and isinstance(start, int) and isinstance(item.get("duration"), int):
        end = start + item["duration"]
    span.start, span.end = _times(trace, start, end)
    status = item.get("status")
    code = first(status, "code", "status_code") if isinstance(status, dict) else fields.get("statuscode")
    span.failed = code in (2, "ERROR", "Error", "STATUS_CODE_ERROR")
    for event in [*_listed(first(item, "events", "span_events", "logs")), item]:
        own = attributes if event is item else _attributes(event.get("attributes") or event.get("fields"))
        body = unwrap_json(_plain(event.get("body")) or own.get("gen_ai.event.content"))
        if (name := _event_name(event, own)) in _EVENT_ROLES or name == "gen_ai.choice":
            span.events.append((name, body if isinstance(body, dict) else {"content": body} if body else own))
        elif isinstance(body, dict) and not body.keys().isdisjoint(("input", "output", *_INPUTS)):
            # AWS moves a span's content to a log record.
            if events := _moved_events(body):
                span.events += events
            else:
                span.inputs += _moved(body.get("input"))
                span.outputs += _moved(body.get("output"))
            attributes = _attributes(body) | attributes
        elif event is not item:
            attributes = own | attributes
    span.is_known = bool(span.events or span.inputs or any(key.startswith(_CONVENTIONS) for key in attributes))
    yield _describe(span, attributes)
    whole = [_recorded(attributes.get(key)) for key in ("langfuse.trace.input", "langfuse.trace.output")]
    if any(whole):
        yield Span(trace, f"trace {trace}", start=span.start, inputs=whole[0], outputs=whole[1], is_whole_trace=True)


def _messages_under(content: Any) -> list[Json]:
    return _listed(content.get("messages")) if isinstance(content, dict) else []


def _moved_events(body: Json) -> list[tuple[str, Json]]:
    """AWS puts each event that it moves in a message.

    It files a request's earlier replies and results by role, which loses their order. They are left out, since the
    spans that gave them have them too.
    """
    asked, said = (
        [(each.get("role"), each["content"]) for each in _messages_under(body.get(side)) if each.get("content")]
        for side in ("input", "output")
    )
    events = [(f"gen_ai.{role}.message", it) for role, it in asked if isinstance(it, dict) and "content" in it]
    from_user = [event for event in events if event[0] == "gen_ai.user.message"]
    choices = [("gen_ai.choice", it) for _, it in said if isinstance(it, dict) and "message" in it]
    return (from_user or events) + choices


def _moved(content: Any) -> list[Any]:
    """AWS puts each attribute that it moves in a message, also one that is itself a structure of messages."""
    inner = [python_value(unwrap_json(message.get("content"))) for message in _messages_under(content)]
    return [value for value in inner if isinstance(value, dict) and "content" not in value] or _recorded(content)


def _listed(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value := unwrap_json(value), list) else []


def _recorded(value: Any) -> list[Any]:
    """An input or output as a list of one or none. A text may have been stored as JSON, in quotes."""
    while isinstance(value, str) and value.startswith('"') and (text := json_or_text(value)) is not value:
        value = text
    return [] if value in (None, "", "null") else [value]


def _langfuse_span(fields: Json) -> Span:
    """Read a Langfuse trace or observation: in camel case from its API and pages, in snake case from blob storage."""
    is_trace = fields.get("type") not in _LANGFUSE_TYPES and not fields.get("traceid")
    trace = str(fields.get("traceid") or fields["id"])
    span = Span(trace, f"trace {trace}" if is_trace else str(fields["id"]), is_whole_trace=is_trace)
    span.parent, span.name = str(fields.get("parentobservationid") or ""), str(fields.get("name") or "")
    span.start, span.end = _times(trace, first(fields, "starttime", "timestamp"), fields.get("endtime"))
    span.inputs, span.outputs = _recorded(fields.get("input")), _recorded(fields.get("output"))
    if is_trace:
        return span
    span.kind, span.failed = _KINDS.get(str(fields.get("type")).lower(), "step"), fields.get("level") == "ERROR"
    metadata = _pairs(fields.get("metadata")) if not isinstance(fields.get("metadata"), list) else {}
    flat = {key[11:]: value for key, value in metadata.items() if key.startswith("attributes.")}
    return _describe(span, _attributes(metadata.get("attributes") or flat))


def _langsmith_span(fields: Json, parent: Span | None) -> Span:
    # The dotted order ends with the run's id, which the record of a run's end may leave out.
    run = str(first(fields, "id", "runid") or str(fields.get("dottedorder") or "").rpartition("Z")[2])
    run = run or f"with no id, number {next(_unnamed_runs)}"
    above = str(fields.get("parentrunid") or (parent.id if parent else ""))
    trace = str(fields.get("traceid") or (parent.trace if parent else above or run))
    span = Span(trace, run, above, _KINDS.get(str(fields.get("runtype")), "step"), str(fields.get("name") or ""))
    span.start, span.end = _times(trace, fields.get("starttime"), fields.get("endtime"))
    span.inputs, span.outputs = _recorded(fields.get("inputs")), _recorded(fields.get("outputs"))
    span.failed, span.is_prompt = bool(fields.get("error")), span.kind == "model"
    span.tool = span.name if span.kind == "tool" else ""
    # LangSmith puts a result that is not a mapping under "output".
    outputs = [unwrap_json(value) for value in span.outputs]
    span.outputs = [it["output"] if isinstance(it, dict) and it.keys() == {"output"} else it for it in outputs]
    return span


def _fields(item: Json) -> Json:
    """A record under names without case or underscores, since each export spells them in its own way."""
    fields = {key.removeprefix("context.").replace("_", "").lower(): value for key, value in item.items()}
    context, parent = first(fields, "context", "spancontext"), first(fields, "parent", "parentspancontext")
    if isinstance(context, dict) and (trace := first(context, "trace_id", "traceId")):
        fields |= {"traceid": trace, "spanid": first(context, "span_id", "spanId")}
    if isinstance(parent, dict) and (above := first(parent, "span_id", "spanId")):
        fields["parentid"] = above
    return fields


def _is_langfuse(fields: Json) -> bool:
    if "id" not in fields or "attributes" in fields:
        return False
    if fields.get("traceid"):
        return str(fields.get("type")) in _LANGFUSE_TYPES or "parentobservationid" in fields
    marks = {"projectid", "observations", "bookmarked", "htmlpath"}
    return not marks.isdisjoint(fields) and not {"input", "observations", "bookmarked"}.isdisjoint(fields)


def _is_otel(item: Json, fields: Json) -> bool:
    has_attributes = isinstance(item.get("tags"), dict) or any(key.startswith("attributes") for key in item)
    marks = {"starttimeunixnano", "timeunixnano", "observedtimeunixnano", "operationname", "spanattributes"}
    has_marks = not marks.isdisjoint(fields)
    return bool(fields.get("traceid")) and "spans" not in item and (has_attributes or has_marks)


def _is_an_envelope(key: str, value: Any) -> bool:
    """People nest spans under keys of their own, such as "children". A link to a span has its id too, but no name."""
    if key in _ENVELOPES:
        return isinstance(value, dict | list)
    if not (isinstance(value, list) and value and isinstance(value[0], dict) and "name" in value[0]):
        return False
    fields = _fields(value[0])
    return "runtype" in fields or "spanid" in fields or _is_langfuse(fields)


def may_hold_spans(names: Iterable[str]) -> bool:
    """A quick look at a record's keys, or a sheet's columns, since most records of a large log are no spans."""
    return any(name in _ENVELOPES or _KEY_OF_A_SPAN.search(name) for name in names)


def spans_in(value: Any, others: list[Any], parent: Span | None = None, trace: str = "") -> Iterator[Span]:
    """Yield every span in an export, however deep its envelopes are nested. Other records are added to `others`.

    A span inside a record of its `trace` need not name it again.
    """
    if isinstance(value, list):
        for item in value:
            yield from spans_in(item, others, parent, trace)
        return
    if not isinstance(value, dict):
        return
    fields = _fields(value)
    if trace and ("spanid" in fields or str(fields.get("type")) in _LANGFUSE_TYPES):
        fields["traceid"] = fields.get("traceid") or trace
        if parent and not parent.is_whole_trace and first(fields, "parentspanid", "parentid") is None:
            fields["parentid"] = parent.id
    inside = [key for key, item in value.items() if _is_an_envelope(key, item)]
    found: list[Span] = []
    if fields.get("runtype") or fields.get("dottedorder"):  # A run's end may be a record of its own, with no type.
        found = [parent := _langsmith_span(fields, parent)]
    elif _is_langfuse(fields):
        found = [parent := _langfuse_span(fields)]
    elif _is_otel(value, fields):
        found = list(_otel_spans(value, fields))
        parent = found[0]
    elif not inside:
        is_nested = "traceid" in fields and not {"parentid", "starttime", "startedat"}.isdisjoint(fields)
        if (is_nested or not _MARKS_OF_A_SPAN.isdisjoint(fields)) and "role" not in fields:
            raise NotRead
        others.append(value)
    if found:
        found[0].call_ids = call_ids_in([item for key, item in value.items() if key not in inside])
    yield from found
    trace = found[0].trace if found else str(fields.get("traceid") or trace)
    for key in inside:
        yield from spans_in(value[key], others, parent, trace)
