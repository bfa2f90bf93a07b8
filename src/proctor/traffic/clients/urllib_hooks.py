"""urllib, and urllib3 with what is built on it, such as requests and botocore. Both read through http.client."""

import io
from collections.abc import Generator, Iterable
from contextvars import ContextVar
from functools import partial
from http.client import HTTPResponse
from types import ModuleType
from typing import Any

from proctor.models.exchange import Answer
from proctor.models.own_requests import as_proctors_own
from proctor.traffic.passage import OpenPassage, Passage, keep_readable_encodings
from proctor.traffic.request import body_bytes, is_watched
from proctor.user_code.hooks import hook

_FRAMING = ("content-length", "transfer-encoding")
_READ_BYTES = 2**16

_attempt: ContextVar[Passage | None] = ContextVar("attempt", default=None)
"""The request that urllib3 is sending. It makes a retry by calling `urlopen` again from within."""


class _Socket(io.RawIOBase):
    """Gives http.client the bytes of a response, as a socket would."""

    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces = pieces
        self._unread = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        taken, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)

    def close(self) -> None:
        self._pieces.close()
        super().close()


def _response(status: int, reason: str, headers: Iterable[tuple[str, str]], chunks: Iterable[bytes]) -> HTTPResponse:
    """A response of http.client whose body is `chunks`, each handed on as soon as it comes."""

    def pieces() -> Generator[bytes, None, None]:
        lines = [f"{name}: {value}" for name, value in headers if name.lower() not in _FRAMING]
        yield "\r\n".join([f"HTTP/1.1 {status} {reason}", *lines, "Transfer-Encoding: chunked", "\r\n"]).encode(
            "latin-1"
        )
        yield from (b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk)
        yield b"0\r\n\r\n"

    socket: Any = _Socket(pieces())
    response = HTTPResponse(socket, method="POST")
    response.begin()
    return response


def _given(answer: Answer) -> HTTPResponse:
    return _response(answer.status, "", [("Content-Type", answer.content_type)], [answer.content])


def _watched(response: Any, passage: Passage, chunks: Iterable[bytes]) -> HTTPResponse:
    def closing() -> Generator[bytes, None, None]:
        with response:
            yield from passage.reading(chunks)

    passage.begin(response.status, response.headers)
    return _response(response.status, response.reason or "", response.headers.items(), closing())


def _seconds(timeout: Any) -> float | None:
    """A time-out is a number, one of urllib3's `Timeout` objects, or a marker for none."""
    seconds = getattr(timeout, "_read", timeout)
    return seconds if isinstance(seconds, int | float) else None


def watch_urllib(urllib_request: ModuleType, open_passage: OpenPassage) -> None:
    @hook(urllib_request.AbstractHTTPHandler, "do_open")
    def _open(original: Any, handler: Any, kind: Any, request: Any, **options: Any) -> Any:
        url, watched = request.full_url, is_watched(request.get_method(), request.selector)
        if not (watched and (passage := open_passage(url, dict(request.header_items()), body_bytes(request.data)))):
            return original(handler, kind, request, **options)
        response: Any
        if answer := passage.answer_blocking(_seconds(request.timeout)):
            response = _given(answer)
        else:
            with passage.noting_a_break(), as_proctors_own():  # so that http.client does not report it as unread
                sent = original(handler, kind, request, **options)
            response = _watched(sent, passage, iter(partial(sent.read1, _READ_BYTES), b""))
        response.url, response.msg = url, response.reason
        return response


def watch_urllib3(urllib3: ModuleType, open_passage: OpenPassage) -> None:
    @hook(urllib3.HTTPConnectionPool, "urlopen")
    def _open(original: Any, pool: Any, method: str, url: str, *arguments: Any, **options: Any) -> Any:
        if not is_watched(method, url):
            return original(pool, method, url, *arguments, **options)
        options |= dict(zip(("body", "headers", "retries", "redirect", "assert_same_host"), arguments, strict=False))
        if earlier := _attempt.get():
            earlier.end(ConnectionError("urllib3 had to send the request again"))
        headers = dict(options.get("headers") or pool.headers)
        address = f"{pool.scheme}://{pool.host}:{pool.port}{url}" if url.startswith("/") else url
        if not (passage := open_passage(address, headers, body_bytes(options.get("body")))):
            return original(pool, method, url, **options)
        reading = {name: options.get(name, True) for name in ("preload_content", "decode_content")}
        if answer := passage.answer_blocking(_seconds(options.get("timeout", pool.timeout))):
            response = _given(answer)
        else:
            keep_readable_encodings(headers)
            outer = _attempt.set(passage)
            try:
                with passage.noting_a_break():
                    unread = {"headers": headers, "preload_content": False, "release_conn": False}
                    sent = original(pool, method, url, **options | unread)
            finally:
                _attempt.reset(outer)
            response = _watched(sent, passage, sent.stream(_READ_BYTES, decode_content=False))
        return urllib3.HTTPResponse(
            response,
            headers=response.getheaders(),
            status=response.status,
            version=response.version,
            reason=response.reason,
            original_response=response,
            request_url=url,
            **reading,
        )
