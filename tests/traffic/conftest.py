import pytest

from tests.fake_provider import FakeProvider
from tests.traffic.loops import shop_model


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider(shop_model) as provider:
        monkeypatch.setenv("MODEL_URL", provider.url)
        yield provider
