"""What the agent itself spends on a trial, without the judge and the simulated user, as if nothing were reused."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

Measure = Literal["requests", "steps", "tokens", "cost"]


class RouteUse(NamedTuple):
    """One trial's answered requests to one route. The tokens are None if the provider did not count them."""

    route: str
    model: str
    """The one that answered, which may decide the price."""
    requests: int
    input_tokens: int | None
    output_tokens: int | None
    vendor: str = ""


class TrialUse(NamedTuple):
    """One trial as history keeps it. It has no price, so that a later gate can give both sides the same."""

    steps: int
    routes: list[RouteUse]


class Spending(Struct):
    """Of one trial, or a mean or a sum of trials. None is unknown."""

    requests: float | None
    steps: float | None
    tokens: float | None
    cost: float | None
    """In US dollars, with cached tokens at the full price: how warm a provider's cache was is not the agent's doing."""

    def amount(self, measure: Measure) -> float | None:
        value: float | None = getattr(self, measure)
        return value


class CaseSpending(Struct, omit_defaults=True):
    """The trials of one case that can fairly be compared."""

    now: list[Spending]
    before: list[Spending] = []
    """The baseline's, or where it has none, the base commit's."""
    may_rise: bool = False
    """An acceptance is in force."""


class SuiteSpending(Struct):
    """One trial of each of some cases, beside the same before the change."""

    cases: int
    now: Spending
    before: Spending | None = None


def amounts(trials: Sequence[Spending], measure: Measure) -> list[float]:
    """Those that are known."""
    return [amount for trial in trials if (amount := trial.amount(measure)) is not None]


def one_trial_of_each(cases: Sequence[Sequence[Spending]]) -> Spending:
    """The sum of the cases' means. It is unknown if that of any case is."""

    def total(measure: Measure) -> float | None:
        known = [amounts(trials, measure) for trials in cases]
        return sum([sum(case) / len(case) for case in known]) if all(known) else None

    return Spending(total("requests"), total("steps"), total("tokens"), total("cost"))
