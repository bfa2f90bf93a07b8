import asyncio

import anthropic
import httpx2
import openai
import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.faults import provider_fault
from tests.fake_provider import HANG, Fail, FakeProvider, Raw

HI = [{"role": "user", "content": "Hi"}]
HTTP = httpx2.Client(trust_env=False)
BROKEN_STREAM = 'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}\n\n'


def on_openai(fake, timeout):
    client = openai.OpenAI(base_url=fake.base_url(), api_key="k", max_retries=0, timeout=timeout, http_client=HTTP)
    list(client.chat.completions.create(model="m", messages=HI, stream=True))


def on_anthropic(fake, timeout):
    client = anthropic.Anthropic(base_url=fake.url, api_key="k", max_retries=0, timeout=timeout, http_client=HTTP)
    list(client.messages.create(model="m", messages=HI, max_tokens=9, stream=True))


def on_pydantic_ai(fake, timeout):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        async with openai.AsyncOpenAI(base_url=fake.base_url(), api_key="k", max_retries=0, timeout=timeout) as client:
            agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)))
            async with agent.run_stream("Hi") as result:
                await result.get_output()

    asyncio.run(run())


def raised(action, *args):
    try:
        action(*args)
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


@pytest.mark.parametrize("agent", [on_openai, on_anthropic, on_pydantic_ai])
@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Fail(429, "rate_limit_error"), TrialError),
        (Fail(500), TrialError),
        (Fail(529, "overloaded_error"), TrialError),
        (HANG, TrialError),
        (Raw(BROKEN_STREAM, content_type="text/event-stream"), TrialError),
        (Fail(401), RunStopped),
        (Fail(429, "insufficient_quota"), RunStopped),
        (Fail(404, "model_not_found"), RunStopped),
        (Fail(400, "invalid_request_error"), type(None)),
        (Fail(400, "invalid_request_error", "The tool insufficient_quota has no schema."), type(None)),
    ],
)
def test_the_errors_of_real_clients_are_sorted_by_whose_fault_they_are(agent, answer, kind):
    with FakeProvider(answer) as fake:
        assert type(provider_fault(raised(agent, fake, 0.05 if answer is HANG else 30))) is kind


def test_a_client_with_no_key_stops_the_run(monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    with FakeProvider() as fake:
        errors = [
            raised(lambda: openai.OpenAI(base_url=fake.url).chat.completions.create(model="m", messages=HI)),
            raised(
                lambda: anthropic.Anthropic(base_url=fake.url).messages.create(model="m", messages=HI, max_tokens=9)
            ),
        ]
    assert [type(provider_fault(error)) for error in errors] == [RunStopped, RunStopped]


def test_a_fault_is_found_behind_wrappers_and_in_groups():
    with FakeProvider([Fail(500), Fail(401)]) as fake:
        outage, bad_key = raised(on_openai, fake, 30), raised(on_openai, fake, 30)
    wrapper = RuntimeError("The graph failed.")
    wrapper.__context__, outage.__cause__ = outage, wrapper
    assert type(provider_fault(ExceptionGroup("", [KeyError(), wrapper]))) is TrialError
    assert type(provider_fault(ExceptionGroup("", [wrapper, bad_key]))) is RunStopped


def test_a_bug_or_a_tools_own_http_error_is_the_agents():
    with FakeProvider(Fail(503)) as fake:
        tool_error = raised(lambda: HTTP.get(fake.url).raise_for_status())
    assert [provider_fault(error) for error in (tool_error, KeyError("429"), TimeoutError())] == [None] * 3


@pytest.mark.parametrize("kind", [ValueError, TypeError, openai.OpenAIError])
def test_an_agents_own_error_about_credentials_is_the_agents(kind):
    def agent():
        raise kind("Missing credentials for the CRM")

    assert provider_fault(raised(agent)) is None


def test_a_client_that_has_a_key_and_is_misused_is_the_agents_fault():
    assert provider_fault(raised(lambda: openai.OpenAI(api_key="k", max_retries=None))) is None


@pytest.mark.parametrize(("operation", "kind"), [("Converse", TrialError), ("GetItem", type(None))])
def test_throttling_by_aws_is_the_providers_fault_only_for_a_model(operation, kind):
    # This is the class as botocore has it, which is too large to install for one test.
    error = type("ClientError", (Exception,), {"__module__": "botocore.exceptions"})()
    error.response = {"Error": {"Code": "ThrottlingException"}, "ResponseMetadata": {"HTTPStatusCode": 400}}
    error.operation_name = operation
    assert type(provider_fault(error)) is kind
