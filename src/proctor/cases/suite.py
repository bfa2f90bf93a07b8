"""Cases and suites as people write them."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, structs

from proctor.checks.expect import CALL_OPTIONS, CHECKS, Expect
from proctor.files.strict import Count, Seconds, Share, Strict

Source = Literal["golden", "trace", "synthetic"]

# A case adds to these. If it replaced them, one more forbidden phrase would silently drop the suite's own.
_ADDITIVE = {"tags", "stubs", "files"} | {name for name, kind in CHECKS.items() if kind.adds_to_defaults}


class Turn(Strict, frozen=True, kw_only=True):
    """One thing that the user says in a conversation, with checks on the agent's reply to it."""

    input: Any
    expect: Expect | None = None


class SimulatedUser(Strict, frozen=True, kw_only=True):
    """A model that plays the user until its goal is met."""

    goal: str
    role: str = "simulated_user"
    max_turns: Count = 6


class Case(Strict, frozen=True, kw_only=True):
    """One behaviour: what the agent is given, and what is expected of it."""

    id: Annotated[str, Meta(pattern=r"^[^/\s#@]([^/\n#@]*[^/\s#@])?\Z", description="Unique in its suite.")]
    input: Annotated[Any, Meta(description="Text, or any value that the agent takes.")] = UNSET
    expect: Expect | None = None
    kind: Annotated[str | None, Meta(description="A word of your own, such as action or refusal.")] = None
    source: Annotated[Source | None, Meta(description="Where the case came from; golden by default.")] = None
    smoke: Annotated[bool | None, Meta(description="Part of the quick subset.")] = None
    tags: list[str] | None = None
    pinned: Annotated[bool | None, Meta(description="A fixed bug: one hard failure fails the run.")] = None
    known_failure: Annotated[
        Annotated[str, Meta(pattern=r"\S")] | None, Meta(description="Why this case is known to fail.")
    ] = None
    timeout: Annotated[Seconds | None, Meta(description="The deadline of each trial, in seconds.")] = None

    messages: Annotated[list[dict[str, Any]] | None, Meta(description="The conversation before `input`.")] = None
    turns: Annotated[list[Turn] | None, Meta(description="Several inputs, in place of `input`.")] = None
    user: Annotated[SimulatedUser | None, Meta(description="A model that carries on the conversation.")] = None
    options: Annotated[list[str] | None, Meta(description="Choices, offered in three orders.")] = None
    approvals: Annotated[list[Any] | None, Meta(description="Answers to the agent's interrupts, in order.")] = None

    fixture: Annotated[Any, Meta(description="What makes each trial's state, as module:attribute.")] = None
    stubs: Annotated[dict[str, Any] | None, Meta(description="A canned result for each named tool.")] = None
    files: Annotated[list[str] | None, Meta(description="Attachments, by path from evals/_files.")] = None

    @property
    def expects(self) -> list[Expect]:
        """The checks on each turn, then those on the whole."""
        whole = [self.expect] if self.expect else []
        if not self.turns:
            return whole
        return [turn.expect for turn in self.turns if turn.expect] + whole

    @property
    def is_judged(self) -> bool:
        """Whether any of its checks asks the judge."""
        return any(expect.judge for expect in self.expects)


class Defaults(Strict, frozen=True, kw_only=True):
    """What each case of a suite starts from."""

    expect: Expect | None = None
    kind: str | None = None
    source: Source | None = None
    smoke: bool | None = None
    tags: list[str] | None = None
    pinned: bool | None = None
    timeout: Seconds | None = None
    approvals: list[Any] | None = None
    fixture: Any = None
    stubs: dict[str, Any] | None = None
    files: list[str] | None = None


class Suite(Strict, frozen=True, kw_only=True):
    """Cases that are scored together. Its name is that of its file or folder."""

    cases: list[Case] = []
    include: Annotated[list[str], Meta(description="Other suites' cases, as suite/id.")] = []
    defaults: Defaults | None = None
    description: str | None = None
    agent: Annotated[str | None, Meta(description="Needless with one agent.")] = None
    role: Annotated[str | None, Meta(description="The role whose model the agent uses here.")] = None
    safety: Annotated[bool | None, Meta(description="One hard failure fails the run.")] = None
    floor: Annotated[Share | None, Meta(description="The lowest mean that passes.")] = None
    min_precision: Annotated[Share | dict[str, Share] | None, Meta(description="For all labels, or by label.")] = None
    min_recall: Annotated[Share | dict[str, Share] | None, Meta(description="For all labels, or by label.")] = None
    held_out: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None, Meta(description="The share of cases that is kept back.")
    ] = None
    when: Annotated[Literal["manual", "sweep"] | None, Meta(description="Declares that no lane runs it.")] = None


def given(value: Strict) -> dict[str, Any]:
    """Return the fields that were set. None counts as set only where it is a value: in `equals` and `input`."""
    return {
        name: item
        for name, item in structs.asdict(value).items()
        if item is not UNSET and (item is not None or name in ("equals", "input"))
    }


def _layered(defaults: Strict, own: Strict) -> dict[str, Any]:
    """Return each field that `defaults` sets, as it stands once `own` has replaced it or added to it."""
    merged = given(defaults)
    mine = given(own)
    for name, value in merged.items():
        if name not in mine:
            continue
        other = mine[name]
        if name == "expect":
            merged[name] = _layered_expect(value, other)
        elif name in _ADDITIVE and isinstance(value, list) and isinstance(other, list):
            merged[name] = value + [item for item in other if item not in value]
        elif name in _ADDITIVE and isinstance(value, dict):
            merged[name] = value | other
        elif name == "judge":
            assert isinstance(defaults, Expect) and isinstance(own, Expect) and defaults.question and own.question
            criteria = list(dict.fromkeys(defaults.question.criteria + own.question.criteria))
            shared = defaults.question.arguments
            arguments = shared + [argument for argument in own.question.arguments if argument not in shared]
            changes = {key: item for key, item in given(own.question).items() if item}
            merged[name] = structs.replace(
                defaults.question, **changes | {"criteria": criteria, "arguments": arguments}
            )
        else:
            merged[name] = other
    return merged


def _layered_expect(defaults: Expect, own: Expect) -> Expect:
    merged = _layered(defaults, own)
    # Defaults on how to apply a check do not concern a case that lacks that check.
    if not (own.call_sequences or defaults.call_sequences):
        merged = {
            name: value for name, value in merged.items() if name not in CALL_OPTIONS or getattr(own, name) is not None
        }
    for kind, opposite in (("hard", own.soft), ("soft", own.hard)):
        if kind in merged and getattr(own, kind) is None:
            present = [name for name in merged[kind] if name in merged or name in given(own)]
            merged[kind] = [name for name in present if name not in (opposite or ())] or None
    return structs.replace(own, **merged)


def with_defaults(case: Case, defaults: Defaults | None) -> Case:
    """Apply a suite's defaults to a case."""
    return case if defaults is None else structs.replace(case, **_layered(defaults, case))
