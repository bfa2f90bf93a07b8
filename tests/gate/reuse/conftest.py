import pytest

from tests.fake_provider import FakeProvider
from tests.gate.reuse.shop import Model


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider(Model()) as provider:
        monkeypatch.setenv("MODEL_URL", provider.url)
        yield provider
