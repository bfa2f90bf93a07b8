"""One shop assistant, written for every kind of agent. Its input is the script that its model follows.

A script is JSON: a list of steps. A step is text, "raise", "hang", or a list of [tool, arguments].
"""

import json
import sys

from proctor import api

SHOP = '''
import asyncio, json, pathlib

def find_order(order_id: int) -> dict:
    """Look up an order."""
    if order_id < 0:
        raise LookupError("no such order")
    return {"arrives": "Tuesday"}

def send_email(to: str) -> str:
    """Send an email."""
    with pathlib.Path("outbox.txt").open("a") as outbox:
        outbox.write(to + "\\n")
    return "sent"

async def next_step(script, done):
    step = json.loads(script)[done]
    if step == "raise":
        raise RuntimeError("the model fell over")
    if step == "hang":
        await asyncio.sleep(60)
    return step
'''

PYDANTIC_AI = """
from pydantic_ai import Agent, ModelRetry, Tool
from pydantic_ai.messages import *
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
import functools, shop

async def scripted(messages, info):
    asked = [(at, p.content) for at, m in enumerate(messages) for p in m.parts if p.part_kind == "user-prompt"]
    start, text = asked[-1]
    done = sum(m.kind == "response" for m in messages[start:])
    step = await shop.next_step(text, done)
    parts = [TextPart(step)] if isinstance(step, str) else [ToolCallPart(name, args) for name, args in step]
    return ModelResponse(parts, usage=RequestUsage(input_tokens=10, output_tokens=5))

@functools.wraps(shop.find_order)
def find_order(order_id):
    try:
        return shop.find_order(order_id)
    except LookupError as error:
        raise ModelRetry(str(error))

def refund(order_id: int) -> str:
    return shop.send_email("refunded")

async def delegate(script: str) -> str:
    return (await helper.run(script)).output

model = FunctionModel(scripted)
helper = Agent(model, tools=[shop.send_email])
tools = [find_order, shop.send_email, delegate, Tool(refund, requires_approval=True)]
agent = Agent(model, instructions="OLD PROMPT", tools=tools)

async def wrapper(input):
    return await agent.run(input)
"""

OPENAI_AGENTS = """
from uuid import uuid4
from agents import Agent, Runner, Usage, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
import shop

async def scripted(call):
    items = [{"role": "user", "content": call.input}] if isinstance(call.input, str) else call.input
    start = [at for at, item in enumerate(items) if item.get("role") == "user"][-1]
    done = len({item["call_id"].split("-")[0] for item in items[start:] if "call_id" in item})
    step, turn = await shop.next_step(items[start]["content"], done), uuid4().hex
    if isinstance(step, str):
        output = [assistant_message(step)]
    else:
        output = [function_call(name, args, call_id=f"{turn}-{n}") for n, (name, args) in enumerate(step)]
    return ModelStep(output, Usage(1, 10, output_tokens=5, total_tokens=15))

@function_tool(needs_approval=True)
def refund(order_id: int) -> str:
    return shop.send_email("refunded")

@function_tool
async def delegate(script: str) -> str:
    return (await Runner.run(helper, script)).final_output

model = ScriptedModel([ModelStep.respond(scripted)] * 200)
helper = Agent("helper", model=model, tools=[function_tool(shop.send_email)])
tools = [function_tool(shop.find_order), function_tool(shop.send_email), delegate, refund]
agent = Agent("shop", instructions="OLD PROMPT", model=model, tools=tools)

async def wrapper(input):
    return await Runner.run(agent, input)
"""

LANGCHAIN = """
from uuid import uuid4
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, ToolException, tool
import shop

class Scripted(BaseChatModel):
    _llm_type = property(lambda self: "scripted")
    _generate = lambda *_, **__: None

    def bind_tools(self, tools, **_):
        return self.bind(tools=tools)

    async def _agenerate(self, messages, *_, **__):
        start = [at for at, message in enumerate(messages) if message.type == "human"][-1]
        step = await shop.next_step(messages[start].content, sum(m.type == "ai" for m in messages[start:]))
        calls = [] if isinstance(step, str) else [{"name": n, "args": a, "id": uuid4().hex} for n, a in step]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        message = AIMessage("" if calls else step, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])

@tool
def find_order(order_id: int) -> dict:
    "Look up an order."
    try:
        return shop.find_order(order_id)
    except LookupError as error:
        raise ToolException(str(error))

find_order.handle_tool_error = True

@tool
def refund(order_id: int) -> str:
    "Refund an order."
    return shop.send_email("refunded")

@tool
async def delegate(script: str) -> str:
    "Ask a helper."
    return (await helper.ainvoke({"messages": [script]}))["messages"][-1].content

model = Scripted()
helper = create_agent(model, [shop.send_email])
tools = [find_order, shop.send_email, delegate, refund]
agent = create_agent(model, tools, system_prompt="OLD PROMPT", middleware=[HumanInTheLoopMiddleware({"refund": True})])

async def wrapper(input):
    return await agent.ainvoke({"messages": [input]})
"""

LOOP = """
import json, shop

TOOLS = {"find_order": shop.find_order, "send_email": shop.send_email}

async def messages_for(input, stubs={}):
    for done in range(50):
        step = await shop.next_step(input, done)
        if isinstance(step, str):
            yield {"role": "assistant", "content": step}
            return
        calls = [{"id": str(n), "function": {"name": t, "arguments": json.dumps(a)}} for n, (t, a) in enumerate(step)]
        yield {"role": "assistant", "tool_calls": calls}
        for n, (name, args) in enumerate(step):
            try:
                result = stubs[name] if name in stubs else TOOLS[name](**args)
            except LookupError as error:
                result = f"Error: {error}"
            yield {"role": "tool", "tool_call_id": str(n), "content": json.dumps(result)}
"""

FUNCTION = (
    LOOP
    + """
from proctor.transcripts.answers import as_transcript

async def agent(input, context):
    messages = []
    async for message in messages_for(input):
        messages.append(message)
        context.partial = as_transcript(messages)
    return messages
"""
)

COMMAND = (
    LOOP
    + """
import asyncio, sys

async def serve(request):
    if request["type"] == "tools":
        return {"tools": list(TOOLS)}
    print("a line of the log")
    async for message in messages_for(request["input"], request["stubs"]):
        print(json.dumps(message), flush=True)
    return {"done": True}

for line in sys.stdin:
    print(json.dumps(asyncio.run(serve(json.loads(line)))), flush=True)
"""
)

FRAMEWORKS = {"pydantic-ai": PYDANTIC_AI, "openai-agents": OPENAI_AGENTS, "langchain": LANGCHAIN}
KINDS = {
    **{name: (source, 'entry = "bot:agent"') for name, source in FRAMEWORKS.items()},
    "function": (FUNCTION, 'entry = "bot:agent"\ntools = "bot:TOOLS"'),
    "command": (COMMAND, f'command = [{json.dumps(sys.executable)}, "-B", "bot.py"]\nsupports = ["stubs"]'),
}

FIND = ["find_order", {"order_id": 7}]
EMAIL = ["send_email", {"to": "ann"}]
REFUND = ["refund", {"order_id": 7}]


def script(*steps):
    return json.dumps(steps)


def open_shop(workspace, kind, config="", source="", table=None):
    workspace.write("shop.py", SHOP)
    workspace.write("bot.py", KINDS[kind][0] + source)
    workspace.write("proctor.toml", f"[agents.bot]\n{table or KINDS[kind][1]}\n{config}")


def run_cases(workspace, suite=None, **cases):
    """Run each case once, and return its trial by id."""
    workspace.write("evals/main.yaml", {**(suite or {}), "cases": [{"id": id, **case} for id, case in cases.items()]})
    api.run(workspace.root, runs=1)
    return {id: api.show(workspace.root, f"main/{id}")[0] for id in cases}


def statuses(trials):
    return {id: trial.outcome.status for id, trial in trials.items()}


def assert_passed(trials):
    others = {id: t.fault or t.outcome.reason for id, t in trials.items() if t.outcome.status != "passed"}
    assert not others, others


def outbox(workspace):
    return workspace.read("outbox.txt").split() if (workspace.root / "outbox.txt").exists() else []
