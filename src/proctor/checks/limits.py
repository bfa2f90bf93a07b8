"""Checks on what an answer cost."""

from math import isclose

from proctor.checks.base import Check, Score
from proctor.errors import TrialError
from proctor.transcripts.transcript import Transcript


class MaxSeconds(Check, frozen=True):
    """The agent answers within `limit` seconds. A slower answer gets partial credit."""

    name = "max_seconds"
    soft_by_default = True
    cell_format = "number"
    limit: float

    def score(self, transcript: Transcript) -> Score:
        if transcript.seconds <= self.limit:
            return Score.ok()
        return Score(self.limit / transcript.seconds, f"took {transcript.seconds:.2f} s, at most {self.limit:g} wanted")


class MaxTokens(Check, frozen=True):
    """The agent uses at most `limit` input and output tokens."""

    name = "max_tokens"
    reason_stands_alone = True
    cell_format = "whole number"
    limit: int

    def score(self, transcript: Transcript) -> Score:
        if transcript.usage is None:
            raise TrialError("the agent reported no token usage; return a Transcript with usage, or use context.model")
        used = transcript.usage.total
        if used <= self.limit:
            return Score.ok()
        return Score(self.limit / used, f"used {used} tokens, at most {self.limit} allowed")


class MaxCost(Check, frozen=True):
    """The agent's requests cost at most `limit` US dollars, with reused ones at their live price."""

    name = "max_cost"
    reason_stands_alone = True
    cell_format = "number"
    limit: float

    def score(self, transcript: Transcript) -> Score:
        cost = transcript.cost
        if cost is None:
            raise TrialError(
                "the cost is unknown: no request to a model was seen, its tokens were not counted, "
                "or the model has no price under [prices]"
            )
        if cost <= self.limit or isclose(cost, self.limit):
            return Score.ok()
        return Score(self.limit / cost, f"cost ${cost:.4g}, at most ${self.limit:g} allowed")
