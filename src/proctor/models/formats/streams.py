"""Splits a streamed answer into its events: server-sent events, a JSON array, or AWS's binary frames."""

import json
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zlib import crc32

import msgspec

EVENT_STREAM = "text/event-stream"
AWS_EVENT_STREAM = "application/vnd.amazon.eventstream"

_decode_objects = msgspec.json.Decoder(list[dict[str, Any]]).decode
_EVENT_START = re.compile(r"\s*(data|event|id|retry|):")
_BETWEEN_ITEMS = re.compile(r"[\s,\[]*")
_FRAME_LENGTHS = struct.Struct(">II")
_PRELUDE_BYTES, _CHECKSUM_BYTES = 12, 4
_STRING_HEADER = 7
_FIXED_HEADER_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_event_stream(text: str) -> bool:
    """Tell server-sent events by how they start, since some servers give them no content type."""
    return _EVENT_START.match(text) is not None


def event_payloads(text: str) -> list[str]:
    """The data of each server-sent event, without a last one that was cut off."""
    payloads: list[str] = []
    is_continued = False
    for line in text.split("\n"):
        if line.startswith("data:"):
            # One event's data may take several lines, but some servers put no empty line between two events.
            if is_continued and not _is_json(payloads[-1]):
                payloads[-1] += line[5:]
            else:
                payloads.append(line[5:])
            is_continued = True
        else:
            is_continued = False
    is_cut_off = not text.endswith(("\n\n", "\n\r\n"))
    if payloads and is_cut_off and not _is_json(payloads[-1]):
        payloads.pop()
    return [payload for payload in payloads if len(payload) > 20 or payload.strip() not in ("", "[DONE]")]


def decode_events(payloads: list[str]) -> list[dict[str, Any]]:
    # One call for the whole stream is much cheaper than one for each event.
    return _decode_objects(f"[{','.join(payloads)}]")


def stream_events(text: str) -> list[dict[str, Any]]:
    return decode_events(event_payloads(text))


def array_events(text: str) -> list[dict[str, Any]]:
    """The items of a JSON array that was sent piece by piece, and may have been cut off."""
    with suppress(msgspec.DecodeError):
        return _decode_objects(text)
    events, position, decoder = [], 0, json.JSONDecoder()
    with suppress(json.JSONDecodeError):
        while gap := _BETWEEN_ITEMS.match(text, position):
            event, position = decoder.raw_decode(text, gap.end())
            events.append(event)
    return events


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True


def from_aws_frames(content: bytes) -> str:
    """Rewrite AWS's binary stream as server-sent events, which can be read, redacted and stored like any others.

    An event of Converse becomes `{kind: payload}`. A chunk, which wraps a vendor's own event, becomes that event.
    """
    events = []
    for headers, payload in _aws_frames(content):
        kind = headers.get(":event-type")
        if kind == "chunk":
            data = b64decode(msgspec.json.decode(payload)["bytes"])
        elif kind:
            data = b'{"%s":%s}' % (kind.encode(), payload)
        else:
            said = msgspec.json.decode(payload).get("message") if payload else headers.get(":error-message")
            code = headers.get(":exception-type") or headers.get(":error-code")
            data = msgspec.json.encode({"error": {"code": code, "message": said}})
        events.append(b"data: %s\n\n" % data.replace(b"\n", b" "))
    return b"".join(events).decode(errors="replace")


def to_aws_frames(text: str) -> bytes:
    """Undo `from_aws_frames`."""
    frames = []
    for data in event_payloads(text):
        event = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        if "type" in event:
            frames.append(_aws_frame("chunk", b'{"bytes":"%s"}' % b64encode(data.strip().encode())))
        else:
            frames += [_aws_frame(kind, bytes(payload)) for kind, payload in event.items()]
    return b"".join(frames)


def _aws_frames(content: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Yield the text headers and the payload of each whole frame."""
    known: dict[bytes, dict[str, str]] = {}
    start = 0
    while start + _PRELUDE_BYTES <= len(content):
        length, headers_length = _FRAME_LENGTHS.unpack_from(content, start)
        if length < _PRELUDE_BYTES + headers_length + _CHECKSUM_BYTES:
            raise ValueError("a frame is shorter than its parts")
        if start + length > len(content):
            return
        payload_start = start + _PRELUDE_BYTES + headers_length
        headers = content[start + _PRELUDE_BYTES : payload_start]
        if headers not in known:
            known[headers] = _aws_headers(headers)
        yield known[headers], content[payload_start : start + length - _CHECKSUM_BYTES]
        start += length


def _aws_headers(encoded: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(encoded):
        name_end = position + 1 + encoded[position]
        name, kind = encoded[position + 1 : name_end].decode(), encoded[name_end]
        if kind in _FIXED_HEADER_BYTES:
            position = name_end + 1 + _FIXED_HEADER_BYTES[kind]
        else:
            position = name_end + 3 + int.from_bytes(encoded[name_end + 1 : name_end + 3])
            headers[name] = encoded[name_end + 3 : position].decode(errors="replace")
    return headers


def _aws_frame(kind: str, payload: bytes) -> bytes:
    named = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name), *name, _STRING_HEADER]) + len(value).to_bytes(2) + value for name, value in named.items()
    )
    lengths = _FRAME_LENGTHS.pack(_PRELUDE_BYTES + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)
