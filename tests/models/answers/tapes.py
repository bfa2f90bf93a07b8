"""Keeps and replays requests on tapes, at times that a test chooses."""

import json
import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from unittest import mock

from proctor.models.answers.case_file import decode_case, encode_case
from proctor.models.answers.ids import mark_fresh_ids
from proctor.models.answers.kept import Destination, KeptCase
from proctor.models.answers.playback import Playback
from proctor.models.answers.tape import Tape
from proctor.models.exchange import ProviderCall, read_answer

THEN = datetime(2026, 12, 30, 9, 4, 7, 123456, UTC)
NOW = datetime(2027, 1, 2, 19, 41, 30, 654321, UTC)
PROVIDER = Destination("https://models.example/v1")


def call_of(body, path="/chat/completions", **headers):
    return ProviderCall(path, json.dumps(body).encode(), headers)


def chat(system="Be brief.", *more, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}, *more]
    return call_of({"model": "m", "messages": messages} | fields)


def answer_of(content, path="/chat/completions"):
    return read_answer(ProviderCall(path, b""), 200, {}, content.encode())


def said(text="Hello"):
    return answer_of(json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}))


def events(*items):
    return "".join(f"data: {json.dumps(item)}\n\n" for item in items)


@contextmanager
def tape_at(moment, playback, zone="UTC", loaded=None):
    with mock.patch.dict(os.environ, TZ=zone), mock.patch("time.time", moment.timestamp):
        time.tzset()
        yield Tape(playback, "orders/late", 1, lambda _: None, (loaded or moment).timestamp())
    time.tzset()


def keep(*trials, at=THEN, to=PROVIDER, **options):
    """Keep trials, each a list of calls with their answers, by way of a file. Returns the first."""
    case = KeptCase("orders/late")
    for exchanges in trials:
        with tape_at(at, Playback(keeps=True), **options) as tape:
            for call, answer in exchanges:
                assert tape.find("agent", to, call) is None
                tape.add("agent", to, call, answer)
            case.trials.append(tape.account().kept)
    mark_fresh_ids(case.trials)
    return decode_case(encode_case(case), "file").trials[0]


def replay(kept, *calls, at=NOW, to=PROVIDER, is_recording=False, **options):
    """The answer to each call, and the tape's account."""
    with tape_at(at, Playback(kept, is_recording=is_recording), **options) as tape:
        found = [tape.find("agent", to, call) for call in calls]
        return [one and one.answer for one in found], tape.account()


def difference(before, after, answer=None):
    return replay(keep([(before, answer or said())]), after)[1].difference
