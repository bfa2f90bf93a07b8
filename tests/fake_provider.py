"""A model provider on loopback. It speaks OpenAI's Chat Completions, Responses and embeddings, Anthropic's Messages
(also at Vertex's and Bedrock's paths), Gemini and Bedrock's Converse, plain or streamed. The path decides which.

    with FakeProvider(lambda request: f"You said {request.last}") as fake:
        toml = fake.toml("local")            # a [providers.local] table; or fake.provider() for a RoleTable
        ...
        assert len(fake.requests) == 2

What to answer is a string, a `Say`, a `Fail` or a `Raw`; a list of those, used in turn with the last repeated;
or a function from a `Seen` request to one. `verdicts(True, False)` writes a judge's reply.
"""

import asyncio
import base64
import itertools
import json
import re
import struct
import threading
import time
import zlib
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import web

from proctor.models.settings import Provider


class Hold:
    """Keeps a stream open, until `release` is called, after its first event that contains the text `after`."""

    def __init__(self, after=""):
        self.after = after
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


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
    hosted: list = field(default_factory=list)
    """Triples of a tool that the provider ran, its arguments and its result. Every API has "web_search", whose one
    argument is "query". All but Chat Completions have "code_execution", whose one argument is "code"."""
    thinking: str = ""
    hold: Hold | None = None


@dataclass
class Fail:
    status: int
    code: str = "error"
    message: str = "It did not work."
    headers: dict = field(default_factory=dict)
    more: dict = field(default_factory=dict)
    """Further fields of the error, such as Google's "details"."""


@dataclass
class Raw:
    body: str | bytes
    status: int = 200
    content_type: str = "application/json"


HANG = Say(delay=3600)
_PATHS = {
    "responses": "/responses",
    "messages": "/messages|awPredict|/invoke",
    "gemini": "enerateContent",
    "converse": "/converse",
    "embeddings": "/embeddings",
}


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def api(self):
        """One of "chat", "responses", "messages", "gemini", "converse" and "embeddings"."""
        return next((api for api, pattern in _PATHS.items() if re.search(pattern, self.path)), "chat")

    @property
    def model(self):
        in_path = re.search(r"/models/([^:]+):|/model/(.+)/", unquote(self.path))
        return self.body.get("model") or (in_path and (in_path[1] or in_path[2]))

    @property
    def is_streamed(self):
        return bool(self.body.get("stream") or re.search(r":stream|-stream", self.path))

    @property
    def turns(self):
        """The messages, items or contents of the request."""
        turns = self.body.get("messages") or self.body.get("input") or self.body["contents"]
        return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns

    @property
    def last(self):
        """The text of the last message, or its JSON if it is more than text."""
        turn = self.turns[-1]
        content = next((turn[key] for key in ("content", "parts", "output") if key in turn), turn)
        if isinstance(content, list) and all("text" in part for part in content):
            return "".join(part["text"] for part in content)
        return content if isinstance(content, str) else json.dumps(content)

    @property
    def results(self):
        """The number of tool results in the request, which tells a script how far a conversation has come."""
        marks = r'"role": "tool"|"type": "(tool_result|\w+_call_output)"|"(function(R|_r)esponse|toolResult)":'
        return len(re.findall(marks, json.dumps(self.turns)))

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
        self._numbers = itertools.count(1)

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
            answer = Say(answer) if isinstance(answer, str) else answer
            if isinstance(answer, Raw):
                body = answer.body.encode() if isinstance(answer.body, str) else answer.body
                return web.Response(body=body, status=answer.status, content_type=answer.content_type)
            if isinstance(answer, Fail):
                return _error(answer, seen)
            return await _say(answer, seen, request, next(self._numbers))
        finally:
            self.in_flight -= 1


def _error(fail, seen):
    headers, error = fail.headers, {"message": fail.message, **fail.more}
    if "/model/" in seen.path:
        headers, body = {"x-amzn-ErrorType": f"{fail.code}:http://internal.amazon.com/coral/", **headers}, error
    elif seen.api == "gemini":
        body = {"error": {"code": fail.status, "status": fail.code, **error}}
    elif seen.api == "messages":
        body = {"type": "error", "error": {"type": fail.code, **error}}
    else:
        body = {"error": {"type": fail.code, "code": fail.code, **error}}
    return web.json_response(body, status=fail.status, headers=headers)


async def _say(say, seen, request, number):
    """Answer in the request's API. `number` makes the ids differ from those of every other answer."""
    await asyncio.sleep(say.delay)
    write, split = _WRITERS[seen.api]
    body = write(say, say.model or seen.model, number)
    if not seen.is_streamed:
        return web.json_response(body)
    content_type, chunks = _framed(split(body, seen), seen)
    if not say.hold:
        return web.Response(body=b"".join(chunks), content_type=content_type)
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
        if say.hold.after.encode() in chunk:
            say.hold.reached.set()
            while not say.hold.released.is_set():
                await asyncio.sleep(0.005)
    await response.write_eof()
    return response


def _framed(events, seen):
    """The content type of a stream, and each of its events as bytes."""
    if "/model/" in seen.path:
        if seen.api == "messages":
            events = [{"chunk": {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}} for each in events]
        return "application/vnd.amazon.eventstream", [aws_frame(*pair) for each in events for pair in each.items()]
    if seen.api == "gemini" and "alt=sse" not in seen.path:
        items = [("," if n else "[") + json.dumps(event, indent=2) + "\r\n" for n, event in enumerate(events)]
        return "application/json", [text.encode() for text in (*items, "]")]
    end = "\r\n\r\n" if seen.api == "gemini" else "\n\n"
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    texts = [f"{name}data: {json.dumps(event)}" for name, event in zip(names, events, strict=True)]
    if seen.api == "chat":
        texts.append("data: [DONE]")
    return "text/event-stream", [(text + end).encode() for text in texts]


def aws_frame(kind, payload, message_type="event"):
    named = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in named.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def _stop(say, **words):
    """The API's word for why the model stopped."""
    return words.get(say.stop or ("calls" if say.calls else "end"), say.stop)


def _written(args):
    return args if isinstance(args, str) else json.dumps(args)


def _words(text):
    return re.findall(r"\s*\S+", text or "")


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _embedding(say, model, _number):
    usage = {"prompt_tokens": say.tokens[0], "total_tokens": say.tokens[0]}
    data = [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}]
    return {"object": "list", "model": model, "data": data, "usage": usage}


def _completion(say, model, number):
    message = {"role": "assistant", "content": say.text}
    if say.stop == "refused":
        message = {"role": "assistant", "content": None, "refusal": say.text or "No."}
    if say.thinking:
        message["reasoning_content"] = say.thinking
    if say.hosted:
        cited = [{"url": "https://example.com", "title": result} for _, _, result in say.hosted]
        message["annotations"] = [{"type": "url_citation", "url_citation": page} for page in cited]
    if say.calls:
        message["tool_calls"] = [
            {"id": f"call_{number}_{n}", "type": "function", "function": {"name": name, "arguments": _written(args)}}
            for n, (name, args) in enumerate(say.calls)
        ]
    stop = _stop(say, end="stop", calls="tool_calls", truncated="length", refused="stop")
    choice = {"index": 0, "message": message, "finish_reason": stop}
    body = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    if say.tokens:
        read, written = say.tokens
        body["usage"] = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return body


def _completion_events(body, seen):
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    message, stop = body["choices"][0]["message"], body["choices"][0]["finish_reason"]
    deltas = [{"role": "assistant"}]
    deltas += [{key: word} for key in ("reasoning_content", "content", "refusal") for word in _words(message.get(key))]
    deltas += [{"annotations": [note]} for note in message.get("annotations", [])]
    for n, call in enumerate(message.get("tool_calls", [])):
        deltas.append({"tool_calls": [{"index": n, **call, "function": call["function"] | {"arguments": ""}}]})
        pieces = _halves(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": n, "function": {"arguments": piece}}]} for piece in pieces]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]})
    if (seen.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": body.get("usage")})
    return [head | chunk for chunk in chunks]


def _response(say, model, number):
    items = []
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        items.append({"type": "reasoning", "summary": summary, "encrypted_content": f"sealed-{number}"})
    for name, args, result in say.hosted:
        if name == "web_search":
            item = {"type": "web_search_call", "action": {"type": "search", **args}}
        elif name == "code_execution":
            logs = [{"type": "logs", "logs": result}]
            item = {"type": "code_interpreter_call", "container_id": "cntr_1", "outputs": logs, **args}
        else:
            item = {
                "type": "mcp_call",
                "server_label": "shop",
                "name": name,
                "arguments": _written(args),
                "output": result,
            }
        items.append(item | {"status": "completed"})
    said = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
    if say.stop == "refused":
        said = {"type": "refusal", "refusal": say.text or "No."}
    if say.text or say.stop == "refused" or not (say.calls or say.stop):
        items.append({"type": "message", "role": "assistant", "status": "completed", "content": [said]})
    for n, (name, args) in enumerate(say.calls):
        call = {"type": "function_call", "call_id": f"call_{number}_{n}", "name": name, "arguments": _written(args)}
        items.append(call | {"status": "completed"})
    prefixes = {"reasoning": "rs", "message": "msg", "function_call": "fc", "web_search_call": "ws", "mcp_call": "mcp"}
    reason = _stop(say, end=None, calls=None, refused=None, truncated="max_output_tokens")
    body = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": [{"id": f"{prefixes.get(item['type'], 'ci')}_{number}_{n}", **item} for n, item in enumerate(items)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    if say.tokens:
        body["usage"] = {
            "input_tokens": say.tokens[0],
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": say.tokens[1],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(say.tokens),
        }
    return body


def _response_events(body, _seen):
    begun = body | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(body["output"]):
        at, empty, inner = {"item_id": item["id"], "output_index": index}, {}, []
        if item["type"] == "function_call":
            empty = {"arguments": "", "status": "in_progress"}
            inner = [("function_call_arguments.delta", {"delta": piece}) for piece in _halves(item["arguments"])]
            inner.append(("function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}))
        elif item["type"] == "message":
            [part] = item["content"]
            key = "refusal" if part["type"] == "refusal" else "text"
            at["content_index"], empty = 0, {"content": [], "status": "in_progress"}
            inner = [("content_part.added", {"part": part | {key: ""}})]
            inner += [(f"{part['type']}.delta", {"delta": word, "logprobs": []}) for word in _words(part[key])]
            inner += [(f"{part['type']}.done", {key: part[key], "logprobs": []}), ("content_part.done", {"part": part})]
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        events += [(kind, at | fields) for kind, fields in inner]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append((body["status"], {"response": body}))
    return [{"type": f"response.{kind}", "sequence_number": n, **fields} for n, (kind, fields) in enumerate(events)]


def _message(say, model, number):
    content = [{"type": "thinking", "thinking": say.thinking, "signature": f"signed-{number}"}] if say.thinking else []
    for n, (name, args, result) in enumerate(say.hosted):
        id = f"srvtoolu_{number}_{n}"
        if name == "web_search":
            page = {
                "type": "web_search_result",
                "url": "https://example.com",
                "title": result,
                "encrypted_content": "e",
            }
            use, outcome = {"type": "server_tool_use"}, {"type": "web_search_tool_result", "content": [page]}
        elif name == "code_execution":
            ran = {"type": "code_execution_result", "stdout": result, "stderr": "", "return_code": 0, "content": []}
            use, outcome = {"type": "server_tool_use"}, {"type": "code_execution_tool_result", "content": ran}
        else:
            use = {"type": "mcp_tool_use", "server_name": "shop"}
            outcome = {"type": "mcp_tool_result", "is_error": False, "content": [{"type": "text", "text": result}]}
        content += [use | {"id": id, "name": name, "input": args}, outcome | {"tool_use_id": id}]
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{number}_{n}", "name": name, "input": args}
        for n, (name, args) in enumerate(say.calls)
    ]
    body = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": content}
    if say.tokens:
        body["usage"] = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    stop = _stop(say, end="end_turn", calls="tool_use", truncated="max_tokens", refused="refusal")
    return body | {"stop_reason": stop, "stop_sequence": None}


def _message_events(body, _seen):
    usage = body["usage"]
    start = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(body["content"]):
        empty, deltas = {}, []
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        elif "input" in block:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(_written(block["input"]))]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": usage["output_tokens"]}})
    return [*events, {"type": "message_stop"}]


def _generated(say, model, number):
    parts, grounding = [{"text": say.thinking, "thought": True}] if say.thinking else [], {}
    for name, args, result in say.hosted:
        if name == "code_execution":
            parts.append({"executableCode": {"language": "PYTHON", **args}})
            parts.append({"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": result}})
        else:
            chunks = [{"web": {"uri": "https://example.com", "title": result}}]
            grounding = {"groundingMetadata": {"webSearchQueries": [args["query"]], "groundingChunks": chunks}}
    parts += [{"text": say.text}] if say.text or not say.calls else []
    # As at the Gemini API, the calls have no ids, and only the first is signed.
    signed = {"thoughtSignature": base64.b64encode(b"signed-%d" % number).decode()}
    parts += [
        {"functionCall": {"name": name, "args": args}} | ({} if n else signed)
        for n, (name, args) in enumerate(say.calls)
    ]
    stop = _stop(say, end="STOP", calls="STOP", truncated="MAX_TOKENS", refused="SAFETY")
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, "finishReason": stop, **grounding}
    body = {"candidates": [candidate], "modelVersion": model, "responseId": f"gen-{number}"}
    if say.tokens:
        names = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
        body["usageMetadata"] = dict(zip(names, (*say.tokens, sum(say.tokens)), strict=True))
    return body


def _generated_events(body, _seen):
    [candidate] = body["candidates"]
    parts = []
    for part in candidate["content"]["parts"]:
        parts += [part | {"text": word} for word in _words(part.get("text"))] or [part]
    head = {key: body[key] for key in ("modelVersion", "responseId")}
    *earlier, last = [{"content": {"role": "model", "parts": [part]}, "index": 0} for part in parts]
    return [*(head | {"candidates": [each]} for each in earlier), body | {"candidates": [candidate | last]}]


def _conversed(say, _model, number):
    content = []
    if say.thinking:
        content.append({"reasoningContent": {"reasoningText": {"text": say.thinking, "signature": f"signed-{number}"}}})
    for n, (name, args, result) in enumerate(say.hosted):
        id = {"toolUseId": f"srvtooluse_{number}_{n}"}
        own_name = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}[name]
        content.append({"toolUse": {**id, "name": own_name, "input": args, "type": "server_tool_use"}})
        content.append({"toolResult": {**id, "content": [{"text": result}], "status": "success"}})
    content += [{"text": say.text}] if say.text or not say.calls else []
    content += [
        {"toolUse": {"toolUseId": f"tooluse_{number}_{n}", "name": name, "input": args}}
        for n, (name, args) in enumerate(say.calls)
    ]
    stop = _stop(say, end="end_turn", calls="tool_use", truncated="max_tokens", refused="guardrail_intervened")
    body = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": stop}
    if say.tokens:
        body["usage"] = {"inputTokens": say.tokens[0], "outputTokens": say.tokens[1], "totalTokens": sum(say.tokens)}
    return body | {"metrics": {"latencyMs": 1}}


def _conversed_events(body, _seen):
    events = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(body["output"]["message"]["content"]):
        [(kind, value)] = block.items()
        at = {"contentBlockIndex": index}
        if kind == "text":
            pieces = _words(value)
        elif kind == "reasoningContent":
            pieces = [{key: text} for key, text in value["reasoningText"].items()]
        else:
            start = {key: item for key, item in value.items() if key not in ("input", "content")}
            events.append({"contentBlockStart": at | {"start": {kind: start}}})
            is_result = kind == "toolResult"
            pieces = [value["content"]] if is_result else [{"input": it} for it in _halves(_written(value["input"]))]
        events += [{"contentBlockDelta": at | {"delta": {kind: piece}}} for piece in pieces]
        events.append({"contentBlockStop": at})
    events.append({"messageStop": {"stopReason": body["stopReason"]}})
    return [*events, {"metadata": {key: body[key] for key in ("usage", "metrics") if key in body}}]


_WRITERS = {
    "chat": (_completion, _completion_events),
    "responses": (_response, _response_events),
    "messages": (_message, _message_events),
    "gemini": (_generated, _generated_events),
    "converse": (_conversed, _conversed_events),
    "embeddings": (_embedding, None),
}
