"""One request of an agent's own client, from before it is sent until its answer has been read.

A hook first asks for Proctor's own answer: the role's, a kept one, or a refusal. If there is none, the client sends the
request as it is, and the hook shows the passage the response while the agent reads it.
"""

import asyncio
import logging
import re
import socket
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from time import monotonic, sleep
from typing import TYPE_CHECKING

import msgspec

from proctor.errors import RunStopped, TrialError
from proctor.models.answers.kept import Destination
from proctor.models.exchange import Answer, Failure, Unreadable, read_answer, whole
from proctor.models.faults import chain_of, fault_of
from proctor.models.forwarding import forward_to_role
from proctor.models.list_prices import vendor_at
from proctor.models.lost_attempts import assumed_usage
from proctor.models.placeholder_keys import credentials_in, missing_key
from proctor.models.settings import cost_of
from proctor.traffic.conversation import Exchange
from proctor.traffic.outages import Outage, Question
from proctor.traffic.request import ModelRequest
from proctor.traffic.trial import TrialTraffic
from proctor.transcripts.transcript import ModelUse, Usage

if TYPE_CHECKING:
    from proctor.models.answers.tape import Found
    from proctor.models.model import Model

OpenPassage = Callable[[str, Mapping[str, str], bytes | None], "Passage | None"]
"""Given a POST's URL, headers and body, if that can be read. None means that it is no trial's request to a model."""

_ANY_ZLIB_HEADER = 47
_LONGEST_BACKOFF = 120
_REDIRECTS = range(300, 400)

_log = logging.getLogger(__name__)


def keep_readable_encodings(headers: MutableMapping[str, str]) -> None:
    """Let the server compress only in the ways that the standard library can undo."""
    for name in [name for name in headers if name.lower() == "accept-encoding"]:
        if re.search(r"\b(br|zstd)\b", str(headers[name])):
            headers[name] = "gzip, deflate"


def open_passage(traffic: TrialTraffic, request: ModelRequest | None) -> "Passage | None":
    """`request` is None for one that is for a model, in a format that cannot be read."""
    if request is None:
        traffic.turn.has_unread_requests = True
    return Passage(traffic, request) if request else None


class Passage:
    def __init__(self, traffic: TrialTraffic, request: ModelRequest) -> None:
        self._traffic = traffic
        self._meter = traffic.meter
        self._turn = traffic.turn
        self._request = request
        traffic.credentials = (traffic.credentials or set()) | credentials_in(request.call.headers)
        self._destination = Destination(request.url)
        self._exchange: Exchange | None = None
        self._retried: list[Outage] = []
        self._outage: Outage | None = None
        self._began = monotonic()
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._chunks: list[bytes] = []

    async def answer(self, patience: float | None = None) -> Answer | None:
        """Proctor's own answer, or None if the client is to send the request. `patience` is the client's time-out."""
        try:
            if model := self._role_model():
                return await self._ask_role(model)
            if kept := self._find_kept(patience):
                if kept.delay:
                    await asyncio.sleep(kept.delay)
                return self._reuse(kept.answer)
            self._require_a_key()
            await self._wait_for_the_budget()
        except (TrialError, RunStopped) as fault:
            return self._refusal(fault)
        self._open()
        return None

    def answer_blocking(self, patience: float | None = None) -> Answer | None:
        """The same, for a client that blocks its thread."""
        try:
            if model := self._role_model():
                return model.wait_for(self._ask_role(model))
            if kept := self._find_kept(patience):
                if kept.delay:
                    sleep(kept.delay)
                return self._reuse(kept.answer)
            self._require_a_key()
            self._wait_for_the_budget_blocking()
        except (TrialError, RunStopped) as fault:
            return self._refusal(fault)
        self._open()
        return None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, {name.lower(): value for name, value in headers.items()}
        if status >= 400:
            # An agent may retry without reading the error, and this passage then ends after the retry has.
            self._own_outage()

    def take(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def reading(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with self.noting_a_break():
            for chunk in chunks:
                self.take(chunk)
                yield chunk
        self.end(is_whole=True)

    async def areading(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        with self.noting_a_break():
            async for chunk in chunks:
                self.take(chunk)
                yield chunk
        self.end(is_whole=True)

    @contextmanager
    def noting_a_break(self) -> Iterator[None]:
        """An exception in this block is the network's. A cancellation is the agent's own choice."""
        try:
            yield
        except BaseException as error:
            self.end(error if isinstance(error, Exception) else None)
            raise

    def end(self, broken: BaseException | None = None, *, is_whole: bool = False) -> None:
        """Count the request, with as much of its answer as was read. Only the first call does anything."""
        try:
            self._turn.open_passages.remove(self)
        except ValueError:
            return
        answer = self._read(broken, is_whole=is_whole)
        if answer and answer.status < 400 and (is_whole or _is_finished(answer)):
            self._meter.count(self._use_of(answer))
        elif not _never_connected(broken):
            self._count_unfinished(is_billed=(self._status or 0) < 300 and not (answer and answer.status >= 400))
        self._meter.tell_ledger(self._meter.pool.ledger.end_call)
        if answer is None:
            return
        self._note(answer)
        # Part of a stream is no answer for a later version of the agent, which may read on.
        if self._meter.tape and (is_whole or _is_finished(answer)):
            self._meter.tape.add(self._traffic.role, self._destination, self._request.call, answer)

    def _role_model(self) -> "Model | None":
        if self._traffic.is_cut_off:
            raise TrialError("The trial that made this request has missed its deadline.")
        return self._traffic.role_model_for(self._request)

    def _require_a_key(self) -> None:
        if self._request.lacks_key:
            raise missing_key(self._request.lacks_key)

    async def _ask_role(self, model: "Model") -> Answer:
        call = self._request.call
        return await forward_to_role(model, call.method, call.path, call.headers, call.body)

    async def _wait_for_the_budget(self) -> None:
        if not self._meter.pool.ledger.is_capped:
            return
        asking = self._meter.pool.ledger.begin_call()
        on_its_loop, loop = self._meter.is_on_its_loop, self._meter.loop
        await (asking if on_its_loop else asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, loop)))

    def _wait_for_the_budget_blocking(self) -> None:
        ledger = self._meter.pool.ledger
        if ledger.is_capped and self._meter.is_on_its_loop:
            ledger.begin_call_at_once()
        elif ledger.is_capped:
            asyncio.run_coroutine_threadsafe(ledger.begin_call(), self._meter.loop).result()

    def _find_kept(self, patience: float | None) -> "Found | None":
        request, tape = self._request, self._meter.tape
        if request.format.is_conversation:
            self._exchange, self._retried = self._traffic.begin(request.asked, request.call.body)
        else:
            self._retried = self._turn.outages.retried_by_request(None)
        if tape is None:
            return None
        # A client's time-out is about silence, and how long a kept stream was silent is not known.
        is_streamed = re.search(rb'"stream": ?true', request.call.body) or "stream" in request.call.path.lower()
        return tape.find(self._traffic.role, self._destination, request.call, None if is_streamed else patience)

    def _reuse(self, answer: Answer) -> Answer:
        if answer.status < 400:
            self._meter.count(self._use_of(answer).as_reused())
        self._note(answer)
        return answer

    def _refusal(self, fault: TrialError | RunStopped) -> Answer:
        """A client takes a 400 as final, where it would retry after an exception. The meter keeps the real fault."""
        self._meter.note(fault)
        error = {"type": "invalid_request_error", "code": 400, "message": str(fault)}
        return Answer(msgspec.json.encode({"type": "error", "error": error, "message": str(fault)}).decode(), 400)

    def _open(self) -> None:
        self._began = monotonic()
        self._turn.open_passages.append(self)
        for outage in self._retried:  # a failed attempt and the client's backoff are not the agent's doing
            self._meter.note_wait(outage.began, self._began)

    def _read(self, broken: BaseException | None, *, is_whole: bool) -> Answer | None:
        if broken:
            # Not the exception's own words: for some clients those hold the request's headers.
            return self._fail(Failure("outage", f"the connection failed ({type(broken).__name__})"))
        if self._status is None:
            self._turn.longest_silence = max(self._turn.longest_silence, monotonic() - self._began)
        if self._status is None or self._status in _REDIRECTS:
            return None
        content, self._chunks = b"".join(self._chunks), []
        try:
            if self._headers.get("content-encoding") in ("gzip", "deflate"):
                content = zlib.decompressobj(_ANY_ZLIB_HEADER).decompress(content)
            answer = read_answer(self._request.call, self._status, self._headers, content)
            return whole(answer) if is_whole else answer
        except zlib.error:
            return self._fail(Failure("outage", "its answer cannot be decompressed"))
        except Unreadable as failure:
            # An answer that the agent stopped reading may be unreadable for that reason alone.
            return self._fail(failure) if is_whole else None
        except Failure as failure:
            return self._fail(failure)
        except TrialError as unreadable_call:
            self._meter.note(unreadable_call)
            return None

    def _fail(self, failure: Failure) -> Answer | None:
        request = self._request
        route = request.route(self._meter.pool.table)
        _log.info("A request of the agent's own client to %s failed: %s", route, failure.cause)
        if fault := fault_of(failure.cause, f"{route}: {failure}."):
            self._own_outage().fault = fault
        if failure.retry_after:  # the deadline must not end the trial while its client waits as it was told to
            self._meter.note_wait(self._began, monotonic() + min(failure.retry_after, _LONGEST_BACKOFF))
        return None

    def _own_outage(self) -> Outage:
        if self._outage is None:
            request = self._request
            question = Question(request.asked, request.call.body) if request.format.is_conversation else None
            self._outage = Outage(None, question, self._began)
            self._turn.outages.add(self._outage)
        return self._outage

    def _note(self, answer: Answer) -> None:
        if self._exchange:
            self._exchange.end(answer)
        if answer.status < 400 or answer.refused:
            self._turn.outages.make_good(self._retried)

    def _use_of(self, answer: Answer) -> ModelUse:
        request, table = self._request, self._meter.pool.table
        route, model = request.route(table), answer.model or request.asked.model
        cost = cost_of(table, route, answer.usage, model=model, address=request.url)
        seconds, vendor = monotonic() - self._began, vendor_at(request.url.partition("?")[0]) or ""
        return ModelUse(self._traffic.role, route, model, 1, answer.usage, cost, seconds, vendor=vendor)

    def _count_unfinished(self, *, is_billed: bool) -> None:
        assumed = assumed_usage(self._request.call, monotonic() - self._began) if is_billed else Usage()
        self._meter.count_failed(self._traffic.role, self._request.route(self._meter.pool.table), assumed)


def _is_finished(answer: Answer) -> bool:
    """SDKs stop reading at a stream's last event, so the end of a whole answer may never be seen."""
    return answer.reply is None or bool(answer.reply.raw_stop)


def _never_connected(error: BaseException | None) -> bool:
    """Whether the provider cannot have seen the request. Every client wraps the system's error in one of its own."""
    return any(isinstance(link, ConnectionRefusedError | socket.gaierror) for link in chain_of(error, set()))
