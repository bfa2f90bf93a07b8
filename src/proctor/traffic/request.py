"""Tells a request to a model from any other, and says which provider it is for."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from proctor.models.exchange import ProviderCall
from proctor.models.formats import Asked, Format, format_of
from proctor.models.placeholder_keys import in_this_process, placeholder_in
from proctor.models.settings import RoleTable

_KEY_IN_QUERY = re.compile(r"(?<=[?&])(api[-_]?)?key=[^&]*&?")
_OTHER_MODEL_APIS = re.compile("chat|generate|completion|predict|invoke|invocations|infer")
_DEFAULT_PORT = {"http": ":80", "https": ":443"}


class ModelRequest(Struct, frozen=True):
    url: str
    """Without a password or a key."""
    call: ProviderCall
    """As the client wrote it, with its whole path. Its headers hold the agent's key."""
    format: Format
    asked: Asked
    lacks_key: str = ""
    """The variable whose placeholder it holds, so that it must not be sent."""

    def route(self, table: RoleTable) -> str:
        """Name it as a route is named, so that [prices] can give its price."""
        served = (name for name, each in table.providers.items() if each.base_url and self._is_below(each.base_url))
        return f"{next(served, self.format.protocol)}:{self.asked.model}"

    def _is_below(self, base_url: str) -> bool:
        return self.url.startswith(base_url.rstrip("/") + "/")


def may_be_model_request(method: str, path: str) -> bool:
    """A quick test, which spares other requests from having their body read."""
    return method.upper() == "POST" and (format_of(path) is not None or bool(_OTHER_MODEL_APIS.search(path)))


def is_unread_conversation(body: bytes) -> bool:
    """Whether a request that `read_request` does not know looks like one for a model, as Ollama's and Cohere's do."""
    return b'"model"' in body and b'"messages"' in body


def body_bytes(body: Any) -> bytes | None:
    """The body that a client was given, or None if reading it would use it up. A file is left where it stood."""
    if body is None or isinstance(body, str | bytes | bytearray | memoryview):
        return body.encode() if isinstance(body, str) else bytes(body or b"")
    with suppress(AttributeError, OSError, ValueError):
        start = body.tell()
        body.seek(start)
        try:
            first = body.read(1)
            # What is no JSON object may be a large upload.
            return body_bytes(first + body.read()) if first in ("{", b"{") else None
        finally:
            body.seek(start)
    return None


def is_model_upload(url: str, headers: Mapping[str, str]) -> bool:
    """Whether a request whose body cannot be read is for a model. Other services have /messages and /responses too."""
    wire = format_of(urlsplit(url).path)
    if not (wire and wire.is_conversation):
        return False
    sent = {name.lower(): _text(value) for name, value in headers.items()}
    if wire.name == "messages":
        return "anthropic-version" in sent
    return wire.name != "responses" or "json" in sent.get("content-type", "")


def is_watched(method: str, path: str) -> bool:
    """Whether a hook must look at a request. While placeholders stand for keys, any request may hold one."""
    return bool(in_this_process) or may_be_model_request(method, path)


def read_request(url: str, headers: Mapping[str, str], body: bytes) -> ModelRequest | None:
    """Read a POST, or return None if it is not for a model."""
    address = urlsplit(_KEY_IN_QUERY.sub("", url).rstrip("?&"))
    try:
        wire = format_of(address.path)
        asked = wire and wire.read_request(address.path, msgspec.json.decode(body))
    except (ValueError, RecursionError):
        return None
    if not wire or not asked:
        return None
    host = address.netloc.rpartition("@")[2].removesuffix(_DEFAULT_PORT.get(address.scheme, ""))
    path = f"{address.path}?{address.query}" if address.query else address.path
    call = ProviderCall(path, body, {name.lower(): _text(value) for name, value in headers.items()})
    return ModelRequest(f"{address.scheme}://{host}{path}", call, wire, asked, placeholder_in(url, headers))


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
