"""Writes one turn of an agent as each tracing tool exports it. The shapes follow each tool's documentation."""

import csv
import io
import json
from dataclasses import dataclass, field

from tests.transcripts import dialects
from tests.transcripts.dialects import assistant, user


@dataclass
class Step:
    """A span, before it is written in any format. A model's input is messages, and a tool's its arguments."""

    kind: str
    input: object = None
    output: object = None
    name: str = "work"
    parent: int | None = 0
    call_id: str = ""
    more: dict = field(default_factory=dict)


def run_of(typed, steps, answer, *, tools=True, root=True):
    """The spans of a turn that makes these steps of calls. The first is the agent's, with an input if `root`."""
    messages = [{"role": "system", "content": "Be kind"}, user("Hello"), assistant("Hi there"), user(typed)]
    spans = [Step("agent", typed if root else None, answer if root else None, parent=None)]
    for calls in steps:
        asked, *results = dialects.chat(calls)
        spans.append(Step("model", messages, asked))
        spans += [Step("tool", call.args, call.result, call.tool, call_id=call.id) for call in calls if tools]
        messages = [*messages, asked, *results]
    return [*spans, Step("model", messages, assistant(answer))]


def _text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _flat(prefix, value):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in _flat(f"{prefix}.{key}", item).items()}


def _with_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "tool_call", "id": it["id"], **it["function"]} for it in message.get("tool_calls", ())]
    return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}


def genai(step):
    if step.kind == "tool":
        call = {"arguments": _text(step.input), "result": _text(step.output), "id": step.call_id}
        return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.name} | _flat(
            "gen_ai.tool.call", call
        )
    if step.kind == "agent":
        asked, said = [user(step.input)] * bool(step.input), [assistant(step.output)] * bool(step.output)
    else:
        asked, said = step.input, [step.output]
    messages = {"input.messages": asked, "output.messages": said}
    return {"gen_ai.operation.name": {"agent": "invoke_agent", "model": "chat"}[step.kind]} | {
        f"gen_ai.{key}": json.dumps(list(map(_with_parts, value))) for key, value in messages.items() if value
    }


def genai_indexed(step):
    if step.kind != "model":
        return genai(step)
    return _flat("gen_ai.prompt", step.input) | _flat("gen_ai.completion", [step.output])


def openinference(step):
    kind = {"openinference.span.kind": {"agent": "AGENT", "model": "LLM", "tool": "TOOL"}[step.kind]}
    if step.kind != "model":
        return kind | {"input.value": _text(step.input), "output.value": _text(step.output)}

    def wrapped(message):
        return {"message": message | {"tool_calls": [{"tool_call": it} for it in message.get("tool_calls", ())]}}

    asked = _flat("llm.input_messages", list(map(wrapped, step.input)))
    return kind | asked | _flat("llm.output_messages", [wrapped(step.output)])


def vercel(step):
    if step.kind == "tool":
        call = {"name": step.name, "id": step.call_id, "args": _text(step.input), "result": _text(step.output)}
        return {"ai.operationId": "ai.toolCall"} | _flat("ai.toolCall", call)
    if step.kind == "agent":
        prompt = step.input and json.dumps({"prompt": step.input})
        return {"ai.operationId": "ai.generateText", "ai.prompt": prompt, "ai.response.text": step.output}
    calls = [
        {"toolCallId": call["id"], "toolName": call["function"]["name"], "input": call["function"]["arguments"]}
        for call in step.output.get("tool_calls", ())
    ]
    reply = {"ai.response.text": step.output["content"], "ai.response.toolCalls": json.dumps(calls)}
    return {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": _text(step.input)} | reply


def adk(step):
    def content(message):
        if message["role"] == "tool":
            result = {"id": message["tool_call_id"], "response": json.loads(message["content"])}
            return {"role": "user", "parts": [{"function_response": result}]}
        calls = [
            {"id": it["id"], "name": it["function"]["name"], "args": json.loads(it["function"]["arguments"])}
            for it in message.get("tool_calls", ())
        ]
        parts = [{"function_call": call} for call in calls] or [{"text": message["content"]}]
        return {"role": "user" if message["role"] == "user" else "model", "parts": parts}

    if step.kind == "agent":
        return {"gen_ai.operation.name": "invoke_agent"}
    if step.kind == "tool":
        values = {"tool_call_args": step.input, "tool_response": step.output, "llm_request": {}, "llm_response": {}}
    else:
        asked = [content(message) for message in step.input if message["role"] != "system"]
        values = {"llm_request": {"contents": asked}, "llm_response": {"content": content(step.output)}}
    return {f"gcp.vertex.agent.{key}": json.dumps(value) for key, value in values.items()}


def langfuse_sdk(step):
    values = {"type": step.kind.replace("model", "generation"), "input": _text(step.input)}
    return _flat("langfuse.observation", values | {"output": _text(step.output)})


CONVENTIONS = [genai, genai_indexed, openinference, vercel, adk, langfuse_sdk]


def _placed(steps):
    """Each step with its id, its parent's, and its start and end as seconds of one minute."""
    for at, step in enumerate(steps):
        parent = None if step.parent is None else f"s{step.parent}"
        yield step, f"s{at}", parent, at, 59 if step.parent is None else at + 1


def _attributes(step, convention):
    return {key: value for key, value in (convention(step) | step.more).items() if value is not None}


def _time(second):
    return f"2026-03-05 10:00:{second:02}.000000"


def otlp(steps, convention, trace="ab"):
    spans = [
        {"traceId": trace, "spanId": id, "parentSpanId": parent or "", "name": step.name}
        | {"startTimeUnixNano": f"17700000{start:02}000000000", "endTimeUnixNano": f"17700000{end:02}000000000"}
        | {"attributes": [{"key": k, "value": {"stringValue": v}} for k, v in _attributes(step, convention).items()]}
        for step, id, parent, start, end in _placed(steps)
    ]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]})


def jaeger(steps, convention):
    spans = [
        {"traceID": "ab", "spanID": id, "operationName": step.name, "startTime": (1770000000 + start) * 10**6}
        | {"duration": (end - start) * 10**6, "references": [{"refType": "CHILD_OF", "spanID": parent}] * bool(parent)}
        | {"tags": [{"key": k, "type": "string", "value": v} for k, v in _attributes(step, convention).items()]}
        for step, id, parent, start, end in _placed(steps)
    ]
    return json.dumps({"data": [{"traceID": "ab", "spans": spans[::-1], "processes": {}}]})


def console(steps, convention):
    spans = [
        {"name": step.name, "context": {"trace_id": "0xab", "span_id": id}, "parent_id": parent}
        | {"start_time": _time(start), "end_time": _time(end), "attributes": _attributes(step, convention)}
        for step, id, parent, start, end in _placed(steps)
    ]
    return "\n".join(json.dumps(span, indent=4) for span in spans[::-1])


def javascript(steps, convention):
    spans = [
        {"name": step.name, "spanContext": {"traceId": "ab", "spanId": id}, "parentSpanContext": {"spanId": parent}}
        | {"startTime": [1770000000, start * 10**6], "endTime": [1770000000, end * 10**6]}
        | {"attributes": _attributes(step, convention)}
        for step, id, parent, start, end in _placed(steps)
    ]
    return json.dumps(spans[::-1])


def clickhouse(steps, convention):
    return _lines(
        [
            {"TraceId": "ab", "SpanId": id, "ParentSpanId": parent or "", "SpanName": step.name}
            | {"Timestamp": _time(start), "SpanAttributes": _attributes(step, convention)}
            for step, id, parent, start, _ in _placed(steps)
        ]
    )


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records[::-1])


def _sheet(records):
    writer = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(key for row in records for key in row)))
    writer.writeheader()
    writer.writerows({key: _text(value) for key, value in record.items()} for record in records)
    return text.getvalue()


def _observations(steps):
    return [
        {"id": id, "trace_id": "ab", "project_id": "p", "parent_observation_id": parent, "name": step.name}
        | {"type": step.kind.replace("model", "generation").upper(), "start_time": _time(start), "end_time": _time(end)}
        | {"input": json.dumps(step.input), "output": json.dumps(step.output)}
        for step, id, parent, start, end in _placed(steps)
    ]


def _in_camel_case(record):
    return {key[0] + key.title().replace("_", "")[1:]: value for key, value in record.items()}


def langfuse_api(steps):
    trace = {"id": "ab", "projectId": "p", "input": steps[0].input, "output": steps[0].output}
    return json.dumps(trace | {"observations": list(map(_in_camel_case, _observations(steps)))[::-1]})


def langfuse_blob(steps):
    return _lines(_observations(steps))


def langfuse_csv(steps):
    return _sheet(list(map(_in_camel_case, _observations(steps))))


def _runs(steps):
    def given(step):
        return {"agent": step.input and {"question": step.input}, "model": {"messages": step.input}}

    return [
        {"id": id, "trace_id": "s0", "parent_run_id": parent, "name": step.name, "dotted_order": id}
        | {"run_type": {"agent": "chain", "model": "llm"}.get(step.kind, "tool"), "start_time": _time(start)}
        | {"inputs": given(step).get(step.kind, step.input), "end_time": _time(end)}
        | {"outputs": {"choices": [{"message": step.output}]} if step.kind == "model" else {"output": step.output}}
        for step, id, parent, start, end in _placed(steps)
    ]


def langsmith(steps):
    return _lines(_runs(steps))


def langsmith_tree(steps):
    root, *others = _runs(steps)
    return json.dumps(root | {"child_runs": others})


def langsmith_patches(steps):
    starts = [{key: run[key] for key in run if key not in ("outputs", "end_time")} for run in _runs(steps)]
    ends = [{key: run[key] for key in run if key not in ("inputs", "run_type", "start_time")} for run in _runs(steps)]
    return _lines(starts + ends)


def _frame(steps):
    return [
        {"context.trace_id": "ab", "context.span_id": id, "parent_id": parent, "name": step.name}
        | {"start_time": _time(start), "end_time": _time(end)}
        | {f"attributes.{key}": value for key, value in _attributes(step, openinference).items()}
        for step, id, parent, start, end in _placed(steps)
    ]


def phoenix(steps):
    return _lines(_frame(steps))


def phoenix_csv(steps):
    return _sheet(_frame(steps))


EXPORTS = {
    **{
        f"{envelope.__name__}-{each.__name__}.json": lambda steps, envelope=envelope, each=each: envelope(steps, each)
        for envelope in (otlp, jaeger, console, javascript)
        for each in CONVENTIONS
    },
    "clickhouse.jsonl": lambda steps: clickhouse(steps, genai),
    **{f"{each.__name__}.json": each for each in (langfuse_api, langsmith_tree)},
    **{f"{each.__name__}.jsonl": each for each in (langfuse_blob, langsmith, langsmith_patches, phoenix)},
    **{f"{each.__name__}.csv": each for each in (langfuse_csv, phoenix_csv)},
}
"""Each way to write steps, by the name of its file."""
