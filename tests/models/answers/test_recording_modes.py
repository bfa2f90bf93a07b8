import json

import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.settings import Budget, Provider
from tests.fake_provider import Fail, FakeProvider
from tests.models.trials import table_of, trial


@pytest.fixture
def fake():
    with FakeProvider(lambda _: f"Answer {len(fake.requests)}") as fake:
        yield fake


async def ask_twice(model):
    return [(await model.chat("Hi")).text for _ in range(2)]


def test_each_trial_and_each_repeat_replays_its_own_answer_with_no_key_and_no_cost(fake, tmp_path):
    for number in (1, 2):
        trial(table_of(fake.provider(), recordings="record"), ask_twice, number=number, folder=tmp_path)
    replay = table_of(fake.provider(key_env="UNSET_KEY"), recordings="replay", budget=Budget(calls=1))
    for number, expected in ((2, ["Answer 3", "Answer 4"]), (1, ["Answer 1", "Answer 2"])):
        texts, meter = trial(replay, ask_twice, number=number, folder=tmp_path)
        assert texts == expected
        assert meter.uses[0].cost == 0
        assert meter.uses[0].reused == 2
    assert len(fake.requests) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"number": 2},
        {"case": "orders/LATE"},
        {"agent": lambda model: model.chat("Hi!")},
        {"agent": lambda model: model.chat("Hi", system="Be brief.")},
        {"agent": lambda model: model.chat("Hi", tools=[{"name": "find"}])},
        {"agent": lambda model: model.chat("Hi", temperature=0)},
    ],
)
def test_any_change_to_the_request_is_a_miss_and_an_error(fake, tmp_path, change):
    trial(table_of(fake.provider(), recordings="record"), folder=tmp_path)
    error, meter = trial(table_of(fake.provider(), recordings="replay"), folder=tmp_path, **change)
    assert isinstance(error, TrialError)
    assert "No recording matches" in str(error)
    assert meter.fault == error
    assert len(fake.requests) == 1


def test_recordings_are_neither_read_nor_written_by_default(fake, tmp_path):
    trial(table_of(fake.provider(), recordings="record"), folder=tmp_path)
    assert [trial(table_of(fake.provider()), number=n, folder=tmp_path)[0].text for n in (1, 2)] == [
        "Answer 2",
        "Answer 3",
    ]
    assert len(list(tmp_path.rglob("*.json"))) == 1


def test_filling_pays_only_for_what_is_missing(fake, tmp_path):
    fill = table_of(fake.provider(), recordings="fill")
    assert [trial(fill, number=n, folder=tmp_path)[0].text for n in (1, 2, 1)] == ["Answer 1", "Answer 2", "Answer 1"]


def test_a_replay_says_which_route_answered(fake, tmp_path):
    with FakeProvider(Fail(500)) as down:
        for mode in ("record", "replay"):
            _, meter = trial(table_of(down.provider(), fake.provider("anthropic"), recordings=mode), folder=tmp_path)
            assert meter.uses[-1].route == "p1:m1"
            assert meter.uses[-1].failovers == 1


def test_a_recording_survives_windows_and_refuses_damage_or_a_newer_format(fake, tmp_path):
    trial(table_of(fake.provider(), recordings="record"), case="../../x:y", folder=tmp_path)
    [path] = (tmp_path / "_recordings").glob("*.json")
    recorded = path.read_bytes()

    def replay(content):
        path.write_bytes(content)
        return trial(table_of(fake.provider(), recordings="replay"), case="../../x:y", folder=tmp_path)[0]

    assert replay(b"\xef\xbb\xbf" + recorded.replace(b"\n", b"\r\n")).text == "Answer 1"
    assert "cannot be read" in str(replay(b"<<<<<<< HEAD\n" + recorded))
    assert isinstance(replay(json.dumps({"format": 3}).encode()), RunStopped)


def test_a_recording_replays_where_the_address_would_choose_the_other_api(fake, tmp_path):
    trial(table_of(fake.provider(), recordings="record"), folder=tmp_path)
    vendors_own = Provider(protocol="openai", max_tokens_field="max_tokens")
    assert trial(table_of(vendors_own, recordings="replay"), folder=tmp_path)[0].text == "Answer 1"
