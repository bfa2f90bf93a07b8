import json

import pytest

from proctor.errors import RunStopped
from proctor.models.forwarding import forward_to_role
from tests.fake_provider import FakeProvider, Raw
from tests.models.trials import table_of, trial

AGENTS_KEY = "agents-own-0123456789"


def forwarded(protocol, path, headers=None, body=None, **provider):
    """The request that the role's server saw."""
    content = json.dumps({"model": "mine", "messages": []} if body is None else body).encode()
    with FakeProvider(Raw("{}", status=400)) as fake:
        table = table_of(fake.provider(protocol, **provider))
        trial(table, lambda model: forward_to_role(model, "POST", path, headers or {}, content))
    [request] = fake.requests
    return request


@pytest.mark.parametrize(
    ("protocol", "asked", "sent"),
    [
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai", "/chat/completions", "/v1/chat/completions"),
        ("openai", "/api/v1/responses/compact", "/v1/responses/compact"),
        ("openai", "/v1/account/gateway/openai/chat/completions", "/v1/chat/completions"),
        ("openai", "/openai/deployments/mine/completions?api-version=2025-01-01", "/v1/completions"),
        ("openai", "/v1beta/openai/embeddings", "/v1/embeddings"),
        ("openai", "/v1/moderations", "/v1/moderations"),
        ("azure", "/v1/responses", "/openai/v1/responses"),
        ("anthropic", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("anthropic", "/v1/account/gateway/anthropic/v1/messages/count_tokens", "/v1/messages/count_tokens"),
        ("gemini", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("gemini", "/v1/models/mine:generateContent", "/v1/models/m0:generateContent"),
        ("gemini", "/v1beta/models/a:streamGenerateContent?alt=sse", "/v1beta/models/m0:streamGenerateContent?alt=sse"),
        ("gemini", "/v1beta1/projects/p/publishers/google/models/a:countTokens", "/v1beta/models/m0:countTokens"),
    ],
)
def test_the_api_is_kept_and_the_clients_base_is_not(protocol, asked, sent, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-123")
    assert forwarded(protocol, asked).path == sent


def test_only_the_models_name_changes_in_the_body():
    body = {"model": "mine", "input": "Hi", "reasoning": {"effort": "high"}}
    request = forwarded("openai", "/v1/responses", {"Content-Type": "application/json; charset=utf-8"}, body)
    assert request.body == body | {"model": "m0"}


def test_a_request_that_named_its_model_only_as_a_deployment_gets_the_roles():
    assert forwarded("openai", "/openai/deployments/mine/chat/completions", body={"messages": []}).body["model"] == "m0"


def test_geminis_embeddings_name_the_roles_model_in_the_body_too():
    body = {"requests": [{"model": "models/mine", "content": {}}]}
    request = forwarded("gemini", "/v1beta/models/mine:batchEmbedContents", body=body)
    assert request.body == {"requests": [{"model": "models/m0", "content": {}}]}


@pytest.mark.parametrize(
    ("protocol", "path"),
    [("openai", "/v1/responses"), ("anthropic", "/v1/messages"), ("gemini", "/v1beta/models/mine:generateContent")],
)
def test_the_agents_key_reaches_the_role_under_no_name(protocol, path, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", gateways := "gateways-own-9876543210")
    names = ["X-Api-Key", "api-key", "x-goog-api-key", "Helicone-Auth", "Cookie", "x-copy"]
    headers = dict.fromkeys(names, AGENTS_KEY) | {"Authorization": f"Bearer {AGENTS_KEY}", "x-gateway": gateways}
    request = forwarded(protocol, f"{path}?key={AGENTS_KEY}&copy={AGENTS_KEY}&a=1", headers | {"x-team": "blue"})
    assert AGENTS_KEY not in str(request)
    assert gateways not in str(request)
    assert request.path.endswith("?a=1")
    assert request.headers["x-team"] == "blue"


@pytest.mark.parametrize(
    ("protocol", "path", "headers", "header"),
    [
        ("anthropic", "/v1/messages", {"anthropic-version": "2023-06-01"}, "x-api-key"),
        ("anthropic", "/v1/messages", {"anthropic-version": "2026-10-21"}, "authorization"),
        ("gemini", "/v1beta/models/mine:generateContent", {}, "x-goog-api-key"),
        ("gemini", "/v1/chat/completions", {}, "authorization"),
    ],
)
def test_the_roles_key_goes_where_the_clients_api_has_it(protocol, path, headers, header, monkeypatch):
    monkeypatch.setenv("ROLES", "roles-own-123")
    request = forwarded(protocol, path, headers, key_env="ROLES")
    assert [name for name, value in request.headers.items() if "roles-own-123" in value] == [header]
    assert headers.items() <= request.headers.items()


def test_a_request_is_never_translated_into_another_protocol():
    with FakeProvider() as fake:
        path = "/v1beta/models/mine:generateContent"
        error, _ = trial(table_of(fake.provider()), lambda model: forward_to_role(model, "POST", path, {}, b"{}"))
    assert isinstance(error, RunStopped)
    assert fake.requests == []
