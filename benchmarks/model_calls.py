"""Whole-process time for 2,000 model calls of 50 ms at concurrency 64, in Proctor and in pydantic-evals.

Run: python benchmarks/model_calls.py [--repeats N] [--only WORD]
"""

import argparse
import asyncio
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

CALLS, LATENCY, CONCURRENCY = 2000, 0.05, 64

COMPLETION = json.dumps(
    {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "small",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "On Tuesday."}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }
).encode()
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
    len(COMPLETION),
    COMPLETION,
)

ON_CHAT = """
async def answer(input, context):
    return (await context.model().chat(input)).text
"""
ON_SDK = """
from openai import AsyncOpenAI
client = AsyncOpenAI(base_url=URL, api_key="none")
async def answer(input):
    reply = await client.chat.completions.create(model="small", messages=[{"role": "user", "content": input}])
    return reply.choices[0].message.content
"""
ON_PYDANTIC_AI = """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
agent = Agent(OpenAIChatModel("small", provider=OpenAIProvider(base_url=URL, api_key="none")))
async def answer(input):
    return (await agent.run(input)).output
"""
PEER = f"""
from bot import answer
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
cases = [Case(name=f"order-{{n}}", inputs=f"Where is order {{n}}?") for n in range({CALLS})]
dataset = Dataset(name="orders", cases=cases, evaluators=[Contains("Tuesday")])
report = dataset.evaluate_sync(answer, max_concurrency={CONCURRENCY}, progress=False)
assert not report.failures and report.averages().assertions == 1
"""

PROCTOR_COMMAND = [str(Path(sys.executable).with_name("proctor")), "run", "--runs=1", f"--concurrency={CONCURRENCY}"]
PEER_COMMAND = [sys.executable, "peer.py"]
CONTESTANTS = {
    "Proctor, model.chat": (PROCTOR_COMMAND, ON_CHAT),
    "Proctor, the agent's own OpenAI client": (PROCTOR_COMMAND, ON_SDK),
    "pydantic-evals, Pydantic AI": (PEER_COMMAND, ON_PYDANTIC_AI),
    "pydantic-evals, the agent's own OpenAI client": (PEER_COMMAND, ON_SDK),
}


class SlowModel(asyncio.Protocol):
    """As little HTTP as will do, so that the server takes no CPU time from what is measured."""

    served = 0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self.received = b""
            SlowModel.served += 1
            asyncio.get_running_loop().call_later(LATENCY, self.transport.write, RESPONSE)


def serve() -> str:
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(SlowModel, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def write_project(root: Path, url: str, agent: str) -> None:
    cases = (
        {"id": f"order-{n}", "input": f"Where is order {n}?", "expect": {"contains": ["Tuesday"]}} for n in range(CALLS)
    )
    files = {
        "proctor.toml": f'[agents.bot]\nentry = "bot:answer"\n[providers.local]\nprotocol = "openai"\n'
        f'base_url = "{url}"\n[roles]\nagent = "local:small"\n',
        "bot.py": f"URL = {url!r}\n{agent}",
        "peer.py": PEER,
        "evals/orders.jsonl": "\n".join(map(json.dumps, cases)),
    }
    (root / "evals").mkdir()
    for name, text in files.items():
        (root / name).write_text(text, encoding="utf-8")


def measure(command: list[str], agent: str, url: str) -> tuple[float, float]:
    """Seconds on the wall, and of CPU."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), url, agent)
        SlowModel.served = 0
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, encoding="utf-8")
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or SlowModel.served != CALLS:
        sys.exit(f"Exit {done.returncode} after {SlowModel.served} calls.\n{done.stdout}{done.stderr}")
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs is shown")
    parser.add_argument("--only", default="", help="measure only the rows whose name holds this")
    options = parser.parse_args()
    url, ideal = serve(), CALLS * LATENCY / CONCURRENCY
    print(f"{'':48}{'wall s':>8}{'CPU s':>8}   of the ideal {ideal:.2f} s")
    for name, (command, agent) in CONTESTANTS.items():
        if options.only in name:
            wall, cpu = min(measure(command, agent, url) for _ in range(options.repeats))
            print(f"{name:48}{wall:8.2f}{cpu:8.2f}   {wall / ideal:.2f}x", flush=True)


if __name__ == "__main__":
    main()
