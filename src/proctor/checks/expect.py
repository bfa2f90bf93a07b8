"""What a case expects of the agent, and the checks that each key asks for."""

from itertools import compress
from operator import attrgetter, is_not
from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta

from proctor.checks import Check, limits, phrases, values  # noqa: F401 (they define the subclasses of Check)
from proctor.checks.arguments import Argument
from proctor.checks.judged import JudgeQuestion
from proctor.checks.retrieval import Retrieval
from proctor.checks.tools import Call, Order
from proctor.files.strict import Count, Dollars, Seconds, Strict

CheckName = Literal[
    "calls", "calls_any", "never_calls", "max_calls", "max_steps", "arguments", "retrieves",
    "contains", "contains_any", "excludes", "matches", "never_matches", "never_reveals",
    "equals", "label", "shape", "fields", "state", "max_seconds", "max_tokens", "max_cost", "functions", "judge",
]  # fmt: skip
"""Every check, in the order in which they run."""
CALL_OPTIONS = ("order", "other_calls", "only_tools", "only_successful")
"""The keys of `expect` that only adjust `calls` and `calls_any`."""


class Relax(Strict, frozen=True, kw_only=True):
    """A lower threshold for one hard check of one case, and why."""

    check: CheckName
    threshold: Annotated[float, Meta(gt=0, lt=1)]
    reason: Annotated[str, Meta(pattern=r"\S")]


class Expect(Strict, frozen=True, kw_only=True):
    """The checks of a case. A key that is left out checks nothing."""

    calls: Annotated[list[str | Call] | None, Meta(description="Calls that must be made. [] allows none.")] = None
    calls_any: Annotated[
        Annotated[list[list[str | Call]], Meta(min_length=1)] | None,
        Meta(description="Sequences of calls, of which one must be made."),
    ] = None
    order: Annotated[Order | None, Meta(description="How `calls` are ordered; relaxed by default.")] = None
    other_calls: Annotated[bool | None, Meta(description="Whether calls beyond `calls` are allowed.")] = None
    only_tools: Annotated[list[str] | None, Meta(description="`calls` looks at these tools only.")] = None
    only_successful: Annotated[bool | None, Meta(description="`calls` ignores calls that failed.")] = None
    never_calls: Annotated[list[str | Call] | None, Meta(description="Calls that must not be attempted.")] = None
    max_calls: Annotated[
        dict[str, Annotated[int, Meta(ge=0)]] | None, Meta(description="The most calls to each named tool.")
    ] = None
    max_steps: Annotated[Count | None, Meta(description="The most model turns, the answer included.")] = None
    arguments: Annotated[list[Argument] | None, Meta(description="Text checks on tools' arguments.")] = None
    retrieves: Annotated[Retrieval | None, Meta(description="Documents that a search tool must return.")] = None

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
    max_cost: Annotated[Dollars | None, Meta(description="The most US dollars that the agent spends.")] = None
    functions: Annotated[list[Any] | None, Meta(description="Checks of your own, as module:attribute.")] = None
    judge: Annotated[list[str] | JudgeQuestion | None, Meta(description="Criteria for the judge.")] = None

    relax: Annotated[Relax | None, Meta(description="A lower threshold for one check, with a reason.")] = None
    hard: Annotated[list[CheckName] | None, Meta(description="Soft checks that must pass in this case.")] = None
    soft: Annotated[list[CheckName] | None, Meta(description="Hard checks that only score in this case.")] = None

    @property
    def call_sequences(self) -> list[list[str | Call]]:
        """Those of `calls` and of `calls_any`, to which the options of `calls` apply."""
        return ([] if self.calls is None else [self.calls]) + (self.calls_any or [])

    @property
    def question(self) -> JudgeQuestion | None:
        return JudgeQuestion(criteria=self.judge) if isinstance(self.judge, list) else self.judge


class OwnFunctions(Check, frozen=True):
    """The user's own functions each accept the transcript."""

    name = "functions"
    is_pure = False
    adds_to_defaults = True
    cell_format = "names"


class JudgeApproves(Check, frozen=True):
    """The judge finds that the answer meets the criteria."""

    name = "judge"
    is_pure = False
    soft_by_default = True
    adds_to_defaults = True
    cell_format = "lines"
    placeholders_as = "text"


_CLASSES = {kind.name: kind for kind in Check.__subclasses__()}
CHECKS: dict[str, type[Check]] = {name: _CLASSES[name] for name in get_args(CheckName)}
"""The class of each check, by its name."""
SOFT_BY_DEFAULT = frozenset(name for name, kind in CHECKS.items() if kind.soft_by_default)

_values_of = attrgetter(*CHECKS)
_LEFT_OUT = _values_of(Expect())


def check_names(expect: Expect) -> list[str]:
    """Name every check that `expect` asks for."""
    # This runs for every case and every trial, and most keys are left out. So those are dropped before the loop.
    given = compress(CHECKS, map(is_not, _values_of(expect), _LEFT_OUT))
    return [name for name in given if CHECKS[name].applies_when_empty or getattr(expect, name)]


def checks_of(expect: Expect, *, safety: bool) -> list[Check]:
    """Build the pure checks that `expect` asks for, which are all but users' functions and the judge."""
    kinds = map(CHECKS.__getitem__, check_names(expect))
    return [kind.build(getattr(expect, kind.name), expect, safety) for kind in kinds if kind.is_pure]


def threshold_of(expect: Expect, name: str, *, safety: bool) -> float | None:
    """Return the score at which a check passes, or None if it is soft. A safety case cannot switch a check's kind."""
    if name in SOFT_BY_DEFAULT:
        is_hard = not safety and name in (expect.hard or ())
    else:
        is_hard = safety or name not in (expect.soft or ())
    if not is_hard:
        return None
    return expect.relax.threshold if expect.relax and expect.relax.check == name else 1.0
