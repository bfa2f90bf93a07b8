"""How long `proctor gate` takes on main's kept answers, beside a live gate. Times are of the whole process.

    python -m benchmarks.reuse_speed replay --agent {client,role} [--cases 1000]
    python -m benchmarks.reuse_speed slow-tools --model-seconds 0.05 [--cases 24]

The agent makes three requests in a trial, with a tool call after each of the first two. Main has five trials a case.
"""

import argparse
import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple
from uuid import uuid4

from aiohttp import web

from benchmarks.loopback import serving
from benchmarks.repository import Repository, children_processor_seconds

TRIALS, REQUESTS, CONCURRENCY, LIVE_SECONDS = 5, 3, 8, 0.5
STEPS = ("find_order", "track_parcel")

TOOLS = '''\
import asyncio, os

PROMPT = "You help the customers of a shop. " + "Look things up before you answer, and be brief. " * 40


async def work(order):
    if os.environ["SLOW_TOOLS"]:
        await asyncio.sleep(0.2 + 0.2 * (order % 5))


async def find_order(order: int) -> str:
    """Find an order."""
    await work(order)
    return f"Order {order} has been sent."


async def track_parcel(order: int) -> str:
    """Say where an order's parcel is."""
    await work(order)
    return "It is due on Tuesday."
'''
ON_CLIENT = """
import json
from openai import AsyncOpenAI

client = AsyncOpenAI(api_key="none")
TOOLS = {tool.__name__: tool for tool in (find_order, track_parcel)}
INPUT = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
SCHEMAS = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": INPUT}}
    for name, tool in TOOLS.items()
]


async def answer(question):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while True:
        completion = await client.chat.completions.create(model="small", messages=messages, tools=SCHEMAS)
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = await TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
ON_ROLE = """
from proctor import Message

TOOLS = {tool.__name__: tool for tool in (find_order, track_parcel)}


async def answer(question, context):
    model, messages = context.model(), [Message("user", question)]
    while True:
        reply = await model.chat(messages, system=PROMPT, tools=list(TOOLS.values()))
        if not reply.calls:
            return reply.text
        messages.append(reply.message)
        for call in reply.calls:
            call.result = await TOOLS[call.tool](**call.args)
"""
CONFIG = """\
[agents.shop]
entry = "bot:answer"
tools = ["find_order", "track_parcel"]
"""
ROLE = '[providers.local]\nprotocol = "openai"\nbase_url = "{url}"\n[roles]\nagent = "local:small"\n'

HARMFUL = "Every reply is cut short"
EDITS = {
    "Untouched": ("work(", "wait_for("),
    "Every case's first tool returns more": ("has been sent", "has been packed and sent"),
    "Every case's last tool returns more": ("on Tuesday", "on Tuesday morning"),
    "The prompt is reworded": ("be brief", "keep it short"),
    HARMFUL: ("return reply.text", "return reply.text[:9]"),
}


class Model:
    """Calls each tool in turn, and then repeats the last result."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.requests = 0

    async def handle(self, request: web.Request) -> web.Response:
        self.requests += 1
        _, question, *history = (await request.json())["messages"]
        await asyncio.sleep(self.seconds)
        if left := STEPS[len(history) // 2 :]:
            arguments = json.dumps({"order": int(question["content"].split()[-1])})
            call = {
                "id": f"call_{uuid4().hex}",
                "type": "function",
                "function": {"name": left[0], "arguments": arguments},
            }
            choice = {"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        else:
            choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": history[-1]["content"]}}
        usage = {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}
        completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "small", "usage": usage}
        return web.json_response(completion | {"choices": [{"index": 0, **choice}]})


class Timed(NamedTuple):
    seconds: float
    processor_seconds: float
    requests: int


class Shop(NamedTuple):
    repository: Repository
    model: Model
    source: str
    variables: dict[str, str]

    def gate(self, edit: str, *options: str) -> Timed:
        self.repository.propose({"bot.py": self.source.replace(*EDITS[edit])})
        self.model.requests, began, used = 0, perf_counter(), children_processor_seconds()
        gate = self.repository.proctor("gate", *options, **self.variables)
        if gate.returncode != (edit == HARMFUL):
            raise RuntimeError(f"The verdict is wrong:\n{gate.stdout}")
        return Timed(perf_counter() - began, children_processor_seconds() - used, self.model.requests)


@contextmanager
def recorded_shop(agent: str, cases: int, model_seconds: float, *, has_slow_tools: bool) -> Iterator[Shop]:
    model, source = Model(model_seconds), TOOLS + (ON_ROLE if agent == "role" else ON_CLIENT)
    expect = {"calls": list(STEPS), "contains": ["Tuesday"]}
    suite = {"cases": [{"id": f"order-{n}", "input": f"Track order {n}", "expect": expect} for n in range(cases)]}
    with TemporaryDirectory() as folder, serving(model.handle) as url:
        repository = Repository(Path(folder, "project"))
        config = CONFIG + (ROLE.format(url=f"{url}/v1") if agent == "role" else "")
        repository.commit({"proctor.toml": config, "bot.py": source, "evals/orders.json": suite})
        variables = {"OPENAI_BASE_URL": f"{url}/v1", "SLOW_TOOLS": "1" if has_slow_tools else ""}
        # Trials that mostly wait can be recorded many at once, and still take as long as they would alone.
        repository.record(f"--runs={TRIALS}", f"--concurrency={40 if has_slow_tools else CONCURRENCY}", **variables)
        yield Shop(repository, model, source, variables)


def time_replay(options: argparse.Namespace) -> None:
    with recorded_shop(options.agent, options.cases, 0, has_slow_tools=False) as shop:
        report = shop.repository.root.with_name("report.json")
        timed = min(shop.gate("Untouched", f"--json={report}") for _ in range(options.repeats))
        reused = json.loads(report.read_bytes())["model_requests"]["reused"]
    live = options.cases * REQUESTS * LIVE_SECONDS / CONCURRENCY
    print(f"{reused:,} answers reused, {timed.requests} requests sent")
    print(f"{timed.seconds:.1f} s, with {timed.processor_seconds:.1f} s of processor time")
    print(f"{timed.seconds / live:.1%} of the {live:.1f} s that a live round waits for its model (target: 10%)")


def time_slow_tools(options: argparse.Namespace) -> None:
    print("| Change | Seconds | Requests | Seconds, `--fresh` | Requests, `--fresh` |\n|---|--:|--:|--:|--:|")
    with recorded_shop("role", options.cases, options.model_seconds, has_slow_tools=True) as shop:
        for edit in EDITS:
            gates = shop.gate(edit), shop.gate(edit, "--fresh")
            print(f"| {edit} | {' | '.join(f'{one.seconds:.1f} | {one.requests}' for one in gates)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    replay = commands.add_parser("replay", help="a refactor, with instant tools")
    replay.add_argument("--agent", choices=("client", "role"), required=True)
    replay.add_argument("--cases", type=int, default=1000)
    replay.add_argument("--repeats", type=int, default=2, help="the best is shown")
    replay.set_defaults(run=time_replay)
    slow = commands.add_parser("slow-tools", help="five changes, with tools of 0.2 to 1 s")
    slow.add_argument("--model-seconds", type=float, required=True)
    slow.add_argument("--cases", type=int, default=24)
    slow.set_defaults(run=time_slow_tools)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
