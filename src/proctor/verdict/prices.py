"""Pricing the trials of both sides alike, whatever the prices were when each was made."""

from proctor.models.settings import RoleTable, cost_of
from proctor.results.spending import Spending, TrialUse
from proctor.transcripts.transcript import Usage

_PRICED_TOKENS = 1000


class Prices:
    """One price for each route's tokens, for both sides. The first table that has a route's decides."""

    def __init__(self, *tables: RoleTable) -> None:
        self._tables = tables
        self._rates: dict[tuple[str, str], tuple[float, float] | None] = {}

    def _look_up(self, route: str, model: str) -> tuple[float, float] | None:
        for table in self._tables:
            to_read = cost_of(table, route, Usage(input_tokens=_PRICED_TOKENS), model=model)
            to_write = cost_of(table, route, Usage(output_tokens=_PRICED_TOKENS), model=model)
            if to_read is not None and to_write is not None:
                return to_read / _PRICED_TOKENS, to_write / _PRICED_TOKENS
        return None

    def spending(self, trial: TrialUse) -> Spending:
        if not trial.routes:
            return Spending(None, trial.steps, None, None)
        requests = sum(use.requests for use in trial.routes)
        tokens, costs = 0, []
        for route, model, _, read, written in trial.routes:
            if read is None or written is None:
                return Spending(requests, trial.steps, None, None)
            if (route, model) not in self._rates:
                self._rates[route, model] = self._look_up(route, model)
            tokens += read + written
            if rates := self._rates[route, model]:
                costs.append(read * rates[0] + written * rates[1])
        return Spending(requests, trial.steps, tokens, sum(costs) if len(costs) == len(trial.routes) else None)
