"""One call as it goes to a provider, and the answer as it comes back."""

import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from proctor.models.chat import Draft, Reply
from proctor.models.formats import format_of, streams
from proctor.models.formats.format import Format, Json, model_in_path
from proctor.models.provider_errors import Cause, read_error
from proctor.redaction import redacted_start
from proctor.transcripts.transcript import Usage

JSON = "application/json"
_ANY_OTHER = Format()


class ProviderCall(Struct, frozen=True):
    path: str
    """Below the provider's base URL."""
    body: bytes
    headers: dict[str, str] = {}
    method: str = "POST"
    draft: Draft | None = None
    """What `chat` wrote the call from. It is None for a call that an agent's own client wrote."""


class Answer(Struct, omit_defaults=True):
    """A whole response, which for a stream is all of its events. A recording stores one."""

    body: str
    """As text. AWS's binary stream is held as server-sent events."""
    status: int = 200
    content_type: str = JSON
    route: str = ""
    model: str = ""
    usage: Usage | None = None
    reply: Reply | None = None
    """The body in the common form, if it is a single model turn."""
    refused: bool = False
    """A content filter turned the request down, with an error in place of a reply."""

    @property
    def content(self) -> bytes:
        """The body as the provider's clients read it."""
        is_binary = self.content_type.startswith(streams.AWS_EVENT_STREAM)
        return streams.to_aws_frames(self.body) if is_binary else self.body.encode()


class Failure(Exception):
    """One attempt failed, and the provider or the account is at fault."""

    def __init__(self, cause: Cause, said: str, retry_after: float | None = None) -> None:
        super().__init__(said)
        self.cause = cause
        self.retry_after = retry_after


class Unreadable(Failure):
    """The answer is not in the protocol's format."""


def read_answer(call: ProviderCall, status: int, headers: Mapping[str, str], content: bytes) -> Answer:
    """Read a response, which may be a rejection of the request, or a stream of which only the start was read.

    The names of `headers` are in lower case. Raise `Failure` if the provider or the account is at fault. Raise
    `TrialError` if the answer has something that looks like a tool call and cannot be read, since no check on the
    trial's calls could then be trusted.
    """
    answer = Answer(content.decode("utf-8-sig", errors="replace"), status, headers.get("content-type", JSON))
    if status >= 300:
        return _rejection(call, answer, answer.body, headers)
    wire = (format_of(call.path) if call.method == "POST" else None) or _ANY_OTHER
    try:
        if answer.content_type.startswith(streams.AWS_EVENT_STREAM):
            answer.body = streams.from_aws_frames(content)
        events = _stream_events(wire, answer.body)
        parts = [msgspec.json.decode(answer.body, type=Json)] if events is None else events
        # Most answers do not have the word at all, which saves looking into each of their events.
        if events is None or '"error"' in answer.body or '"failed"' in answer.body:
            for error in filter(None, map(wire.read_error, parts)):
                return _rejection(call, answer, msgspec.json.encode(error).decode(), headers)
        if events is not None and not wire.is_own_stream(events):
            raise ValueError("an empty or foreign stream")
        body = parts[0] if events is None else wire.join_stream(events)
        answer.model = wire.read_model(body) or model_in_path(call.path)
        answer.usage = wire.read_usage(body)
        answer.reply = wire.read_reply(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        said = redacted_start(answer.body, 300)
        raise Unreadable("outage", f"its answer is not in the protocol's format: {said!r}") from None
    return answer


def whole(answer: Answer) -> Answer:
    """Return an answer that was read to its end, or raise `Failure` if it is a stream that stops in the middle."""
    has_no_end = answer.reply is not None and not answer.reply.raw_stop and answer.reply.stop == "unknown"
    if has_no_end and streams.is_event_stream(answer.body) and "[DONE]" not in answer.body[-200:]:
        raise Failure("outage", "its stream ended before the answer did")
    return answer


def _stream_events(wire: Format, body: str) -> list[Json] | None:
    """The events of a body, or None if it is not a stream."""
    if streams.is_event_stream(body):
        return wire.decode_stream(streams.event_payloads(body))
    return streams.array_events(body) if wire.protocol == "gemini" and body.lstrip().startswith("[") else None


def _rejection(call: ProviderCall, answer: Answer, body: str, headers: Mapping[str, str]) -> Answer:
    error = read_error(answer.status, body, headers)
    # What is fetched or deleted may just be gone, which says nothing about the set-up.
    cause = "request" if error.cause == "setup" and call.method != "POST" else error.cause
    if cause not in ("request", "refusal"):
        raise Failure(cause, str(error), _retry_after(headers) or error.retry_after)
    return Answer(body, max(error.status, 400), refused=cause == "refusal")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
