"""Changes the text of an answer, streamed or not: to take secrets out of it, or to put new ids into it."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import structs

from proctor.errors import TrialError
from proctor.models.answers.kept import Exchange
from proctor.models.chat import Reply
from proctor.models.exchange import Answer, Failure, ProviderCall, read_answer
from proctor.models.formats.streams import array_events, is_event_stream
from proctor.redaction import redact, redacted

_SIGNED = re.compile(r'[sS]ignature":\s*"[^"]')
_PART = 6
"""So many characters from either end of an id show that an answer quotes it."""

_encode = msgspec.json.Encoder().encode


def without_secrets(exchange: Exchange, hash: Callable[[], str]) -> Exchange:
    """Redact an exchange. A request that this alters is from then on known by its `hash`."""
    request, answer = redacted(exchange.request), exchange.answer
    if request != exchange.request:
        request = structs.replace(request, hash=hash())
    clean = structs.replace(
        answer, body=_rewritten(answer.body, redact), model=redact(answer.model), reply=redacted(answer.reply)
    )
    why = exchange.not_reusable or ("" if clean == answer else "a secret was blanked in it")
    return structs.replace(exchange, request=request, answer=clean, not_reusable=why)


def with_new_ids(answer: Answer, call: ProviderCall, new_by_old: Mapping[str, str]) -> Answer | None:
    """The answer with the new trial's ids wherever it echoes the kept trial's, or None if that cannot be done."""
    text = _all_text(answer) if new_by_old else ""
    echoed = {old: new for old, new in new_by_old.items() if old != new and _quotes(text, old, new)}
    if not echoed:
        return answer
    # A provider refuses a later request whose signed reasoning has been edited.
    if _SIGNED.search(answer.body):
        return None
    pattern = re.compile("|".join(map(re.escape, echoed)))

    def swap(text: str) -> str:
        return pattern.sub(lambda found: echoed[found[0]], text)

    reply = msgspec.json.decode(swap(_encode(answer.reply).decode()), type=Reply | None)
    renewed = structs.replace(answer, body=_rewritten(answer.body, swap), reply=reply)
    text = _all_text(renewed)
    is_renewed = not any(_quotes(text, old, new) for old, new in echoed.items()) and _body_has_its_reply(renewed, call)
    return renewed if is_renewed else None


def _body_has_its_reply(answer: Answer, call: ProviderCall) -> bool:
    """Whether a client that reads the body gets what the reply says. `chat` reads only the reply."""
    if call.draft or not answer.body or not answer.reply:
        return True
    try:
        read = read_answer(call, answer.status, {"content-type": answer.content_type}, answer.content).reply
    except (Failure, TrialError):
        return False
    return read is not None and (read.text, read.calls) == (answer.reply.text, answer.reply.calls)


def _all_text(answer: Answer) -> str:
    """A stream's body has its text in pieces, and its reply has it whole."""
    return (answer.body + _encode(answer.reply).decode()).lower()


def _quotes(text: str, old: str, new: str) -> bool:
    """Whether a text has an id, or a part of it that the new id lacks, as in "the ticket ending in 4f2a"."""
    old, new = old.lower(), new.lower()
    if old in text or any(part in text and part not in new for part in (old[:_PART], old[-_PART:])):
        return True
    end = old[-4:]
    return end in text and not end.isdigit() and re.search(rf"\b{re.escape(end)}\b", text) is not None


def _rewritten(body: str, change: Callable[[str], str]) -> str:
    """Apply `change`, which takes plain text or JSON, to a body."""
    if not is_event_stream(body):
        items = array_events(body) if body.lstrip().startswith("[") else []
        return change(_encode(items).decode() if _change_pieces(items, change) else body)
    lines = body.split("\n")
    events = {}
    for number, line in enumerate(lines):
        if line.startswith("data:"):
            with suppress(msgspec.DecodeError):
                events[number] = msgspec.json.decode(line[5:])
    if _change_pieces(list(events.values()), change):
        for number, event in events.items():
            lines[number] = f"data: {_encode(event).decode()}" + "\r" * lines[number].endswith("\r")
    return "\n".join(f"data:{change(line[5:])}" if line.startswith("data:") else change(line) for line in lines)


def _change_pieces(events: list[Any], change: Callable[[str], str]) -> bool:
    """Move each text that `change` alters whole into its first event, since a model streams it a little at a time."""
    texts: dict[tuple[str, ...], list[tuple[dict[str, Any], str]]] = {}
    for path, holder, key in _pieces(events):
        texts.setdefault(path, []).append((holder, key))
    is_changed = False
    for pieces in texts.values():
        whole = "".join(holder[key] for holder, key in pieces)
        if (changed := change(whole)) != whole:
            is_changed = True
            for holder, key in pieces:
                holder[key], changed = changed, ""
    return is_changed


def _pieces(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], dict[str, Any], str]]:
    """Yield each piece of text that an event adds: what it is a piece of, and the object and key that hold it."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item, path)
    elif isinstance(value, dict):
        owner = str(
            [value.get(name) for name in ("item_id", "contentBlockIndex", "thought")] + [value.get("index") or 0]
        )
        for key, item in value.items():
            inner = (*path, owner, key)
            if isinstance(item, str) and ("delta" in inner or (key == "text" and "parts" in inner)):
                yield inner, value, key
            else:
                yield from _pieces(item, inner)
