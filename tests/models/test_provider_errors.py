"""Each provider's errors, in the form that it gives them."""

import json

import pytest

from proctor.errors import RunStopped
from proctor.models.chat import BLOCKED_BY_FILTER
from proctor.models.exchange import Failure, ProviderCall, read_answer
from proctor.models.faults import RequestRejected
from proctor.models.provider_errors import read_error
from tests.fake_provider import Fail, FakeProvider
from tests.models.trials import table_of, trial


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def google(code, status, *details):
    return error(code=code, status=status, details=list(details))


PER_MINUTE = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel-FreeTier"}]}
PER_DAY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
AZURE_FILTER = error(code="content_filter", param="prompt", innererror={"code": "ResponsibleAIPolicyViolation"})


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (400, AZURE_FILTER, "refusal"),
        (400, error(code=400, metadata={"raw": json.dumps(AZURE_FILTER)}), "refusal"),
        (403, error(code=403, metadata={"reasons": ["violence"], "flagged_input": "..."}), "refusal"),
        (
            400,
            error("Invalid prompt: your prompt was flagged as violating our policy.", code="invalid_prompt"),
            "refusal",
        ),
        (403, error(code=403), "key"),
        (400, google(400, "INVALID_ARGUMENT", {"reason": "API_KEY_INVALID"}), "key"),
        (400, error("Your credit balance is too low to access the API.", type="invalid_request_error"), "quota"),
        (429, error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (429, google(429, "RESOURCE_EXHAUSTED", PER_DAY), "quota"),
        (429, [google(429, "RESOURCE_EXHAUSTED", PER_MINUTE)], "rate limit"),
        (400, error("vendor/typo is not a valid model ID", code=400), "setup"),
        (400, error(type="invalid_request_error", code="model_not_found"), "setup"),
        (400, error(type="invalid_request_error", param="model"), "setup"),
        (400, google(400, "FAILED_PRECONDITION"), "setup"),
        (400, {"error": "library/tiny:latest does not support tools"}, "setup"),
        (503, google(503, "UNAVAILABLE"), "outage"),
        (502, "<html>Bad gateway</html>", "outage"),
        (400, google(400, "INVALID_ARGUMENT"), "request"),
        (400, error(code="invalid_prompt"), "request"),
        (400, error('Bad tool "content_filter": insufficient_quota, invalid_api_key'), "request"),
        (400, error(code="tool_use_failed", failed_generation='{"code": "insufficient_quota"}'), "request"),
    ],
)
def test_a_cause_comes_from_the_status_and_the_code(status, body, cause):
    assert read_error(status, json.dumps(body)).cause == cause


@pytest.mark.parametrize(
    ("status", "code", "message", "cause"),
    [
        (429, "ThrottlingException", "Too many requests.", "rate limit"),
        (400, "ServiceQuotaExceededException", "Try later.", "rate limit"),
        (424, "ModelErrorException", "It broke.", "outage"),
        (408, "ModelTimeoutException", "Too slow.", "outage"),
        (403, "AccessDeniedException", "No access.", "key"),
        (400, "ValidationException", "The provided model identifier is invalid.", "setup"),
        (400, "ValidationException", "Input is too long.", "request"),
    ],
)
def test_bedrock_gives_its_code_in_a_header(status, code, message, cause):
    headers = {"x-amzn-errortype": f"{code}:http://internal.amazon.com/coral/"}
    assert read_error(status, json.dumps({"message": message}), headers).cause == cause


def test_google_says_in_the_body_how_long_to_wait():
    body = json.dumps([google(429, "RESOURCE_EXHAUSTED", PER_MINUTE, {"retryDelay": "36.5s"})]).encode()
    with pytest.raises(Failure) as raised:
        read_answer(ProviderCall("/chat/completions", b""), 429, {}, body)
    assert raised.value.retry_after == 36.5


@pytest.mark.parametrize("failure", [Fail(400, "content_filter"), Fail(403, more={"metadata": {"flagged_input": "x"}})])
def test_a_filtered_request_is_a_refusal_and_no_fault(failure):
    with FakeProvider(failure) as fake:
        reply, meter = trial(table_of(fake.provider()))
    assert (reply.stop, reply.text) == ("refused", BLOCKED_BY_FILTER)
    assert meter.fault is None
    assert len(fake.requests) == 1


def test_an_unknown_model_given_as_400_stops_the_run():
    with FakeProvider(Fail(400, message="m0 is not a valid model ID")) as fake:
        raised, _ = trial(table_of(fake.provider()))
    assert isinstance(raised, RunStopped)
    assert "not a valid model ID" in str(raised)


@pytest.mark.parametrize(
    ("protocol", "api", "field", "failure"),
    [
        ("openai", None, "temperature", Fail(400, "unsupported_value", more={"param": "temperature"})),
        ("openai", "responses", "reasoning_effort", Fail(400, more={"param": "reasoning.effort"})),
        ("anthropic", None, "temperature", Fail(400, message="temperature: Extra inputs are not permitted")),
    ],
)
def test_a_rejected_field_is_blamed_on_whoever_gave_it(protocol, api, field, failure):
    with FakeProvider(failure) as fake:
        from_table, _ = trial(table_of(fake.provider(protocol, api=api, request={field: 1})))
        from_agent, _ = trial(table_of(fake.provider(protocol, api=api)), lambda model: model.chat("Hi", **{field: 1}))
    assert isinstance(from_table, RunStopped)
    assert isinstance(from_agent, RequestRejected)
