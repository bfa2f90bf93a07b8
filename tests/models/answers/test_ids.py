import json
import random
import string
import uuid

import pytest

from proctor.models.exchange import read_answer
from proctor.models.formats.streams import AWS_EVENT_STREAM, to_aws_frames
from tests.models.answers.tapes import answer_of, call_of, chat, events, keep, replay, said

RANDOM = random.Random(1)


def drawn(alphabet, length):
    return "".join(RANDOM.choices(alphabet, k=length))


def new_uuid():
    return str(uuid.UUID(int=RANDOM.getrandbits(128)))


KINDS = {
    "uuid": new_uuid,
    "hex": lambda: drawn("0123456789abcdef", 32),
    "short hex": lambda: "T-a1" + drawn("0123456789abcdef", 6),
    "base62": lambda: "cus_" + drawn(string.ascii_letters + string.digits, 24),
    "ulid": lambda: "01JG" + drawn("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 22),
    "temporary folder": lambda: f"/tmp/tmp{drawn(string.ascii_lowercase + '_', 8)}/out.csv",
    "temporary file": lambda: f"/var/folders/x1/T/report_{drawn(string.ascii_lowercase, 8)}.csv",
    "in json": lambda: json.dumps("Ticket:\n" + new_uuid()),
}


def prompt(id):
    return chat(f"This conversation is {id}.")


def result(text):
    return chat("Be brief.", {"role": "tool", "tool_call_id": "1", "content": text})


@pytest.mark.parametrize("kind", KINDS)
def test_an_id_that_is_new_in_each_trial_may_differ(kind):
    kept = keep(*([(prompt(KINDS[kind]()), said())] for _ in range(3)))
    assert replay(kept, prompt(KINDS[kind]()))[1].is_exact
    for other in KINDS.keys() - {kind}:
        assert not replay(kept, prompt(KINDS[other]()))[1].is_exact


@pytest.mark.parametrize("trials", [1, 5])
def test_an_id_that_was_not_seen_to_vary_is_fixed(trials):
    kept = keep(*[[(prompt(new_uuid()), said())]] * trials)
    assert replay(kept, prompt(new_uuid()))[1].difference.where == "system"


def test_ids_that_only_two_trials_looked_up_are_fixed():
    kept = keep(*([(result(new_uuid()), said())] for _ in range(2)), *[[(chat(), said())]] * 3)
    assert replay(kept, result(new_uuid()))[1].difference.where == "result"


def test_an_id_that_the_model_made_up_must_come_back_as_it_was():
    ids = [new_uuid() for _ in range(3)]
    kept = keep(*([(chat(), said(id)), (result(id), said())] for id in ids))
    assert replay(kept, chat(), result(new_uuid()))[1].unused == [1]


def test_each_kept_id_has_one_new_id_of_its_own():
    fixed, a, b = new_uuid(), new_uuid(), new_uuid()

    def ask(first, second, third):
        return chat(f"Shop {fixed}. User {first}. Ticket {second}. For {third}.")

    kept = keep(*([(ask(user, new_uuid(), user), said())] for user in [new_uuid() for _ in range(3)]))
    assert replay(kept, ask(a, b, a))[1].is_exact
    for wrong in ((a, b, b), (a, a, a), (a, fixed, a)):
        assert not replay(kept, ask(*wrong))[1].is_exact


def test_an_id_that_comes_again_in_the_same_trial_must_do_so_everywhere():
    ids, other = [new_uuid() for _ in range(3)], new_uuid()
    kept = keep(*([(prompt(f"{id}, {id}"), said(id)), (result(id), said())] for id in ids))
    same = prompt(f"{ids[0]}, {ids[0]}")
    assert replay(kept, same, result(ids[0]))[1].is_exact
    assert replay(kept, same, result(other))[1].used == [0]
    assert replay(kept, prompt(f"{ids[0]}, {other}"))[1].used == []


def pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def chat_stream(text):
    calls = ({"index": 0, "function": {"arguments": piece}} for piece in pieces(json.dumps({"id": text})))
    start = {"index": 0, "id": "c", "function": {"name": "close"}}
    return events(*({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in (start, *calls)))


def messages_stream(text):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces(text))
    return events(
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
    )


def responses_stream(text):
    item = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": text}]}
    return events(
        *({"type": "response.output_text.delta", "item_id": "m", "delta": piece} for piece in pieces(text)),
        {"type": "response.completed", "response": {"status": "completed", "output": [item]}},
    )


def gemini_chunks(text):
    return [{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in pieces(text)]


def converse_stream(text):
    deltas = ({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": piece}}} for piece in pieces(text))
    frames = to_aws_frames(events(*deltas, {"messageStop": {"stopReason": "end_turn"}}))
    return read_answer(call_of({}, "/model/m/converse-stream"), 200, {"content-type": AWS_EVENT_STREAM}, frames)


GEMINI = "/v1beta/models/m:streamGenerateContent"
ECHOES = {
    "plain": ("/chat/completions", said),
    "chat": ("/chat/completions", lambda text: answer_of(chat_stream(text))),
    "messages": ("/v1/messages", lambda text: answer_of(messages_stream(text), "/v1/messages")),
    "responses": ("/responses", lambda text: answer_of(responses_stream(text), "/responses")),
    "gemini": (GEMINI, lambda text: answer_of(events(*gemini_chunks(text)), GEMINI)),
    "gemini's array": (GEMINI, lambda text: answer_of(json.dumps(gemini_chunks(text)), GEMINI)),
    "converse": ("/model/m/converse-stream", converse_stream),
}


def asked_at(path, id):
    if path == GEMINI:
        return call_of({"contents": [{"role": "user", "parts": [{"text": f"Close {id}"}]}]}, path)
    content = [{"text": f"Close {id}"}] if "converse" in path else f"Close {id}"
    history = "input" if path == "/responses" else "messages"
    return call_of({"model": "m", "max_tokens": 9, history: [{"role": "user", "content": content}]}, path)


@pytest.mark.parametrize("form", ECHOES)
def test_an_answer_that_echoes_a_fresh_id_has_the_new_one(form):
    path, answer = ECHOES[form]
    *olds, new = (new_uuid() for _ in range(4))
    kept = keep(*([(asked_at(path, id), answer(f"Closed {id}."))] for id in olds))
    [replayed], _ = replay(kept, asked_at(path, new))
    assert replayed.reply == answer(f"Closed {new}.").reply
    assert new.encode() in replayed.content
    assert olds[0].encode() not in replayed.content


@pytest.mark.parametrize("form", ECHOES)
def test_a_secret_that_is_streamed_in_pieces_is_not_kept(form, monkeypatch):
    path, answer = ECHOES[form]
    monkeypatch.setenv("SEARCH_API_KEY", key := "sk-test-4f9a8b7c6d")
    [exchange] = keep([(asked_at(path, "it"), answer(f"It is {key}."))]).exchanges
    headers = {"content-type": exchange.answer.content_type}
    reread = read_answer(asked_at(path, "it"), 200, headers, exchange.answer.content)
    assert reread.reply == exchange.answer.reply == answer("It is [redacted SEARCH_API_KEY].").reply
    assert "secret" in exchange.not_reusable


def signed(id):
    blocks = [{"type": "thinking", "thinking": id, "signature": "abc"}, {"type": "text", "text": "Done"}]
    return answer_of(json.dumps({"content": blocks}), "/v1/messages")


@pytest.mark.parametrize(
    "echo", [lambda id: said(id[:8]), lambda id: said(id.upper()), lambda id: said(id.replace("-", "")), signed]
)
def test_an_echo_that_cannot_be_renewed_is_a_miss(echo):
    kept = keep(*([(prompt(id), echo(id))] for id in [new_uuid() for _ in range(3)]))
    answers, account = replay(kept, prompt(new_uuid()))
    assert (answers, account.difference.where) == ([None], "not-reusable")
