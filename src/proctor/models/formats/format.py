"""What every wire format can tell about a request and its answer."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, structs

from proctor.models.chat import Reply, Stop
from proctor.models.formats.streams import decode_events
from proctor.text.wording import glimpse
from proctor.transcripts.calls import ToolResult, set_result, text_of
from proctor.transcripts.parts import Piece, Unread, looks_like_a_call, unread_call
from proctor.transcripts.thinking import without_thinking
from proctor.transcripts.transcript import ToolCall, Usage

Json = dict[str, Any]

_MODEL_IN_PATH = re.compile(r"/(?:models|endpoints|tunedModels)/([^/:]+):|/model/(.+)/[\w-]+$|/deployments/([^/]+)/")


class Outline(Struct, frozen=True):
    """Enough of a request's conversation to tell which earlier request it continues, and with what words."""

    turns: int = 0
    opening: str = ""
    closing: str = ""
    """The text of the last turn, if that is the user's."""

    @classmethod
    def of(cls, turns: list[Json], content_key: str = "content") -> "Outline":
        if not turns:
            return cls()
        closing = turns[-1].get(content_key) if turns[-1].get("role") == "user" else None
        return cls(len(turns), text_of(turns[0].get(content_key)), text_of(closing))


class Asked(Struct, frozen=True):
    """What a request says about the agent that sent it."""

    model: str
    system: str = ""
    tools: list[str] = []
    """The names of the tools that are offered, hosted ones too."""
    results: list[ToolResult] = []
    """Every tool result in the request's history, in order."""
    ends_with_result: bool = False
    uses_provider_state: bool = False
    """The answer depends on more than the request: a hosted tool, or something that the provider has stored."""
    outline: Outline = Outline()

    def __post_init__(self) -> None:
        structs.force_setattr(self, "tools", [str(name) for name in self.tools if name])


class Format:
    """One API. By itself, this class reads only the model and the usage, as OpenAI's APIs give them."""

    name = ""
    protocol = "openai"
    is_conversation = False
    path_end = ""
    """A regular expression for how the API's paths end."""
    event_keys: tuple[str, ...] = ()
    """A stream of this API has one of these keys in some event."""

    def read_request(self, path: str, body: Any) -> Asked | None:
        """Read a request's JSON body. Return None if it is not this API's, since other services use the same paths."""
        if not isinstance(body, dict):
            return None
        named = body.get("model")
        return self._read_request(named if named and isinstance(named, str) else model_in_path(path), body)

    def _read_request(self, model: str, body: Json) -> Asked | None:
        return None

    def decode_stream(self, payloads: list[str]) -> list[Json]:
        return decode_events(payloads)

    def is_own_stream(self, events: list[Json]) -> bool:
        """Say whether a stream is in this format. One in another would be read as saying nothing, with no calls."""
        return any(not self.event_keys or not event.keys().isdisjoint(self.event_keys) for event in events)

    def join_stream(self, events: list[Json]) -> Json:
        """Build the body that the call would have had if it were not streamed, from as many events as there are."""
        return {key: value for event in events for key, value in event.items() if value}

    def read_error(self, body: Json) -> Json | None:
        """The part of a body or an event that reports an error, although the status was 200."""
        return body if body.get("error") or body.get("type") == "error" else None

    def read_model(self, body: Json) -> str:
        return str(body.get("model") or "")

    def read_usage(self, body: Json) -> Usage | None:
        if not (usage := body.get("usage")):
            return None
        cache = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
        read = count(usage, "prompt_tokens") or count(usage, "input_tokens")
        written = count(usage, "completion_tokens") or count(usage, "output_tokens")
        # Gemini and xAI count reasoning only in the total. Some servers give only a total for embeddings.
        total = count(usage, "total_tokens")
        read = read or max(total - written, 0)
        return Usage(
            read, max(written, total - read), count(cache, "cached_tokens"), count(cache, "cache_write_tokens")
        )

    def read_reply(self, body: Json) -> Reply | None:
        """Read the model's turn. Raise `TrialError` at something that looks like a call and cannot be read."""
        return None


def model_in_path(path: str) -> str:
    """The model that a path names, as at Google, Bedrock and Azure, or "" if it names none."""
    found = _MODEL_IN_PATH.search(unquote(path.partition("?")[0]))
    return next(filter(None, found.groups())) if found else ""


def objects(value: Any) -> list[Json]:
    """The JSON objects in a value that should be a list of them. Some APIs also take one object by itself."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def count(usage: Json, key: str) -> int:
    return int(usage.get(key) or 0)


class Said(Struct):
    """What the parts of a reply hold, gathered as they are read."""

    texts: list[str] = []
    calls: list[ToolCall] = []
    hosted: list[ToolCall] = []
    unread: str = ""

    def add(self, pieces: Iterable[Piece], *, hosted: bool = False) -> None:
        """Add pieces. A result in a reply shows that the provider ran its call, as does `hosted`."""
        for piece in pieces:
            if isinstance(piece, str):
                self.texts.append(piece)
            elif isinstance(piece, ToolCall):
                (self.hosted if hosted else self.calls).append(piece)
            elif isinstance(piece, ToolResult):
                self._add_result(piece)
            elif isinstance(piece, Unread):
                if looks_like_a_call(piece.value):
                    raise unread_call(piece.value)
                self.unread = self.unread or glimpse(piece.value)

    def _add_result(self, result: ToolResult) -> None:
        if ran := [call for call in self.calls if call.id == result.id]:
            self.calls.remove(ran[-1])
            self.hosted.append(ran[-1])
        if answered := [call for call in self.hosted if call.id == result.id or not result.id]:
            set_result(answered[-1], result.content, result.failed)

    def as_reply(self, raw_stop: str | None, stops: Mapping[str, Stop], separator: str = "") -> Reply:
        """Make the reply, with the provider's stop reason put into Proctor's words by `stops`."""
        raw_stop = str(raw_stop or "")
        stop = stops.get(raw_stop, "unknown")
        stop = "calls" if self.calls and stop == "end" else stop
        text = without_thinking(separator.join(self.texts))
        return Reply(text, self.calls, stop, raw_stop, hosted=self.hosted, unread=self.unread)
