"""httpx and httpx2, which have the same interface. Most model SDKs are built on one of them."""

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from proctor.models.exchange import Answer
from proctor.traffic.passage import OpenPassage, Passage, keep_readable_encodings
from proctor.traffic.request import is_watched
from proctor.user_code.hooks import hook


def _patience(request: Any) -> float | None:
    patience: float | None = request.extensions.get("timeout", {}).get("read")
    return patience


def watch(httpx: ModuleType, open_passage: OpenPassage) -> None:
    """Hook the transports that use the network. One that calls an app in this process is left alone."""

    class WatchedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[name-defined,misc]
        def __init__(self, stream: Any, passage: Passage) -> None:
            self._stream = stream
            self._passage = passage

        def __iter__(self) -> Iterator[bytes]:
            return self._passage.reading(self._stream)

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._passage.areading(self._stream)

        def close(self) -> None:
            self._passage.end()
            self._stream.close()

        async def aclose(self) -> None:
            self._passage.end()
            await self._stream.aclose()

    def passage_of(request: Any) -> Passage | None:
        if passage := open_passage(str(request.url), request.headers, request.content):
            keep_readable_encodings(request.headers)
        return passage

    def given(answer: Answer) -> Any:
        headers = {"content-type": answer.content_type}
        return httpx.Response(answer.status, headers=headers, stream=httpx.ByteStream(answer.content))

    def watched(response: Any, passage: Passage) -> Any:
        passage.begin(response.status_code, response.headers)
        response.stream = WatchedStream(response.stream, passage)
        return response

    @hook(httpx.HTTPTransport, "handle_request")
    def _send(original: Any, transport: Any, request: Any) -> Any:
        if not is_watched(request.method, request.url.path):
            return original(transport, request)
        request.read()
        if not (passage := passage_of(request)):
            return original(transport, request)
        if answer := passage.answer_blocking(_patience(request)):
            return given(answer)
        with passage.noting_a_break():
            return watched(original(transport, request), passage)

    @hook(httpx.AsyncHTTPTransport, "handle_async_request")
    async def _asend(original: Any, transport: Any, request: Any) -> Any:
        if not is_watched(request.method, request.url.path):
            return await original(transport, request)
        await request.aread()
        if not (passage := passage_of(request)):
            return await original(transport, request)
        if answer := await passage.answer(_patience(request)):
            return given(answer)
        with passage.noting_a_break():
            return watched(await original(transport, request), passage)
