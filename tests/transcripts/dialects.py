"""Writes one step of an agent, with its calls and their results, as each provider and framework does."""

import json
import random

from proctor.transcripts.transcript import ToolCall

TOOLS = ["find_order", "issue_refund", "call", "result", "mcp__shop__look"]
VALUES = [7, "seven", "", None, True, [1, 2], {"type": "text", "tool_calls": ["inside"]}, 'é"\n']


def some_calls(chance: random.Random, ids: str) -> list[ToolCall]:
    """Up to three calls, whose ids are "unique", "reused" in every step, or "missing"."""
    return [
        ToolCall(
            chance.choice(TOOLS),
            {key: chance.choice(VALUES) for key in chance.sample(["id", "name", "input"], chance.randrange(3))},
            {"found": chance.randrange(10**6)},
            id={"unique": f"call_{chance.getrandbits(64):x}", "reused": f"c{n}", "missing": ""}[ids],
        )
        for n in range(chance.randint(1, 3))
    ]


def _function(call):
    return {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": json.dumps(call.args)}}


def chat(calls):
    results = [{"role": "tool", "tool_call_id": it.id, "content": json.dumps(it.result)} for it in calls]
    return [{"role": "assistant", "content": None, "tool_calls": list(map(_function, calls))}, *results]


def responses(calls):
    asked = [{"type": "function_call", "call_id": it.id, **_function(it)["function"]} for it in calls]
    results = [{"type": "function_call_output", "call_id": it.id, "output": json.dumps(it.result)} for it in calls]
    return [{"type": "reasoning", "summary": []}, *asked, *results]


def anthropic(calls):
    asked = [{"type": "tool_use", "id": it.id, "name": it.tool, "input": it.args} for it in calls]
    results = [{"type": "tool_result", "tool_use_id": it.id, "content": json.dumps(it.result)} for it in calls]
    thinking = {"type": "thinking", "thinking": "Hm."}
    return [{"role": "assistant", "content": [thinking, *asked]}, {"role": "user", "content": results}]


def gemini(calls):
    asked = [{"functionCall": {"id": it.id, "name": it.tool, "args": it.args}, "text": None} for it in calls]
    results = [{"function_response": {"id": it.id, "name": it.tool, "response": it.result}} for it in calls]
    return [{"role": "model", "parts": asked}, {"role": "user", "parts": results}]


def bedrock(calls):
    asked = [{"toolUse": {"toolUseId": it.id, "name": it.tool, "input": it.args}} for it in calls]
    results = [{"toolResult": {"toolUseId": it.id, "content": [{"json": it.result}]}} for it in calls]
    return [{"role": "assistant", "content": asked}, {"role": "user", "content": results}]


def opentelemetry(calls):
    asked = [{"type": "tool_call", "id": it.id, "name": it.tool, "arguments": it.args} for it in calls]
    results = [{"type": "tool_call_response", "id": it.id, "response": it.result} for it in calls]
    return [{"role": "assistant", "parts": asked}, {"role": "tool", "parts": results}]


def vercel(calls):
    names = [{"toolCallId": it.id, "toolName": it.tool} for it in calls]
    asked = [{"type": "tool-call", "input": it.args} | name for it, name in zip(calls, names, strict=True)]
    results = [
        {"type": "tool-result", "output": {"type": "json", "value": it.result}} | name
        for it, name in zip(calls, names, strict=True)
    ]
    return [{"role": "assistant", "content": asked}, {"role": "tool", "content": results}]


def vercel_ui(calls):
    parts = [
        {"type": f"tool-{it.tool}", "toolCallId": it.id, "state": "output-available"}
        | {"input": it.args, "output": it.result}
        for it in calls
    ]
    return [{"id": "m", "role": "assistant", "parts": [{"type": "step-start"}, *parts]}]


def _invocations(calls):
    return [
        {"state": "result", "toolCallId": it.id, "toolName": it.tool, "args": it.args, "result": it.result}
        for it in calls
    ]


def vercel_ui_4(calls):
    parts = [{"type": "tool-invocation", "toolInvocation": each} for each in _invocations(calls)]
    return [{"role": "assistant", "content": "", "parts": parts, "toolInvocations": _invocations(calls)}]


def mastra(calls):
    [message] = vercel_ui_4(calls)
    body = {"format": 2, "parts": message["parts"], "toolInvocations": message["toolInvocations"]}
    return [{"role": "assistant", "content": body}]


def langchain(calls):
    fields = {
        "content": anthropic(calls)[0]["content"],
        "tool_calls": [{"type": "tool_call", "id": it.id, "name": it.tool, "args": it.args} for it in calls],
        "additional_kwargs": {"tool_calls": list(map(_function, calls))},
    }
    results = [{"type": "tool", "id": "m", "tool_call_id": it.id, "content": json.dumps(it.result)} for it in calls]
    return [{"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": fields}, *results]


def pydantic_ai(calls):
    names = [{"tool_call_id": it.id, "tool_name": it.tool} for it in calls]
    asked = [{"part_kind": "tool-call", "args": it.args} | name for it, name in zip(calls, names, strict=True)]
    results = [{"part_kind": "tool-return", "content": it.result} | name for it, name in zip(calls, names, strict=True)]
    return [{"kind": "response", "parts": asked}, {"kind": "request", "parts": results}]


DIALECTS = [chat, responses, anthropic, gemini, bedrock, opentelemetry, vercel, vercel_ui, vercel_ui_4, mastra]
DIALECTS += [langchain, pydantic_ai]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def done(calls):
    """What matters of each call, to compare."""
    return [(call.tool, call.args, call.result) for call in calls]
