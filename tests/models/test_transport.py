import asyncio
import json

import openai
import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.faults import provider_fault
from proctor.transcripts.transcript import Usage
from tests.fake_provider import Fail, FakeProvider, Raw, Say
from tests.models.trials import both_protocols, table_of, trial

HI = [{"role": "user", "content": "Hi"}]


async def plain(model):
    if model.protocol == "anthropic":
        return (await model.anthropic().messages.create(model=model.name, messages=HI, max_tokens=9)).content[0].text
    return (
        (await model.openai().chat.completions.create(model=model.name, messages=HI, max_tokens=9))
        .choices[0]
        .message.content
    )


async def streamed(model):
    if model.protocol == "anthropic":
        async with model.anthropic().messages.stream(model=model.name, messages=HI, max_tokens=9) as stream:
            return await stream.get_final_text()
    stream = await model.openai().chat.completions.create(model=model.name, messages=HI, max_tokens=9, stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])


async def blocking(model):
    def agent():
        if model.protocol == "anthropic":
            return model.anthropic_sync().messages.create(model=model.name, messages=HI, max_tokens=9).content[0].text
        return (
            model.openai_sync()
            .chat.completions.create(model=model.name, messages=HI, max_tokens=9)
            .choices[0]
            .message.content
        )

    return await asyncio.to_thread(agent)


@both_protocols
@pytest.mark.parametrize("agent", [plain, streamed, blocking])
def test_an_agents_sdk_client_is_retried_metered_recorded_and_replayed(protocol, agent, tmp_path):
    with FakeProvider([Fail(529), Say("Grüße an alle", tokens=(7, 3))]) as fake:
        for mode in ("record", "replay"):
            text, meter = trial(table_of(fake.provider(protocol), recordings=mode), agent, folder=tmp_path)
            assert text == "Grüße an alle"
            assert meter.uses[0].usage == Usage(7, 3)
    assert [request.path for request in fake.requests] == [
        "/v1/messages" if protocol == "anthropic" else "/v1/chat/completions"
    ] * 2


@both_protocols
def test_a_lasting_fault_comes_through_the_sdk_as_the_providers(protocol):
    with FakeProvider(Fail(500)) as fake:
        error, meter = trial(table_of(fake.provider(protocol)), plain)
    assert isinstance(meter.fault, TrialError)
    assert provider_fault(error) == meter.fault
    assert len(fake.requests) == 4


def test_anthropics_sdk_takes_a_models_highest_output_cap_without_a_stream():
    with FakeProvider("Here.") as fake:
        table = table_of(fake.provider("anthropic"))
        message, _ = trial(
            table, lambda model: model.anthropic().messages.create(model="", messages=HI, max_tokens=128_000)
        )
    assert message.content[0].text == "Here."


def test_openais_client_works_on_a_gemini_role():
    async def agent(model):
        client = openai.AsyncOpenAI(base_url=fake.url, api_key="mine", http_client=model.http_client())
        return (await client.chat.completions.create(model="mine", messages=HI)).choices[0].message.content

    with FakeProvider("Here.") as fake:
        text, _ = trial(table_of(fake.provider("gemini")), agent)
    assert text == "Here."
    assert fake.requests[0].path == "/v1beta/openai/chat/completions"


def test_a_rejected_request_raises_the_sdks_own_error():
    with FakeProvider(Fail(400, "invalid_request_error")) as fake:
        error, meter = trial(table_of(fake.provider()), plain)
    assert isinstance(error, openai.BadRequestError)
    assert meter.fault is None


@both_protocols
def test_an_error_in_the_middle_of_a_stream_is_retried(protocol):
    event = 'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}\n\n'
    with FakeProvider([Raw(event, content_type="text/event-stream"), "Here."]) as fake:
        text, _ = trial(table_of(fake.provider(protocol)), streamed)
    assert text == "Here."


def test_failover_takes_the_next_route_of_the_same_protocol_with_its_model_and_key(monkeypatch):
    monkeypatch.setenv("SECOND", "second-key-123")
    with FakeProvider(Fail(503)) as down, FakeProvider("Here.") as up:
        text, meter = trial(table_of(down.provider(), up.provider("anthropic"), up.provider(key_env="SECOND")), plain)
    [request] = up.requests
    assert text == "Here."
    assert request.body["model"] == "m2"
    assert request.headers["authorization"] == "Bearer second-key-123"
    assert meter.uses[-1].route == "p2:m2"
    assert meter.uses[-1].failovers == 1


def test_the_role_table_decides_where_a_frameworks_own_client_goes():
    async def agent(model):
        client = openai.AsyncOpenAI(base_url=f"{other.url}/gateway", api_key="mine", http_client=model.http_client())
        await client.chat.completions.create(model="mine", messages=HI, extra_headers={"x-team": "blue"})

    with FakeProvider() as fake, FakeProvider() as other:
        trial(table_of(fake.provider()), agent)
    [request] = fake.requests
    assert request.path == "/v1/chat/completions"
    assert request.body["model"] == "m0"
    assert request.headers["x-team"] == "blue"
    assert other.requests == []
    assert "authorization" not in request.headers


def test_the_responses_api_is_metered():
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    response = {"id": "r", "model": "m0-1", "error": None, "output": [], "usage": usage}
    events = f"data: {json.dumps({'type': 'response.completed', 'response': response})}\n\n"

    async def agent(model):
        await model.openai().responses.create(model=model.name, input="Hi")
        return [event.type async for event in await model.openai().responses.create(model="", input="", stream=True)]

    with FakeProvider([Raw(json.dumps(response)), Raw(events, content_type="text/event-stream")]) as fake:
        types, meter = trial(table_of(fake.provider()), agent)
    assert types == ["response.completed"]
    assert fake.requests[0].path == "/v1/responses"
    assert meter.uses[0].model == "m0-1"
    assert meter.uses[0].usage == Usage(18, 4, 8)


def test_the_wrong_sdk_for_a_role_stops_the_run():
    async def agent(model):
        return model.openai()

    with FakeProvider() as fake:
        _, meter = trial(table_of(fake.provider("anthropic")), agent)
    assert isinstance(meter.fault, RunStopped)
    assert 'protocol is "anthropic"' in str(meter.fault)
