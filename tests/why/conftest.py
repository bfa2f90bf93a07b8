import pytest

from tests.fake_provider import FakeProvider
from tests.gate.reuse import shop


class Model(shop.Model):
    """It leaves out the currency unless the prompt asks for it."""

    def __call__(self, request):
        answer = super().__call__(request)
        is_text = isinstance(answer, str)
        return answer.replace(" EUR", "") if is_text and "currency" not in request.turns[0]["content"] else answer


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider(Model()) as provider:
        monkeypatch.setenv("MODEL_URL", provider.url)
        yield provider
