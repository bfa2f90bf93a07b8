"""Recordings of format 1 are named by their request's bytes, which `chat` now writes differently."""

from pathlib import Path

import pytest

from proctor.models.settings import Provider
from tests.formats.chat_requests import PROVIDERS, converse
from tests.models.trials import table_of, trial


@pytest.mark.parametrize("name", PROVIDERS)
def test_what_the_first_release_recorded_of_chat_still_replays(name):
    table = table_of(Provider(**PROVIDERS[name]), recordings="replay")
    texts, _ = trial(table, converse, case=name, folder=Path(__file__).with_name("chat-v1"))
    assert texts == ["Tuesday.", '{"day":"Tuesday"}', '{"a":1}', '["a"]']


def test_a_recording_of_format_2_still_replays():
    table = table_of(Provider(protocol="openai", base_url="https://models.example/v1"), recordings="replay")
    reply, _ = trial(table, folder=Path(__file__).with_name("chat-v2"))
    assert reply.text == "Hello"
