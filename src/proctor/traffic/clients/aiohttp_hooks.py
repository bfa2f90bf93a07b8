"""aiohttp, which Google's SDK and LiteLLM use for async calls."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from proctor.models.exchange import Answer
from proctor.traffic.passage import OpenPassage, Passage, keep_readable_encodings
from proctor.traffic.request import body_bytes, is_watched
from proctor.user_code.hooks import hook

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")


class _WatchedContent:
    """Takes the place of a response's `content`, and shows the passage all that is read from it."""

    def __init__(self, content: Any, passage: Passage, streams: ModuleType) -> None:
        self._content = content
        self._passage = passage
        self._streams = streams

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._content, name)
        return partial(self._read, attribute) if name in _READS else attribute

    async def _read(self, read: Callable[..., Awaitable[Any]], *arguments: Any, **options: Any) -> Any:
        with self._passage.noting_a_break():
            data = await read(*arguments, **options)
        self._passage.take(data[0] if isinstance(data, tuple) else data)
        if self._content.at_eof():
            self._passage.end(is_whole=True)
        return data

    def __aiter__(self) -> Any:
        return self._streams.AsyncStreamIterator(self.readline)

    def iter_any(self) -> Any:
        return self._streams.AsyncStreamIterator(self.readany)

    def iter_chunked(self, size: int) -> Any:
        return self._streams.AsyncStreamIterator(partial(self.read, size))

    def iter_chunks(self) -> Any:
        return self._streams.ChunkTupleAsyncStreamIterator(self)


async def _given(aiohttp: ModuleType, answer: Answer, raise_for_status: Any) -> Any:
    """aiohttp has no public way to make a response, so one is fetched from a server that lives for this request."""
    path, content = f"/{secrets.token_urlsafe()}", answer.content
    head = f"HTTP/1.1 {answer.status} \r\nContent-Type: {answer.content_type}\r\nContent-Length: {len(content)}\r\n\r\n"

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if path.encode() in await reader.readuntil(b"\r\n\r\n"):
            writer.write(head.encode() + content)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as server, aiohttp.ClientSession() as session:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{path}"
        response = await session.get(url, read_bufsize=len(content) + 2**16, raise_for_status=raise_for_status)
        await response.content.wait_eof()
        return response


def _body_bytes(session: Any, options: dict[str, Any]) -> bytes | None:
    return body_bytes(options.get("data") if options.get("json") is None else session.json_serialize(options["json"]))


def _without_encoding(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() != "content-encoding"}


def watch(aiohttp: ModuleType, open_passage: OpenPassage) -> None:
    # Every way of sending goes through this method. The public middlewares must be given to each session.
    @hook(aiohttp.ClientSession, "_request")
    async def _send(original: Any, session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        url = session._build_url(str_or_url)
        if not is_watched(method, url.path):
            return await original(session, method, str_or_url, **options)
        if hasattr(options.get("data"), "__aiter__"):  # an httpx transport that is built on aiohttp sends these
            options["data"] = b"".join([chunk async for chunk in options["data"]])
        headers = session.headers.copy()
        headers.update(options.get("headers") or {})
        address = str(url.update_query(options.get("params") or {}))
        if not (passage := open_passage(address, headers, _body_bytes(session, options))):
            return await original(session, method, str_or_url, **options)
        timeout = options.get("timeout") or session.timeout
        patience = min(filter(None, [getattr(timeout, name, None) for name in ("total", "sock_read")]), default=None)
        if answer := await passage.answer(patience):
            return await _given(aiohttp, answer, options.get("raise_for_status") or session.raise_for_status)
        keep_readable_encodings(headers)
        with passage.noting_a_break():
            try:
                response = await original(session, method, str_or_url, **options | {"headers": headers})
            except aiohttp.ClientResponseError as error:  # the session raises for a status, and drops the body
                passage.begin(error.status, error.headers or {})
                passage.end()
                raise
        is_packed = not (
            session.auto_decompress if options.get("auto_decompress") is None else options["auto_decompress"]
        )
        passage.begin(response.status, response.headers if is_packed else _without_encoding(response.headers))
        response.content = _WatchedContent(response.content, passage, aiohttp.streams)
        return response
