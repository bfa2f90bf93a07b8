import pytest

from proctor.errors import RunStopped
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


def test_an_agent_gets_the_answer_as_the_model_gave_it(monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with FakeProvider([f"It is {KEY}"]) as fake:
        reply, _ = trial(table_of(fake.provider(key_env="MINE")))
    assert reply.text == f"It is {KEY}"
