"""A model provider on loopback, which speaks OpenAI chat completions and Anthropic messages, plain or streamed.

    with FakeProvider(lambda request: f"You said {request.last}") as fake:
        toml = fake.toml("local")            # a [providers.local] table; or fake.provider() for a RoleTable
        ...
        assert len(fake.requests) == 2

What to answer is a string, a `Say`, a `Fail` or a `Raw`; a list of those, used in turn with the last repeated;
or a function from a `Seen` request to one. `verdicts(True, False)` writes a judge's reply.
"""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

from proctor.models.settings import Provider


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a tool's name and its arguments."""
    stop: str | None = None
    """ "truncated" or "refused", or a stop reason to send as it is."""
    tokens: tuple | None = (10, 5)
    model: str | None = None
    delay: float = 0


@dataclass
class Fail:
    status: int
    code: str = "error"
    message: str = "It did not work."
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: str
    status: int = 200
    content_type: str = "application/json"


HANG = Say(delay=3600)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def last(self):
        """The text of the last message."""
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else json.dumps(content)

    @property
    def criteria(self):
        """The criteria of a request to the judge."""
        return re.findall(r"^\d+\. (.*)$", self.last.rpartition("\nCriteria:\n")[2], re.MULTILINE)

    @property
    def reply(self):
        """The reply under judgement."""
        return re.search(r"<reply-(\w+)>\n(.*)\n</reply-\1>", self.last, re.DOTALL)[2]


def verdicts(*met):
    return json.dumps({"verdicts": [{"reason": "It does." if each else "It does not.", "met": each} for each in met]})


class FakeProvider:
    def __init__(self, answer="Hello."):
        self.answer = answer
        self.requests = []
        self.in_flight = self.most_in_flight = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._runner = web.ServerRunner(
            web.Server(self._handle, loop=self._loop, handler_cancellation=True, access_log=None), shutdown_timeout=0.01
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def base_url(self, protocol="openai"):
        return f"{self.url}/v1" if protocol == "openai" else self.url

    def provider(self, protocol="openai", **settings):
        return Provider(protocol=protocol, base_url=self.base_url(protocol), **settings)

    def toml(self, name="local", protocol="openai"):
        return f'[providers.{name}]\nprotocol = "{protocol}"\nbase_url = "{self.base_url(protocol)}"\n'

    async def _start(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(request.path_qs, headers, json.loads(await request.read() or "{}"), time.monotonic())
        self.requests.append(seen)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            answer = self.answer(seen) if callable(self.answer) else self.answer
            if isinstance(answer, list):
                answer = answer[min(len(self.requests), len(answer)) - 1]
            return await _respond(Say(answer) if isinstance(answer, str) else answer, seen)
        finally:
            self.in_flight -= 1


async def _respond(answer, seen):
    anthropic = "/messages" in seen.path
    if isinstance(answer, Raw):
        return web.Response(text=answer.body, status=answer.status, content_type=answer.content_type)
    if isinstance(answer, Fail):
        error = {"type": answer.code, "message": answer.message}
        body = {"type": "error", "error": error} if anthropic else {"error": {**error, "code": answer.code}}
        return web.json_response(body, status=answer.status, headers=answer.headers)
    await asyncio.sleep(answer.delay)
    body = (_message if anthropic else _completion)(answer, answer.model or seen.body.get("model"))
    if not seen.body.get("stream"):
        return web.json_response(body)
    events = _message_events(body) if anthropic else _completion_events(body, seen.body.get("stream_options") or {})
    return web.Response(text="".join(events), content_type="text/event-stream")


def _completion(say, model):
    message = {"role": "assistant", "content": say.text}
    if say.stop == "refused":
        message = {"role": "assistant", "content": None, "refusal": say.text or "No."}
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{n}",
                "type": "function",
                "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
            }
            for n, (name, args) in enumerate(say.calls)
        ]
    stop = {None: "tool_calls" if say.calls else "stop", "truncated": "length", "refused": "stop"}
    choice = {"index": 0, "message": message, "finish_reason": stop.get(say.stop, say.stop)}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    if say.tokens:
        read, written = say.tokens
        body["usage"] = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return body


def _completion_events(body, options):
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    message, stop = body["choices"][0]["message"], body["choices"][0]["finish_reason"]
    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(message["content"]))]
    deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(message.get("tool_calls", []))]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]})
    if options.get("include_usage"):
        chunks.append({"choices": [], "usage": body.get("usage")})
    return [*(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def _message(say, model):
    content = [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": args}
        for n, (name, args) in enumerate(say.calls)
    ]
    stop = {None: "tool_use" if say.calls else "end_turn", "truncated": "max_tokens", "refused": "refusal"}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": content}
    if say.tokens:
        body["usage"] = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    return body | {"stop_reason": stop.get(say.stop, say.stop), "stop_sequence": None}


def _message_events(body):
    usage = body["usage"]
    start = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": usage["output_tokens"]}})
    events.append({"type": "message_stop"})
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _words(text):
    return re.findall(r"\s*\S+", text or "")
