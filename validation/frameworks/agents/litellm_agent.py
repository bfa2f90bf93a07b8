"""A bare tool loop on LiteLLM: blocking on OpenAI's protocol, and async and streamed on Anthropic's."""

import json

import litellm
from shop import INSTRUCTIONS, TOOLS

MAX_STEPS = 4
GIVING_UP = "Sorry, I could not find out."
FUNCTIONS = {function.__name__: function for function in TOOLS}
JSON_TYPES = {int: "integer", str: "string"}


def describe(function) -> dict:
    properties = {
        name: {"type": JSON_TYPES[kind]} for name, kind in function.__annotations__.items() if name != "return"
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    summary = function.__doc__.splitlines()[0]
    return {
        "type": "function",
        "function": {"name": function.__name__, "description": summary, "parameters": parameters},
    }


SCHEMAS = [describe(function) for function in TOOLS]


def opening(question: str) -> list:
    return [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]


def run_tool(call) -> dict:
    try:
        result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
    except LookupError as error:
        result = {"error": str(error)}
    return {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}


def answer(question: str) -> str:
    messages = opening(question)
    for _ in range(MAX_STEPS):
        reply = litellm.completion("openai/gpt-4o-mini", messages, tools=SCHEMAS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages += [reply, *map(run_tool, reply.tool_calls)]
    return GIVING_UP


async def answer_streamed(question: str) -> str:
    messages = opening(question)
    for _ in range(MAX_STEPS):
        stream = await litellm.acompletion("anthropic/claude-haiku-4-5", messages, tools=SCHEMAS, stream=True)
        reply = litellm.stream_chunk_builder([chunk async for chunk in stream]).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages += [reply, *map(run_tool, reply.tool_calls)]
    return GIVING_UP
