import json

import pytest

from proctor.errors import RunStopped
from proctor.models.secrets import redactor
from proctor.models.settings import Provider, RoleTable
from tests.fake_provider import Fail, FakeProvider
from tests.models.trials import both_protocols, table_of, trial

KEY = "sk-test-4f9a8b7c6d"


@both_protocols
def test_a_key_that_is_quoted_back_reaches_no_error_and_no_recording(protocol, monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", f"{KEY}\n")
    with FakeProvider([f"It is {KEY}", Fail(401, message=f"{KEY} is wrong.")]) as fake:
        table = table_of(fake.provider(protocol, key_env="MINE"), recordings="record")
        trial(table, lambda model: model.chat(f"Is it {KEY}?"), folder=tmp_path)
        error, _ = trial(table, folder=tmp_path)
    [recording] = tmp_path.rglob("*.json")
    assert any(value.endswith(KEY) for value in fake.requests[0].headers.values())
    assert KEY.encode() not in recording.read_bytes()
    assert str(error) == "p0:m0 refused the key in MINE: HTTP 401, error: [redacted MINE] is wrong."


@both_protocols
def test_a_vendors_key_is_not_sent_to_another_server(protocol, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    with FakeProvider() as fake:
        trial(table_of(fake.provider(protocol)))
    assert KEY not in str(fake.requests[0].headers)


@pytest.mark.parametrize("value", ["", " ", "“sk-1”"])
def test_a_missing_or_mangled_key_stops_the_run_before_any_call(monkeypatch, value):
    monkeypatch.setenv("MINE", value)
    with FakeProvider() as fake:
        error, _ = trial(table_of(fake.provider(key_env="MINE")))
    assert isinstance(error, RunStopped)
    assert ("MINE" in str(error), fake.requests) == (True, [])


def test_a_key_of_an_agents_own_is_redacted_even_if_set_later_or_escaped(monkeypatch):
    redact = redactor(RoleTable())
    redact(b"")
    monkeypatch.setenv("SEARCH_API_KEY", 'pa"ss\\w0rd-1')
    assert json.loads(redact(json.dumps(['pa"ss\\w0rd-1']).encode())) == ["[redacted SEARCH_API_KEY]"]


def test_a_key_that_was_cut_short_is_redacted(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY * 3)
    assert redactor(RoleTable())(f'got "{KEY * 2}..."'.encode()) == b'got "[redacted OPENAI_API_KEY]..."'


@pytest.mark.parametrize("placeholder", ["x", "test", "anything", "not-needed"])
def test_a_placeholder_key_leaves_text_alone(monkeypatch, placeholder):
    monkeypatch.setenv("MINE", placeholder)
    text = b'{"verdict": "not-needed", "text": "test anything"}'
    assert redactor(RoleTable({"local": Provider("openai", key_env="MINE")}))(text) == text
