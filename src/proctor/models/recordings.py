"""Answers on disk, one file each, to be replayed with no key and no network."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from proctor.errors import RunStopped, TrialError
from proctor.files.io import write_whole
from proctor.models.exchange import JSON, Answer, ProviderCall
from proctor.models.format_1_calls import as_in_format_1
from proctor.models.formats.streams import EVENT_STREAM
from proctor.redaction import redact, redacted

FORMAT = 1


class _RecordingHeader(Struct):
    format: int


class _Recording(_RecordingHeader):
    answer: Answer


def request_key(case: str, route: str, call: ProviderCall) -> str:
    """Hash all that decides a request's answer, to name its recording."""
    call = as_in_format_1(call)
    # Other headers carry trace ids and the like, which differ from run to run.
    betas = sorted(item for item in call.headers.items() if item[0].endswith("-beta"))
    return hashlib.sha256(msgspec.json.encode([case, route, call.method, call.path, betas]) + call.body).hexdigest()


def _deltas(value: Any, path: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], dict[str, Any], str]]:
    """Yield each piece of text that an event adds: what it is a piece of, and the object and key that hold it."""
    if isinstance(value, list):
        for item in value:
            yield from _deltas(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = (*path, str(value.get("index", value.get("item_id"))), key)
            if isinstance(item, str) and "delta" in inner:
                yield inner, value, key
            else:
                yield from _deltas(item, inner)


def _redacted_stream(body: str) -> str:
    """A model streams a secret a few characters at a time. A text that has one is moved whole into its first event."""
    lines = body.split("\n")
    events = {}
    for number, line in enumerate(lines):
        with suppress(msgspec.DecodeError):
            if line.startswith("data:"):
                events[number] = msgspec.json.decode(line[5:])
    texts: dict[tuple[object, ...], list[tuple[dict[str, Any], str]]] = {}
    for path, holder, key in _deltas(list(events.values())):
        texts.setdefault(path, []).append((holder, key))
    for pieces in texts.values():
        whole = "".join(holder[key] for holder, key in pieces)
        if (clean := redact(whole)) != whole:
            for holder, key in pieces:
                holder[key], clean = clean, ""
    for number, line in enumerate(lines):
        if number not in events:
            lines[number] = redact(line)
        elif (event := redacted(events[number])) != msgspec.json.decode(line[5:]):
            lines[number] = f"data: {msgspec.json.encode(event).decode()}"
    return "\n".join(lines)


class Recordings:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, case: str, trial: int, key: str, repeat: int) -> Path:
        """Name a recording's file. `repeat` counts identical requests in the trial, since each may have had its own
        answer.
        """
        folder = re.sub(r"[^a-z0-9]+", "-", case.lower())[:80].strip("-") or "case"
        return self._folder / folder / f"{trial}-{key[:20]}-{repeat}.json"

    def save(self, path: Path, call: ProviderCall, answer: Answer) -> None:
        is_stream = answer.content_type.startswith(EVENT_STREAM)
        body = _redacted_stream(answer.body) if is_stream else redact(answer.body)
        answer = structs.replace(answer, body=body, model=redact(answer.model), reply=redacted(answer.reply))
        write_whole(path, msgspec.json.encode(_Recording(FORMAT, answer)) + b"\n")
        # Only for people, who compare it with a request that missed. All trials share it.
        if call.body and call.headers.get("content-type", JSON) == JSON:
            request = redact(call.body.decode(errors="replace"))
            write_whole(path.with_name(f"{path.name.split('-')[1]}.request"), request.encode() + b"\n")

    def load(self, path: Path, role: str) -> Answer:
        name = path.relative_to(self._folder.parent).as_posix()
        again = "Record it with --recordings fill."
        try:
            text = path.read_text(encoding="utf-8-sig")
            if msgspec.json.decode(text, type=_RecordingHeader).format > FORMAT:
                raise RunStopped(f"{name} was written by a newer Proctor. Upgrade Proctor.")
            return msgspec.json.decode(text, type=_Recording).answer
        except FileNotFoundError:
            raise TrialError(f'No recording matches this request of the role "{role}" ({name}). {again}') from None
        except (OSError, ValueError) as error:
            raise TrialError(f"The recording {name} cannot be read: {error}. {again}") from None
