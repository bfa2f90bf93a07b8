"""What watching an agent's model traffic costs: processor time in a Python worker, and latency through the proxy.

    python -m benchmarks.capture [--trials 300] [--repeats 5] [--words 100]

A trial is four requests of Chat Completions, each with a prompt of 8 kB, ten tools and the conversation so far. Each
answer has some words and a tool call. Streamed, it has an event for each word.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from aiohttp import web

from benchmarks.loopback import serving
from benchmarks.repository import Repository, children_processor_seconds

REQUESTS = 4
WATCHED, UNWATCHED = "/v1/chat/completions", "/v1/other"

CONVERSATION = f"""\
import json, os

INPUT = dict(type="object", properties=dict(order=dict(type="integer", description="The order's number. " * 5)))
TOOLS = [
    dict(type="function", function=dict(name=f"tool_{{n}}", description="Looks something up. " * 8, parameters=INPUT))
    for n in range(10)
]


def bodies():
    messages = [dict(role="system", content="Help the customer. " * 420), dict(role="user", content="Where is it?")]
    for step in range({REQUESTS}):
        body = dict(model="small", messages=messages, tools=TOOLS, stream=bool(os.environ["STREAMS"]))
        yield json.dumps(body).encode()
        call = dict(id="call_1", type="function", function=dict(name="tool_1", arguments='{{"order": 1}}'))
        messages.append(dict(role="assistant", content="word " * 100, tool_calls=[call]))
        messages.append(dict(role="tool", tool_call_id="call_1", content=f"Result {{step}}. " * 100))


BODIES = list(bodies())
HEADERS = {{"content-type": "application/json", "authorization": "Bearer none"}}
"""
IN_A_WORKER = """
import httpx

client = httpx.AsyncClient()


async def answer(question):
    # The first trial is watched in every run, so that imports, which happen once, are not charged to the requests.
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions" if question == "0" else os.environ["ADDRESS"]
    for body in BODIES:
        (await client.post(url, content=body, headers=HEADERS)).raise_for_status()
    return "Done."
"""
# It reads from bare sockets, since a client would get through a stream sooner where the proxy has joined its events.
AS_A_PROGRAM = r"""
import socket, sys, time, urllib.parse

urls = os.environ["OPENAI_BASE_URL"] + "/chat/completions", os.environ["ADDRESS"]
routes = [urllib.parse.urlsplit(url) for url in urls]
assert routes[0].port != routes[1].port, "There is no proxy."
connections = [socket.create_connection((route.hostname, route.port)) for route in routes]


def seconds(side, body):
    headers = HEADERS | {"host": routes[side].netloc, "content-length": len(body)}
    lines = [f"POST {routes[side].path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "\r\n"]
    request, response = "\r\n".join(lines).encode() + body, b""
    began = time.perf_counter()
    connections[side].sendall(request)
    while not response.endswith((b"}", b"\r\n0\r\n\r\n")):
        response += connections[side].recv(2**16) or sys.exit("The connection was closed.")
    assert response.startswith(b"HTTP/1.1 200")
    return time.perf_counter() - began


with open(os.environ["TIMES"], "w") as file:
    json.dump([[seconds(0, body), seconds(1, body)] for body in BODIES * int(sys.argv[1])], file)
print("Done.")
"""


class Model:
    def __init__(self, words: int) -> None:
        call = {"id": "call_1", "type": "function", "function": {"name": "tool_1", "arguments": '{"order": 1}'}}
        head = {"id": "chatcmpl-" + "1" * 29, "created": 1, "model": "small", "system_fingerprint": "fp_0123456789"}
        usage = {"usage": {"prompt_tokens": 3000, "completion_tokens": words, "total_tokens": 3000 + words}}
        message = {"role": "assistant", "content": "word " * words, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        self._whole = json.dumps(head | usage | {"object": "chat.completion", "choices": [choice]})
        deltas = [{"role": "assistant"}, *[{"content": "word "}] * words, {"tool_calls": [call | {"index": 0}]}, {}]
        choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "tool_calls"} for delta in deltas]
        chunks = [*({"choices": [choice]} for choice in choices), usage | {"choices": []}]
        events = [*(json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), "[DONE]"]
        self._events = [f"data: {event}\n\n".encode() for event in events]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if not (await request.read()).endswith(b'"stream": true}'):
            return web.Response(text=self._whole, content_type="application/json")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in self._events:
            await response.write(event)
        return response


def run(repository: Repository, suite: str, requests_seen: int, **variables: str) -> float:
    """The processor time of the command and its workers."""
    report, before = repository.root.with_name("report.json"), children_processor_seconds()
    done = repository.proctor("run", suite, "--runs=1", "--concurrency=1", f"--json={report}", **variables)
    seconds = children_processor_seconds() - before
    if done.returncode or json.loads(report.read_bytes())["model_requests"]["live"] != requests_seen:
        raise RuntimeError(f"The run did not pass with {requests_seen} requests:\n{done.stdout}")
    return seconds


def project(trials: int) -> dict[str, object]:
    def suite(agent: str, inputs: list[str]) -> dict[str, object]:
        cases = [{"id": f"case-{input}", "input": input, "expect": {"contains": ["Done"]}} for input in inputs]
        return {"agent": agent, "cases": cases}

    program = json.dumps([sys.executable, "program.py", "{{input}}"])
    return {
        "proctor.toml": f'[agents.worker]\nentry = "bot:answer"\n[agents.program]\ncommand = {program}\n',
        "bot.py": CONVERSATION + IN_A_WORKER,
        "program.py": CONVERSATION + AS_A_PROGRAM,
        "evals/worker.json": suite("worker", [str(number) for number in range(trials)]),
        "evals/program.json": suite("program", [str(trials)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=5, help="the least processor time of so many runs counts")
    parser.add_argument("--words", type=int, default=100, help="in each answer")
    options = parser.parse_args()
    requests = options.trials * REQUESTS
    print("| Milliseconds added to a request | Processor time, in Python | Latency, through the proxy |\n|---|--:|--:|")
    with TemporaryDirectory() as folder, serving(Model(options.words).handle) as url:
        repository, times = Repository(Path(folder, "project")), Path(folder, "times.json")
        repository.commit(project(options.trials))
        for title, streams in (("Plain", ""), ("Streamed", "1")):
            variables = {"STREAMS": streams, "OPENAI_BASE_URL": f"{url}/v1", "TIMES": str(times)}
            pairs = [
                (
                    run(repository, "worker", requests, ADDRESS=url + WATCHED, **variables),
                    run(repository, "worker", REQUESTS, ADDRESS=url + UNWATCHED, **variables),
                )
                for _ in range(options.repeats)
            ]
            watched, unwatched = map(min, zip(*pairs, strict=True))
            run(repository, "program", requests, ADDRESS=url + WATCHED, **variables)
            proxied, direct = map(median, zip(*json.loads(times.read_bytes()), strict=True))
            processor_time, latency = (watched - unwatched) / (requests - REQUESTS), proxied - direct
            print(f"| {title} | {1000 * processor_time:.2f} | {1000 * latency:.2f} |", flush=True)


if __name__ == "__main__":
    main()
