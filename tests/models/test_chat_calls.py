"""What `chat` sends: which API, in which fields, and what it gives back to the provider."""

import json

import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from proctor.errors import RunStopped
from proctor.models.chat import Draft, Request
from proctor.models.chat_calls import write_call
from proctor.models.faults import RequestRejected
from proctor.models.settings import Provider, RoleTable
from proctor.transcripts.transcript import Message
from tests.fake_provider import Fail, FakeProvider, Raw, Say
from tests.formats.chat_requests import find_order
from tests.models.trials import table_of, trial

LOCAL = "http://127.0.0.1:8080/v1"
LOOKUP = Say(calls=[("find_order", {"order_id": 7})], thinking="Hm.")
CACHED = {"type": "ephemeral"}


async def loop(model):
    messages = [Message("user", "Where is 7?")]
    while (reply := await model.chat(messages, system="Be brief.", tools=[find_order])).calls:
        for call in reply.calls:
            call.result = "Tuesday"
        messages.append(reply.message)
    return reply.text


def written(provider, model="m", **extra):
    return write_call(Draft(Request([], model, extra=extra), "p:m", provider, []))


def chat_reply(**message):
    return Raw(json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}))


@pytest.mark.parametrize(
    ("provider", "variable", "model", "path"),
    [
        (Provider("openai"), "", "m", "/responses"),
        (Provider("openai", "https://eu.api.openai.com/v1"), "", "m", "/responses"),
        (Provider("openai", "https://shop.openai.azure.com/openai/v1"), "", "m", "/responses"),
        (Provider("azure", LOCAL), "", "m", "/responses"),
        (Provider("openai", LOCAL), "", "gpt-6-luna", "/responses"),
        (Provider("openai", LOCAL, api="responses"), "", "m", "/responses"),
        (Provider("openai", LOCAL), "", "gpt-oss-20b", "/chat/completions"),
        (Provider("openai"), LOCAL, "m", "/chat/completions"),
        (Provider("openai", api="chat"), "", "gpt-6-luna", "/chat/completions"),
        (Provider("gemini"), "", "m", "/chat/completions"),
    ],
)
def test_responses_is_written_for_what_leads_to_openai(monkeypatch, provider, variable, model, path):
    monkeypatch.setenv("OPENAI_BASE_URL", variable)
    assert written(provider, model).path == path


@pytest.mark.parametrize("extra", [{"seed": 1}, {"stop": ["\n"]}, {"frequency_penalty": 0.4}, {"max_tokens": 1}])
def test_a_request_that_only_chat_completions_takes_goes_there(extra):
    assert written(Provider("azure", LOCAL), **extra).path == "/chat/completions"


def test_the_fields_of_chat_completions_are_renamed():
    choice = {"type": "function", "function": {"name": "f"}}
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}}
    extra = {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "max_completion_tokens": 99, "top_p": 0.5}
    call = written(Provider("azure", LOCAL), **extra, verbosity="low", tool_choice=choice, response_format=shape)
    body = json.loads(call.body)
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}
    assert body["max_output_tokens"] == 99
    assert body["text"] == {"verbosity": "low", "format": {"type": "json_schema", "name": "a", "schema": {}}}
    assert body["tool_choice"] == {"type": "function", "name": "f"}
    assert set(body) <= set(ResponseCreateParamsNonStreaming.__annotations__)


@pytest.mark.parametrize(("model", "is_asked"), [("gpt-6-luna", True), ("o3", True), ("gpt-4o", False)])
def test_encrypted_reasoning_is_asked_only_of_models_that_have_it(model, is_asked):
    assert ("include" in json.loads(written(Provider("azure", LOCAL), model).body)) is is_asked


def test_a_tool_loop_on_responses_stores_nothing_and_sends_the_reasoning_back():
    with FakeProvider([LOOKUP, "Tuesday."]) as fake:
        text, _ = trial(table_of(fake.provider(api="responses")), loop)
    body = fake.requests[1].body
    _, reasoning, call, result = body["input"]
    assert text == "Tuesday."
    assert body["store"] is False
    assert body["instructions"] == "Be brief."
    assert body["tools"][0]["strict"] is False
    assert reasoning["encrypted_content"] == "sealed-1"
    assert (call["call_id"], call["arguments"]) == ("call_1_0", '{"order_id":7}')
    assert result == {"type": "function_call_output", "call_id": "call_1_0", "output": "Tuesday"}


def test_reasoning_that_is_only_an_id_is_not_sent_back():
    call = {"type": "function_call", "call_id": "c", "name": "find_order", "arguments": "{}"}
    first = Raw(json.dumps({"output": [{"type": "reasoning", "id": "rs_1", "summary": []}, call | {"id": "fc_1"}]}))
    with FakeProvider([first, "Tuesday."]) as fake:
        trial(table_of(fake.provider(api="responses")), loop)
    assert fake.requests[1].body["input"][1:-1] == [call]


@pytest.mark.parametrize("call_id", ["", "call_0"])
def test_geminis_signatures_go_back_each_with_its_own_call(call_id):
    def signed(number):
        function = {"name": "find_order", "arguments": f'{{"order_id":{number}}}'}
        return {"id": call_id, "function": function, "extra_content": {"google": {"thought_signature": f"s{number}"}}}

    with FakeProvider([chat_reply(tool_calls=[signed(1)]), chat_reply(tool_calls=[signed(2)]), "Done."]) as fake:
        trial(table_of(fake.provider()), loop)
    calls = [call for message in fake.requests[2].body["messages"] for call in message.get("tool_calls", ())]
    assert [call["extra_content"] for call in calls] == [signed(1)["extra_content"], signed(2)["extra_content"]]


def test_deepseeks_reasoning_goes_back():
    with FakeProvider([LOOKUP, "Tuesday."]) as fake:
        trial(table_of(fake.provider()), loop)
    assert fake.requests[1].body["messages"][2]["reasoning_content"] == "Hm."


def test_one_routes_reasoning_does_not_go_to_another():
    with FakeProvider([LOOKUP, Fail(500)]) as first, FakeProvider("Tuesday.") as second:
        trial(table_of(first.provider(), second.provider(), retries=0), loop)
    assert "reasoning_content" not in second.requests[0].body["messages"][2]


@pytest.mark.parametrize(
    ("protocol", "wrong", "failure"),
    [
        ("azure", "responses", Fail(404)),
        ("azure", "responses", Fail(400, "OperationNotSupported")),
        ("azure", "responses", Fail(400, "invalid_request_error", "Unknown parameter.")),
        ("openai", "chat", Fail(400, "invalid_request_error", "To use function tools, use /v1/responses.")),
        ("openai", "chat", Fail(404, "invalid_request_error", "This model is only supported in v1/responses.")),
    ],
)
def test_a_server_that_turns_down_one_api_gets_the_other_from_then_on(monkeypatch, protocol, wrong, failure):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "unused")
    with FakeProvider(lambda seen: failure if seen.api == wrong else "Tuesday." if seen.results else LOOKUP) as fake:
        text, _ = trial(table_of(fake.provider(protocol)), loop)
    assert text == "Tuesday."
    assert [seen.api == wrong for seen in fake.requests] == [True, False, False]
    assert "Hm." in json.dumps(fake.requests[2].body)


def test_a_request_that_is_itself_at_fault_is_not_tried_in_the_other_api(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "unused")
    with FakeProvider([Fail(400, message="Too long.", more={"param": "input"}), Fail(404)]) as fake:
        error, _ = trial(table_of(fake.provider("azure")))
    assert isinstance(error, RequestRejected)
    assert "Too long" in str(error)


def test_one_request_that_needs_chat_completions_does_not_move_the_route_there(monkeypatch):
    async def agent(model):
        return await model.chat("Hi", seed=1), await model.chat("Hi")

    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "unused")
    with FakeProvider() as fake:
        trial(table_of(fake.provider("azure")), agent)
    assert [seen.api for seen in fake.requests] == ["chat", "responses"]


def test_a_chosen_api_is_final():
    with FakeProvider(Fail(404)) as fake:
        error, _ = trial(table_of(fake.provider(api="responses")))
    assert isinstance(error, RunStopped)
    assert len(fake.requests) == 1


def test_only_openais_protocol_has_a_choice_of_api():
    [problem] = RoleTable({"anthropic": Provider(api="chat")}).problems()
    assert "has an api" in problem.message


def test_anthropic_caches_the_system_prompt_and_a_conversation_that_goes_on():
    with FakeProvider([LOOKUP, "Tuesday."]) as fake:
        trial(table_of(fake.provider("anthropic")), loop)
        trial(table_of(fake.provider("anthropic")), lambda model: model.chat("One question", system="Judge it."))
    assert [seen.body["system"][0]["cache_control"] for seen in fake.requests] == [CACHED] * 3
    assert [seen.body.get("cache_control") for seen in fake.requests] == [CACHED, CACHED, None]


def test_a_users_own_cache_setting_stands_alone():
    hour = {"type": "ephemeral", "ttl": "1h"}
    with FakeProvider() as fake:
        trial(table_of(fake.provider("anthropic", request={"cache_control": hour})), loop)
    assert fake.requests[0].body["cache_control"] == hour
    assert "cache_control" not in fake.requests[0].body["system"][0]


def test_anthropics_default_cap_leaves_room_to_think():
    assert json.loads(written(Provider("anthropic")).body)["max_tokens"] == 16_384
