"""Pricing the trials of both sides alike, whatever the prices were when each was made."""

from functools import cache

from proctor.models.list_prices import list_price
from proctor.models.settings import RoleTable, cost_of
from proctor.results.spending import RouteUse, Spending, TrialUse
from proctor.transcripts.transcript import Usage

_PRICED_TOKENS = 1000
"""A trial's tokens are summed over its requests, so pricing the sum would wrongly reach the rates for long prompts."""


class Prices:
    """One price for each model's tokens, for both sides. The first table that has a model's decides."""

    def __init__(self, *tables: RoleTable) -> None:
        self._tables = tables
        self._rates = cache(self._look_up_rates)

    def _look_up_rates(self, route: str, model: str, vendor: str) -> list[float] | None:
        """Dollars for an input token and for an output token."""
        rates = []
        for usage in (Usage(input_tokens=_PRICED_TOKENS), Usage(output_tokens=_PRICED_TOKENS)):
            costs = [cost_of(table, route, usage, model=model) for table in self._tables]
            costs += [list_price(vendor, model, usage)] if vendor else []
            if (cost := next((cost for cost in costs if cost is not None), None)) is None:
                return None
            rates.append(cost / _PRICED_TOKENS)
        return rates

    def _cost(self, use: RouteUse) -> float | None:
        if (rates := self._rates(use.route, use.model, use.vendor)) is None:
            return None
        return (use.input_tokens or 0) * rates[0] + (use.output_tokens or 0) * rates[1]

    def spending(self, trial: TrialUse) -> Spending:
        if not trial.routes:
            return Spending(None, trial.steps, None, None)
        requests = sum(use.requests for use in trial.routes)
        counts = [count for use in trial.routes for count in (use.input_tokens, use.output_tokens)]
        if None in counts:
            return Spending(requests, trial.steps, None, None)
        costs = list(map(self._cost, trial.routes))
        cost = None if None in costs else sum(filter(None, costs))
        return Spending(requests, trial.steps, sum(filter(None, counts)), cost)
