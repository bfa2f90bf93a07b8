"""Sums of what model calls used, and the budget that caps them."""

from collections.abc import Iterable, Sequence

from proctor.errors import RunStopped
from proctor.models.settings import Budget
from proctor.transcripts.transcript import ModelUse


class BudgetSpent(RunStopped):
    """A cap under [budget] is reached."""

    def __init__(self, cap: str) -> None:
        self.without_resume = f"{cap} Raise it under [budget], then run again."
        """The message for work that has no run to resume."""
        super().__init__(f"{cap} Raise it under [budget], then run again with --resume.")


def total_uses(uses: Iterable[ModelUse]) -> list[ModelUse]:
    """One sum for each role and route. A sum with an unknown part is unknown."""
    totals: dict[tuple[str, str], ModelUse] = {}
    for use in uses:
        key = use.role, use.route
        totals[key] = _add(totals[key], use) if key in totals else use
    return list(totals.values())


def _add(a: ModelUse, b: ModelUse) -> ModelUse:
    # A provider may move an alias to a new model in the middle of a run. Both names are kept.
    model = a.model if a.model == b.model else ", ".join(sorted({*a.model.split(", "), *b.model.split(", ")} - {""}))
    return ModelUse(
        a.role,
        a.route,
        model,
        calls=a.calls + b.calls,
        usage=None if a.usage is None or b.usage is None else a.usage + b.usage,
        cost=None if a.cost is None or b.cost is None else a.cost + b.cost,
        seconds=a.seconds + b.seconds,
        failovers=a.failovers + b.failovers,
        reused=a.reused + b.reused,
        saved_tokens=a.saved_tokens + b.saved_tokens,
        saved_cost=None if a.saved_cost is None or b.saved_cost is None else a.saved_cost + b.saved_cost,
        vendor=a.vendor or b.vendor,
        failed=a.failed + b.failed,
        assumed_tokens=a.assumed_tokens + b.assumed_tokens,
        assumed_cost=a.assumed_cost + b.assumed_cost,
    )


def cost_since(before: Sequence[ModelUse], after: Sequence[ModelUse]) -> float | None:
    """The full cost of the calls between two readings of a meter. Only their own prices need be known."""
    earlier = {(use.role, use.route): use.full_cost or 0.0 for use in before}
    total = 0.0
    for use in (use for use in after if use not in before):
        if use.full_cost is None:
            return None
        total += use.full_cost - earlier.get((use.role, use.route), 0.0)
    return total


class SpendingLedger:
    """A run's spending so far, held against its budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.is_capped = budget != Budget()
        self._calls = 0
        self._tokens = 0
        self._dollars = 0.0
        self._uncountable = ""
        self.calls_in_flight = 0

    def charge(self, use: ModelUse) -> None:
        """Count what was paid for, which reused calls were not."""
        if use.reused and not use.live_calls:
            return
        self._calls += use.live_calls
        self._tokens += use.assumed_tokens + (use.usage.total - use.saved_tokens if use.usage else 0)
        self._dollars += use.assumed_cost + (use.cost or 0.0)
        source = f'"{use.route}"' if use.route else f'the role "{use.role}"'
        if self._budget.tokens is not None and use.usage is None:
            self._uncountable = f"The budget caps tokens, but {source} did not say how many it used. Cap calls instead."
        elif self._budget.dollars is not None and use.cost is None:
            self._uncountable = (
                f"The budget caps dollars, but the cost of a call to {source} is unknown. "
                "Give its price under [prices], or cap calls instead."
            )

    def reserve(self) -> None:
        """Make room for one more call, or raise `BudgetSpent`."""
        self.check(new_call=True)
        self.calls_in_flight += 1

    async def begin_call(self) -> None:
        self.reserve()

    def begin_call_at_once(self) -> None:
        """For a call that blocks the event loop, and so cannot wait for an answer from another process."""
        self.reserve()

    def end_call(self) -> None:
        self.calls_in_flight -= 1

    def check(self, *, new_call: bool = False) -> None:
        """Raise `RunStopped` if nothing is left. A new call must also leave room for those in flight."""
        budget = self._budget
        if budget.calls is not None and self._calls + (self.calls_in_flight if new_call else 0) >= budget.calls:
            raise BudgetSpent(f"The budget of {budget.calls:,} model calls is spent.")
        if budget.tokens is not None and self._tokens >= budget.tokens:
            raise BudgetSpent(f"The budget of {budget.tokens:,} tokens is spent ({self._tokens:,} used).")
        if budget.dollars is not None and self._dollars >= budget.dollars:
            raise BudgetSpent(f"The budget of ${budget.dollars:g} is spent (${self._dollars:.4g} used).")
        if self._uncountable:
            raise RunStopped(self._uncountable)
