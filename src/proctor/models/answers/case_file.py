"""The file that holds one case's trials, for committed recordings and for main's kept answers alike.

It is JSON with a line for each part, request and exchange. A part is a message, or a long field such as the tools.
Parts and requests are named by a hash of their content, so each is written once, and a new one moves no other.
"""

import re
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from proctor.errors import SetupError
from proctor.files.io import decode_stored, digest
from proctor.models.answers.kept import Destination, Exchange, KeptCase, KeptRequest, KeptTrial
from proctor.models.answers.requests import HISTORIES
from proctor.models.exchange import Answer

S = TypeVar("S", bound=Struct)

FORMAT = 2
FILE_NAME = re.compile(r"[a-z0-9-]+\.[0-9a-f]{8}\.json")

_SHORT_BYTES = 80
"""A field up to this size is written in its request."""

_encode = msgspec.json.Encoder().encode


class _Request(Struct, omit_defaults=True, kw_only=True):
    route: str = ""
    address: str = ""
    method: str = "POST"
    path: str = ""
    headers: dict[str, str] = {}
    hash: str = ""
    fields: dict[str, Any] = {}
    parts: dict[str, str | list[str]] = {}
    """The body's other fields, each as the name of a part or as a list of them."""


class _Exchange(Struct, omit_defaults=True, kw_only=True):
    role: str
    request: str
    asked: datetime
    seconds: float = 0.0
    trial_age: float = 0.0
    agent_age: float = 0.0
    not_reusable: str = ""
    answer: Answer


class _Trial(Struct, omit_defaults=True, kw_only=True):
    number: int
    made: datetime
    outcome: Any = None
    not_reusable: str = ""
    fresh_ids: list[str] = []
    exchanges: list[_Exchange] = []


class _File(Struct):
    case: str
    hash: str
    parts: dict[str, Any]
    requests: dict[str, _Request]
    trials: list[_Trial]


def slug_of(key: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", key.lower())[:80].strip("-") or "case"


def file_name(key: str) -> str:
    """The hash keeps apart cases whose names differ only in what a file's name cannot have."""
    return f"{slug_of(key)}.{digest(key.encode())[:8]}.json"


def encode_case(case: KeptCase) -> bytes:
    parts: dict[str, bytes] = {}
    requests: dict[str, bytes] = {}
    trials = []
    for trial in case.trials:
        lines = []
        for exchange in trial.exchanges:
            request = _named(requests, _encode(_stored(exchange.request, parts)))
            lines.append(_encode(_converted(exchange, _Exchange, request=request)))
        head = _encode(_converted(trial, _Trial, exchanges=[]))
        trials.append(b'%s,"exchanges":[%s]}' % (head[:-1], _one_a_line(lines, indent=2)))
    sections = [
        b'"format":%d' % FORMAT,
        b'"case":%s' % _encode(case.key),
        b'"hash":%s' % _encode(case.hash),
        b'"parts":{%s}' % _one_a_line([b'"%s":%s' % (name.encode(), part) for name, part in parts.items()]),
        b'"requests":{%s}' % _one_a_line([b'"%s":%s' % (name.encode(), one) for name, one in requests.items()]),
        b'"trials":[%s]' % _one_a_line(trials),
    ]
    return b"{\n%s\n}\n" % b",\n".join(sections)


def decode_case(content: bytes, name: str) -> KeptCase:
    """Raise `SetupError`, which calls the file `name`, if it is damaged or of a newer format."""
    stored = decode_stored(content, _File, FORMAT, name)
    try:
        requests = {name: _restored(request, stored.parts) for name, request in stored.requests.items()}
        trials = []
        for trial in stored.trials:
            exchanges = [_converted(one, Exchange, request=requests[one.request]) for one in trial.exchanges]
            trials.append(_converted(trial, KeptTrial, exchanges=exchanges))
    except KeyError as missing:
        raise SetupError.of(f"The file is damaged: it lacks {missing}.", "Restore or delete it.", name) from None
    return KeptCase(stored.case, stored.hash, trials)


def _converted(record: Struct, kind: type[S], **changes: Any) -> S:
    """Copy a record to its twin, which has the same fields in the form of the file or in that of memory."""
    return kind(**structs.asdict(record) | changes)


def _named(table: dict[str, bytes], content: bytes) -> str:
    name = digest(content)
    table[name] = content
    return name


def _stored(request: KeptRequest, parts: dict[str, bytes]) -> _Request:
    destination = request.destination
    stored = _Request(
        route=destination.route,
        address=destination.address,
        method=request.method,
        path=request.path,
        headers=request.headers,
        hash=request.hash,
    )
    for field, value in request.body.items():
        if field in HISTORIES and isinstance(value, list):
            stored.parts[field] = [_named(parts, _encode(item)) for item in value]
        elif len(content := _encode(value)) > _SHORT_BYTES:
            stored.parts[field] = _named(parts, content)
        else:
            stored.fields[field] = Raw(content)
    return stored


def _restored(stored: _Request, parts: dict[str, Any]) -> KeptRequest:
    body = stored.fields | {
        field: parts[names] if isinstance(names, str) else [parts[name] for name in names]
        for field, names in stored.parts.items()
    }
    destination = Destination(stored.address, stored.route)
    return KeptRequest(destination, stored.path, body, stored.headers, stored.method, stored.hash)


def _one_a_line(items: list[bytes], indent: int = 1) -> bytes:
    return b",".join(b"\n" + b"  " * indent + item for item in items)
