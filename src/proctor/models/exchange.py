"""One call as it goes to a provider, and the answer as it comes back."""

import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from proctor.models.chat import Reply
from proctor.models.faults import Cause, cause_of
from proctor.models.formats import format_of, streams
from proctor.models.formats.format import Format, Json, model_in_path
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


def read_answer(call: ProviderCall, status: int, headers: Mapping[str, str], content: bytes) -> Answer:
    """Read a response, which may be a rejection of the request, or a stream of which only the start was read.

    The names of `headers` are in lower case. Raise `Failure` if the provider or the account is at fault. Raise
    `TrialError` if the answer has something that looks like a tool call and cannot be read, since no check on the
    trial's calls could then be trusted.
    """
    answer = Answer(content.decode("utf-8-sig", errors="replace"), status, headers.get("content-type", JSON))
    if status >= 300:
        return _rejection(answer, answer.body, headers)
    wire = (format_of(call.path) if call.method == "POST" else None) or _ANY_OTHER
    try:
        if answer.content_type.startswith(streams.AWS_EVENT_STREAM):
            answer.body = streams.from_aws_frames(content)
        events = _stream_events(wire, answer.body)
        parts = [msgspec.json.decode(answer.body, type=Json)] if events is None else events
        # Most answers do not have the word at all, which saves looking into each of their events.
        if events is None or '"error"' in answer.body or '"failed"' in answer.body:
            for error in filter(None, map(wire.read_error, parts)):
                return _rejection(answer, msgspec.json.encode(error).decode(), headers)
        if not parts:
            raise ValueError("an empty stream")
        body = parts[0] if events is None else wire.join_stream(events)
        answer.model = wire.read_model(body) or model_in_path(call.path)
        answer.usage = wire.read_usage(body)
        answer.reply = wire.read_reply(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        said = redacted_start(answer.body, 300)
        raise Failure("outage", f"its answer is not in the protocol's format: {said!r}") from None
    return answer


def _stream_events(wire: Format, body: str) -> list[Json] | None:
    """The events of a body, or None if it is not a stream."""
    if streams.is_event_stream(body):
        return wire.decode_stream(streams.event_payloads(body))
    return streams.array_events(body) if wire.protocol == "gemini" and body.lstrip().startswith("[") else None


def explain(status: int, body: str) -> str:
    """The status and the provider's own words."""
    try:
        error = msgspec.json.decode(body)["error"]
        said = f"{error.get('code') or error.get('type') or 'error'}: {error['message']}"
    except (ValueError, LookupError, TypeError, AttributeError):
        said = body
    return f"HTTP {status}, {redacted_start(' '.join(said.split()), 300)}".rstrip(",. ")


def _rejection(answer: Answer, error: str, headers: Mapping[str, str]) -> Answer:
    cause = cause_of(answer.status, error)
    if cause != "request":
        raise Failure(cause, explain(answer.status, error), _retry_after(headers))
    return Answer(error, max(answer.status, 400))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
