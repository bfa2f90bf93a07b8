"""Notes on a trial's requests, by which a gate can later say what the model was told differently on the change."""

import time
from collections.abc import Iterator
from typing import Any

import msgspec

from proctor.models.answers.differences import SYSTEM_FIELDS, TOOL_FIELDS
from proctor.models.answers.kept import Moment
from proctor.models.answers.matching import history_of
from proctor.models.answers.requests import HISTORIES
from proctor.models.formats import Asked
from proctor.models.formats.format import objects
from proctor.results.trial import SeenRequest, Told
from proctor.text.wording import as_text
from proctor.traffic.conversation import Conversations, Exchange
from proctor.transcripts.calls import text_of

_HOLDS_TOOLS = {*TOOL_FIELDS, "toolConfig"}
_NOT_SETTINGS = {*SYSTEM_FIELDS, *TOOL_FIELDS, *HISTORIES, "model"}


class RequestNotes:
    """Each request repeats most of the one before, so a note holds only what no earlier request of the trial did."""

    def __init__(self, agent_loaded: float = 0.0) -> None:
        self._began, self._agent_loaded = time.time(), agent_loaded
        self._seen: set[int] = set()
        self._notes: list[tuple[SeenRequest, Exchange, Conversations]] = []

    def add(self, asked: Asked, body: bytes, exchange: Exchange, turn: Conversations, at: Moment | None = None) -> None:
        """Note a request that is being made now, or that was made `at` another time."""
        at = at or Moment(time.time(), self._began, self._agent_loaded, time.localtime().tm_gmtoff)
        new = []
        for told in _parts(asked, msgspec.json.decode(body), is_first=not self._notes):
            if (mark := hash(told)) not in self._seen:
                self._seen.add(mark)
                new.append(told)
        self._notes.append((SeenRequest(at, new), exchange, turn))

    def requests(self) -> list[SeenRequest]:
        """The requests, each with its reply, and with the results that the model was later given of its calls."""
        steps = {turn: iter(turn.steps()) for turn in {turn for _, _, turn in self._notes}}
        by_exchange = {
            exchange: next(calls)
            for turn, calls in steps.items()
            for exchange in turn.exchanges
            if exchange.reply and (exchange.reply.hosted or exchange.reply.calls)
        }
        for request, exchange, _ in self._notes:
            request.reply = exchange.reply.text if exchange.reply else ""
            request.calls = by_exchange.get(exchange, [])
        return [request for request, _, _ in self._notes]


def _parts(asked: Asked, body: dict[str, Any], *, is_first: bool) -> Iterator[Told]:
    """All of a request but for the model's own earlier turns and the tools' results, whichever protocol it is in."""
    yield Told("model", "", asked.model)
    # A provider that is a function has no format, and so nothing has read its system prompt.
    yield Told("system", "", asked.system or text_of(body.get("system")))
    for field, value in body.items():
        if field in _HOLDS_TOOLS:
            yield from _tools(value)
        elif field not in _NOT_SETTINGS:
            yield Told("setting", field, as_text(value))
        elif field in HISTORIES and isinstance(value, str):
            yield Told("message", "", value)
    # An assistant's turn in the very first request is no reply. It is an example that the prompt gives.
    roles = ("user", None, "assistant", "model") if is_first else ("user",)
    for message in objects(history_of(body)):
        if message.get("role") in roles and (
            text := text_of(message.get("content") or message.get("parts") or message)
        ):
            yield Told("message", "", text)


def _tools(value: Any) -> Iterator[Told]:
    """Each protocol wraps its definitions in its own way. A hosted tool may have only a type."""
    for node in objects(value):
        if isinstance(name := node.get("name"), str):
            yield Told("tool", name, as_text({key: item for key, item in node.items() if key != "name"}))
        elif inner := [told for item in node.values() for told in _tools(item)]:
            yield from inner
        elif isinstance(kind := node.get("type"), str):
            yield Told("tool", kind, as_text(node))
