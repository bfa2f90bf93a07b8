import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs

from proctor.models.answers.kept import Destination
from proctor.models.answers.playback import Playback
from proctor.models.answers.tape import ProbeStopped
from proctor.models.exchange import ProviderCall
from tests.models.answers.tapes import NOW, PROVIDER, call_of, chat, difference, keep, replay, said, tape_at

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}, "why": {"type": "string"}}}


def in_chat(system, about, question, found, setting):
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    turns = [
        {"role": "system", "content": system},
        {"role": "user", "content": question},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": found},
    ]
    tools = [{"type": "function", "function": {"name": "find", "description": about, "parameters": SCHEMA}}]
    return call_of({"model": "m", "messages": turns, "tools": tools, "temperature": setting})


def in_responses(system, about, question, found, setting):
    turns = [
        {"role": "user", "content": question},
        {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": found},
    ]
    tools = [{"type": "function", "name": "find", "description": about, "parameters": SCHEMA}]
    body = {"model": "m", "instructions": system, "input": turns, "tools": tools, "temperature": setting}
    return call_of(body, "/responses")


def in_messages(system, about, question, found, setting):
    turns = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": found}]},
    ]
    tools = [{"name": "find", "description": about, "input_schema": SCHEMA}]
    body = {"model": "m", "max_tokens": 9, "system": system, "messages": turns, "tools": tools, "temperature": setting}
    return call_of(body, "/v1/messages")


def in_gemini(system, about, question, found, setting):
    turns = [
        {"role": "user", "parts": [{"text": question}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"text": found}}}]},
    ]
    tools = [{"functionDeclarations": [{"name": "find", "description": about, "parameters": SCHEMA}]}]
    body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": turns, "tools": tools}
    return call_of(body | {"generationConfig": {"temperature": setting}}, "/v1beta/models/m:generateContent")


def in_converse(system, about, question, found, setting):
    turns = [
        {"role": "user", "content": [{"text": question}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": found}]}}]},
    ]
    tools = [{"toolSpec": {"name": "find", "description": about, "inputSchema": {"json": SCHEMA}}}]
    body = {"system": [{"text": system}], "messages": turns, "toolConfig": {"tools": tools}}
    return call_of(body | {"inferenceConfig": {"temperature": setting}}, "/model/m/converse")


PARTS = {"system": "Be brief.", "about": "Finds it.", "question": "Where?", "found": "In Leeds.", "setting": 0}
every_protocol = pytest.mark.parametrize("write", [in_chat, in_responses, in_messages, in_gemini, in_converse])


@every_protocol
@pytest.mark.parametrize(
    ("part", "place"),
    [
        ("system", "the system prompt"),
        ("about", 'the definition of the tool "find"'),
        ("question", "a message"),
        ("found", 'the result of the tool "find"'),
        ("setting", "the setting"),
    ],
)
def test_a_miss_says_what_differs(write, part, place):
    found = difference(write(**PARTS), write(**PARTS | {part: "Other."}))
    assert found.place.startswith(place)
    assert (found.kept, found.now) == (f'"{PARTS[part]}"', '"Other."')


@every_protocol
def test_another_model_is_a_difference(write):
    call = write(**PARTS)
    path = call.path.replace("/m:", "/n:").replace("/m/", "/n/")
    assert difference(call, ProviderCall(path, call.body.replace(b'"m"', b'"n"'))).where == "model"


def reordered(value):
    if isinstance(value, dict) and value != SCHEMA:
        return {key: reordered(value[key]) for key in reversed(value)}
    return list(map(reordered, value)) if isinstance(value, list) else value


@every_protocol
def test_the_order_of_keys_counts_only_where_a_model_sees_it(write):
    call = write(**PARTS)
    assert difference(call, call_of(reordered(json.loads(call.body)), call.path)) is None
    swapped = call.body.replace(b'"id": {', b'"?": {').replace(b'"why"', b'"id"').replace(b'"?"', b'"why"')
    assert difference(call, ProviderCall(call.path, swapped)).where == "tool"


def test_a_tool_that_is_added_or_removed_is_named():
    a, b = ({"type": "function", "function": {"name": name}} for name in "ab")
    assert difference(chat(tools=[a, b]), chat(tools=[b])).name == "a"
    assert difference(chat(tools=[b]), chat(tools=[a, b])).name == "a"


def test_values_that_python_holds_equal_are_told_apart():
    assert difference(chat(logprobs=True), chat(logprobs=1))
    assert difference(chat(temperature=1), chat(temperature=1.0)) is None


@pytest.mark.parametrize(
    ("header", "counts"),
    [
        ("anthropic-beta", True),
        ("anthropic-version", True),
        ("x-gateway-provider", True),
        ("x-stainless-package-version", False),
        ("authorization", False),
        ("traceparent", False),
    ],
)
def test_only_headers_that_can_change_the_answer_count(header, counts):
    before, after = (structs.replace(chat(), headers={header: value}) for value in "ab")
    assert bool(difference(before, after)) == counts


def test_an_address_counts_except_that_of_a_role_in_a_recording():
    for route, is_recording, matches in (("p:m", False, False), ("p:m", True, True), ("", True, False)):
        kept = keep([(chat(), structs.replace(said(), route=route))], to=Destination("https://a.example", route))
        _, account = replay(kept, chat(), to=Destination("https://b.example", route), is_recording=is_recording)
        assert account.is_exact == matches


def test_a_key_in_an_address_is_not_kept_and_does_not_count():
    kept = keep([(chat(), said())], to=Destination("https://me:one@a.example/v1?key=one&alt=sse"))
    assert kept.exchanges[0].request.destination.address == "https://a.example/v1?alt=sse"
    assert replay(kept, chat(), to=Destination("https://a.example/v1?alt=sse&key=two"))[1].is_exact


def test_requests_come_in_any_order_and_each_answer_is_given_once():
    kept = keep([(chat("A"), said("1")), (chat("B"), said("2")), (chat("A"), said("3")), (chat("C"), said("4"))])
    answers, account = replay(kept, chat("B"), chat("A"), chat("A"), chat("A"))
    assert [answer and answer.reply.text for answer in answers] == ["2", "1", "3", None]
    assert (account.used, account.unused, account.live) == ([1, 0, 2], [3], {"agent": 1})


def test_threads_never_get_the_same_answer():
    kept = keep([(chat(), said(str(n))) for n in range(200)])
    with tape_at(NOW, Playback(kept)) as tape, ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: tape.find("agent", PROVIDER, chat()).answer, range(200)))
    assert len({answer.reply.text for answer in answers}) == 200


def test_a_probe_gives_no_answer_once_it_has_stopped():
    with tape_at(NOW, Playback(keep([(chat(), said())]), "stop")) as tape:
        for call in (chat("Other."), chat()):
            with pytest.raises(ProbeStopped):
                tape.find("agent", PROVIDER, call)
    account = tape.account()
    assert (account.stopped, account.live, account.difference.where) == (True, {}, "system")


@pytest.mark.parametrize(
    ("call", "answer", "to"),
    [
        (call_of({"model": "m", "input": "Hi", "previous_response_id": "r"}, "/responses"), said(), PROVIDER),
        (call_of({"model": "m", "input": "Hi", "tools": [{"type": "web_search"}]}, "/responses"), said(), PROVIDER),
        (call_of({"purpose": "batch"}, "/files"), said(), PROVIDER),
        (chat(), structs.replace(said(), route="spare:m"), Destination("https://a.example", "first:m")),
        (chat(), structs.replace(said(), body="", route="own:m"), Destination("bot:model", "own:m")),
    ],
)
def test_what_a_gate_may_not_reuse_still_replays_as_a_recording(call, answer, to):
    kept = keep([(call, answer)], to=to)
    assert replay(kept, call, to=to)[1].difference.where == "not-reusable"
    assert replay(kept, call, to=to, is_recording=True)[1].is_exact


def test_a_request_with_a_secret_matches_only_itself_and_no_excerpt_shows_it(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", key := "sk-test-4f9a8b7c6d")
    kept = keep([(chat(f"Use {key} now."), said())])
    assert key not in repr(kept)
    assert replay(kept, chat(f"Use {key} now."), is_recording=True)[1].is_exact
    assert replay(kept, chat(f"Use {key} later."))[1].difference.now == '"Use [redacted SEARCH_API_KEY] later."'
