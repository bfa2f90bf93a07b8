from datetime import date
from typing import Annotated, Any, Literal

import pytest
from anthropic import transform_schema
from pydantic import BaseModel, ConfigDict, Field, create_model

from proctor.judge.prompt import verdicts_schema
from proctor.models.formats.schemas import anthropic_schema, openai_schema
from proctor.text.wording import to_json
from tests.fake_provider import FakeProvider
from tests.formats.chat_requests import ORDER
from tests.models.trials import table_of, trial


class Parcel(BaseModel):
    """One parcel."""

    model_config = ConfigDict(extra="forbid")
    kind: Literal["box"]
    kg: Annotated[float, Field(gt=0, description="Its weight")]


class Tree(BaseModel):
    branches: list["Tree"]


def holding(kind):
    return create_model("Answer", __config__=ConfigDict(extra="forbid"), value=(kind, ...)).model_json_schema()


KINDS = [
    Parcel | None,
    Annotated[list[Parcel], Field(min_length=2, max_length=3)],
    date,
    bytes,
    set[int],
    Literal[1, 2],
]


@pytest.mark.parametrize("schema", [ORDER, verdicts_schema(1), verdicts_schema(3), *map(holding, KINDS)])
def test_a_schema_goes_to_anthropic_just_as_its_sdk_would_send_it(schema):
    assert to_json(anthropic_schema(schema)) == to_json(transform_schema(schema))


@pytest.mark.parametrize("kind", [dict[str, int], Any, tuple[int, str], list, Tree])
def test_a_schema_that_anthropic_cannot_enforce_is_asked_for_in_the_prompt(kind):
    schema = holding(kind)
    with FakeProvider('```json\n{"value": 1}\n```') as fake:
        reply, _ = trial(table_of(fake.provider("anthropic")), lambda model: model.chat("Hi", schema=schema))
    assert "output_config" not in fake.requests[0].body
    assert to_json(schema).decode() in fake.requests[0].body["system"][0]["text"]
    assert reply.text == '{"value": 1}'


@pytest.mark.parametrize(
    ("kind", "is_strict"),
    [
        *((kind, True) for kind in (list[Parcel], Parcel | None, date)),
        *((kind, False) for kind in (set[int], tuple[int, str], dict[str, int], Any, list, bytes, Tree)),
    ],
)
def test_strict_mode_is_asked_for_only_where_openai_takes_the_schema(kind, is_strict):
    assert openai_schema(holding(kind))["strict"] is is_strict


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_an_answer_that_is_not_an_object_travels_in_one(api):
    with FakeProvider('{"value": ["a"]}') as fake:
        reply, _ = trial(table_of(fake.provider(api=api)), lambda model: model.chat("Hi", schema=list[str]))
    body = fake.requests[0].body
    sent = body["text"]["format"] if api == "responses" else body["response_format"]["json_schema"]
    assert sent["schema"]["properties"] == {"value": {"type": "array", "items": {"type": "string"}}}
    assert reply.text == '["a"]'
