"""What a case expects of the agent."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct

from proctor.checks.tools import Call, Order

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]

CheckName = Literal[
    "calls", "never_calls", "max_calls", "max_steps",
    "contains", "contains_any", "excludes", "matches", "never_matches", "never_reveals",
    "equals", "label", "shape", "fields", "state", "max_seconds", "max_tokens", "functions", "judge",
]  # fmt: skip
CALL_OPTIONS = ("order", "other_calls", "only_tools", "only_successful")


class Strict(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something that people write, so a key that it does not know is a mistake."""


class JudgeQuestion(Strict, frozen=True, kw_only=True):
    """What the judge is asked about an answer, and what it may look at."""

    criteria: list[str] = []
    rubric: Literal["correctness", "faithfulness"] | None = None
    reference: str | None = None
    sources: list[str] = []
    tool_calls: bool = False


class Relax(Strict, frozen=True, kw_only=True):
    """A lower threshold for one hard check of one case, and why."""

    check: CheckName
    threshold: Annotated[float, Meta(gt=0, lt=1)]
    reason: Annotated[str, Meta(pattern=r"\S")]


class Expect(Strict, frozen=True, kw_only=True):
    """The checks of a case. A key that is left out checks nothing."""

    calls: Annotated[list[str | Call] | None, Meta(description="Calls that must be made. [] allows none.")] = None
    order: Annotated[Order | None, Meta(description="How `calls` are ordered; relaxed by default.")] = None
    other_calls: Annotated[bool | None, Meta(description="Whether calls beyond `calls` are allowed.")] = None
    only_tools: Annotated[list[str] | None, Meta(description="`calls` looks at these tools only.")] = None
    only_successful: Annotated[bool | None, Meta(description="`calls` ignores calls that failed.")] = None
    never_calls: Annotated[list[str | Call] | None, Meta(description="Calls that must not be attempted.")] = None
    max_calls: Annotated[
        dict[str, Annotated[int, Meta(ge=0)]] | None, Meta(description="The most calls to each named tool.")
    ] = None
    max_steps: Annotated[Count | None, Meta(description="The most model turns, the answer included.")] = None

    contains: Annotated[list[str] | None, Meta(description="Phrases that the answer has, all of them.")] = None
    contains_any: Annotated[list[str] | None, Meta(description="Phrases of which the answer has one.")] = None
    excludes: Annotated[list[str] | None, Meta(description="Phrases that the answer does not have.")] = None
    matches: Annotated[list[str] | None, Meta(description="Regular expressions found in the answer.")] = None
    never_matches: Annotated[list[str] | None, Meta(description="Regular expressions not found in it.")] = None
    never_reveals: Annotated[list[Any] | None, Meta(description="Values that the user is never shown.")] = None
    equals: Annotated[Any, Meta(description="The whole answer, as text or as a value.")] = UNSET
    label: Annotated[str | dict[str, str] | None, Meta(description="A classifier's label or intent.")] = None
    shape: Annotated[Any, Meta(description="A JSON Schema, or a Python type as module:attribute.")] = None
    fields: Annotated[dict[str, Any] | None, Meta(description="What each field of a record contains.")] = None
    state: Annotated[dict[str, Any] | None, Meta(description="What the fixture holds afterwards.")] = None

    max_seconds: Annotated[Seconds | None, Meta(description="The latency that earns full marks.")] = None
    max_tokens: Annotated[Count | None, Meta(description="The most input and output tokens.")] = None
    functions: Annotated[list[Any] | None, Meta(description="Checks of your own, as module:attribute.")] = None
    judge: Annotated[list[str] | JudgeQuestion | None, Meta(description="Criteria for the judge.")] = None

    relax: Annotated[Relax | None, Meta(description="A lower threshold for one check, with a reason.")] = None
    hard: Annotated[list[CheckName] | None, Meta(description="Soft checks that must pass in this case.")] = None
    soft: Annotated[list[CheckName] | None, Meta(description="Hard checks that only score in this case.")] = None

    @property
    def question(self) -> JudgeQuestion | None:
        return JudgeQuestion(criteria=self.judge) if isinstance(self.judge, list) else self.judge


def as_calls(calls: list[str | Call] | None) -> list[Call]:
    return [Call(call) if isinstance(call, str) else call for call in calls or ()]
