import asyncio
import json
from dataclasses import dataclass

import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.chat import Reply
from proctor.models.faults import RequestRejected, provider_fault
from proctor.models.settings import Provider
from proctor.transcripts.transcript import Message, ToolCall, Usage
from tests.fake_provider import Fail, FakeProvider, Raw, Say
from tests.models.trials import both_protocols, table_of, trial


def find_order(order_id: int, deep: bool = False):
    """Look an order up."""


@both_protocols
def test_a_reply_has_its_text_usage_and_the_model_that_really_answered(protocol):
    with FakeProvider(Say("Grüße", model="m0-2027", tokens=(7, 3))) as fake:
        reply, meter = trial(table_of(fake.provider(protocol)))
    assert reply.text == "Grüße"
    assert reply.stop == "end"
    assert reply.model == "m0-2027"
    assert reply.route == "p0:m0"
    [use] = meter.uses
    assert use.role == "agent"
    assert use.route == "p0:m0"
    assert use.model == "m0-2027"
    assert use.calls == 1
    assert use.usage == Usage(7, 3)
    assert use.cost is None


@both_protocols
def test_one_tool_loop_serves_both_protocols(protocol):
    async def agent(model):
        messages = [Message("user", "Where is 7?")]
        while (reply := await model.chat(messages, system="Be brief.", tools=[find_order])).calls:
            reply.calls[0].result = {"day": "Tuesday"}
            messages.append(reply.message)
        return messages, reply

    with FakeProvider([Say(calls=[("find_order", {"order_id": 7})]), "Tuesday."]) as fake:
        (messages, reply), meter = trial(table_of(fake.provider(protocol)), agent)
    call = messages[1].calls[0]
    assert call.tool == "find_order"
    assert call.args == {"order_id": 7}
    assert reply.text == "Tuesday."
    assert meter.uses[0].calls == 2
    sent = fake.requests[1].body
    if protocol == "openai":
        assert sent["messages"][0] == {"role": "system", "content": "Be brief."}
        assert sent["messages"][-1] == {"role": "tool", "tool_call_id": call.id, "content": '{"day":"Tuesday"}'}
        parameters = sent["tools"][0]["function"]["parameters"]
    else:
        assert sent["system"][0]["text"] == "Be brief."
        assert sent["messages"][-1]["content"][0]["tool_use_id"] == call.id
        parameters = sent["tools"][0]["input_schema"]
    assert parameters["properties"]["order_id"] == {"type": "integer"}
    assert parameters["required"] == ["order_id"]


def test_anthropics_reasoning_goes_back_with_the_tool_results():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}
    first = {
        "content": [thought, {"type": "tool_use", "id": "t1", "name": "f", "input": {}}],
        "stop_reason": "tool_use",
    }

    async def agent(model):
        return await model.chat([Message("user", "Hi"), (await model.chat("Hi")).message])

    with FakeProvider([Raw(json.dumps(first)), "Done."]) as fake:
        trial(table_of(fake.provider("anthropic")), agent)
    assert fake.requests[1].body["messages"][1]["content"][0] == thought


@both_protocols
@pytest.mark.parametrize(("sent", "stop"), [("truncated", "truncated"), ("refused", "refused"), ("novel", "unknown")])
def test_stop_reasons_mean_the_same_on_both_protocols(protocol, sent, stop):
    with FakeProvider(Say("Well", stop=sent)) as fake:
        reply, _ = trial(table_of(fake.provider(protocol)))
    assert reply.stop == stop


@pytest.mark.parametrize("arguments", ['{"order_id": 1', "[1]"])
def test_malformed_arguments_are_kept_as_written(arguments):
    with FakeProvider(Say(calls=[("find_order", arguments)])) as fake:
        reply, _ = trial(table_of(fake.provider()))
    assert reply.calls == [ToolCall("find_order", malformed=arguments, id="call_1_0")]


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        (
            "openai",
            {
                "choices": [{"message": {"content": "Hi"}}],
                "usage": {
                    "prompt_tokens": 100,
                    "completion_tokens": 5,
                    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
                },
            },
        ),
        (
            "anthropic",
            {
                "content": [],
                "usage": {
                    "input_tokens": 10,
                    "output_tokens": 5,
                    "cache_read_input_tokens": 60,
                    "cache_creation_input_tokens": 30,
                },
            },
        ),
    ],
)
def test_input_tokens_include_cached_ones(protocol, body):
    with FakeProvider(Raw(json.dumps(body))) as fake:
        reply, _ = trial(table_of(fake.provider(protocol)))
    assert reply.usage == Usage(100, 5, 60, 30)


def test_a_type_becomes_a_schema_that_is_strict_only_where_openai_allows():
    @dataclass
    class Label:
        name: str

    closed = {"type": "object", "properties": {"a": {"type": "null"}}, "required": ["a"], "additionalProperties": False}
    with FakeProvider() as fake:
        for schema in (Label, closed):
            trial(table_of(fake.provider()), lambda model, schema=schema: model.chat("Hi", schema=schema))
    loose, strict = (request.body["response_format"]["json_schema"] for request in fake.requests)
    assert loose["schema"]["properties"] == {"name": {"type": "string"}}
    assert loose["strict"] is False
    assert strict["schema"] == closed
    assert strict["strict"] is True


def test_extra_fields_come_from_the_provider_and_the_call():
    with FakeProvider() as fake:
        provider = fake.provider(request={"seed": 1, "top_p": 0.5})
        trial(table_of(provider), lambda model: model.chat([{"role": "user", "content": "Hi"}], seed=2, max_tokens=9))
    messages = [{"role": "user", "content": "Hi"}]
    assert fake.requests[0].body == {"model": "m0", "messages": messages, "max_tokens": 9, "seed": 2, "top_p": 0.5}


@pytest.mark.parametrize(
    ("api_version", "path", "header"),
    [
        (None, "/openai/v1/responses", "authorization"),
        ("2026-01-01", "/openai/responses?api-version=2026-01-01", "api-key"),
        ("2024-10-21", "/openai/deployments/m0/chat/completions?api-version=2024-10-21", "api-key"),
    ],
)
def test_azure_is_reached_by_its_own_paths(monkeypatch, api_version, path, header):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-123")
    with FakeProvider() as fake:
        trial(table_of(fake.provider("azure", api_version=api_version)), lambda model: model.chat("Hi", max_tokens=99))
    [request] = fake.requests
    assert request.path == path
    assert request.body["max_output_tokens" if "responses" in path else "max_completion_tokens"] == 99
    assert request.headers[header].endswith("azure-key-123")


def test_an_anthropic_base_url_may_end_in_v1():
    with FakeProvider() as fake:
        trial(table_of(Provider("anthropic", f"{fake.url}/v1/")))
    assert fake.requests[0].path == "/v1/messages"


@both_protocols
def test_a_rejected_request_is_the_agents_fault(protocol):
    with FakeProvider(Fail(400, "invalid_request_error", "Too long.")) as fake:
        error, meter = trial(table_of(fake.provider(protocol)))
    assert isinstance(error, RequestRejected)
    assert "Too long" in str(error)
    assert meter.fault is None
    assert provider_fault(error) is None
    assert len(fake.requests) == 1


def test_a_sync_agent_calls_from_its_thread_or_from_a_loop_of_its_own():
    def agent(model):
        return model.chat_sync("a").text, asyncio.run(model.chat("b")).text

    with FakeProvider(lambda request: request.last.upper()) as fake:
        texts, meter = trial(table_of(fake.provider()), lambda model: asyncio.to_thread(agent, model))
    assert texts == ("A", "B")
    assert meter.uses[0].calls == 2


def test_a_blocking_call_in_an_async_agent_is_refused_and_does_not_deadlock():
    async def agent(model):
        return model.chat_sync("Hi")

    with FakeProvider() as fake:
        error, _ = trial(table_of(fake.provider()), agent)
    assert isinstance(error, RunStopped)
    assert "blocking" in str(error)


def test_a_role_that_nothing_serves_stops_the_run():
    error, meter = trial(table_of(Provider(function="x:y")), role="agnet")
    assert meter.fault is error
    assert 'Did you mean "agent"?' in str(error)


def shout(request):
    return f"{request.model}: {request.messages[-1].text.upper()}"


async def count_tools(request):
    return Reply(str(len(request.tools)), usage=Usage(1, 2), model="mine")


def broken(request):
    raise OSError("no route to the cluster")


def test_a_provider_may_be_a_sync_or_async_function():
    reply, _ = trial(table_of(Provider(function=f"{__name__}:shout")))
    assert reply.text == "m0: HI"
    assert reply.usage is None
    table = table_of(Provider(function=f"{__name__}:count_tools"))
    reply, meter = trial(table, lambda model: model.chat("Hi", tools=[find_order]))
    assert reply.text == "1"
    assert meter.uses[0].model == "mine"
    assert meter.uses[0].usage == Usage(1, 2)


def test_a_function_that_raises_is_an_outage():
    error, _ = trial(table_of(Provider(function=f"{__name__}:broken")))
    assert isinstance(error, TrialError)
    assert "4 attempts: OSError: no route to the cluster" in str(error)
