"""Finds the spans in each tool's export of traces."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from proctor.curate.messages import timestamp_of
from proctor.curate.payloads import unwrap_json
from proctor.curate.spans import (
    CONVENTIONS,
    INPUTS,
    KINDS,
    Span,
    attributes_in,
    call_ids_in,
    describe,
    pairs_in,
    plain,
    recorded,
)
from proctor.transcripts.calls import python_value
from proctor.transcripts.parts import Json, first

FORMATS_READ = (
    "OpenTelemetry (OTLP, Jaeger or console JSON) with the attributes of GenAI, OpenInference, Google ADK, Langfuse "
    "or the Vercel AI SDK; exports of Langfuse and Phoenix; LangSmith runs; Google ADK eval sets; and logs of messages"
)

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
_MARKS_OF_A_SPAN = frozenset({"spanid", "parentspanid", "rootspanid", "spanparents", "parentrunid", "opname"})
_unnamed_runs = count(1)


class NotRead(Exception):
    """A record is a span of a format that is not read."""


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
    attributes = attributes_in(item.get("attributes") or fields.get("spanattributes") or item.get("tags") or columns)
    parents = [each.get("spanID") for each in item.get("references") or () if each.get("refType") == "CHILD_OF"]
    span = Span(
        trace,
        str(first(fields, "spanid", "id") or ""),
        str(first(fields, "parentspanid", "parentid") or next(iter(parents), "")),
        KINDS.get(str(fields.get("spankind")).lower(), "step"),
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
        own = attributes if event is item else attributes_in(event.get("attributes") or event.get("fields"))
        body = unwrap_json(plain(event.get("body")) or own.get("gen_ai.event.content"))
        if (name := _event_name(event, own)) in _EVENT_ROLES or name == "gen_ai.choice":
            span.events.append((name, body if isinstance(body, dict) else {"content": body} if body else own))
        elif isinstance(body, dict) and not body.keys().isdisjoint(("input", "output", *INPUTS)):
            # AWS moves a span's content to a log record.
            if events := _moved_events(body):
                span.events += events
            else:
                span.inputs += _moved(body.get("input"))
                span.outputs += _moved(body.get("output"))
            attributes = attributes_in(body) | attributes
        elif event is not item:
            attributes = own | attributes
    span.is_known = bool(span.events or span.inputs or any(key.startswith(CONVENTIONS) for key in attributes))
    yield describe(span, attributes)
    whole = [recorded(attributes.get(key)) for key in ("langfuse.trace.input", "langfuse.trace.output")]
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
    return [value for value in inner if isinstance(value, dict) and "content" not in value] or recorded(content)


def _listed(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value := unwrap_json(value), list) else []


def _langfuse_span(fields: Json) -> Span:
    """Read a Langfuse trace or observation: in camel case from its API and pages, in snake case from blob storage."""
    is_trace = fields.get("type") not in _LANGFUSE_TYPES and not fields.get("traceid")
    trace = str(fields.get("traceid") or fields["id"])
    span = Span(trace, f"trace {trace}" if is_trace else str(fields["id"]), is_whole_trace=is_trace)
    span.parent, span.name = str(fields.get("parentobservationid") or ""), str(fields.get("name") or "")
    span.start, span.end = _times(trace, first(fields, "starttime", "timestamp"), fields.get("endtime"))
    span.inputs, span.outputs = recorded(fields.get("input")), recorded(fields.get("output"))
    if is_trace:
        return span
    span.kind, span.failed = KINDS.get(str(fields.get("type")).lower(), "step"), fields.get("level") == "ERROR"
    metadata = pairs_in(fields.get("metadata")) if not isinstance(fields.get("metadata"), list) else {}
    flat = {key[11:]: value for key, value in metadata.items() if key.startswith("attributes.")}
    return describe(span, attributes_in(metadata.get("attributes") or flat))


def _langsmith_span(fields: Json, parent: Span | None) -> Span:
    # The dotted order ends with the run's id, which the record of a run's end may leave out.
    run = str(first(fields, "id", "runid") or str(fields.get("dottedorder") or "").rpartition("Z")[2])
    run = run or f"with no id, number {next(_unnamed_runs)}"
    above = str(fields.get("parentrunid") or (parent.id if parent else ""))
    trace = str(fields.get("traceid") or (parent.trace if parent else above or run))
    span = Span(trace, run, above, KINDS.get(str(fields.get("runtype")), "step"), str(fields.get("name") or ""))
    span.start, span.end = _times(trace, fields.get("starttime"), fields.get("endtime"))
    span.inputs, span.outputs = recorded(fields.get("inputs")), recorded(fields.get("outputs"))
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
